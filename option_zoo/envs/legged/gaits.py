"""Walking at an assigned velocity: the task on which the phase "aims" trains gaits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import Array, parse
from option_zoo.envs.legged.bodies import rotations
from option_zoo.envs.legged.gait_reward import Moment, Weights, reward
from option_zoo.envs.legged.robot import LeggedRobot
from option_zoo.envs.legged.task import LeggedTask

ACCELERATION = np.array([2.5, 2.5, 6.0])  # At which the wanted velocity follows the aim.
SETTLING = 0.5  # Seconds after a disturbance, by which a robot with no aim should be still.
STUMBLE = 0.3  # A speed, in m/s, at which such a robot may step again.


class Gaits(LeggedTask):
    """A trainer sets `aim`, which is forward and leftward speed and the rate of turn, and
    `difficulty`, from 0 to 1, which scales pushes and costs.

    It reads `privileged`, what a critic may know, with its `privileged_mirror`; and `reference`.
    """

    def __init__(
        self,
        robot: LeggedRobot,
        num_envs: int = 1,
        tasks: Sequence[Mapping[str, Any]] | None = None,
        conditions: Mapping[str, Any] | None = None,
        weights: Mapping[str, float] | None = None,
        max_episode_steps: int = 1000,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        super().__init__(robot, num_envs, conditions, (), max_episode_steps, autoreset_mode)
        self._robot, self._weights = robot, parse(Weights, weights or {}, "weights")
        self.aim, self._wanted, self._error = np.zeros((3, num_envs, 3))
        self._soles, self._sole_speeds = np.zeros((2, num_envs, len(robot.feet), 3))
        self._quiet, self.difficulty = np.zeros(num_envs), 1.0  # Seconds without aim or upset.

    def get_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_attr(self, name: str, values: Any) -> None:
        setattr(self, name, np.asarray(values))

    @property
    def _phase(self) -> Array:
        return self._elapsed / self._robot.stride

    @property
    def reference(self) -> Array:
        return self._robot.reference(self.aim, self._phase)

    def _restart(self, envs: Array) -> None:
        self._stand(envs, np.zeros((len(envs), 3)), 1.0)
        for values in (self._wanted, self._error, self._sole_speeds, self._quiet):
            values[envs] = 0
        self._soles[envs] = self.bodies.soles[envs]

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        bodies, level = self.bodies, 0.3 + 0.7 * self.difficulty
        # A robot that has come to rest is pushed sooner, or it would never learn to start again.
        self._quiet[bodies.push(1 + 1.5 * (self._quiet > 1.2), level)] = 0
        turn, qvel = self._move(actions), bodies.qvel
        ahead = turn[:, :2, 0] / np.hypot(*turn[:, :2, 0].T)[:, None].clip(1e-6)
        (cos, sin), (east, north) = ahead.T, qvel[:, :2].T
        spin = (turn[:, 2] * qvel[:, 3:6]).sum(1)
        velocity = np.array([cos * east + sin * north, cos * north - sin * east, spin]).T
        self._wanted += (self.aim - self._wanted).clip(
            -ACCELERATION * self.dt, ACCELERATION * self.dt
        )
        self._error += 0.1 * (velocity - self._wanted - self._error)
        aimless = ~self.aim.any(1)
        self._quiet = (self._quiet + self.dt) * (aimless & (np.hypot(east, north) < STUMBLE))
        soles = bodies.soles
        moment = Moment(
            bodies=bodies,
            up=turn[:, 2],
            error=velocity - self._wanted,
            mean_error=self._error,
            phase=self._phase + 1 / self._robot.stride,
            stepping=self._quiet < 0.4 * SETTLING,
            calm=np.minimum(self._quiet / SETTLING, 1),
            soles=soles,
            soles_before=self._soles,
            sinking=self._sole_speeds[..., 2],
        )
        rewards = reward(moment, self._weights, level)
        self._soles, self._sole_speeds = soles, (soles - self._soles) / self.dt
        fallen = (turn[:, 2, 2] < 0.6) | (bodies.qpos[:, 2] < self._robot.height / 2)
        return rewards * ~(fallen | self.diverged), fallen, {}

    def _privileged(self) -> list[tuple[Array, Sequence[int]]]:
        """Values of about unit size, each with its order in a mirror."""
        bodies, robot, vector, turn = self.bodies, self._robot, (1, -2, 3), (1, -2, -3)
        feet = [(i ^ 1) + 1 for i in range(len(robot.feet))]
        frame, angle = rotations(bodies.orientation()), 2 * np.pi * self._phase
        return [
            (bodies.qvel[:, 3:6] * 0.5, (-1, 2, -3)),
            ((frame[:, 2] - (0, 0, 1)) * 4, vector),
            (np.einsum("nij,ni->nj", frame, bodies.qvel[:, :3]) * 2, vector),
            ((bodies.angles - robot.pose) * 3, robot.mirror),
            (bodies.speeds * 0.15, robot.mirror),
            ((bodies.targets[:, 0] - robot.pose) * 2, robot.mirror),
            (np.array([np.sin(angle), np.cos(angle)]).T * 1.5, (-1, -2)),
            (self.aim * (2, 4, 2), turn),
            (self._wanted * 2, turn),
            (self._error * 5, turn),
            (self._soles[..., 2] * 25, feet),
            (self._sole_speeds[..., 2] * 1.5, feet),
            ((bodies.qpos[:, 2:3] - robot.height) * 25, (1,)),
            (np.array([~self.aim.any(1), np.minimum(self._quiet / SETTLING, 1)]).T, (1, 2)),
            (bodies.drawn * 1.5, (1, 2, 3, 4, 5, 6, 7, -8)),
        ]

    @property
    def privileged(self) -> Array:
        return np.concatenate([values for values, _ in self._privileged()], 1, dtype=np.float32)

    @property
    def privileged_mirror(self) -> Array:
        order: list[int] = []
        for _, own in self._privileged():
            order += [i + len(order) * (1 if i > 0 else -1) for i in own]
        return np.tile(order, (self.num_envs, 1))
