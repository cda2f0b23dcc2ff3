"""Exploration for deterministic sub-policies."""

import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.runtime.actor import Actor

CORRELATION = 0.7


class NoisyActor(ActorWrapper):
    """Adds noise that is correlated in time, and replaces a share of actions by uniform ones.

    With a `horizon`, an option also gives way to a random one once in so many steps, since one that
    is still learning may never end.
    """

    def __init__(
        self,
        actor: Actor,
        std: float,
        random_share: float,
        rng: np.random.Generator,
        horizon: int = 0,
    ) -> None:
        super().__init__(actor)
        self._random_share, self._rng, self._horizon = random_share, rng, horizon
        self._size, self._limits = actor.action.size, actor.action.limits()
        self._std = std * (self._limits[1] - self._limits[0]) / 2

    def memory(self, rows: int) -> Array:
        """The noise, then the actor's own memory."""
        return np.hstack([self._rng.standard_normal((rows, self._size)), self.actor.memory(rows)])

    def start(self, obs: Array, task: Array, memory: Array) -> Array:
        self._noise = memory[:, : self._size]
        return self.actor.start(obs, task, memory[:, self._size :])

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        self._noise = memory[:, : self._size]
        self._noise *= CORRELATION
        self._noise += self._rng.normal(0, (1 - CORRELATION**2) ** 0.5, self._noise.shape)
        ends = self.actor.carry_on(obs, task, option, memory[:, self._size :])
        if not self._horizon:
            return ends
        cut = self._rng.random(len(obs)) < 1 / self._horizon
        option[cut] = self._rng.integers(self.option_count, size=cut.sum())
        return ends | cut

    def act(self, obs: Array, option: Array) -> Array:
        action = self.actor.act(obs, option) + self._std * self._noise
        replaced = self._rng.random((len(obs), 1)) < self._random_share
        uniform = self._rng.uniform(*self._limits, action.shape)
        return np.where(replaced, uniform, action).astype(np.float32)
