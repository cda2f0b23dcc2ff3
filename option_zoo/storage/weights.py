"""Saving and strictly loading a model. No pickle: nothing in a checkpoint is ever run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from option_zoo.errors import OptionZooError
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.storage.atomic import write_folder
from option_zoo.storage.config import Config
from option_zoo.storage.folder import CONFIG, WEIGHTS, check_replaceable, read_config, to_json
from option_zoo.storage.parsing import LARGEST_HEADER, LARGEST_WEIGHTS, check_size, read_bytes


def to_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in tensors.items()})


def from_bytes(data: bytes, path: Path) -> dict[str, Tensor]:
    if (header := int.from_bytes(data[:8], "little")) <= len(data):
        check_size(f"The header of {path}", header, LARGEST_HEADER)
    try:
        return safetensors.torch.load(data)
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError, TypeError) as error:
        raise OptionZooError(f"{path} is damaged: {error}.") from None


def digest(model: OptionsModel) -> str:
    """The SHA-256 of the file that holds these weights."""
    return hashlib.sha256(to_bytes(model.state_dict())).hexdigest()


def check_tensors(found: Mapping[str, Tensor], expected: Mapping[str, Tensor], source: str) -> None:
    """Refuse a missing, extra, misshapen or non-finite tensor."""
    for name in sorted(found.keys() | expected.keys()):
        if name not in found:
            problem = "is missing"
        elif name not in expected:
            problem = "does not belong to this architecture"
        elif found[name].shape != expected[name].shape:
            problem = f"has shape {list(found[name].shape)}, not {list(expected[name].shape)}"
        elif found[name].dtype != expected[name].dtype:
            problem = f"is {found[name].dtype}, not {expected[name].dtype}"
        elif not found[name].isfinite().all():
            problem = "is not finite"
        elif name.endswith(".std") and not (found[name] > 0).all():
            problem = "is not positive"
        elif name == "graph.edges" and not _among(found[name], len(expected["graph.points"])):
            problem = "names a landmark that does not exist"
        else:
            continue
        raise OptionZooError(f"{source}: the tensor {name!r} {problem}.")


def _among(indices: Tensor, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def read_model(folder: Path) -> tuple[Config, OptionsModel]:
    config, path = read_config(folder), folder / WEIGHTS
    # Hash and load the same bytes: the file may change meanwhile.
    data = read_bytes(path, LARGEST_WEIGHTS)
    found = hashlib.sha256(data).hexdigest()
    if found != config.weights_sha256:
        raise OptionZooError(
            f"{path} is damaged or belongs to another checkpoint: its SHA-256 is {found[:12]}…, "
            f"and {CONFIG} expects {config.weights_sha256[:12]}…. Copy or download it again."
        )
    tensors, model = from_bytes(data, path), OptionsModel(config.architecture)
    check_tensors(tensors, model.state_dict(), f"{path} does not match its {CONFIG}")
    model.load_state_dict(tensors)
    return config, model


def write_model(
    folder: Path, config: Config, model: OptionsModel, documents: Mapping[str, bytes]
) -> None:
    check_replaceable(folder, config.kind)
    config = config.replace(weights_sha256=digest(model), format_version=config.oldest_format)
    files = {CONFIG: to_json(config.model_dump(mode="json")), WEIGHTS: to_bytes(model.state_dict())}
    write_folder(folder, {**documents, **files})
