"""Task families for the starter recipes: each has training tasks, and others to adapt to."""

from typing import NamedTuple

import gymnasium as gym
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


def each(key, *values):
    return [{key: value} for value in values]


# The starters were tuned on these.
TUNING = {
    "lake": Family("famp", "families:lake", each("seed", *range(8)), each("seed", 10, 11, 12)),
    "reacher": Family("famp", "families:reacher", each("effort", 0.03, 0.3), each("effort", 0.1)),
    "fetch": Family("moc-her", "families:fetch_reach", [{}], each("spread", 0.2)),
}
