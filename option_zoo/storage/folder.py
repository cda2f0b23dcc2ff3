"""The files of a checkpoint folder, and reading the ones that are text."""

import json
import tomllib
from pathlib import Path
from typing import Any

from option_zoo.errors import OptionZooError
from option_zoo.schema import parse
from option_zoo.storage.atomic import check_writable
from option_zoo.storage.config import FORMAT_VERSION, Config

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
RECIPE = "recipe.toml"
RESULTS = "results.json"
RESULTS_CSV = "results.csv"
CARD = "README.md"
CONTROLLER = "controller.onnx"  # Beside a published policy.
LOG = "log.csv"  # In a training run.
DOCUMENTS = (RECIPE, RESULTS, RESULTS_CSV, CARD)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise OptionZooError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OptionZooError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise OptionZooError(f"{path} is damaged: it is not valid JSON ({error}).") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise OptionZooError(f"{path} is not valid TOML: {error}.") from None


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
    return {name: read_bytes(folder / name) for name in DOCUMENTS if (folder / name).is_file()}


def check_replaceable(folder: Path, kind: str) -> None:
    """Saving replaces a whole folder, so it must hold nothing but an earlier save of this kind."""
    check_writable(folder)
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()}
    others = names - {CONFIG, WEIGHTS, *DOCUMENTS}
    if names and not others:
        try:
            found: str = read_config(folder).kind
        except OptionZooError:
            found, others = kind, names
        if found != kind:
            raise OptionZooError(
                f"Cannot save the {kind} over the {found} in {folder}. Name a new or empty folder."
            )
    if others:
        raise OptionZooError(
            f"Cannot save to {folder}: it holds other files, such as {min(others)}. "
            "Name a new or empty folder."
        )
