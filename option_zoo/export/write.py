"""From a policy to a checked file."""

from pathlib import Path

from option_zoo.base import OptionZooError
from option_zoo.base.process import own_settings
from option_zoo.export.build import build
from option_zoo.export.check import check
from option_zoo.export.controller import Controller
from option_zoo.export.wiring import ExportOptions, wire
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.spec.config import Config
from option_zoo.storage.atomic import check_writable, write_file


def write_controller(
    path: Path, config: Config, hierarchy: Hierarchy, policy_id: str, settings: ExportOptions
) -> None:
    if path.suffix.lower() != ".onnx":
        raise OptionZooError(f"The controller's file name must end in .onnx, unlike {path}.")
    check_writable(path.parent)
    data = build(hierarchy, wire(config, policy_id, settings))
    with own_settings():
        check(Controller(data, "The exported file"), hierarchy)
    write_file(path, data)
