"""The budget, and which episodes of it are trials of the policy."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from option_zoo.base import OptionZooError, whole_number
from option_zoo.methods.trials import END_SHARE, LEAST_STEPS, MOST_PAIRS, START_SHARE, Trials


@dataclass(frozen=True)
class Budget:
    """One of the two is infinite. A method may replace a budget that was not `given`."""

    episodes: float
    steps: float
    given: bool = True

    @classmethod
    def of(cls, episodes: int | None, steps: int | None, default_episodes: int) -> "Budget":
        if steps is None:
            count = default_episodes if episodes is None else episodes
            return cls(whole_number("episodes", count), math.inf, episodes is not None)
        if episodes is not None:
            raise OptionZooError("Give the budget as episodes or as steps, not both.")
        return cls(math.inf, whole_number("steps", steps))


class Turn(NamedTuple):
    """What to collect next: so many episodes, within `until` steps in all."""

    role: Literal["learn", "trial", "first", "last"]
    episodes: int
    until: float


class Schedule:
    """`limit` is the longest that an episode can be, and `width` the number of environments."""

    def __init__(self, budget: Budget, limit: int | None, width: int) -> None:
        self.budget, self._limit, self._width = budget, limit, width
        self.episodes = self.steps = self._first = self._first_steps = 0
        self._opening = True

    def next(self, trials: Trials | None, size: int, updates: int) -> Turn:
        """`updates` counts those of earlier calls too, so that two calls can equal one."""
        budget, left = self.budget, self.budget.episodes - self.episodes
        if trials is None or not trials.bracket:
            due = trials is not None and (not updates or (updates + 1) % trials.every == 0)
            return Turn("trial" if due else "learn", int(min(size, left)), budget.steps)
        most, until, reserved = self._pairs(), budget.steps, 0
        self._opening &= (
            self._first < most and self.steps * (1 + 1 / max(self._first, 1)) <= START_SHARE * until
        )
        if self._opening:
            count = min(most - self._first, most if math.isinf(until) else self._width)
            return Turn("first", count, END_SHARE * until)
        if most and math.isinf(until):
            reserved = most
        elif most:
            enough = max(self._limit or 0, START_SHARE * until, self._first_steps)
            until -= min(enough, END_SHARE * until) // self._width * self._width
        if left <= reserved or self.steps + self._width > until:
            return Turn("last", int(min(left, 10 * MOST_PAIRS)), budget.steps)
        role: Any = "trial" if most and (updates + 1) % trials.every == 0 else "learn"
        return Turn(role, int(min(size, left - reserved)), until)

    def _pairs(self) -> int:
        """How many episodes of the start are worth their cost, at most."""
        if math.isinf(self.budget.steps):
            return min(MOST_PAIRS, int(self.budget.episodes) // 15)
        least = min(LEAST_STEPS, 15 * (self._limit or LEAST_STEPS))
        return MOST_PAIRS * (self.budget.steps >= least * self._width)

    @property
    def settling_limit(self) -> int | None:
        """The length of an episode, if whole trials would cost too much."""
        return self._limit if self._limit and 50 * self._limit > self.budget.steps else None

    def spent(self, turn: Turn, episodes: int, steps: int) -> None:
        self.episodes, self.steps = self.episodes + episodes, self.steps + steps
        if turn.role == "first":
            self._first, self._first_steps = self._first + episodes, self._first_steps + steps
