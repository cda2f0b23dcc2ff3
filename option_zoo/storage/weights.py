"""Saving and strictly loading a hierarchy. No pickle: nothing in a checkpoint is ever run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from option_zoo.base import Array, OptionZooError
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.config import FORMAT_VERSION, Config
from option_zoo.runtime.spec.parts import Stored
from option_zoo.storage.atomic import leftovers, write_files
from option_zoo.storage.documents import changes_to
from option_zoo.storage.folder import (
    CONFIG,
    DOCUMENTS,
    WEIGHTS,
    check_replaceable,
    read_config,
    to_json,
)
from option_zoo.storage.parsing import LARGEST_HEADER, LARGEST_WEIGHTS, check_size, read_bytes


class Weighted:
    """A config with its own copy of the weights."""

    def __init__(self, config: Config, hierarchy: Hierarchy) -> None:
        self.config, self.hierarchy = config, hierarchy.copy()
        self.option_names = config.architecture.option_names

    @property
    def _license(self) -> str | None:
        return self.config.provenance.license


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
    absent, stray = sorted(expected.keys() - found.keys()), sorted(found.keys() - expected.keys())
    problems = [f"the tensor {name!r} is missing" for name in absent[:3]]
    problems += [
        f"the tensor {name!r:.80} does not belong to this architecture" for name in stray[:3]
    ]
    if problems:
        raise OptionZooError(f"{source}: {'; '.join(problems)}.")
    for name in sorted(expected):
        if found[name].shape != expected[name].shape:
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
    for each in (path, *leftovers(path, "old")):  # A save may have been killed half way.
        data = read_bytes(each, LARGEST_WEIGHTS)
        if (found := hashlib.sha256(data).hexdigest()) == config.weights_sha256:
            break
    else:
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
    config = config.replace(weights_sha256=digest(hierarchy), format_version=FORMAT_VERSION)
    # The config names its weights, so the save counts from the moment that it is in place.
    files = {WEIGHTS: to_bytes(hierarchy.tensors), CONFIG: to_json(config.model_dump(mode="json"))}
    ours = dict.fromkeys(DOCUMENTS if config.kind == "options" else ()) | dict(documents)
    write_files(folder, {**files, **changes_to(folder, ours)})


def policy_id(hierarchy: Hierarchy) -> str:
    """A short hash of the weights, by which logs name the policy that made them."""
    return f"p-{digest(hierarchy)[:12]}"


def options_id(hierarchy: Hierarchy) -> str:
    """A short hash of the options' weights, by which logs name them."""
    return f"o-{digest(hierarchy._replace(tensors=hierarchy.option_tensors()))[:12]}"
