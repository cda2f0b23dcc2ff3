"""Measuring the policy itself while a method explores, and comparing it with its start."""

import math
import operator
from dataclasses import dataclass, field

import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor

MOST_PAIRS, PATIENCE = 10, 45
STALL = 4  # Times the patience. A body may be turning on the spot, or caught on a corner.
START_SHARE, END_SHARE = 0.05, 0.1  # Of a budget of steps, at most.
LEAST_STEPS = 2000  # A smaller budget, unless it holds many episodes, is all for learning.


@dataclass(frozen=True)
class Trials:
    """How to run episodes of the policy as it is. The method learns from them too.

    One update in `every` is a trial. With `bracket`, so are the first and last few episodes of a
    call, on the same seeds. A trial may end once the columns `position` have settled for
    `patience` steps at the columns `goal`, or for longer anywhere else.
    """

    every: int
    deterministic: bool = True
    bracket: bool = True
    position: slice | None = None
    goal: slice | None = None
    patience: int = PATIENCE


class Settling(ActorWrapper):
    """Notices that the agent has stayed in one place, as at its goal or against a wall."""

    STRIDES = 8

    def __init__(self, actor: Actor, trials: Trials) -> None:
        super().__init__(actor)
        self._position, self._goal, self._patience = trials.position, trials.goal, trials.patience

    def memory(self, rows: int) -> Array:
        """Each episode's number, then the actor's own memory."""
        return np.column_stack([np.arange(rows, dtype=np.float32), self.actor.memory(rows)])

    def start(self, seen: Array, task: Array, memory: Array) -> Array:
        self._paths = [[place] for place in seen[:, self._position].tolist()]
        self._strides, self._live = [0.0] * len(seen), list(range(len(seen)))
        return self.actor.start(seen, task, memory[:, 1:])

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        self._live = memory[:, 0].astype(int).tolist()
        return self.actor.carry_on(seen, task, option, memory[:, 1:])

    def stop(self, seen: Array) -> Array:
        flags = []
        places, goals = (seen[:, each].tolist() for each in (self._position, self._goal))
        for number, place, goal in zip(self._live, places, goals, strict=True):
            path = self._paths[number]
            self._strides[number] = max(self._strides[number], math.dist(place, path[-1]))
            path.append(place)
            radius = self.STRIDES * self._strides[number]
            wait = self._patience * (1 if math.dist(place, goal) <= radius else STALL)
            recent = path[-wait::4] if len(path) > wait else ()
            flags.append(bool(recent) and all(math.dist(place, x) <= radius for x in recent))
        return np.array(flags)

    def returns(self, episodes: Episodes, limit: int) -> Array:
        """With the rest of a settled episode paid as its last steps were."""
        parts = np.split(episodes.rewards, episodes.lengths.cumsum()[:-1])
        rates = np.array([part[-self._patience * 2 // 3 :].mean() for part in parts])
        return episodes.returns() + rates * (limit - episodes.lengths) * ~episodes.ended_by_task


@dataclass
class Scores:
    """Returns of the policy that a call began with, and of later ones."""

    first: list[float] = field(default_factory=list)
    later: list[list[float]] = field(default_factory=list)  # By update.
    paired: list[float] = field(default_factory=list)  # At the end, on the seeds of `first`.

    @property
    def last(self) -> list[float]:
        """Those at the end, or else a quarter of the later ones."""
        later = [each for batch in self.later for each in batch]
        return self.paired or later[-max(len(later) // 4, 4 if len(later) >= 8 else 1) :]

    def _gain(self) -> tuple[float, float, int]:
        """The gain in mean return, its standard error, and the episodes on its weaker side."""
        count = min(len(self.first), len(self.last))
        if count and self.paired:
            gains = np.subtract(self.paired[:count], self.first[:count])
            return gains.mean(), gains.std(ddof=1) / count**0.5 if count > 1 else math.inf, count
        if not count or len(self.later) < 3 or len(self.last) < 4:
            return 0.0, math.inf, 0
        spread = np.var(self.last, ddof=1)
        before = np.var(self.first, ddof=1) if len(self.first) > 1 else spread
        error = (before / len(self.first) + spread / len(self.last)) ** 0.5
        return float(np.mean(self.last) - np.mean(self.first)), error, count

    @property
    def _losses(self) -> int:
        """The pairs in which the start did better. With a sparse reward, most are ties."""
        return sum(map(operator.gt, self.first, self.paired))

    @property
    def unbeaten(self) -> bool:
        """Whether there were episodes enough to show a gain, and they did not."""
        gain, error, count = self._gain()
        if self.paired:
            doubtful = count >= 6 and self._losses > 0
            return count >= 3 and gain <= 1.3 * error * doubtful
        return count > 0 and gain <= error / 2

    @property
    def worse(self) -> bool:
        """The fewer the episodes, the clearer the loss must be: a start can be lucky."""
        gain, error, count = self._gain()
        if count >= 8 and self.paired:
            return gain < 0 and self._losses > 1
        return count > 0 and -gain > max(
            (2 if count >= 4 else 4) * error, abs(np.mean(self.first)) / 4
        )

    def __str__(self) -> str:
        first, last = self.first, self.last
        if self.paired and first:
            first, last = first[: len(last)], last[: len(first)]
        if first and last:
            change = f"from {np.mean(first):.4g} to {np.mean(last):.4g}"
            return f"The policy's return went {change}, over {len(first)} and {len(last)} episodes."
        if last:
            return f"The policy's return was {np.mean(last):.4g} when it was last measured."
        return "The new policy's return was not measured. `evaluate` does that."
