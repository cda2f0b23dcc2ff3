"""Exploration for deterministic sub-policies."""

import numpy as np

from option_zoo.arrays import Array
from option_zoo.model.actor import Actor
from option_zoo.model.spaces import BoxAction

CORRELATION = 0.7


class NoisyActor:
    """Adds noise that is correlated in time, and replaces a share of actions by uniform ones."""

    def __init__(
        self, actor: Actor, std: float, random_share: float, rng: np.random.Generator
    ) -> None:
        self.observation, self.action = actor.observation, actor.action
        assert isinstance(actor.action, BoxAction)
        self.option_count, self.for_env = actor.option_count, actor.for_env
        self._actor, self._random_share, self._rng = actor, random_share, rng
        self._size, self._limits = actor.action.size, actor.action.limits()
        self._std = std * actor.action.centre_and_scale()[1]

    def memory(self, rows: int) -> Array:
        """The noise, then the actor's own memory."""
        return np.hstack([self._rng.standard_normal((rows, self._size)), self._actor.memory(rows)])

    def start(self, obs: Array, task: Array, memory: Array) -> Array:
        self._noise = memory[:, : self._size]
        return self._actor.start(obs, task, memory[:, self._size :])

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        self._noise = memory[:, : self._size]
        self._noise *= CORRELATION
        self._noise += self._rng.normal(0, (1 - CORRELATION**2) ** 0.5, self._noise.shape)
        return self._actor.carry_on(obs, task, option, memory[:, self._size :])

    def act(self, obs: Array, option: Array) -> Array:
        action = self._actor.act(obs, option) + self._std * self._noise
        replaced = self._rng.random((len(obs), 1)) < self._random_share
        uniform = self._rng.uniform(*self._limits, action.shape)
        return np.where(replaced, uniform, action).astype(np.float32)
