"""One member of a batch as an ordinary environment."""

from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from option_zoo.base import Array
from option_zoo.envs.rendering import Camera


class OneRobot(gym.Env[Any, Array]):
    """`batch` has one member, and does not reset itself. `data` is a copy of its state.

    The batch's `show(data)` makes that copy, and its `view` places the camera.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, batch: Any, render_mode: str | None) -> None:
        self.batch, self.render_mode = batch, render_mode
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        for name in (
            "model",
            "dt",
            "max_episode_steps",
            "maze",
            "joint_names",
            "rest_action",
            "compute_reward",
            "compute_terminated",
            "set_goal",
            "push",
        ):
            if hasattr(batch, name):
                setattr(self, name, getattr(batch, name))
        self._camera = Camera(batch.model, mujoco.MjData(batch.model), dict(batch.view))
        self.metadata = self.metadata | {"render_fps": round(1 / batch.dt)}

    @property
    def data(self) -> mujoco.MjData:
        self.batch.show(self._camera.data)
        return self._camera.data

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return _first(self.batch.reset(seed=seed)[0]), {}

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, rewards, terminated, truncated, infos = self.batch.step(np.asarray(action)[None])
        if self.render_mode == "human":
            self.render()
        info = {name: values.item() for name, values in infos.items()}
        return _first(obs), rewards.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        self._camera.data = self.data
        return self.render_mode and self._camera.render(self.render_mode)

    def close(self) -> None:
        self._camera.close()


def _first(batch: Any) -> dict[str, Array]:
    return {name: values[0] for name, values in batch.items()}
