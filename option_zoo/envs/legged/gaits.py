"""Walking at an assigned velocity: the task on which the phase "aims" trains gaits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import Array, parse
from option_zoo.envs.legged.aimed import SPIN, VECTOR, AimedTask, Mirrored
from option_zoo.envs.legged.bodies import rotations
from option_zoo.envs.legged.gait_reward import Moment, Weights, reward
from option_zoo.envs.legged.robot import LeggedRobot, Scenery

ACCELERATION = np.array([2.5, 2.5, 6.0])  # At which the wanted velocity follows the aim.
CLIMBING = np.array([2.0, 1.0, 0])  # What the reference adds to its aim, for each radian of slope.
SETTLING = 0.5  # Seconds after a disturbance, by which a robot with no aim should be still.
STUMBLE = 0.3  # A speed, in m/s, at which such a robot may step again.


class Gaits(AimedTask):
    """`aim` is forward and leftward speed and the rate of turn. `difficulty` scales the pushes, the
    terrain and the costs.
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
        super().__init__(robot, num_envs, conditions, Scenery(), max_episode_steps, autoreset_mode)
        self._robot, self._weights = robot, parse(Weights, weights or {}, "weights")
        self.aim, self._wanted, self._error = np.zeros((3, num_envs, 3))
        self._soles, self._sole_speeds = np.zeros((2, num_envs, len(robot.feet), 3))
        self._quiet = np.zeros(num_envs)  # Seconds without aim or upset.

    @property
    def _phase(self) -> Array:
        return self._elapsed / self._robot.stride

    @property
    def reference(self) -> Array:
        uphill = rotations(self.bodies.orientation())[:, 2] * (1, 1, 0)
        moving = self.aim.any(1, keepdims=True)
        return self._robot.reference(self.aim + CLIMBING * uphill * moving, self._phase)

    def _restart(self, envs: Array) -> None:
        places, self.bodies.severity = np.zeros((len(envs), 3)), 0.3 + 0.7 * self.difficulty
        if self.bodies.kerbs.present:
            places[:] = [self._rng(env).uniform(-np.pi, np.pi, 3) for env in envs]
        self._stand(envs, places, 1.0)
        for values in (self._wanted, self._error, self._sole_speeds, self._quiet):
            values[envs] = 0
        self._soles[envs] = self.bodies.soles[envs]

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        bodies, level = self.bodies, 0.3 + 0.7 * self.difficulty
        # A robot that has come to rest is pushed sooner, or it would never learn to start again.
        self._quiet[bodies.push(1 + 1.5 * (self._quiet > 1.2), level)] = 0
        underfoot = bodies.underfoot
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
        moved = soles - self._soles
        moved[..., 2] += bodies.underfoot - underfoot  # Passing over a kerb is no movement.
        self._soles, self._sole_speeds = soles, moved / self.dt
        fallen = (turn[:, 2, 2] < 0.6) | (bodies.height < self._robot.height / 2)
        return rewards * ~(fallen | self.diverged) - self._weights.fall * fallen, fallen, {}

    def _privileged(self) -> Mirrored:
        bodies, robot, feet, turn = self.bodies, self._robot, self._feet_mirror, (1, -2, -3)
        frame, angle = rotations(bodies.orientation()), 2 * np.pi * self._phase
        return [
            (bodies.qvel[:, 3:6] * 0.5, SPIN),
            ((frame[:, 2] - (0, 0, 1)) * 4, VECTOR),
            (np.einsum("nij,ni->nj", frame, bodies.qvel[:, :3]) * 2, VECTOR),
            ((bodies.angles - robot.pose) * 3, robot.mirror),
            (bodies.speeds * 0.15, robot.mirror),
            ((bodies.targets[:, 0] - robot.pose) * 2, robot.mirror),
            (np.array([np.sin(angle), np.cos(angle)]).T * 1.5, (-1, -2)),
            (self.aim * (2, 4, 2), turn),
            (self._wanted * 2, turn),
            (self._error * 5, turn),
            (self._soles[..., 2] * 25, feet),
            (self._sole_speeds[..., 2] * 1.5, feet),
            ((bodies.height[:, None] - robot.height) * 25, (1,)),
            (np.array([~self.aim.any(1), np.minimum(self._quiet / SETTLING, 1)]).T, (1, 2)),
            (bodies.drawn * 1.5, (1, 2, 3, 4, 5, 6, 7, -8)),
            *(self._terrain() if bodies.kerbs.present else []),
        ]

    def _terrain(self) -> Mirrored:
        """The ground under the feet, and ahead, behind, to the left and to the right."""
        bodies, underfoot = self.bodies, self.bodies.underfoot
        around = np.exp(1j * self.headings)[:, None] * (0.45, -0.45, 0.35j, -0.35j)
        level = underfoot.mean(1, keepdims=True)
        return [
            ((underfoot - level) * 40, self._feet_mirror),
            ((bodies.kerbs.ground(bodies.qpos[:, :1] + around.real) - level) * 30, (1, 2, 4, 3)),
        ]
