"""Trials: episodes of the starting policy and of the new one, on the same seeds.

A call opens by trying its start, for as long as that keeps succeeding. Near its end it tries the
new policy, and goes on with pairs only while the comparison is in doubt. What trials leave of the
budget goes to learning, and the learner sees them too.
"""

import math
from collections import deque
from typing import NamedTuple

from option_zoo.adapt.budget import Budget
from option_zoo.adapt.outcomes import Gain, Outcome, as_much_sooner, paired_gain

FEW, MOST_PAIRS = 3, 10
# Shares of the budget: the longest trial, the most for the opening, and the most for the close,
# which is less where the start earned nothing.
LONGEST, OPENING, CLOSING, BRIEF_CLOSING = 0.3, 0.15, 0.25, 0.1
LEAST_BATCHES = 3  # A smaller budget has no room for a pair.
LEAST_STEPS = 200  # A trial that was cut sooner shows nothing.


class Trial(NamedTuple):
    """Of the start or of the new policy, on the trial seeds of these `numbers`."""

    of_start: bool
    numbers: list[int]
    most: float  # Of the budget.


class Trials:
    """`width` episodes run at once. They last `limit` steps at most, if that is known."""

    def __init__(self, width: int, limit: int | None) -> None:
        self._width, self._limit = width, limit
        self.start: dict[int, Outcome] = {}  # By the number of the seed.
        self.new: dict[int, Outcome] = {}
        self._opening, self._cost, self._spent = True, 0.0, 0.0
        self._lowest, self._highest = math.inf, -math.inf  # Of all rewards.
        # The latest episodes of policies much like the new one, on other seeds.
        self._latest: deque[Outcome] = deque(maxlen=2 * FEW - 1)

    def see_rewards(self, lowest: float, highest: float) -> None:
        self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def see_learners(self, finished: list[Outcome]) -> None:
        self._latest.extend(finished)

    def due(self, budget: Budget) -> Trial | None:
        if self._opening and self._start_is_in_doubt(budget):
            return self._trial(budget, of_start=True)
        self._opening = False
        if not self.start or budget.left >= self.reserve(budget) + self.least_cost(budget):
            return None
        if self._settled() or not self.reserve(budget):
            return None
        if self.start.keys() - self.new.keys():
            return self._trial(budget, of_start=False)
        if len(self.start) < MOST_PAIRS and budget.left >= 2 * self._cost:
            return self._trial(budget, of_start=True)
        return None

    def reserve(self, budget: Budget) -> float:
        """The end of the budget, into which learning may run only when no trial is due."""
        if not self.start:
            return 0
        if self._start_earned_nothing():  # Then a trial only tells the user how it went.
            share = BRIEF_CLOSING * budget.total
            return 0 if share < 2 * self._cost else min(share, 3 * self._dearest(budget))
        share = min(CLOSING * budget.total, 2 * MOST_PAIRS * self._dearest(budget))
        return math.ceil(max(share, self._cost))

    def _dearest(self, budget: Budget) -> float:
        return max(self._cost, self._width * budget.cost(1, self._limit or 0))

    def least_cost(self, budget: Budget) -> float:
        return budget.cost(1, self._width)

    def _start_is_in_doubt(self, budget: Budget) -> bool:
        if not self.start:
            return budget.left >= LEAST_BATCHES * self.least_cost(budget)
        flawless = all(each.success for each in self.start.values())
        affordable = self._spent + self._cost <= OPENING * budget.total
        return flawless and affordable and len(self.start) < MOST_PAIRS

    def _trial(self, budget: Budget, of_start: bool) -> Trial:
        most = max(math.floor(LONGEST * budget.total), self.least_cost(budget))
        if of_start:
            first = len(self.start)
            return Trial(True, list(range(first, first + self._width)), most)
        # The last of the start's trials is the one that it failed, if it failed any.
        waiting = sorted(self.start.keys() - self.new.keys(), reverse=True)
        return Trial(False, waiting[: self._width], most)

    def record(
        self, trial: Trial, outcomes: list[Outcome], cost: float, cut_at: int | None
    ) -> None:
        """`cut_at` is the length at which episodes were cut short, if any were."""
        if cut_at is not None:
            whole = (cut_at + 1) * self._width > trial.most
            if not whole or (trial.of_start and cut_at < LEAST_STEPS):
                self._opening = False
                return
        (self.start if trial.of_start else self.new).update(
            zip(trial.numbers, outcomes, strict=False)
        )
        if trial.of_start:
            self._cost, self._spent = max(self._cost, cost), self._spent + cost

    def pairs(self) -> tuple[list[Outcome], list[Outcome]]:
        return [self.start[number] for number in self.new], list(self.new.values())

    def gain(self) -> Gain | None:
        return paired_gain(*self.pairs()) if self.new else None

    def _earned_nothing(self, outcome: Outcome) -> bool:
        """Every step paid the least that any has, and there is more to be had."""
        more = outcome.success is False or (
            outcome.success is None and self._highest > self._lowest
        )
        return more and outcome.flat_reward == self._lowest

    def _start_earned_nothing(self) -> bool:
        return bool(self.start) and all(map(self._earned_nothing, self.start.values()))

    def _settled(self) -> bool:
        """Whether the new policy is better beyond doubt, or the start has nothing to lose."""
        if (gain := self.gain()) is None:
            return False
        if self._start_earned_nothing():
            return gain.mean > 0 or len(self.start) > 1
        if self.start.keys() - self.new.keys():
            return False
        before, after = self.pairs()
        if all(each.success for each in after) and any(map(self._earned_nothing, before)):
            return gain.mean > 0
        return gain.episodes >= FEW and gain.mean > 1.5 * gain.error

    def favour_new(self) -> bool | None:
        """None if they do not tell. A proven start keeps its place unless it is beaten."""
        if self._start_earned_nothing():
            return True
        if (gain := self.gain()) is None:
            return None
        before, after = self.pairs()
        if as_much_sooner(before, after):
            return True
        start_failed = any(each.success is False for each in before)
        # A few easy goals may hide the start's failures, so a tie in them is no reason to keep it.
        elsewhere = sum(bool(each.success) for each in self._latest)
        repeated = FEW <= len(after) < MOST_PAIRS - 2 or elsewhere > 1
        unproved = repeated and all(each.success for each in after)
        if start_failed and elsewhere >= FEW:  # A few hard goals do not outweigh those successes.
            return gain.mean >= -2 * gain.error
        if start_failed or unproved:
            return gain.mean > -gain.error / 2 or (gain.mean == 0 and elsewhere > 0)
        if gain.episodes == 1 and gain.mean > gain.error:  # One episode may have been luck.
            better = sum(each.total > before[0].total for each in self._latest)
            return True if 2 * better > max(len(self._latest), 2) else None
        return gain.mean > (0 if gain.episodes >= MOST_PAIRS / 2 else gain.error)
