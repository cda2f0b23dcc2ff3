"""Getting up, gently: the task on which the phase "aims" trains that skill."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import Array
from option_zoo.envs.legged.aimed import SPIN, VECTOR, AimedTask, Mirrored
from option_zoo.envs.legged.bodies import rotations
from option_zoo.envs.legged.falls import attitude, dropped
from option_zoo.envs.legged.robot import LeggedRobot, Scenery

POSES_EACH = 6  # The fallen poses that are made, for each robot of the batch.
SIDES = 0.4, 0.3, 0.3  # The shares of those starts: on its back, on a side and on its belly.
TOPPLING, STANDING = 0.17, 0.05  # The shares of episodes that start otherwise.
STOOD, LEAVING = 15, 0.02  # After so many steps on its feet, an episode ends with this chance.


class Recovery(AimedTask):
    """It pays for turning over, then for rising, and then for standing still in the robot's pose.

    `difficulty` scales the costs of haste and of effort. It has no use for an `aim`.
    """

    def __init__(
        self,
        robot: LeggedRobot,
        num_envs: int = 1,
        tasks: Sequence[Mapping[str, Any]] | None = None,
        conditions: Mapping[str, Any] | None = None,
        max_episode_steps: int = 200,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        super().__init__(robot, num_envs, conditions, Scenery(), max_episode_steps, autoreset_mode)
        self._poses = dropped(self.model, POSES_EACH * num_envs, np.random.default_rng(0))
        side = np.digitize(rotations(self._poses[:, 3:7])[:, 2, 2], (-0.707, 0.707))
        chances = np.take(SIDES, side) / np.bincount(side)[side]
        self._chances, self._stood = chances / chances.sum(), np.zeros(num_envs)

    @property
    def reference(self) -> Array:
        bodies = self.bodies
        return bodies.robot.righting(rotations(bodies.qpos[:, 3:7])[:, 2], bodies.angles)

    def _restart(self, envs: Array) -> None:
        self._stand(envs, np.zeros((len(envs), 3)), 1.5)
        for env in envs:
            rng = self._rng(env)
            if (kind := rng.random()) < TOPPLING:
                self._topple(env, rng)
            elif kind > TOPPLING + STANDING:
                self.bodies.lay(env, rng.choice(self._poses, p=self._chances))
        self.bodies.hold_still(envs)
        self._stood[envs] = 0

    def _topple(self, env: int, rng: np.random.Generator) -> None:
        """As it is when a gait has lost it."""
        way, qpos, qvel = rng.uniform(-np.pi, np.pi), self.bodies.qpos[env], self.bodies.qvel[env]
        axis = np.array([np.cos(way), 0.3 * np.sin(way)])
        axis /= np.hypot(*axis)
        qpos[2:7] = 1.1 * self.bodies.robot.height, *attitude(*axis * rng.uniform(0.9, 1.3))
        qvel[:2] = axis[::-1] * (1, -1) * rng.uniform(0, 2)
        qvel[3:5] = axis * rng.uniform(0, 6)

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        bodies, robot = self.bodies, self.bodies.robot
        up = self._move(actions)[:, 2, 2].clip(-1, 1)
        height, bent = bodies.qpos[:, 2] / robot.height, abs(bodies.angles - robot.pose)
        level = np.interp(up, (0.6, 0.95), (0, 1))
        risen = level * np.interp(height, (0.26, 0.97), (0, 1))
        near = np.exp(-_squares(bent) / 0.6) + 2 * np.exp(-np.square(bent.max(1) / 0.28))
        posed = risen * (bodies.soles[..., 2] < 0.008).mean(1) * near / 2
        travel, spin, joints = map(
            _squares, (bodies.qvel[:, :3], bodies.qvel[:, 3:6], bodies.speeds)
        )
        still = 1 / (1 + travel / 0.02 + spin / 0.4 + joints / 30)
        paid = (
            2 - 2 * np.arccos(up) / np.pi + level * (1 - bent.mean(1)) + risen + posed * (1 + still)
        )
        self._stood += (up > 0.95) & (height > 0.78) & (bent.max(1) < 0.25)
        leaving = (self._stood > STOOD) & (bodies.rng.random(self.num_envs) < LEAVING)
        self._elapsed[leaving] = self.max_episode_steps
        return paid - (0.2 + 0.8 * self.difficulty) * self._costs(), np.zeros_like(leaving), {}

    def _costs(self) -> Array:
        bodies, speeds = self.bodies, abs(self.bodies.speeds)
        haste = 4e-3 * _squares(speeds) + 0.06 * _squares((speeds - 5).clip(0))
        haste += 0.12 * _squares(bodies.qvel[:, 3:6]) + 6 * np.square(bodies.qvel[:, 2])
        peaks = (abs(bodies.torques).max(1) - 15).clip(0).sum(1)
        effort = 3e-4 * _squares(bodies.torques).mean(1) + 0.1 * peaks
        return haste + effort + 0.12 * _squares(bodies.targets[:, 0] - bodies.targets[:, 1])

    def _privileged(self) -> Mirrored:
        bodies, robot = self.bodies, self.bodies.robot
        frame = rotations(bodies.qpos[:, 3:7])
        return [
            (bodies.qvel[:, 3:6] * 0.4, SPIN),
            ((frame[:, 2] - (0, 0, 0.5)) * 2, VECTOR),
            (np.einsum("nij,ni->nj", frame, bodies.qvel[:, :3]) * 2, VECTOR),
            (bodies.angles - robot.pose, robot.mirror),
            (bodies.speeds * 0.12, robot.mirror),
            (bodies.targets[:, 0] - robot.pose, robot.mirror),
            (bodies.soles[..., 2] * 6, self._feet_mirror),
            (bodies.qpos[:, 2:3] * 10 - 2, (1,)),
        ]


def _squares(x: Array) -> Array:
    return np.einsum("...i,...i->...", x, x)
