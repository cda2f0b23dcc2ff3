"""MuJoCo resets a simulation that has diverged, which teleports the robot.

Our tasks put it back where it was, at rest, and truncate the episode.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import mujoco
from mujoco.batch import Batch

from option_zoo.base import Array

_BAD = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)


def has_diverged(data: mujoco.MjData) -> bool:
    return any(data.warning.number[_BAD].tolist())


def step_one(model: mujoco.MjModel, data: mujoco.MjData, substeps: int) -> bool:
    """Whether it diverged."""
    before = data.qpos.copy()
    mujoco.mj_step(model, data, substeps)
    if diverged := has_diverged(data):
        data.qpos, data.qvel = before, 0
    return diverged


def step_batch(batch: Batch, substeps: int) -> Array:
    return guarded(batch, lambda: batch.step(nstep=substeps))


def guarded(batch: Batch, advance: Callable[[], object]) -> Array:
    """Flags those that diverged."""
    before = batch.qpos.copy()
    advance()
    if (diverged := batch.warning[:, _BAD, 1].any(1)).any():
        batch.qpos[diverged], batch.qvel[diverged] = before[diverged], 0
    return diverged


class EndOnDivergence(gym.Wrapper[Any, Any, Any, Any]):
    """For a goal task of Gymnasium-Robotics."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._last, info = self.env.reset(**kwargs)
        return self._last, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        core: Any = self.unwrapped
        obs, reward, terminated, truncated, info = self.env.step(action)
        if has_diverged(core.data):
            goals = self._last["achieved_goal"], self._last["desired_goal"]
            info = {"is_success": core._is_success(*goals)}
            return self._last, core.compute_reward(*goals, info), False, True, info
        self._last = obs
        return obs, reward, terminated, truncated, info
