"""Task families for the starter recipes: each has training tasks, and others to adapt to."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import option_zoo


class Family(NamedTuple):
    algorithm: str
    env: str
    train: list
    held_out: list


def lake(seed):
    return gym.make("FrozenLake-v1", desc=generate_random_map(4, 0.75, seed))


def reacher(effort):
    return gym.make("Reacher-v5", reward_control_weight=effort)


def fetch_reach(spread=0.15):
    env = option_zoo.make_env("FetchReach-v4")
    env.unwrapped.target_range = spread
    return env


class Cliff(gym.Wrapper):
    """CliffWalking on slippery ground, with the goal moved to a cell that it does not show."""

    def __init__(self, goal):
        super().__init__(gym.make("CliffWalking-v1", is_slippery=True, max_episode_steps=100))
        self._goal = goal

    def step(self, action):
        obs, reward, _, truncated, _ = self.env.step(action)
        return obs, max(reward, -10), obs == self._goal, truncated, {}


def cliff(goal):
    return Cliff(goal)


class Swim(gym.Wrapper):
    """Swimmer, paid for holding its two joints at angles that it is not shown."""

    def __init__(self, pose):
        super().__init__(gym.make("Swimmer-v5", max_episode_steps=100))
        self._pose = pose

    def step(self, action):
        obs, _, *rest = self.env.step(action)
        return obs, -float(np.linalg.norm(obs[1:3] - self._pose)), *rest


def swimmer(pose):
    return Swim(pose)


def point_maze(rows):
    maze = [[int(c == "#") for c in row] for row in rows]
    return option_zoo.make_env("PointMaze_Open-v3", maze_map=maze, max_episode_steps=100)


def each(key, *values):
    return [{key: value} for value in values]


# The starters were tuned on these.
TUNING = {
    "lake": Family("famp", "families:lake", each("seed", *range(8)), each("seed", 10, 11, 12)),
    "reacher": Family("famp", "families:reacher", each("effort", 0.03, 0.3), each("effort", 0.1)),
    "fetch": Family("moc-her", "families:fetch_reach", [{}], each("spread", 0.2)),
}
# These were written once tuning had ended.
SCORED = {
    "cliff": Family(
        "famp", "families:cliff", each("goal", 0, 5, 11, 18, 27, 33), each("goal", 3, 8, 22)
    ),
    "swimmer": Family(
        "famp",
        "families:swimmer",
        each("pose", [1, 1], [1, -1], [-1, 1], [-1, -1]),
        each("pose", [0.5, -0.3], [-0.7, 0.2]),
    ),
    "point_maze": Family(
        "moc-her",
        "families:point_maze",
        each("rows", ["#####", "#...#", "#...#", "#####"]),
        each("rows", ["#####", "#...#", "#.#.#", "#...#", "#####"]),
    ),
}
