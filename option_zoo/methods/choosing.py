"""Choosing a method where the user names none: the first of a few that suits the task."""

from collections.abc import Callable, Sequence

import numpy as np

from option_zoo.base import Array
from option_zoo.base.errors import Misfit
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes, as_seen_by, join
from option_zoo.rollout.goals import KEYS
from option_zoo.runtime.spec.architecture import Architecture

PROBATION_EPISODES = 6  # A method is watched for at least so many.
FOLDS, MOST_UNKNOWNS = 4, 400


class Choosing(Learner):
    """Learns by the first of the `candidates`, until that proves not to suit the task.

    The next then starts again from the first policy, with the episodes so far. The last must suit
    any task. `why` says why the first is the first.
    """

    def __init__(
        self,
        candidates: Sequence[MethodSettings],
        why: str,
        policy: PolicyView,
        task: Task,
        seed: int,
        say: Callable[[str], None],
    ) -> None:
        self._waiting, self._say = list(candidates), say
        self._start, self._task, self._seed = policy, task, seed
        self._seen: list[Episodes] = []
        self._next(f", {why}.")

    def _next(self, explanation: str) -> None:
        method = self._waiting.pop(0)
        try:
            if self._task.lacking and method.needs_bounds:
                raise Misfit(
                    f"The observation lacks {', '.join(self._task.lacking)}, which the "
                    "checkpoint's high-level policy reads."
                )
            self._learner = method.start(self._start, self._task, self._seed)
        except Misfit as misfit:
            if not self._waiting:
                raise
            self._next(_because(str(misfit)))
        else:
            self._say(f"Adapting by {method.name!r}{explanation}")

    @property
    def traits(self) -> Traits:
        return self._learner.traits

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer | None:
        return self._learner.explorer(policy, rng)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        if not self._waiting:
            return self._learner.update(policy, episodes)
        self._seen.append(episodes)
        change, reason = self._tried(policy, episodes)
        while reason:
            self._next(_because(reason))
            seen = join([as_seen_by(self._start.hierarchy, each) for each in self._seen])
            change, reason = self._tried(self._start, seen)
            change = change and Update.to(change.applied(self._start.hierarchy))
        count = sum(map(len, self._seen))
        steps = sum(len(each.rewards) for each in self._seen)
        if not self._waiting or (count >= PROBATION_EPISODES and steps >= self.traits.probation):
            self._waiting, self._seen = [], []
        assert change is not None
        return change

    def _tried(self, policy: PolicyView, episodes: Episodes) -> tuple[Update | None, str | None]:
        """The learner's update, or why it is to make way. From logs, only a `Misfit` counts."""
        if not self._waiting:
            return self._learner.update(policy, episodes), None
        try:
            change = self._learner.update(policy, episodes)
        except Misfit as misfit:
            return None, str(misfit)
        if self._task.env is None:
            return change, None
        if change.doubt or self.traits.chooses_inputs:
            return change, change.doubt
        return change, _unread_input(policy.config.architecture, join(self._seen))

    def finish(self, policy: PolicyView) -> Update | None:
        return self._learner.finish(policy)


def _because(reason: str) -> str:
    return f". {reason.split('. ')[0].rstrip('.')}."


def _unread_input(layout: Architecture, episodes: Episodes) -> str | None:
    """Why a method that keeps the high-level network cannot learn from such episodes."""
    spec, seen = layout.observation, episodes.observations
    read = {spec.fields[name].key for name in layout.read_fields}
    unread = {
        entry.key: seen[:, spec.offset(entry.key) :][:, : entry.size]
        for entry in spec.entries
        if entry.key not in read
    }
    unread = {key: values for key, values in unread.items() if np.ptp(values, axis=0).any()}
    if KEYS[1] in unread:
        return "The goal changes, and the checkpoint's high-level policy does not read it."
    known = seen[:, spec.columns(*layout.high_level.fields)]
    every = np.hstack([known, *unread.values()])
    if unread and len(episodes) >= FOLDS and every.shape[1] * layout.count < MOST_UNKNOWNS:
        errors = (_reward_error(x, episodes, layout.count) for x in (every, known))
        if next(errors) < 0.7 * next(errors):
            return f"The reward depends on {', '.join(unread)}, which the checkpoint does not read."
    return None


def _reward_error(values: Array, episodes: Episodes, options: int) -> float:
    """Of a linear fit for each option, on episodes that were left out of the fit."""
    values = (values - values.mean(0)) / values.std(0).clip(1e-12)
    values = np.pad(values, [(0, 0), (0, 1)], constant_values=1)
    x = (np.eye(options)[episodes.options, :, None] * values[:, None]).reshape(len(values), -1)
    y, error = episodes.rewards - episodes.rewards.mean(), 0.0
    for out in episodes.per_step(np.arange(len(episodes)) % FOLDS) == np.arange(FOLDS)[:, None]:
        weights = np.linalg.solve(x[~out].T @ x[~out] + np.eye(x.shape[1]), x[~out].T @ y[~out])
        error += np.square(x[out] @ weights - y[out]).sum()
    return error
