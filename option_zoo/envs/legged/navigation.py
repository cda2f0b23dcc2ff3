"""Walking to a goal, on an open floor or in a maze."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from option_zoo.base import Array, OptionZooError, Schema, parse
from option_zoo.envs.batched import tasks_per_env
from option_zoo.envs.legged.clutter import NOWHERE, scattered, to_posts, to_walls, touching
from option_zoo.envs.legged.conditions import Range
from option_zoo.envs.legged.falls import dropped
from option_zoo.envs.legged.grid import Grid
from option_zoo.envs.legged.robot import LeggedRobot, Scenery
from option_zoo.envs.legged.task import FALLEN, LeggedTask

RADIUS, FACING = 0.3, 0.26  # Within which it has arrived, in metres and radians.
MOST_POSTS, MOST_RAYS = 100, 1000
# The settings in which the members of a batch may differ.
VARYING = "distance", "goal_speed", "obstacles", "obstacle_radius", "rays", "ray_length"
Angle = Annotated[float, Field(gt=-6.3, lt=6.3)]


def _listed(values: Any) -> Any:
    return values.tolist() if isinstance(values, np.ndarray) else values


class Settings(Schema):
    """The members of a batch may differ in those of `VARYING`."""

    distance: Range = (2, 5)
    goal_speed: NonNegativeFloat = 0
    obstacles: int = Field(0, ge=0, le=MOST_POSTS)
    obstacle_radius: float = Field(0.2, gt=0, le=10)
    rays: Annotated[tuple[Angle, ...], BeforeValidator(_listed)] = Field((), max_length=MOST_RAYS)
    ray_length: PositiveFloat = 3
    collision_cost: NonNegativeFloat = 0
    desired_heading: bool = False
    fallen: float = Field(0, ge=0, le=1)
    falls_end: bool | None = None
    reward_type: Literal["sparse", "progress"] = "sparse"
    continuing_task: bool = False
    cell_size: PositiveFloat = 1.5
    seconds: float | None = Field(None, ge=0.1)


class Navigation(LeggedTask):
    """Pays 1 within 0.3 m of the goal. That ends the episode, and so do a fall and touching a post.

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
        if len({len(each.rays) for each in self._tasks}) > 1:
            raise OptionZooError("The members of a batch need equally many rays.")
        self._rays, self._lengths, self._radii, counts = (
            np.array([getattr(each, name) for each in self._tasks])
            for name in ("rays", "ray_length", "obstacle_radius", "obstacles")
        )
        self._walls = self.maze.walls if self.maze else ()
        scenery = Scenery(self._walls, posts=[settings.obstacle_radius] * settings.obstacles)
        sizes = {"ranges": len(settings.rays), "desired_heading": int(settings.desired_heading)}
        extras = {name: size for name, size in sizes.items() if size}
        super().__init__(
            robot, num_envs, conditions, scenery, max_episode_steps or steps, autoreset_mode, extras
        )
        self._drift, self._facing = np.zeros((num_envs, 2)), np.zeros(num_envs)
        self.posts = np.full((num_envs, counts.max()), NOWHERE)
        self._falls_end = not settings.fallen if settings.falls_end is None else settings.falls_end
        self._alone = robot.build(Scenery()) if settings.fallen else self.model
        if settings.fallen and not (self._alone.geom_bodyid == 1).any():
            raise OptionZooError("fallen needs a body that meets the floor. Use physics='exact'.")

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
            if task.obstacles:
                ends = complex(*place[:2]), complex(*self.goals[env])
                posts = scattered(*ends, task.obstacles, task.obstacle_radius, rng)
                self.posts[env, : len(posts)] = posts
            if task.desired_heading:
                self._facing[env] = rng.uniform(-np.pi, np.pi)
        self._stand(envs, places, 0.2)
        for env in envs if self._settings.fallen else ():
            if self._rng(env).random() < self._settings.fallen:
                self.bodies.lay(env, dropped(self._alone, 1, self._rng(env))[0])
                self.bodies.hold_still(np.array([env]))

    def _posts_from_body(self) -> Array:
        places, facing = self.bodies.qpos[:, :2] @ (1, 1j), np.exp(1j * self.headings)
        return (self.posts - places[:, None]) / facing[:, None]

    def _observe(self) -> Any:
        obs = super()._observe()
        if self._settings.desired_heading:
            obs["desired_heading"] = self._facing[:, None].copy()
        if self._rays.size:
            ranges = to_posts(np.exp(1j * self._rays), self._posts_from_body(), self._radii)
            if self._walls:
                rays = np.exp(1j * (self._rays + obs["heading"]))
                walls = to_walls(rays, obs["achieved_goal"] @ (1, 1j), self._walls)
                ranges = np.minimum(ranges, walls)
            obs["ranges"] = np.minimum(ranges, self._lengths[:, None])
        return obs

    def show(self, data: mujoco.MjData) -> None:
        super().show(data)
        posts = self.posts[0, : self._settings.obstacles]
        data.mocap_pos[-1 - len(posts) : -1, :2] = np.column_stack([posts.real, posts.imag])

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        self.goals += self._drift
        place = self.bodies.qpos[:, :2]
        before = place - self.goals
        if self.bodies.conditions.push:
            self.bodies.push(1.0)
        fallen = self._move(actions)[:, 2, 2] < FALLEN
        rewards = self.compute_reward(place, self.goals, None)
        settings, infos = self._settings, {"fallen": fallen}
        if settings.desired_heading:
            rewards *= np.cos(self.headings - self._facing) > np.cos(FACING)
        hit = np.zeros_like(fallen)
        if self.posts.size:
            hit = touching(self._posts_from_body(), self._radii, self.bodies.robot.outline)
            infos["collided"] = hit
        arrived = (rewards > 0) & ~fallen & ~hit
        if settings.reward_type == "progress":
            rewards += np.hypot(*before.T) - np.hypot(*(place - self.goals).T)
        ended = hit | (fallen & self._falls_end) | (arrived & (not settings.continuing_task))
        return rewards - settings.collision_cost * hit, ended, {"success": arrived, **infos}
