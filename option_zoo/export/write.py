"""From a policy to a checked file."""

from pathlib import Path

from option_zoo.determinism import one_thread
from option_zoo.errors import OptionZooError
from option_zoo.export.build import build
from option_zoo.export.check import check
from option_zoo.export.controller import Controller
from option_zoo.export.wiring import Settings, wire
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.storage.atomic import write_file
from option_zoo.storage.config import Config


def write_controller(
    path: Path, config: Config, model: OptionsModel, policy_id: str, settings: Settings
) -> None:
    if path.suffix.lower() != ".onnx":
        raise OptionZooError(f"The controller's file name must end in .onnx, unlike {path}.")
    data = build(model, wire(config, policy_id, settings))
    with one_thread():
        check(Controller(data, "The exported file"), model)
    write_file(path, data)
