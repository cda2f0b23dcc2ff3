"""Saving and strictly loading a hierarchy. No pickle: nothing in a checkpoint is ever run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from option_zoo.base import Array, OptionZooError
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.spec.config import Config
from option_zoo.spec.parts import Stored
from option_zoo.storage.atomic import write_folder
from option_zoo.storage.folder import CONFIG, WEIGHTS, check_replaceable, read_config, to_json
from option_zoo.storage.parsing import LARGEST_HEADER, LARGEST_WEIGHTS, check_size, read_bytes


def to_bytes(tensors: Mapping[str, Array]) -> bytes:
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in tensors.items()})


def from_bytes(data: bytes, path: Path) -> dict[str, Array]:
    if (header := int.from_bytes(data[:8], "little")) <= len(data):
        check_size(f"The header of {path}", header, LARGEST_HEADER)
    try:
        return safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError, TypeError) as error:
        raise OptionZooError(f"{path} is damaged: {error}.") from None


def digest(hierarchy: Hierarchy) -> str:
    """The SHA-256 of the file that holds these weights."""
    return hashlib.sha256(to_bytes(hierarchy.tensors)).hexdigest()


def check_tensors(found: Mapping[str, Array], expected: Mapping[str, Stored], source: str) -> None:
    """Refuse a missing, extra, misshapen or non-finite tensor."""
    for name in sorted(found.keys() | expected.keys()):
        if name not in found:
            problem = "is missing"
        elif name not in expected:
            problem = "does not belong to this architecture"
        elif found[name].shape != expected[name].shape:
            problem = f"has shape {list(found[name].shape)}, not {list(expected[name].shape)}"
        elif found[name].dtype != expected[name].dtype:
            problem = f"is {found[name].dtype}, not {np.dtype(expected[name].dtype)}"
        elif not np.isfinite(found[name]).all():
            problem = "is not finite"
        elif not (problem := expected[name].flaw(found[name]) or ""):
            continue
        raise OptionZooError(f"{source}: the tensor {name!r} {problem}.")


def read_model(folder: Path) -> tuple[Config, Hierarchy]:
    config, path = read_config(folder), folder / WEIGHTS
    # Hash and load the same bytes: the file may change meanwhile.
    data = read_bytes(path, LARGEST_WEIGHTS)
    found = hashlib.sha256(data).hexdigest()
    if found != config.weights_sha256:
        raise OptionZooError(
            f"{path} is damaged or belongs to another checkpoint: its SHA-256 is {found[:12]}…, "
            f"and {CONFIG} expects {config.weights_sha256[:12]}…. Copy or download it again."
        )
    tensors = from_bytes(data, path)
    check_tensors(tensors, config.architecture.stored(), f"{path} does not match its {CONFIG}")
    return config, Hierarchy.new(config.architecture, tensors)


def write_model(
    folder: Path, config: Config, hierarchy: Hierarchy, documents: Mapping[str, bytes]
) -> None:
    check_replaceable(folder, config.kind)
    config = config.replace(weights_sha256=digest(hierarchy), format_version=config.oldest_format)
    files = {CONFIG: to_json(config.model_dump(mode="json")), WEIGHTS: to_bytes(hierarchy.tensors)}
    write_folder(folder, {**documents, **files})
