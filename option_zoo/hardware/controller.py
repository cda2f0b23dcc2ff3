"""Running a controller file with onnxruntime."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.base.paths import Source, user_path
from option_zoo.hardware.contract import Contract
from option_zoo.hardware.session import open_controller


class Outputs(NamedTuple):
    action: Array
    next_state: Array
    option: Array
    decided: Array
    fault: Array


class Inputs(Protocol):
    """What the metadata says of the graph's inputs."""

    @property
    def state_size(self) -> int: ...
    @property
    def option_mask(self) -> bool: ...
    @property
    def option_names(self) -> Sequence[str]: ...
    @property
    def noise(self) -> str: ...
    @property
    def uniform_noise(self) -> int: ...
    @property
    def normal_noise(self) -> int: ...


M = TypeVar("M", bound=Inputs)


class ControllerFile(Generic[M]):
    def __init__(
        self, data: bytes, source: str, parse: Callable[[Mapping[str, str], str], M]
    ) -> None:
        try:
            self._session = open_controller(data)
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise OptionZooError(f"{source} is not a usable ONNX file: {error}") from None
        self.metadata = parse(self._session.get_modelmeta().custom_metadata_map, source)

    def initial_state(self) -> Array:
        return np.zeros((1, self.metadata.state_size), np.float32)

    def draw_noise(self, rng: np.random.Generator) -> Array:
        uniform = rng.random((1, self.metadata.uniform_noise), np.float32)
        return np.hstack(
            [uniform, rng.standard_normal((1, self.metadata.normal_noise), np.float32)]
        )

    def step(self, obs: Array, state: Array, noise: Any = None, mask: Any = None) -> Outputs:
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


def open_file(path: Source) -> ControllerFile[Contract]:
    """A controller, for a loop of your own: `step(obs, state)`, from `initial_state()`."""
    try:
        data = user_path(path).read_bytes()
    except OSError as error:
        raise OptionZooError(f"Cannot read {path}: {error.strerror}.") from None
    return ControllerFile(data, str(path), Contract.from_properties)
