"""The files of a checkpoint folder, and reading the ones that are text."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from option_zoo.base import OptionZooError, parse, warn
from option_zoo.base.paths import is_litter
from option_zoo.runtime.spec.config import FORMAT_VERSION, Config
from option_zoo.storage.atomic import check_writable, leftovers, writing
from option_zoo.storage.parsing import (
    LARGEST_JSON,
    LARGEST_TOML,
    LARGEST_WEIGHTS,
    read_bytes,
    read_json,
)

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
RECIPE = "recipe.toml"
RESULTS = "results.json"
RESULTS_CSV = "results.csv"
CARD = "README.md"
CONTROLLER = "controller.onnx"  # Beside a published policy.
LOG = "log.csv"  # In a training run.
DOCUMENTS = (RECIPE, RESULTS, RESULTS_CSV, CARD)
LARGEST = dict.fromkeys((CONFIG, *DOCUMENTS), LARGEST_JSON) | {
    WEIGHTS: LARGEST_WEIGHTS,
    RECIPE: LARGEST_TOML,
}


def to_json(data: Any) -> bytes:
    return (json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def read_config(folder: Path, label: str | None = None) -> Config:
    """`label` stands for the folder in errors."""
    path = folder / CONFIG
    data = read_json(path)
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int) or version < 1:
        raise OptionZooError(
            f"{label or folder} is not an option-zoo checkpoint: {CONFIG} has no format_version."
        )
    if version > FORMAT_VERSION:
        raise OptionZooError(
            f"{label or folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade option-zoo."
        )
    return parse(Config, data, str(path))


def read_documents(folder: Path) -> dict[str, bytes]:
    """The recipe, results and card, where the folder has them."""
    # Saving and publishing copy them, so a link must not bring in a file of the user's own.
    homes = [folder.resolve()]
    if folder.parent.name == "snapshots":  # The Hub's cache.
        homes.append((folder.parent.parent / "blobs").resolve())
    documents = {}
    for path in filter(Path.is_file, (folder / name for name in DOCUMENTS)):
        if path.resolve().parent in homes:
            documents[path.name] = read_bytes(path, LARGEST[path.name])
        else:
            warn(f"{path} is a link to a file outside the checkpoint, and is left out.")
    return documents


def check_replaceable(folder: Path, kind: str) -> None:
    """A save goes into a new or empty folder, or over an earlier save of the same kind."""
    check_writable(folder)
    if not folder.exists():
        return
    with writing(folder):
        names = {path.name for path in folder.iterdir() if not is_litter(path.name)}
    if CONFIG in names:
        with suppress(OptionZooError):
            found, names = read_config(folder).kind, set()
        if not names and found != kind:
            raise OptionZooError(
                f"Cannot save the {kind} over the {found} in {folder}. Name a new or empty folder."
            )
    elif leftovers(folder / CONFIG):  # A first save was killed between its two files.
        names -= {WEIGHTS}
    if names:
        raise OptionZooError(
            f"Cannot save to {folder}: it holds other files, such as {min(names)}. "
            "Name a new or empty folder."
        )
