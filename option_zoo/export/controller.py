"""Running a controller file with onnxruntime."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.export.metadata import Metadata
from option_zoo.hardware.session import open_controller
from option_zoo.storage.parsing import read_bytes


class Outputs(NamedTuple):
    action: Array
    next_state: Array
    option: Array
    decided: Array
    fault: Array


class Controller:
    def __init__(self, data: bytes, source: str) -> None:
        try:
            self._session = open_controller(data)
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise OptionZooError(f"{source} is not a usable ONNX file: {error}") from None
        properties = self._session.get_modelmeta().custom_metadata_map
        self.metadata = Metadata.from_properties(properties, source)

    @classmethod
    def open(cls, path: Path) -> "Controller":
        return cls(read_bytes(path), str(path))

    def initial_state(self) -> Array:
        return np.zeros((1, self.metadata.state_size), np.float32)

    def draw_noise(self, rng: np.random.Generator) -> Array:
        uniform = rng.random((1, self.metadata.uniform_noise), np.float32)
        return np.hstack(
            [uniform, rng.standard_normal((1, self.metadata.normal_noise), np.float32)]
        )

    def step(self, obs: Array, state: Array, noise: Array, mask: Any = None) -> Outputs:
        """`noise` and `mask` are passed if the file takes them. No mask allows every option."""
        inputs = {"obs": obs, "state": state}
        if self.metadata.noise != "none":
            inputs["noise"] = noise
        if self.metadata.option_mask:
            allowed = [1] * len(self.metadata.option_names) if mask is None else mask
            inputs["option_mask"] = np.array([allowed], np.float32)
        return self._run(inputs)

    def _run(self, inputs: dict[str, Array]) -> Outputs:
        return Outputs(*self._session.run(Outputs._fields, inputs))
