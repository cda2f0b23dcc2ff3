"""CSV files and DataFrames as columns of numbers, read by DuckDB."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.header import Names, plain

_TOP = 20  # The header is among so many first rows.
_CSV = (
    "read_csv($path, header = false, all_varchar = true, null_padding = true, strict_mode = false,"
    " comment = '', parallel = false, store_rejects = true)"
)
_REJECTED = (
    "SELECT count(DISTINCT line) FROM reject_errors"
    " WHERE scan_id = (SELECT max(scan_id) FROM reject_scans)"
)


@dataclass
class Table:
    """By our names, with NaN where a cell is not a number. `ids` counts the texts under `policy`.

    `unreadable` rows were not text, and are left out.
    """

    label: str
    columns: dict[str, Array]
    ids: dict[str, int]
    unreadable: int = 0


@contextmanager
def _database(label: str) -> Iterator[Any]:
    import duckdb

    offline = dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False)
    try:
        with duckdb.connect(config={"threads": 1, "temp_directory": "", **offline}) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        cause = " ".join(str(error).split())
        raise OptionZooError(
            f"{label} cannot be read as a table of UTF-8 text: {cause:.300}"
        ) from None


def read_csv(path: Path, names: Names, everything: bool) -> Table:
    """With `everything`, also the columns that are not ours."""
    label, given = str(path), {"path": glob.escape(str(path.absolute()))}
    if not path.is_file():
        raise OptionZooError(f"{label} does not exist.")
    if not path.stat().st_size:
        return Table(label, {}, {})
    with _database(label) as database:
        top = database.execute(f"FROM {_CSV} LIMIT {_TOP}", given)
        cells = [each[0] for each in top.description]
        rows = [[plain(cell or "") for cell in row] for row in top.fetchall()]
        rows = [row for row in rows if any(row)] or [[]]
        wanted = {*names.known, *(plain(yours) for yours, _ in names.mapped)}
        place = max(range(len(rows)), key=lambda i: len(wanted.intersection(rows[i])))
        filled = " OR ".join(f"trim({cell}) <> ''" for cell in cells)
        source = f"(FROM {_CSV} WHERE {filled} OFFSET {place + 1})"
        table = _table(database, source, given, cells, rows[place], label, names, everything)
        table.unreadable = database.execute(_REJECTED).fetchone()[0]
    return table


def read_frame(frame: Any, label: str, names: Names, everything: bool) -> Table:
    with _database(label) as database:
        database.register("frame", frame)
        cells = [f"column{i}" for i in range(len(frame.columns))]
        source, header = f"frame AS rows({', '.join(cells)})", list(map(plain, frame.columns))
        return _table(database, source, {}, cells, header, label, names, everything)


def _number(cell: str, name: str) -> str:
    """A comma is a decimal one. Flags may be words, and times dates."""
    text = f"trim({cell}::VARCHAR)"
    other = (
        f"epoch(try_cast({text} AS TIMESTAMP))"
        if name == "time"
        else f"try_cast({text} AS BOOLEAN)::DOUBLE"
    )
    ways = f"try_cast({cell} AS DOUBLE), try_cast(replace({text}, ',', '.') AS DOUBLE), {other}"
    kind = "DOUBLE" if name in ("time", "reward") else "FLOAT"
    return f"coalesce(try_cast(coalesce({ways}) AS {kind}), 'NaN')"


def _table(
    database: Any,
    source: str,
    given: dict[str, str],
    cells: list[str],
    header: list[str],
    label: str,
    names: Names,
    everything: bool,
) -> Table:
    ours = names.renamed(header, label)
    for name in (name for name in names.known if ours.count(name) > 1):
        raise OptionZooError(f"{label} has the column {name} more than once.")
    wanted = {
        x: cell
        for x, cell in zip(ours, cells, strict=False)
        if x and (everything or x in names.known)
    }
    policy = wanted.pop("policy", "NULL")
    if not wanted:
        return Table(label, {"": np.zeros(1)}, {})
    numbers = ", ".join(f"{_number(cell, name)} AS {cell}" for name, cell in wanted.items())
    query = f"SELECT {policy}::VARCHAR AS id, {numbers} FROM {source}"
    database.execute(f"CREATE TABLE log AS {query}", given)  # So that the text is parsed once.
    counts = "SELECT lower(id), count(*) FROM log WHERE id NOT NULL GROUP BY ALL"
    ids = dict(database.execute(counts).fetchall())
    found = database.execute("SELECT * EXCLUDE id FROM log").fetchnumpy()
    columns = {name: np.asarray(found[cell]) for name, cell in wanted.items()}
    aliases = {
        yours: columns[x]
        for yours, x in zip(header, ours, strict=True)
        if x in columns and everything
    }
    return Table(label, aliases | columns, ids)
