"""Walking to a goal, on an open floor or in a maze."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium.vector import AutoresetMode
from pydantic import Field, NonNegativeFloat, PositiveFloat

from option_zoo.base import Array, Schema, parse
from option_zoo.envs.batched import tasks_per_env
from option_zoo.envs.legged.conditions import Range
from option_zoo.envs.legged.grid import Grid
from option_zoo.envs.legged.robot import LeggedRobot
from option_zoo.envs.legged.task import FALLEN, LeggedTask

RADIUS = 0.3


class Settings(Schema):
    """The members of a batch may differ in the first two, which apply to the open floor."""

    distance: Range = (2, 5)
    goal_speed: NonNegativeFloat = 0
    reward_type: Literal["sparse", "progress"] = "sparse"
    continuing_task: bool = False
    cell_size: PositiveFloat = 1.5
    seconds: float | None = Field(None, ge=0.1)


class Navigation(LeggedTask):
    """Pays 1 within 0.3 m of the goal. That ends the episode, and so does a fall.

    With `continuing_task` it goes on. "progress" pays the metres gained as well.
    """

    def __init__(
        self,
        robot: LeggedRobot,
        num_envs: int = 1,
        tasks: Sequence[Mapping[str, Any]] | None = None,
        maze_map: Any = None,
        conditions: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **shared: Any,
    ) -> None:
        self._tasks = [
            parse(Settings, x, "The task") for x in tasks_per_env(num_envs, shared, tasks)
        ]
        self._settings = settings = self._tasks[0]
        self.maze = None if maze_map is None else Grid(maze_map, settings.cell_size)
        steps = round((settings.seconds or (90 if self.maze else 20)) / robot.period)
        walls = self.maze.walls if self.maze else ()
        super().__init__(
            robot, num_envs, conditions, walls, max_episode_steps or steps, autoreset_mode
        )
        self._drift = np.zeros((num_envs, 2))

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        return (np.square(achieved_goal - desired_goal).sum(-1) < RADIUS**2) * 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        near = self.compute_reward(achieved_goal, desired_goal, info) > 0
        return near & (not self._settings.continuing_task)

    def set_goal(self, goal: Array) -> None:
        """Move the goal, until the next reset."""
        self.goals[:] = goal

    def _restart(self, envs: Array) -> None:
        places = np.zeros((len(envs), 3))
        for place, env in zip(places, envs, strict=True):
            rng, task = self._rng(env), self._tasks[env]
            place[2], *angles = rng.uniform(-np.pi, np.pi, 3)
            bearing, drift = np.array([np.cos(angles), np.sin(angles)]).T
            if self.maze is None:
                place[:2], self._drift[env] = (
                    rng.uniform(-2, 2, 2),
                    task.goal_speed * self.dt * drift,
                )
                self.goals[env] = place[:2] + rng.uniform(*task.distance) * bearing
            else:
                place[:2], self.goals[env] = self.maze.trip(rng)
        self._stand(envs, places, 0.2)

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        self.goals += self._drift
        place = self.bodies.qpos[:, :2]
        before = place - self.goals
        if self.bodies.conditions.push:
            self.bodies.push(1.0)
        fallen = self._move(actions)[:, 2, 2] < FALLEN
        rewards = self.compute_reward(place, self.goals, None)
        arrived = (rewards > 0) & ~fallen
        if self._settings.reward_type == "progress":
            rewards += np.hypot(*before.T) - np.hypot(*(place - self.goals).T)
        ended = fallen | (arrived & (not self._settings.continuing_task))
        return rewards, ended, {"success": arrived, "fallen": fallen}
