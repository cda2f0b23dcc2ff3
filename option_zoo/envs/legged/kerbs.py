"""Raised pavements along y, with a road between each two, for as far as a robot walks."""

import numpy as np
from mujoco.batch import Batch

from option_zoo.base import Array
from option_zoo.envs.legged.scenery import PAVEMENT

PAVEMENTS = 2  # Only the nearest exist. They are moved along as the robot walks.
_PITCH = 2 * PAVEMENT


class Kerbs:
    """The origin is in the middle of a road. `heights` has one for each robot."""

    def __init__(self, batch: Batch, present: bool) -> None:
        self.present, self.heights = present, np.zeros(batch.nsim)
        self._qpos = batch.qpos
        self._places = batch.mocap_pos[:, :PAVEMENTS] if present else None

    def ground(self, x: Array) -> Array:
        """Its height at [N, points]."""
        return self.heights[:, None] * (abs(x % _PITCH - PAVEMENT) < PAVEMENT / 2)

    def follow(self) -> None:
        if self._places is not None:
            first = np.floor((self._qpos[:, :1] - PAVEMENT) / _PITCH)
            self._places[..., 0] = PAVEMENT + _PITCH * (first + np.arange(PAVEMENTS))
            self._places[..., 1] = self._qpos[:, 1:2].round()
            self._places[..., 2] = np.where(self.heights > 0, self.heights, -0.1)[:, None]
