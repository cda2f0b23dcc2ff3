"""`option_zoo/AntMaze-v0`: the maze tasks of Frans et al. (2018), as the FAMP paper uses them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode
from mujoco.batch import Batch

from option_zoo.base import Array, OptionZooError
from option_zoo.envs.ant_model import CONTROL_PERIOD, PHYSICS, build_model
from option_zoo.envs.batched import BatchedEnv, tasks_per_env
from option_zoo.envs.divergence import step_batch, step_one
from option_zoo.envs.mazes import make_maze
from option_zoo.envs.rendering import Camera


def _spaces() -> tuple[gym.spaces.Box, gym.spaces.Box]:
    return gym.spaces.Box(-np.inf, np.inf, (29,), np.float64), gym.spaces.Box(-1, 1, (8,))


def _start_state(model: mujoco.MjModel, rng: np.random.Generator) -> tuple[Array, Array]:
    return model.qpos0 + rng.uniform(-0.1, 0.1, model.nq), 0.1 * rng.standard_normal(model.nv)


def _torques(action: Any, shape: tuple[int, ...]) -> Array:
    if np.shape(action) != shape:
        raise OptionZooError(f"Expected an action of shape {shape}, not {np.shape(action)}.")
    return np.clip(np.asarray(action, np.float64), -1, 1)


@dataclass(frozen=True)
class _Reward:
    goal: Array
    action_cost: float
    turn_cost: float
    flip_penalty: float | None

    def __call__(self, before: Array, qpos: Array, torques: Array) -> tuple[Array, Array]:
        """Reward and terminated flag of a step from position `before`, for one ant or a batch."""
        progress = (np.sign(self.goal - before) * (qpos[..., :2] - before)).sum(-1)
        reward = progress / CONTROL_PERIOD - self.action_cost * np.square(torques).sum(-1)
        if self.turn_cost:
            reward -= self.turn_cost * (1 - qpos[..., 3] ** 2)  # sin² of half the angle turned.
        if self.flip_penalty is None:
            return reward, np.zeros(reward.shape, bool)
        flipped = np.square(qpos[..., 4:6]).sum(-1) > 0.5  # The torso's z axis points down.
        return reward - self.flip_penalty * flipped, flipped


class AntMazeEnv(gym.Env[Array, Array]):
    """An ant that is rewarded for moving toward a goal that it cannot see.

    `task` picks a numbered maze; `cells` and `goal` build another. The rest are aids for training:
    `physics`, `action_cost`, `turn_cost` (for any rotation of the torso) and `flip_penalty` (which
    also ends the episode of an ant on its back).
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 40}  # noqa: RUF012
    dt = CONTROL_PERIOD

    def __init__(
        self,
        task: int | None = None,
        cells: Sequence[int] | None = None,
        goal: Sequence[float] | None = None,
        physics: str = "exact",
        action_cost: float = 0.1,
        turn_cost: float = 0.0,
        flip_penalty: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.maze = make_maze(task, cells, goal)
        self.ceiling = self.maze.distance / CONTROL_PERIOD  # The return with no action cost.
        self.model = build_model(self.maze, physics)
        self.data = mujoco.MjData(self.model)
        self.observation_space, self.action_space = _spaces()
        self.render_mode = render_mode
        self._substeps = PHYSICS[physics][1]
        self._reward = _Reward(np.array(self.maze.goal), action_cost, turn_cost, flip_penalty)
        self._camera = Camera(self.model, self.data)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos, self.data.qvel = _start_state(self.model, self.np_random)
        mujoco.mj_kinematics(self.model, self.data)
        return self._observe(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        before = self.data.qpos[:2].copy()
        self.data.ctrl = torques = _torques(action, (8,))
        diverged = step_one(self.model, self.data, self._substeps)
        reward, flipped = self._reward(before, self.data.qpos, torques)
        return self._observe(), float(reward), bool(flipped), diverged, {}

    def _observe(self) -> Array:
        if self.render_mode == "human":
            self.render()
        return np.concatenate([self.data.qpos, self.data.qvel])

    def render(self) -> Any:
        return None if self.render_mode is None else self._camera.render(self.render_mode)

    def close(self) -> None:
        self._camera.close()


class AntMazeVectorEnv(BatchedEnv):
    """Many ants in one MuJoCo batch. `tasks` gives each its own `task`, or `cells` and `goal`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 40}  # noqa: RUF012
    dt = CONTROL_PERIOD
    task_keywords = ("task", "cells", "goal")

    def __init__(
        self,
        num_envs: int = 1,
        tasks: Sequence[Mapping[str, Any]] | None = None,
        physics: str = "exact",
        action_cost: float = 0.1,
        turn_cost: float = 0.0,
        flip_penalty: float | None = None,
        threads: int = 1,
        max_episode_steps: int = 1000,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **maze: Any,
    ) -> None:
        super().__init__(num_envs, *_spaces(), max_episode_steps, autoreset_mode, render_mode)
        mazes = [make_maze(**task) for task in tasks_per_env(num_envs, maze, tasks)]
        models = {maze: build_model(maze, physics) for maze in set(mazes)}
        self._models = [models[maze] for maze in mazes]
        self.model = self._models[0]
        self._batch = Batch(self.model, num_envs, threads)
        self._batch.set_models(self._models)
        self._qpos, self._qvel, self._ctrl = map(self._batch.bind, ("qpos", "qvel", "ctrl"))
        self._substeps = PHYSICS[physics][1]
        goals = np.array([maze.goal for maze in mazes])
        self._reward = _Reward(goals, action_cost, turn_cost, flip_penalty)
        self._cameras: dict[int, Camera] = {}

    def _restart(self, envs: Array) -> None:
        self._batch.reset(envs, stage=mujoco.mjtStage.mjSTAGE_NONE)
        for env in envs:
            self._qpos[env], self._qvel[env] = _start_state(self.model, self._rng(env))

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        before = self._qpos[:, :2].copy()
        self._ctrl[:] = torques = _torques(actions, (self.num_envs, 8))
        self.diverged = step_batch(self._batch, self._substeps)
        return *self._reward(before, self._qpos, torques), {}

    def _observe(self) -> Array:
        return np.concatenate([self._qpos, self._qvel], axis=1)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frames = []
        for env, model in enumerate(self._models):
            if id(model) not in self._cameras:
                self._cameras[id(model)] = Camera(model, mujoco.MjData(model))
            camera = self._cameras[id(model)]
            self._batch.get_data(env, camera.data)
            frames.append(camera.render("rgb_array"))
        return tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        for camera in self._cameras.values():
            camera.close()
