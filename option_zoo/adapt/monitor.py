"""Judging the result of a call against its start, so that a worse policy is never handed back."""

from typing import NamedTuple

from option_zoo.adapt.budget import Budget
from option_zoo.adapt.outcomes import Outcome, unpaired_gain
from option_zoo.adapt.support import same_form, supported
from option_zoo.adapt.trials import CLOSING, Trial, Trials
from option_zoo.methods.contract import Traits
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.runtime.hierarchy import Hierarchy

WORSE = "the new policy did worse"
NO_BETTER = "the new policy did no better"
UNCHECKED = "the budget was too small to check the new policy"
UNSUPPORTED = "the episodes do not support the new policy's choices"
SUFFICIENT = 3  # Episodes of later policies that can clear them, or condemn them.


class Verdict(NamedTuple):
    """What to hand back. Where that is None, the start stays, for this `reason`."""

    hierarchy: Hierarchy | None
    reason: str = ""


class Monitor:
    """Most learners run the policy itself, and are judged on those episodes at no cost.

    One that `needs_trials` is given `Trials`.
    """

    def __init__(self, start: Hierarchy, width: int, limit: int | None) -> None:
        self._start, self._trials = start, Trials(width, limit)
        self._start_batches: list[Episodes] = []
        self._first: list[Outcome] = []  # The start's episodes.
        self._later: list[Outcome] = []  # Those of later policies.
        self._late = 0  # How many of those ran near the end.
        self.every: list[Outcome] = []  # However they were collected.

    def trial(self, traits: Traits, budget: Budget) -> Trial | None:
        """The one to run next, in the place of a batch that the learner asks for."""
        return self._trials.due(budget) if traits.needs_trials else None

    def room(self, traits: Traits, budget: Budget) -> float:
        """The most that the learner's next batch may cost."""
        room = budget.left - (self._trials.reserve(budget) if traits.needs_trials else 0)
        return room if room >= self._trials.least_cost(budget) else budget.left

    def see(self, batch: Episodes, finished: list[Outcome], like_result: bool) -> None:
        self._trials.see_learners(finished if like_result else [])
        self._trials.see_rewards(batch.rewards.min(), batch.rewards.max())
        self.every += finished

    def see_start(self, batch: Episodes, finished: list[Outcome]) -> None:
        self._start_batches.append(batch)
        self._first += finished

    def see_later(self, finished: list[Outcome], budget: Budget) -> None:
        self._later += finished
        self._late += len(finished) * (budget.left <= CLOSING * budget.total)

    def see_trial(
        self, trial: Trial, batch: Episodes, outcomes: list[Outcome], cost: float
    ) -> None:
        cut_at = int(batch.lengths.max()) if batch.out_of_budget.any() else None
        self._trials.record(trial, outcomes, cost, cut_at)

    def measured(self, traits: Traits) -> tuple[list[Outcome], list[Outcome]]:
        """The episodes that best show how the start did, and how the latest policies did."""
        if not traits.needs_trials:
            count = max(len(self._later) // 4, SUFFICIENT if not traits.explores else 1)
            return self._first, self._later[-count:]
        before, after = self._trials.pairs()
        if len(after) >= self._late:
            return before or self._first, after
        return self._first, self._later[-self._late :]

    def verdict(self, new: Hierarchy, traits: Traits, doubt: str | None) -> Verdict:
        """`doubt` is the learner's own, about whether it suits the task."""
        if not traits.guarded:
            return Verdict(new)
        if traits.needs_trials:
            return self._by_trials(new)
        if self._start_batches and not self.every:
            return Verdict(None, UNCHECKED)
        before, after = self.measured(traits)
        gain = unpaired_gain(before, after) if before and after else None
        if gain is not None and gain.mean > gain.error:
            return Verdict(new)
        if doubt:
            return Verdict(None, UNSUPPORTED)
        if gain is not None and gain.episodes >= SUFFICIENT:
            if gain.mean < -2 * gain.error:
                return Verdict(None, WORSE)
            if gain.mean >= -gain.spread / 2:
                return Verdict(new)
        # With no episode of the start, the learner went on from the policy's own experience.
        return self._by_support(new) if self._start_batches else Verdict(new)

    def _by_trials(self, new: Hierarchy) -> Verdict:
        favoured, gain = self._trials.favour_new(), self._trials.gain()
        continued = same_form(self._start, new)
        if favoured or (continued and gain is not None and gain.mean >= 0):
            return Verdict(new)
        if favoured is not None and gain is not None:
            return Verdict(None, WORSE if gain.mean < -gain.error else NO_BETTER)
        if continued and self._start_batches:
            return self._by_support(new)
        return Verdict(None, UNCHECKED)

    def _by_support(self, new: Hierarchy) -> Verdict:
        return Verdict(supported(self._start, new, join(self._start_batches)), UNSUPPORTED)
