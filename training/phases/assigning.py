"""An agent whose options are assigned at random, and which tells the environment their aims."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.runtime.actor import Actor

PURE = 0.2  # The chance that a value of a drawn command is 0, as it often is in use.


def attribute(env: Any, name: str) -> Array:
    try:
        return np.asarray(env.get_attr(name))
    except AttributeError:
        raise OptionZooError(
            f"The phase 'aims' needs the environment to have the attribute {name!r}."
        ) from None


class Assignments:
    """Each lasts a number of steps from one of the ranges `holds`. Aim i goes with `options[i]`.

    A share `drawn` of them are drawn between `limits` instead, for the first option.
    """

    def __init__(
        self,
        aims: Array,
        options: Array,
        shares: Sequence[float],
        holds: Sequence[Sequence[int]],
        drawn: float = 0,
        limits: tuple[Array, Array] | None = None,
    ) -> None:
        self._aims, self._options, self._holds = aims, options, np.array(holds)
        self._shares, self._drawn, self._limits = np.divide(shares, sum(shares)), drawn, limits

    def begin(self, count: int) -> None:
        self._left, self.aims = np.zeros(count, int), self._aims[[0] * count].astype(float)

    def advance(self, option: Array, rng: np.random.Generator) -> Array:
        """Changes `option`, where −1 starts an episode, and `aims`. Flags the new assignments."""
        self._left -= 1
        due = (self._left <= 0) | (option < 0)
        picked = rng.choice(len(self._shares), due.sum(), p=self._shares)
        option[due], self.aims[due] = self._options[picked], self._aims[picked]
        low, high = rng.choice(self._holds, due.sum()).T
        self._left[due] = rng.integers(low, high + 1)
        if self._limits is not None:
            rows = np.flatnonzero(due)[rng.random(due.sum()) < self._drawn]
            shape = len(rows), self.aims.shape[1]
            kept = np.where(rng.random(shape) < PURE, 0, rng.uniform(*self._limits, shape))
            self.aims[rows] = kept.clip(*self._limits)
        return due


class Assigned(ActorWrapper):
    """For a `Stream`. With `noise`, it takes the reference actions, plus that noise.

    A commanded skill reads its aim at `columns` of what it sees.
    """

    def __init__(
        self,
        actor: Actor,
        env: Any,
        plan: Assignments,
        rng: np.random.Generator,
        noise: float | None,
        columns: range,
    ) -> None:
        super().__init__(actor)
        self._env, self._plan, self._rng, self._noise = env, plan, rng, noise
        self._columns = columns
        self._wishes: list[Array] = []
        self._known: list[Array] = []
        self._fresh: list[Array] = []
        self._references: list[Array] = []

    def resume(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        self._option = option
        self._fresh.append(option < 0)
        due = self._plan.advance(option, self._rng)
        seen[:, self._columns] = self._plan.aims[:, : len(self._columns)]
        self._env.set_attr("aim", list(self._plan.aims.copy()))
        self._known.append(attribute(self._env, "privileged"))
        return due

    def act(self, seen: Array, option: Array) -> Array:
        if self._noise is None:
            self._wishes.append(self.actor.wish(seen, option))
        else:
            self._references.append(wanted := attribute(self._env, "reference").astype(np.float32))
            self._wishes.append(self.action.recorded(self._rng.normal(wanted, self._noise)))
        return self.actor.limit_rate(seen, self._wishes[-1], option)

    def wishes(self) -> Array:
        """The actions as they were sampled, before any limit on their rate."""
        return np.concatenate(np.stack(self._wishes, 1))

    def privileged(self) -> Array:
        """Before each step and after the last, [environments, steps + 1, values]."""
        return np.stack([*self._known, attribute(self._env, "privileged")], 1, dtype=np.float32)

    def resets(self) -> Array:
        """Flags for the steps that a reset followed, in the order of the stream's."""
        return np.stack([*self._fresh[1:], self._option < 0], 1).ravel()

    def references(self) -> Array:
        return np.concatenate(np.stack(self._references, 1))
