"""What the tasks of a legged robot share."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import Array, OptionZooError, parse, whole_number
from option_zoo.envs.batched import BatchedEnv
from option_zoo.envs.legged.bodies import Bodies, rotations
from option_zoo.envs.legged.conditions import Conditions
from option_zoo.envs.legged.robot import LeggedRobot, Scenery

FALLEN = 0.5  # The cosine of a tilt of 60°.


class LeggedTask(BatchedEnv):
    """It observes the robot's sensors, and its place and heading by perfect odometry.

    `extras` are the sizes of any further entries, which a subclass fills.
    """

    view = MappingProxyType({"distance": 2.2, "elevation": -35.0})

    def __init__(
        self,
        robot: LeggedRobot,
        num_envs: int,
        conditions: Mapping[str, Any] | None,
        scenery: Scenery,
        max_episode_steps: int,
        autoreset_mode: AutoresetMode | str,
        extras: Mapping[str, int] = MappingProxyType({}),
    ) -> None:
        self.bodies = Bodies(
            robot, num_envs, parse(Conditions, conditions or {}, "conditions"), scenery
        )
        self.model, self.dt, self.goals = self.bodies.model, robot.period, np.zeros((num_envs, 2))
        # Joints are observed in the order of their servos, whatever the model's own.
        self.joint_names = [self.model.joint(i).name for i in self.model.actuator_trnid[:, 0]]
        self.rest_action = robot.pose
        boxes, actions = self.bodies.spaces()
        for name, size in {"achieved_goal": 2, "desired_goal": 2, "heading": 1, **extras}.items():
            boxes[name] = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        limit = whole_number("max_episode_steps", max_episode_steps, 1)
        super().__init__(num_envs, gym.spaces.Dict(boxes), actions, limit, autoreset_mode, None)

    def _stand(self, envs: Array, places: Array, untidy: float) -> None:
        rngs = list(map(self._rng, envs))
        if envs[0] == 0:  # Noise and pushes have one stream, which follows the first one's seed.
            self.bodies.rng = rngs[0].spawn(1)[0]
        self.bodies.restart(envs, rngs, places, untidy)

    def _move(self, actions: Array) -> Array:
        """Returns the bodies' rotations."""
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            count = self.model.nu
            raise OptionZooError(f"An action must be {count} finite joint targets, not {actions}.")
        self.diverged = self.bodies.advance(actions)
        return rotations(self.bodies.qpos[:, 3:7])

    @property
    def headings(self) -> Array:
        w, x, y, z = self.bodies.qpos[:, 3:7].T
        return np.arctan2(x * y + w * z, w * w + x * x - 0.5)

    def _observe(self) -> Any:
        places = {
            "achieved_goal": self.bodies.qpos[:, :2].copy(),
            "desired_goal": self.goals.copy(),
        }
        return self.bodies.sense() | places | {"heading": self.headings[:, None]}

    def push(self, velocity: Array) -> None:
        """Add to the bodies' velocity along x and y."""
        self.bodies.qvel[:, :2] += velocity

    def show(self, data: mujoco.MjData) -> None:
        self.bodies.batch.get_data(0, data)
        data.mocap_pos[-1, :2] = self.goals[0]
