"""An agent whose options are assigned at random, and which tells the environment their aims."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.runtime.actor import Actor


def attribute(env: Any, name: str) -> Array:
    try:
        return np.asarray(env.get_attr(name))
    except AttributeError:
        raise OptionZooError(
            f"The phase 'aims' needs the environment to have the attribute {name!r}."
        ) from None


class Assignments:
    """Each lasts a number of steps from one of the ranges `holds`."""

    def __init__(
        self, aims: Array, shares: Sequence[float], holds: Sequence[Sequence[int]]
    ) -> None:
        self.aims, self._holds = aims, np.array(holds)
        self._shares = np.divide(shares, sum(shares))

    def begin(self, count: int) -> None:
        self._left = np.zeros(count, int)

    def advance(self, option: Array, rng: np.random.Generator) -> Array:
        """Changes `option`, where −1 starts an episode. Flags the new assignments."""
        self._left -= 1
        due = (self._left <= 0) | (option < 0)
        option[due] = rng.choice(len(self._shares), due.sum(), p=self._shares)
        low, high = rng.choice(self._holds, due.sum()).T
        self._left[due] = rng.integers(low, high + 1)
        return due


class Assigned(ActorWrapper):
    """For a `Stream`. With `noise`, it takes the reference actions, plus that noise."""

    def __init__(
        self,
        actor: Actor,
        env: Any,
        plan: Assignments,
        rng: np.random.Generator,
        noise: float | None,
    ) -> None:
        super().__init__(actor)
        self._env, self._plan, self._rng, self._noise = env, plan, rng, noise
        self._known: list[Array] = []
        self._fresh: list[Array] = []
        self._references: list[Array] = []

    def resume(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        self._option = option
        self._fresh.append(option < 0)
        due = self._plan.advance(option, self._rng)
        self._env.set_attr("aim", list(self._plan.aims[option]))
        self._known.append(attribute(self._env, "privileged"))
        return due

    def act(self, seen: Array, option: Array) -> Array:
        if self._noise is None:
            return self.actor.act(seen, option)
        self._references.append(wanted := attribute(self._env, "reference").astype(np.float32))
        return self.action.recorded(self._rng.normal(wanted, self._noise))

    def privileged(self) -> Array:
        """Before each step and after the last, [environments, steps + 1, values]."""
        return np.stack([*self._known, attribute(self._env, "privileged")], 1, dtype=np.float32)

    def resets(self) -> Array:
        """Flags for the steps that a reset followed, in the order of the stream's."""
        return np.stack([*self._fresh[1:], self._option < 0], 1).ravel()

    def references(self) -> Array:
        return np.concatenate(np.stack(self._references, 1))
