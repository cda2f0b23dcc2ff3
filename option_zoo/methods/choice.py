"""Choosing a method where the user names none: the checkpoint's own, or else 'general'."""

from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.methods import METHODS
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import KEYS
from option_zoo.runtime.spec.architecture import Architecture

GENERAL = "general"
FOLDS, MOST_UNKNOWNS = 4, 400


def name_of(method: Any) -> str:
    known = (name for name, settings in METHODS.items() if type(method) is settings)
    return next(known, type(method).__name__)


def task_doubt(layout: Architecture, learner: Any, episodes: Episodes) -> str | None:
    """Why a method that keeps the high-level network cannot learn from such episodes."""
    if getattr(learner, "reads_goal", False):
        return None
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
