"""Gymnasium-Robotics' Fetch tasks in one MuJoCo batch, and with their block or goals changed."""

import re
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode
from mujoco.batch import Batch

from option_zoo.base import Array, OptionZooError
from option_zoo.envs import make_env
from option_zoo.envs.batched import BatchedEnv
from option_zoo.envs.divergence import EndOnDivergence, step_batch

FINGERS = ("robot0:r_gripper_finger_joint", "robot0:l_gripper_finger_joint")
_ADDED_BY_MAKE = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "EndOnDivergence"}


def changed_fetch(
    task: str = "FetchPush-v4",
    block_mass: float | None = None,
    friction: float | None = None,
    goal_offset: Sequence[float] = (0.0, 0.0),
    goal_range: float | None = None,
    **kwargs: Any,
) -> gym.Env[Any, Any]:
    """`option_zoo/ChangedFetch-v0`. `friction` is that between the block and the table."""
    env: Any = make_env(task, **kwargs).unwrapped if re.fullmatch(r"Fetch\w+-v\d+", task) else None
    if not getattr(env, "has_object", False):
        raise OptionZooError(f"task must be a Fetch task with a block, not {task!r}.")
    sizes = {"block_mass": block_mass, "friction": friction, "goal_range": goal_range}
    for name, value in sizes.items():
        if value is not None and not 0 < value < np.inf:
            raise OptionZooError(f"{name} must be a positive number, not {value!r}.")
    if np.shape(goal_offset) != (2,):
        raise OptionZooError(f"goal_offset must be (x, y) in metres, not {goal_offset!r}.")
    model = env.model
    if block_mass is not None:
        block = model.body("object0")
        block.inertia *= block_mass / block.mass
        block.mass = block_mass
        mujoco.mj_setConst(model, mujoco.MjData(model))  # What MuJoCo derives from masses.
    if friction is not None:
        # A contact takes the larger friction of its two geoms, so the fingers keep their grip.
        for body in ("object0", "table0"):
            model.geom_friction[model.body(body).geomadr, 0] = friction
    env.target_offset = env.target_offset + np.array([*goal_offset, 0.0])
    env.target_range = goal_range or env.target_range
    return EndOnDivergence(env)


def is_plain_fetch(env: Any) -> bool:
    """Whether `FetchVectorEnv` would do just what this environment does."""
    while isinstance(env, gym.Wrapper) and type(env).__name__ in _ADDED_BY_MAKE:
        env = env.env
    return type(env).__module__.startswith("gymnasium_robotics.envs.fetch.")


def watch_sites(batch: Batch) -> Batch:
    """Keep what `command_hand` and `site_motion` read up to date."""
    for name in ("xpos", "xquat", "site_xpos", "site_xmat", "cdof", "subtree_com"):
        batch.bind(name)
    return batch


def command_hand(model: mujoco.MjModel, batch: Batch, actions: Array, fingers: bool = True) -> None:
    """As the stock tasks do: up to 5 cm from where it is, pointing down."""
    hand = model.body("robot0:gripper_link").id
    batch.mocap_pos[:, 0] = batch.xpos[:, hand] + actions[:, :3] * 0.05
    batch.mocap_quat[:, 0] = batch.xquat[:, hand] + (1.0, 0.0, 1.0, 0.0)
    if model.nu:
        driven = model.jnt_qposadr[model.actuator_trnid[:, 0]]
        batch.ctrl[:] = batch.qpos[:, driven] + actions[:, 3:] * fingers


def site_motion(
    model: mujoco.MjModel, batch: Batch, site: int, dt: float
) -> tuple[Array, Array, Array]:
    """A site's position, and how far it moves and turns in `dt` at its present speed."""
    body = model.site_bodyid[site]
    link = model.body_weldid[body]
    chain = [model.body_dofadr[link] + model.body_dofnum[link] - 1]
    while model.dof_parentid[chain[-1]] >= 0:
        chain.append(model.dof_parentid[chain[-1]])
    twist = np.einsum("nd,ndk->nk", batch.qvel[:, chain], batch.cdof[:, chain]) * dt
    position = batch.site_xpos[:, site].copy()
    arm = position - batch.subtree_com[:, model.body_rootid[body]]
    return position, twist[:, 3:] + np.cross(twist[:, :3], arm), twist[:, :3]


class FetchVectorEnv(BatchedEnv):
    """Copies of one Fetch environment, on its own model, with its own resets and rewards.

    Two thirds of the original's step are Python, which this does once for all copies.
    """

    def __init__(
        self,
        env: Any,
        num_envs: int,
        max_episode_steps: int,
        autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP,
    ) -> None:
        spaces = env.observation_space, env.action_space
        super().__init__(num_envs, *spaces, max_episode_steps, autoreset_mode, None)
        self._fetch = env.unwrapped
        self.model, self.dt = self._fetch.model, self._fetch.dt
        self.compute_reward = self._fetch.compute_reward
        self._batch = watch_sites(Batch(self.model, num_envs, 1))
        self._finger_qpos = [self.model.joint(name).qposadr[0] for name in FINGERS]
        self._finger_dofs = [self.model.joint(name).dofadr[0] for name in FINGERS]
        self._goals = np.zeros((num_envs, 3))

    def _restart(self, envs: Array) -> None:
        fetch, whole = self._fetch, mujoco.mjtState.mjSTATE_INTEGRATION
        self._batch.reset(envs, stage=mujoco.mjtStage.mjSTAGE_NONE)  # Clears the warnings.
        for env in envs:
            fetch.np_random = self._rng(env)
            fetch._reset_sim()  # Its `reset`, less the observation, which takes ten times as long.
            self._goals[env] = fetch._sample_goal()
            mujoco.mj_getState(self.model, fetch.data, self._batch.state[env], whole)
        self._batch.forward(envs)

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        batch, fetch = self._batch, self._fetch
        command_hand(self.model, batch, actions.clip(-1, 1), not fetch.block_gripper)
        self.diverged = step_batch(batch, fetch.n_substeps)
        if self.diverged.any():
            batch.forward(np.flatnonzero(self.diverged))
        if fetch.block_gripper:
            batch.qpos[:, self._finger_qpos] = 0
            batch.forward()
        achieved = batch.site_xpos[:, self._site("object0" if fetch.has_object else "robot0:grip")]
        rewards = fetch.compute_reward(achieved, self._goals, {}).astype(np.float64)
        infos = {"is_success": fetch._is_success(achieved, self._goals)}
        return rewards, np.zeros(self.num_envs, bool), infos

    def _site(self, name: str) -> int:
        return self.model.site(name).id

    def _motion(self, name: str) -> tuple[Array, Array, Array]:
        return site_motion(self.model, self._batch, self._site(name), self.dt)

    def _observe(self) -> Any:
        from gymnasium_robotics.utils.rotations import mat2euler

        batch = self._batch
        grip, grip_move, _ = self._motion("robot0:grip")
        achieved, parts = grip, [grip, batch.qpos[:, self._finger_qpos]]
        if self._fetch.has_object:
            achieved, move, turn = self._motion("object0")
            angles = mat2euler(batch.site_xmat[:, self._site("object0")].reshape(-1, 3, 3))
            parts = [grip, achieved, achieved - grip, parts[1], angles, move - grip_move, turn]
        parts += [grip_move, batch.qvel[:, self._finger_dofs] * self.dt]
        return {
            "achieved_goal": achieved,
            "desired_goal": self._goals.copy(),
            "observation": np.concatenate(parts, 1),
        }

    def close_extras(self, **kwargs: Any) -> None:
        self._fetch.close()
