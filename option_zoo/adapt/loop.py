"""The adaptation loop: collect a batch, hand it to the learner, and record it."""

import secrets
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic

from tqdm import tqdm

from option_zoo.adapt import report
from option_zoo.adapt.budget import Budget
from option_zoo.adapt.diagnostics import Diagnostics
from option_zoo.adapt.monitor import Monitor
from option_zoo.adapt.outcomes import Outcome, finished_among, mean_return, outcomes_of
from option_zoo.adapt.records import P, next_row, unchanged, with_weights, withheld
from option_zoo.adapt.settling import Settling
from option_zoo.adapt.trials import MOST_PAIRS, Trial
from option_zoo.base import OptionZooError, warn, whole_number
from option_zoo.base.process import own_settings
from option_zoo.base.progress import progress_bar
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.methods import AnyMethod, start_learner
from option_zoo.methods.contract import Explorer, Task, Traits
from option_zoo.methods.update import Update
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.introspection import AnyEnv, time_limit
from option_zoo.rollout.repeats import counting_repeats, with_repeats
from option_zoo.rollout.simulators import width_of
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.config import HistoryRow

# Trials end early, where they can, unless the budget holds at least so many whole episodes.
PLENTY = 50


@dataclass(frozen=True)
class Request:
    """The user named `fields`. The environment does not offer those that are `lacking`."""

    budget: Budget
    seed: int | None
    method: AnyMethod
    fields: tuple[str, ...]
    lacking: tuple[str, ...]
    max_episode_steps: int | None
    progress: bool
    callback: Callable[[dict[str, Any]], object] | None


@own_settings()
def adapt(policy: P, env: AnyEnv, request: Request) -> P:
    """`policy` is already bound to `env`."""
    if request.callback is not None and not callable(request.callback):
        raise OptionZooError(
            f"callback must be a function of one history row, not {request.callback!r}."
        )
    run = _Run(policy, env, request)
    try:
        run.learn()
        run.finish()
    except BaseException as error:
        with suppress(Exception):  # The method's state goes in too, if it can.
            run.finish()
        error.policy = run.judged()[0]  # type: ignore[attr-defined]
        raise
    return run.conclude()


class _Run(Generic[P]):
    def __init__(self, policy: P, env: AnyEnv, request: Request) -> None:
        self._policy, self._start, self._env, self._request = policy, policy, env, request
        seed = request.seed
        self._seed = secrets.randbits(63) if seed is None else whole_number("seed", seed)
        self._collector = Collector(env, request.max_episode_steps)
        limits = filter(None, (self._collector.max_episode_steps, time_limit(env)))
        self._limit, self._width = min(limits, default=None), width_of(env)
        task = Task(env, request.fields, request.lacking)
        self._learner = start_learner(request.method, policy, task, self._seed, self._say)
        self._budget = request.budget
        self._monitor = Monitor(policy.hierarchy, self._width, self._limit)
        self._diagnostics = Diagnostics(policy.hierarchy)
        self._trial_seeds = draw_seeds(
            generator(self._seed, len(policy.config.history), 2), MOST_PAIRS + self._width
        )
        self._doubt: str | None = None
        self._spare: Mapping[str, Any] = {}

    def _say(self, sentence: str) -> None:
        if self._request.progress:
            tqdm.write(sentence, sys.stderr)

    def learn(self) -> None:
        with progress_bar("adapting", 1, "episode", self._request.progress) as bar:
            while True:
                traits = self._learner.traits
                self._budget = budget = self._budget.or_else(traits.default_steps)
                if budget.left < budget.cost(1, self._width):
                    return
                measured = self._one_update(traits)
                shown = report.figures(measured) if measured else None
                bar.show(self._budget.spent, budget.total, budget.unit, shown)
                if self._request.callback is not None:
                    self._request.callback(self._policy.config.history[-1].model_dump())

    def _one_update(self, traits: Traits) -> list[Outcome]:
        """Returns how the policy itself did, if the batch was its own."""
        collector, monitor, before = self._collector, self._monitor, self._budget
        surplus = collector.surplus_steps
        trial = monitor.trial(traits, before)
        if trial is None:
            batch, outcomes, own = self._learners_batch(traits)
        else:
            batch, outcomes = self._trial(trial, traits)
            own = True
        steps = collector.steps - before.steps
        self._budget = before.after(len(batch), steps)
        finished = finished_among(outcomes, batch)
        self._diagnostics.see(batch)
        of_start = own and (trial.of_start if trial else not before.episodes)
        monitor.see(batch, finished, traits.explores_lightly and not of_start)
        if trial is not None:
            monitor.see_trial(trial, batch, outcomes, self._budget.spent - before.spent)
        if of_start:
            monitor.see_start(batch, finished)
            own = unchanged(self._start.hierarchy, self._policy.hierarchy)
        elif own:
            monitor.see_later(finished, before)
        row = next_row(self._policy, len(batch), steps, collector.surplus_steps - surplus, finished)
        if own and traits.explores:
            row = row.replace(policy_return=mean_return(finished))
        self._apply(self._learner.update(self._policy, batch), row)
        return finished if own else []

    def _learners_batch(self, traits: Traits) -> tuple[Episodes, list[Outcome], bool]:
        """Also says whether the policy itself ran it."""
        # Keyed by the update's number, so adapting in two calls equals adapting in one.
        rng = generator(self._seed, len(self._policy.config.history))
        explorer = self._learner.explorer(self._policy, rng)
        own = Explorer(Actor(self._policy.hierarchy, None if traits.deterministic else rng))
        room = self._monitor.room(traits, self._budget)
        count, steps = self._budget.allowance(traits.episodes_per_update, room)
        batch = self._collect(explorer or own, draw_seeds(rng, count), steps)
        return batch, outcomes_of(batch), explorer is None

    def _trial(self, trial: Trial, traits: Traits) -> tuple[Episodes, list[Outcome]]:
        budget, limit = self._budget, self._limit
        count, steps = budget.allowance(len(trial.numbers), trial.most)
        if not trial.of_start and unchanged(self._start.hierarchy, self._policy.hierarchy):
            self.finish()  # The learner is still gathering, and a trial must be of its result.
        seeds = [self._trial_seeds[number] for number in trial.numbers[:count]]
        rng = None if traits.deterministic else generator(seeds[0])
        actor = Actor((self._start if trial.of_start else self._policy).hierarchy, rng)
        if traits.travel and limit and budget.cost(0, PLENTY * limit) > budget.total:
            settling = Settling(actor, traits.travel)
            batch = self._collect(Explorer(settling, settling.stop), seeds, steps)
            return batch, outcomes_of(batch, settling.returns(batch, limit))
        batch = self._collect(Explorer(actor), seeds, steps)
        return batch, outcomes_of(batch)

    def _collect(self, acting: Explorer, seeds: list[int], steps: float) -> Episodes:
        collector = self._collector
        collector.stop, collector.budget = acting.stop, collector.steps + steps
        with counting_repeats(self._env) as calls:
            batch = collector.collect(acting.agent, seeds)
        if not self._budget.episodes:
            config = with_repeats(self._policy.config, calls.repeats)
            self._policy = type(self._policy)(config, self._policy.hierarchy)
        return batch

    def _apply(self, change: Update, *rows: HistoryRow) -> None:
        hierarchy = change.applied(self._policy.hierarchy)
        self._policy = with_weights(self._policy, hierarchy, self._learner, *rows)
        self._doubt, self._spare = change.doubt, change.spare

    def finish(self) -> None:
        if self._updated and (change := self._learner.finish(self._policy)) is not None:
            self._apply(change)

    @property
    def _updated(self) -> bool:
        return len(self._policy.config.history) > len(self._start.config.history)

    def judged(self) -> tuple[P, str | None]:
        """The policy to hand back and, if that is the start, the reason."""
        start, new = self._start.hierarchy, self._policy.hierarchy
        if unchanged(start, new):
            return with_weights(self._policy, new, self._learner), None
        result, reason = self._monitor.verdict(new, self._learner.traits, self._doubt)
        if result is None:
            kept = withheld(start, new, self._spare)
            return with_weights(self._policy, kept, self._learner), reason
        return with_weights(self._policy, result, self._learner), None

    def conclude(self) -> P:
        policy, reason = self.judged()
        if not self._updated:
            return policy
        traits = self._learner.traits
        before, after = self._monitor.measured(traits)
        failure = report.failure(before if reason else after, self._monitor.every)
        kept = reason and f"Adapting keeps the starting policy, since {reason}."
        gathering = traits.guarded and (traits.needs_trials or not self._monitor.every)
        if gathering and unchanged(self._start.hierarchy, self._policy.hierarchy):
            kept = "The budget was too small to change the policy."
        summary = " ".join(filter(None, [failure, kept, report.comparison(before, after)]))
        if not self._diagnostics.report(traits, self._doubt) and (failure or kept):
            warn(summary)
        else:
            self._say(summary)
        return policy
