"""Telling our documents beside a checkpoint from the user's, by writing them again."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import tomli_w

from option_zoo.base import OptionZooError, parse, warn
from option_zoo.storage.card import card_of
from option_zoo.storage.folder import CARD, LARGEST, RECIPE, RESULTS, RESULTS_CSV
from option_zoo.storage.parsing import read_bytes, read_json, read_text, read_toml
from option_zoo.storage.results import Results
from option_zoo.storage.zoo import bundled


def _results(folder: Path) -> Results:
    return parse(Results, read_json(folder / RESULTS), RESULTS)


def _card(folder: Path) -> bytes:
    example = r"load(?:_policy)?\('(hf://[^']+|[\w-]+@v\d+)'\)"
    source = re.search(example, read_text(folder / CARD))
    return card_of(folder, source[1] if source else None).encode()


_AGAIN: dict[str, Callable[[Path], bytes]] = {
    CARD: _card,
    RECIPE: lambda folder: tomli_w.dumps(read_toml(folder / RECIPE)).encode(),
    RESULTS: lambda folder: _results(folder).to_json(),
    RESULTS_CSV: lambda folder: _results(folder).to_csv(),
}


def is_the_users(path: Path) -> bool:
    """Whether this document exists, and somebody else has written or edited it."""
    if not path.exists():
        return False
    with suppress(OptionZooError):
        data = read_bytes(path, LARGEST[path.name])
        copies = (folder / path.name for each in bundled().values() for folder in each.values())
        if any(copy.is_file() and copy.read_bytes() == data for copy in copies):
            return False
        return _AGAIN[path.name](path.parent) != data
    return True


def changes_to(folder: Path, documents: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
    """These, for `write_files`, less any that would replace or remove a file of the user's."""
    changes = {}
    for name, data in documents.items():
        if not is_the_users(folder / name):
            changes[name] = data
        elif data is not None and not (
            (folder / name).is_file() and read_bytes(folder / name) == data
        ):
            warn(
                f"{folder / name} is not as this release wrote it, so it is left alone. To have a "
                "fresh one, move it away and repeat this."
            )
    return changes
