"""From a policy to a checked file."""

from pathlib import Path

from option_zoo.base import OptionZooError
from option_zoo.base.process import own_settings
from option_zoo.export.build import build
from option_zoo.export.check import check
from option_zoo.export.controller import Controller
from option_zoo.export.metadata import Metadata
from option_zoo.export.wiring import ExportOptions, wire
from option_zoo.storage.atomic import check_writable, write_file
from option_zoo.storage.weights import Weighted


def checked_graph(policy: Weighted, settings: ExportOptions) -> tuple[bytes, Metadata]:
    data = build(policy.hierarchy, metadata := wire(policy, settings))
    with own_settings():
        check(Controller(data, "The exported file"), policy.hierarchy)
    return data, metadata


def write_controller(path: Path, policy: Weighted, settings: ExportOptions) -> None:
    if path.suffix.lower() != ".onnx":
        raise OptionZooError(f"The controller's file name must end in .onnx, unlike {path}.")
    check_writable(path.parent)
    write_file(path, checked_graph(policy, settings)[0])
