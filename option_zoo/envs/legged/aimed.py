"""What the tasks that the phase "aims" trains on have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.envs.legged.task import LeggedTask

Mirrored = list[tuple[Array, Sequence[int]]]  # Values of about unit size, with their mirrors.
VECTOR, SPIN = (1, -2, 3), (-1, 2, -3)


class AimedTask(LeggedTask):
    """A trainer sets `aim`, and `difficulty`, which rises from 0 to 1.

    It reads `privileged`, what a critic may know, with its `privileged_mirror`; and `reference`.
    """

    difficulty = 1.0

    def get_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_attr(self, name: str, values: Any) -> None:
        setattr(self, name, np.asarray(values))

    def _privileged(self) -> Mirrored:
        raise NotImplementedError

    @property
    def _feet_mirror(self) -> list[int]:
        return [(i ^ 1) + 1 for i in range(len(self.bodies.robot.feet))]

    @property
    def privileged(self) -> Array:
        return np.concatenate([values for values, _ in self._privileged()], 1, dtype=np.float32)

    @property
    def privileged_mirror(self) -> Array:
        order: list[int] = []
        for _, own in self._privileged():
            order += [i + len(order) * (1 if i > 0 else -1) for i in own]
        return np.tile(order, (self.num_envs, 1))
