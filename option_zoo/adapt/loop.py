"""The adaptation loop."""

import math
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from tqdm import tqdm

from option_zoo.adapt.schedule import Budget, Schedule, Turn
from option_zoo.adapt.updates import (
    AnyMethod,
    P,
    ask,
    begin,
    finished,
    named,
    resolve,
    row_for,
    with_weights,
)
from option_zoo.base import Array, OptionZooError, warn, whole_number
from option_zoo.base.process import own_settings
from option_zoo.base.progress import progress_bar
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.methods import make_rule
from option_zoo.methods.choice import GENERAL, name_of, task_doubt
from option_zoo.methods.protocol import Update
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.trials import MOST_PAIRS, Scores, Settling
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.diagnostics import Diagnostics
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.rollout.introspection import AnyEnv, time_limit
from option_zoo.rollout.repeats import counting_repeats
from option_zoo.runtime.actor import Actor

# The checkpoint's own method is watched for so long, and dropped if it does not suit the task.
PROBATION_EPISODES, PROBATION_STEPS = 6, 500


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
def adapt(policy: P, env: AnyEnv, request: Request) -> tuple[P, str]:
    """`policy` is already bound to `env`. Also returns a sentence on how good the result is."""
    if request.callback is not None and not callable(request.callback):
        raise OptionZooError(
            f"callback must be a function of one history row, not {request.callback!r}."
        )
    run = _Adaptation(policy, env, request)
    try:
        run.learn()
        run.finish()
    except BaseException as error:
        with suppress(Exception):  # The method's state goes in too, if it can.
            run.finish()
        error.policy = run.policy  # type: ignore[attr-defined]
        raise
    return run.conclude()


class _Adaptation(Generic[P]):
    def __init__(self, policy: P, env: AnyEnv, request: Request) -> None:
        self.policy, self._start, self._env, self._request = policy, policy, env, request
        self._seed = (
            secrets.randbits(63) if request.seed is None else whole_number("seed", request.seed)
        )
        self._collector = Collector(env, request.max_episode_steps)
        limits = filter(None, (self._collector.max_episode_steps, time_limit(env)))
        self._schedule = Schedule(
            request.budget, min(limits, default=None), getattr(env, "num_envs", 1)
        )
        self._scores, self._trial_seeds = (
            Scores(),
            draw_seeds(generator(self._seed, 0, 2), 10 * MOST_PAIRS),
        )
        self._doubt: str | None = None
        self._seen: list[Episodes] = []  # For 'general', should it take over.
        method = resolve(policy, request.method)
        self._on_probation = request.method is None and name_of(method) != GENERAL
        if self._on_probation and request.lacking:
            self._take_over(
                f"The observation lacks {', '.join(request.lacking)}, which the checkpoint's "
                "high-level policy reads."
            )
            return
        try:
            self._begin(method)
        except OptionZooError as error:
            if not self._on_probation:
                raise
            self._take_over(str(error))
        else:
            whose = "the checkpoint's own" if self._on_probation else "as this policy was"
            self._say(f"Adapting by {name_of(method)!r}, {whose}.")

    def _say(self, sentence: str) -> None:
        if self._request.progress and self._request.method is None:
            tqdm.write(sentence, sys.stderr)

    def _begin(self, method: Any) -> None:
        if self._request.fields and hasattr(method, "reading"):
            method = method.reading(self._request.fields)
        self._learner: Any = begin(self.policy, method, self._env, self._seed)
        self.policy = named(self.policy, method)
        self._diagnostics = Diagnostics(self.policy.hierarchy, self._learner)
        self._ours = isinstance(method, MethodSettings)
        if not self._request.budget.given and (steps := getattr(method, "default_steps", None)):
            self._schedule.budget = Budget.of(None, steps, 0)
        self._size()

    def _take_over(self, reason: str) -> None:
        """Let 'general' start again from the first policy, with the episodes so far."""
        self._say(f"Adapting by 'general'. {reason.split('. ')[0].rstrip('.')}.")
        self._on_probation, self._doubt, self._scores.later = False, None, []
        self.policy = with_weights(self.policy, self._start.hierarchy)
        self._begin(resolve(self.policy, GENERAL))
        for batch in self._seen:
            self._diagnostics.see(batch)

    def _size(self) -> int:
        size = getattr(self._learner, "episodes_per_update", None)
        size = (
            make_rule(self.policy.config.adaptation).episodes_per_update if size is None else size
        )
        return whole_number("The method's episodes_per_update", size, 1)

    def learn(self) -> None:
        schedule, collector, callback = self._schedule, self._collector, self._request.callback
        with progress_bar("adapting", 1, "episode", self._request.progress) as bar:
            while schedule.episodes < schedule.budget.episodes:
                updates, trials = (
                    len(self.policy.config.history),
                    getattr(self._learner, "trials", None),
                )
                turn, steps, surplus = (
                    schedule.next(trials, self._size(), updates),
                    collector.steps,
                    collector.surplus_steps,
                )
                collector.budget = turn.until
                if collector.exhausted:
                    break
                batch, returns = self._collect(turn, trials)
                schedule.spent(turn, len(batch), collector.steps - steps)
                figure = self._score(turn, returns)
                row = row_for(
                    self.policy, batch, collector.surplus_steps - surplus, trials and figure
                )
                change = self._update(batch)
                self.policy = with_weights(self.policy, change.applied(self.policy.hierarchy), row)
                if math.isinf(schedule.budget.steps):
                    bar.show(schedule.episodes, schedule.budget.episodes, "episode", figure)
                else:
                    bar.show(schedule.steps, schedule.budget.steps, "step", figure)
                if callback is not None:
                    callback(row.model_dump())

    def finish(self) -> None:
        if len(self.policy.config.history) > len(self._start.config.history):
            self.policy = finished(self.policy, self._learner)

    def _collect(self, turn: Turn, trials: Any) -> tuple[Episodes, Array | None]:
        """Also returns the finished episodes' returns, if they are the policy's own."""
        learner, collector, hierarchy = self._learner, self._collector, self.policy.hierarchy
        # Keyed by the update's number, so adapting in two calls equals adapting in one.
        rng, limit = generator(self._seed, len(self.policy.config.history)), None
        agent: Any
        if turn.role == "learn":
            steer, collector.stop = (getattr(learner, name, None) for name in ("steer", "stop"))
            agent = Actor(hierarchy, rng, steer)
            agent = learner.wrap_agent(agent, rng) if hasattr(learner, "wrap_agent") else agent
        else:
            hierarchy = self._start.hierarchy if turn.role == "first" else hierarchy
            agent, collector.stop = Actor(hierarchy, None if trials.deterministic else rng), None
            if trials.position is not None and (limit := self._schedule.settling_limit):
                agent = Settling(agent, trials)
                collector.stop = agent.stop
        seeds = draw_seeds(rng, turn.episodes)
        if turn.role in ("first", "last"):
            done = len(self._scores.first if turn.role == "first" else self._scores.paired)
            seeds = (self._trial_seeds[done:] + seeds)[: turn.episodes]
        with counting_repeats(self._env) as calls:
            batch = collector.collect(agent, seeds)
        if not self._schedule.episodes and calls.repeats != self.policy.config.robot.action_repeats:
            self.policy = _with_repeats(self.policy, calls.repeats)
        if turn.role == "learn" and any(
            getattr(learner, x, None) for x in ("steer", "stop", "wrap_agent")
        ):
            return batch, None
        return batch, (agent.returns(batch, limit) if limit else batch.returns())[
            ~batch.out_of_budget
        ]

    def _score(self, turn: Turn, returns: Array | None) -> float | None:
        """The policy's return, if these episodes tell it."""
        scores = self._scores
        if returns is None or not len(returns):
            return None
        if turn.role == "last":
            scores.paired += returns.tolist()
        elif turn.role == "first" or len(self.policy.config.history) == len(
            self._start.config.history
        ):
            scores.first += returns.tolist()
        else:
            scores.later.append(returns.tolist())
        return float(returns.mean())

    def _update(self, batch: Episodes) -> Update:
        self._diagnostics.see(batch)
        if self._on_probation:
            self._seen.append(batch)
            layout, seen = self.policy.config.architecture, join(self._seen)
            try:
                change = ask(self.policy, self._learner, batch)
                doubt = change.doubt or task_doubt(layout, self._learner, seen)
            except OptionZooError as error:
                doubt = str(error)
            if not doubt:
                few = len(seen) < PROBATION_EPISODES + len(self._scores.first)
                self._on_probation = few or len(seen.rewards) < PROBATION_STEPS
                return change
            self._take_over(doubt)
            batch = seen
        change = ask(self.policy, self._learner, batch)
        self._doubt = change.doubt
        return change

    def conclude(self) -> tuple[P, str]:
        scores, start = self._scores, self._start.hierarchy
        summary, warned = str(scores), self._diagnostics.report(self._doubt)
        if scores.worse and self._request.method is None:
            warn(f"Adapting made the policy worse, so it keeps its starting weights. {summary}")
            kept = f"It keeps its starting weights, which earned {np.mean(scores.first):.4g}."
            return with_weights(self.policy, start), kept
        if warned or not self._schedule.episodes:
            return self.policy, summary
        if self._ours and self.policy.id == self._start.id:
            warn("The budget was too small to change the policy. Give more episodes or steps.")
        elif scores.unbeaten:
            warn(
                f"Adapting has not beaten the starting policy. {summary} Either the start is as "
                "good as the options allow, or the task needs a larger budget or another method."
            )
        return self.policy, summary


def _with_repeats(policy: P, repeats: int) -> P:
    before = policy.config.robot
    robot = before.replace(action_repeats=repeats)
    if robot.control_period is not None:
        warn(
            f"Each action lasts {repeats} steps of the environment, so the control period is "
            f"{robot.control_period:g} s, not {before.control_period:g} s."
        )
    return type(policy)(policy.config.replace(robot=robot), policy.hierarchy)
