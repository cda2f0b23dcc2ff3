"""Finding the logs among what the user gave, and reading each as a table in the order of time."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.base.paths import is_litter, user_path
from option_zoo.logs.header import Names
from option_zoo.logs.sheets import has_header, read_csv, read_frame
from option_zoo.logs.tables import Table, stacked
from option_zoo.logs.text import OPENERS
from option_zoo.logs.timeline import continues, in_order

_ONE_THING = (str, bytes, dict, io.IOBase)
_BAGS = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_TABLES = (".csv", ".tsv")
_TEXTS = (".txt", ".dat", ".log", ".tab")  # In a folder, these count if they have a log's header.
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".feather", ".jsonl", ".zip")


def tables(sources: Any, names: Names, left_out: list[str]) -> Iterator[Table]:
    """`left_out` gains a sentence for each file that gives no rows."""
    listed = isinstance(sources, Iterable) and not isinstance(sources, _ONE_THING)
    every = list(sources) if listed and not hasattr(sources, "columns") else [sources]
    files: dict[Path, Path] = {}
    for number, source in enumerate(every or [sources]):
        if hasattr(source, "columns"):
            table = read_frame(source, f"DataFrame {number}", names)
            if len(table):
                yield in_order(table, names)
            else:
                left_out.append(f"{table.label} holds no steps.")
        elif isinstance(source, str | os.PathLike):
            files |= {path.resolve(): path for path in _files(user_path(source), names, left_out)}
        else:
            raise OptionZooError(
                f"Expected Episodes, DataFrames or the paths of logs, not {source!r:.60}."
            )
    definitions = [path for path in files.values() if path.suffix == ".msg"]
    bags = sorted(filter(_is_bag, files.values()), key=_by_number)
    texts = [path for path in files.values() if path.suffix != ".msg" and not _is_bag(path)]
    if files and not bags and not texts:
        raise OptionZooError(f"{sources} holds .msg files, but no .csv files and no ROS bags.")
    yield from _read_texts(texts, names, left_out)
    if bags:
        from option_zoo.logs.bags.recordings import read_bags  # It is slow to import.

        yield from read_bags(bags, definitions, names, left_out)


def _read_texts(paths: Sequence[Path], names: Names, left_out: list[str]) -> Iterator[Table]:
    """Files that a logger began in mid-episode are joined to those before."""
    run: list[Table] = []
    for path in paths:
        if not (table := read_csv(path, names)):
            left_out.append(f"{path} holds no steps.")
            continue
        table = in_order(table, names)
        if run and not continues(run[-1], table):
            yield _joined(run)
            run = []
        run.append(replace(table, file=table.file + len(run)))
    if run:
        yield _joined(run)


def _joined(run: list[Table]) -> Table:
    return stacked(run, f"{run[0].label} to {run[-1].label}")


def _is_bag(path: Path) -> bool:
    return path.name.lower().endswith(_BAGS)


def _kind(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def _files(path: Path, names: Names, left_out: list[str]) -> list[Path]:
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.exists():
        raise OptionZooError(f"{path} does not exist.")
    if not path.is_dir():
        if _kind(path) in _OTHER_TABLES:
            raise OptionZooError(f"{path} is not text. Save it as CSV, or pass it as a DataFrame.")
        return [path]
    every = list(_walk(path, set()))
    found = [
        each
        for each in every
        if _is_bag(each)
        or _kind(each) in (*_TABLES, ".msg")
        or (_kind(each) in _TEXTS and has_header(each, names))
    ]
    if not found:
        raise OptionZooError(f"{path} holds no .csv files, and no ROS bags.")
    stems = {each.with_suffix("") for each in found}
    for each in every:
        if _kind(each) in _OTHER_TABLES and each.with_suffix("") not in stems:
            left_out.append(f"{each} is not text: if it is a log, save it as CSV.")
    return found


def _by_number(path: Path) -> list[str]:
    """A key that puts run_9 before run_10."""
    return [part.zfill(20) for part in re.split(r"(\d+)", str(path))]


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """The files at any depth."""
    visited.add(folder.resolve())
    try:
        inside = sorted((x for x in folder.iterdir() if not is_litter(x.name)), key=_by_number)
    except OSError as error:
        raise OptionZooError(f"Cannot read {folder}: {error.strerror}.") from None
    for path in inside:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in visited:
            yield from _walk(path, visited)
