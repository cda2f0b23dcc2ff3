"""Many Fetch arms, each with its blocks, in one MuJoCo batch."""

from types import MappingProxyType
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode
from mujoco.batch import Batch

from option_zoo.base import Array, OptionZooError, whole_number
from option_zoo.envs.batched import BatchedEnv
from option_zoo.envs.blocks.layouts import Layout, drawn, layout_of, single
from option_zoo.envs.blocks.scene import COLOURS, HOME, SIDE, SUBSTEPS, build_model, home
from option_zoo.envs.divergence import step_batch
from option_zoo.envs.fetch import FINGERS, command_hand, site_motion, watch_sites

NEAR, NEAR_IN_HEIGHT, CLEAR = 0.05, 0.03, 0.05


class Blocks(BatchedEnv):
    """With the task "single" there is one block, which is observed in the place of both.

    `held` is the share of episodes that start with the first block in the gripper.
    """

    view = MappingProxyType(
        {"type": 0, "lookat": HOME - 0.03, "distance": 1.1, "azimuth": 160.0, "elevation": -25.0}
    )
    task_keywords = ()  # One model holds them all, so they share a task.

    def __init__(
        self,
        num_envs: int = 1,
        task: str | Layout = "place",
        held: float = 0.0,
        max_episode_steps: int = 150,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if not isinstance(held, int | float) or not 0 <= held <= 1:
            raise OptionZooError(f"held must be a share from 0 to 1, not {held!r}.")
        self._layout, self._held = layout_of(task), held
        self._count = 1 if self._layout is single else 2
        sizes = {"achieved_goal": 9, "desired_goal": 9, "observation": 28}
        boxes: Any = {
            k: gym.spaces.Box(-np.inf, np.inf, (v,), np.float64) for k, v in sizes.items()
        }
        spaces = gym.spaces.Dict(boxes), gym.spaces.Box(-1, 1, (4,))
        limit = whole_number("max_episode_steps", max_episode_steps, 1)
        super().__init__(num_envs, *spaces, limit, autoreset_mode, None)
        self.model = model = build_model(self._count)
        self.dt, self._home = SUBSTEPS * model.opt.timestep, home(model)
        self._batch = watch_sites(Batch(model, num_envs, 1))
        fingers = [model.joint(name) for name in FINGERS]
        blocks = [model.joint(name) for name in np.resize(list(COLOURS)[: self._count], 2)]
        self._finger_qpos, self._finger_dofs = np.array(
            [(each.qposadr[0], each.dofadr[0]) for each in fingers]
        ).T
        self._block_qpos = np.array([each.qposadr + np.arange(7) for each in blocks])
        self._block_dofs = np.array([each.dofadr + np.arange(6) for each in blocks])
        self._grip, self._goals = model.site("robot0:grip").id, np.zeros((num_envs, 9))

    def _restart(self, envs: Array) -> None:
        batch = self._batch
        batch.reset(envs, stage=mujoco.mjtStage.mjSTAGE_NONE)
        batch.qpos[envs], batch.qvel[envs] = self._home.qpos, self._home.qvel
        for env in envs:
            starts, goals = drawn(self._layout, rng := self._rng(env), self._count)
            if self._held and rng.random() < self._held:
                starts[0] = self._home.site_xpos[self._grip]
                batch.qpos[env, self._finger_qpos] = SIDE / 2 - 0.001
            batch.qpos[env, self._block_qpos[:, :3]] = starts
            self._goals[env, :6] = np.resize(goals, 6)
        batch.forward(envs)

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            raise OptionZooError(f"An action must be 4 finite numbers, not {actions}.")
        command_hand(self.model, self._batch, actions.clip(-1, 1))
        self.diverged = step_batch(self._batch, SUBSTEPS)
        if self.diverged.any():
            self._batch.forward(np.flatnonzero(self.diverged))
        rewards = self.compute_reward(self._achieved(), self._goals, None)
        return rewards, np.zeros(self.num_envs, bool), {"is_success": rewards == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Minus how many fail of: each block is at its goal, and the gripper is clear of both."""
        achieved, desired = (
            np.reshape(each, (*np.shape(each)[:-1], 3, 3)) for each in (achieved_goal, desired_goal)
        )
        blocks, goals = achieved[..., :2, :], desired[..., :2, :]
        gap = goals[..., :1, :] - goals[..., 1:, :]
        stacked = (np.hypot(gap[..., 0], gap[..., 1]) < SIDE) & (abs(gap[..., 2]) > SIDE / 2)
        off = np.linalg.norm(blocks - goals, axis=-1) > NEAR
        off |= stacked & (abs(blocks - goals)[..., 2] > NEAR_IN_HEIGHT)
        touching = (np.linalg.norm(blocks - achieved[..., 2:, :], axis=-1) < CLEAR).any(-1)
        return 0.0 - off.sum(-1) - touching

    def _achieved(self) -> Array:
        blocks = self._batch.qpos[:, self._block_qpos[:, :3].ravel()]
        return np.hstack([blocks, self._batch.site_xpos[:, self._grip]])

    def _observe(self) -> Any:
        from gymnasium_robotics.utils.rotations import quat2euler

        qpos, moves = self._batch.qpos, self._batch.qvel * self.dt
        hand = site_motion(self.model, self._batch, self._grip, self.dt)[1]
        angles = quat2euler(qpos[:, self._block_qpos[:, 3:]])
        blocks = np.concatenate([moves[:, self._block_dofs], angles], 2).reshape(len(qpos), -1)
        achieved = self._achieved()
        gripper = achieved[:, 6:], hand, qpos[:, self._finger_qpos], moves[:, self._finger_dofs]
        return {
            "achieved_goal": achieved,
            "desired_goal": self._goals.copy(),
            "observation": np.hstack([*gripper, blocks]),
        }

    def show(self, data: mujoco.MjData) -> None:
        self._batch.get_data(0, data)
        data.mocap_pos[1:] = self._goals[0].reshape(3, 3)[:2]
