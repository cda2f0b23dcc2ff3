"""`option_zoo/AntRoom-v0`: Gymnasium-Robotics' maze ant among pillars, chasing a moving point.

It is for training gaits, and has the spaces and control period of `AntMaze_*-v5`.
"""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode
from mujoco.batch import Batch

from option_zoo.base import Array, OptionZooError, suggest, whole_number
from option_zoo.envs.batched import BatchedEnv, tasks_per_env
from option_zoo.envs.divergence import step_batch

CONTROL_PERIOD = 0.05
PHYSICS = {
    "exact": (mujoco.mjtIntegrator.mjINT_RK4, 5),
    "fine": (mujoco.mjtIntegrator.mjINT_EULER, 5),
    "fast": (mujoco.mjtIntegrator.mjINT_EULER, 3),
}
CELLS = 4.0 * np.array([(x, y) for x in range(-2, 3) for y in range(-2, 3)])
PILLARS = 4
LEAD = 2.0  # How far ahead of the ant the point stays, in metres.
_CONTACT_FORCES = 78  # Left at zero: no option reads them.


def _room(layout: int, physics: str) -> tuple[mujoco.MjModel, Array]:
    """The model, and the centres of its free cells."""
    if physics not in PHYSICS:
        raise OptionZooError(f"Unknown physics {physics!r}. {suggest(str(physics), PHYSICS)}")
    spec = mujoco.MjSpec.from_file(str(files("gymnasium") / "envs/mujoco/assets/ant.xml"))
    spec.option.integrator, substeps = PHYSICS[physics]
    spec.option.timestep = CONTROL_PERIOD / substeps
    cells = np.random.default_rng(whole_number("layout", layout)).permutation(CELLS)
    boxes = [(*centre, 2, 2) for centre in cells[:PILLARS]]
    boxes += [(12, 0, 2, 14), (-12, 0, 2, 14), (0, 12, 14, 2), (0, -12, 14, 2)]
    for x, y, half_x, half_y in boxes:
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, pos=(x, y, 1), size=(half_x, half_y, 1), conaffinity=1
        )
    return spec.compile(), cells[PILLARS:]


class AntRoomVectorEnv(BatchedEnv):
    """The point jumps to one of `directions` every 2 to 60 steps. `layout` places the pillars.

    The reward is the speed toward it, up to `top_speed`, less `care` times the costs of tilting,
    jumping, turning and torque. Falling over costs `fall_penalty` and ends the episode.
    """

    dt = CONTROL_PERIOD
    task_keywords = ("layout",)

    def __init__(
        self,
        num_envs: int = 1,
        tasks: Sequence[Mapping[str, Any]] | None = None,
        layout: int = 0,
        physics: str = "exact",
        directions: int = 16,
        top_speed: float = 2.5,
        care: float = 1.0,
        fall_penalty: float = 20.0,
        max_episode_steps: int = 400,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        sizes = {"observation": 27 + _CONTACT_FORCES, "achieved_goal": 2, "desired_goal": 2}
        boxes: Any = {
            k: gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for k, n in sizes.items()
        }
        spaces = gym.spaces.Dict(boxes), gym.spaces.Box(-1, 1, (8,))
        super().__init__(num_envs, *spaces, max_episode_steps, autoreset_mode, None)
        layouts = [task["layout"] for task in tasks_per_env(num_envs, {"layout": layout}, tasks)]
        rooms = {each: _room(each, physics) for each in set(layouts)}
        models, self._free = zip(*(rooms[each] for each in layouts), strict=True)
        self.model, self._substeps = models[0], PHYSICS[physics][1]
        self._batch = Batch(self.model, num_envs, 1)
        self._batch.set_models(models)
        self._qpos, self._qvel, self._ctrl = map(self._batch.bind, ("qpos", "qvel", "ctrl"))
        self._top_speed, self._care, self._fall_penalty = top_speed, care, fall_penalty
        self._directions = whole_number("directions", directions, 1)
        self._direction, self._steps_left = np.zeros((num_envs, 2)), np.zeros(num_envs, int)

    def _restart(self, envs: Array) -> None:
        self._batch.reset(envs, stage=mujoco.mjtStage.mjSTAGE_NONE)
        for env in envs:
            rng = self._rng(env)
            yaw = rng.uniform(-np.pi, np.pi) * (1 if rng.random() < 0.15 else 0.1)
            self._qpos[env, :2] = rng.choice(self._free[env]) + rng.uniform(-1, 1, 2)
            self._qpos[env, 3:7] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
            self._redirect(env)

    def _redirect(self, env: int) -> None:
        rng = self._rng(env)
        share, brief, length, kick = rng.random(4).tolist()
        angle = 2 * np.pi * int(share * self._directions) / self._directions
        self._direction[env] = np.cos(angle), np.sin(angle)
        self._steps_left[env] = 2 + 7 * length if brief < 0.5 else 9 + 52 * length
        if kick < 0.08:
            self._qvel[env, :6] += rng.normal(0, (0.7, 0.7, 0.5, 1.5, 1.5, 1.5))

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        qpos, qvel, before = self._qpos, self._qvel, self._qpos[:, :2].copy()
        self._ctrl[:] = torques = actions.clip(-1, 1)
        self.diverged = step_batch(self._batch, self._substeps)
        (vx, vy), (dx, dy) = (qpos[:, :2] - before).T / CONTROL_PERIOD, self._direction.T
        speed = np.minimum(vx * dx + vy * dy, self._top_speed) - 0.1 * abs(vx * dy - vy * dx)
        tilt = 2 * np.square(qpos[:, 4:6]).sum(1)  # 1 − the cosine of the angle from upright.
        costs = (
            2.0 * tilt
            + 0.01 * np.square(qvel[:, 3:5]).sum(1)
            + 0.03 * np.square(qvel[:, 2])
            + 1.5 * (qpos[:, 2] - 0.75).clip(0)
            + 0.5 * (1 - qpos[:, 3])
            + 0.01 * np.square(torques).sum(1)
        )
        fell = tilt > 1
        rewards = speed / self._top_speed + 0.1 - self._care * costs
        self._steps_left -= 1
        for env in np.flatnonzero(self._steps_left <= 0).tolist():
            self._redirect(env)
        return rewards - self._fall_penalty * fell, fell, {}

    def _observe(self) -> Any:
        position, forces = self._qpos[:, :2].copy(), np.zeros((self.num_envs, _CONTACT_FORCES))
        return {
            "achieved_goal": position,
            "desired_goal": position + LEAD * self._direction,
            "observation": np.concatenate([self._qpos[:, 2:], self._qvel, forces], axis=1),
        }


class AntRoomEnv(gym.Env[Any, Array]):
    """One member of `AntRoomVectorEnv`, with the same keywords."""

    dt = CONTROL_PERIOD

    def __init__(self, **kwargs: Any) -> None:
        self._room = AntRoomVectorEnv(1, autoreset_mode=AutoresetMode.DISABLED, **kwargs)
        self.model = self._room.model
        self.observation_space = self._room.single_observation_space
        self.action_space = self._room.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        obs: Any = self._room.reset(seed=seed)[0]
        return {key: value[0] for key, value in obs.items()}, {}

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs: Any
        obs, reward, fell, *_ = self._room.step(np.asarray(action)[None])
        flags = bool(fell[0]), bool(self._room.diverged[0])
        return {k: v[0] for k, v in obs.items()}, float(reward[0]), *flags, {}
