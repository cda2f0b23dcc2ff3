"""Choosing a method where the user names none: the checkpoint's own, or else 'general'."""

from collections.abc import Callable

import numpy as np

from option_zoo.base import Array
from option_zoo.base.errors import Misfit
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.rollout.goals import KEYS
from option_zoo.runtime.spec.architecture import Architecture

# The checkpoint's own method is watched for at least so long.
PROBATION_EPISODES, PROBATION_STEPS = 6, 500
FOLDS, MOST_UNKNOWNS = 4, 400


class Choosing(Learner):
    """Learns by `preferred` unless that proves not to suit the task.

    `fallback` then starts again from the first policy, with the episodes so far.
    """

    def __init__(
        self,
        preferred: MethodSettings,
        fallback: MethodSettings,
        policy: PolicyView,
        task: Task,
        seed: int,
        say: Callable[[str], None],
    ) -> None:
        self._fallback, self._say = fallback, say
        self._start, self._task, self._seed = policy, task, seed
        self._seen: list[Episodes] = []
        self._on_probation = task.env is not None
        if task.lacking:
            self._fall_back(
                f"The observation lacks {', '.join(task.lacking)}, which the checkpoint's "
                "high-level policy reads."
            )
            return
        try:
            self._learner = preferred.start(policy, task, seed)
        except Misfit as misfit:
            self._fall_back(str(misfit))
        else:
            say(f"Adapting by {preferred.name!r}, the checkpoint's own.")

    def _fall_back(self, reason: str) -> None:
        self._say(f"Adapting by {self._fallback.name!r}. {reason.split('. ')[0].rstrip('.')}.")
        self._learner = self._fallback.start(self._start, self._task, self._seed)
        self._on_probation = False

    @property
    def traits(self) -> Traits:
        return self._learner.traits

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer | None:
        return self._learner.explorer(policy, rng)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        if not self._on_probation:
            return self._learner.update(policy, episodes)
        self._seen.append(episodes)
        seen = join(self._seen)
        try:
            change = self._learner.update(policy, episodes)
            reason = change.doubt
        except Misfit as misfit:
            reason = str(misfit)
        if not reason and not self.traits.chooses_inputs:
            reason = _unread_input(policy.config.architecture, seen)
        if not reason:
            self._on_probation = (
                len(seen) < PROBATION_EPISODES or len(seen.rewards) < PROBATION_STEPS
            )
            return change
        self._fall_back(reason)
        return Update.to(self._learner.update(self._start, seen).applied(self._start.hierarchy))

    def finish(self, policy: PolicyView) -> Update | None:
        return self._learner.finish(policy)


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
