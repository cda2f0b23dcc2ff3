"""A task family that the zoo does not ship: HalfCheetah, paid to run forward or backward."""

from typing import Any

import gymnasium as gym


def make(direction: float = 1.0, **kwargs: Any) -> gym.Env:
    return gym.make("HalfCheetah-v5", forward_reward_weight=direction, **kwargs)
