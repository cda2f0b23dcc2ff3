"""The controller file at work: its state, and which of its options may run."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.hardware.contract import Contract
from option_zoo.hardware.controller import ControllerFile, Outputs
from option_zoo.hardware.safety import Stop
from option_zoo.hardware.wiring import Targets, Wiring


class Step(NamedTuple):
    obs: Array
    outputs: Outputs
    option: str
    targets: Targets


def getting_up_options(contract: Contract) -> frozenset[str]:
    """Those that are singled out for a body on its side or its back."""
    postures = contract.postures.values()
    fallen = (x for x in postures if x.last_resort or (x.tilt and x.tilt[1] > math.pi / 2))
    named = {name for each in fallen for name in each.options}
    return frozenset(name for name in contract.option_names if name in named or name == "get_up")


class Pilot:
    def __init__(self, file: ControllerFile[Contract], wiring: Wiring) -> None:
        self._file, self._wiring, self._rng = file, wiring, np.random.default_rng()
        self.getting_up = getting_up_options(file.metadata)
        self.reset()

    def reset(self) -> None:
        self._state = self._file.initial_state()

    def rehearse(self, values: Mapping[str, Array]) -> None:
        """Join the fields, and get onnxruntime's slow first call over with."""
        self._wiring.join_fields(values)
        obs, noise = self._wiring.observation(values), self._file.draw_noise(self._rng)
        self._file.step(obs, self._state, noise)

    def step(self, values: Mapping[str, Array], allowed: Collection[str]) -> Step:
        """`allowed` binds only a file that takes a mask."""
        names, obs = self._file.metadata.option_names, self._wiring.observation(values)
        mask = [name in allowed for name in names]
        outputs = self._file.step(obs, self._state, self._file.draw_noise(self._rng), mask)
        if outputs.fault.item() or not np.isfinite(outputs.action).all():
            raise Stop("the controller reported a fault")
        self._state = outputs.next_state
        option = names[int(outputs.option.item())]
        return Step(obs, outputs, option, self._wiring.targets(outputs.action[0]))
