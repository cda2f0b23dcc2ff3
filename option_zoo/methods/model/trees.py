"""Learning when a rare event happens, with a decision tree (Breiman et al., 1984)."""

from typing import NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.methods.model.measures import Columns

MOST_LEAVES = 40
LEAST_GAIN = 4.0  # In log-likelihood, for a split.
ABSOLUTE = 0.7  # A split on the place in the world counts for this share of its gain.
SAMPLE = 3000  # Of the steps with no event, those that are far from one are thinned to about this.
CLOSE = 8  # Steps before an event.


class Tree(NamedTuple):
    """Split i sends the rows of leaf `parents[i]` whose input exceeds its limit to leaf i + 1."""

    parents: list[int]
    inputs: list[int]
    limits: list[float]
    chances: Array  # For each leaf and step.

    def leaves(self, values: Array) -> Array:
        leaf = np.zeros(values.shape[1], np.int8)
        for new, (parent, column, limit) in enumerate(zip(*self[:3], strict=True), 1):
            leaf[(leaf == parent) & (values[column] > limit)] = new
        return leaf


def fit_tree(columns: Columns, happened: Array) -> Tree:
    close = np.convolve(happened, np.ones(CLOSE))[CLOSE - 1 :] > 0
    every = len(happened) // SAMPLE + 1
    rows = np.flatnonzero(close | (np.arange(len(happened)) % every == 0))
    values, events = columns.values[:, rows], happened[rows]
    weights = np.where(close[rows], 1.0, every)
    # Where inputs do equally well, the first are the likelier causes.
    worth = np.where(columns.relative, 1, ABSOLUTE) * np.linspace(1, 0.9, len(values))
    tree, members = Tree([], [], [], np.zeros(0)), [np.arange(len(rows))]

    def best(own: Array) -> tuple[float, int, float]:
        return _best_split(values[:, own], events[own], weights[own], worth)

    splits = [best(members[0])]
    while len(members) < MOST_LEAVES and max(splits)[0] > LEAST_GAIN:
        parent = splits.index(max(splits))
        _, column, limit = splits[parent]
        tree.parents.append(parent)
        tree.inputs.append(column)
        tree.limits.append(limit)
        above = values[column, members[parent]] > limit
        members.append(members[parent][above])
        members[parent] = members[parent][~above]
        splits[parent] = best(members[parent])
        splits.append(best(members[-1]))
    leaves = tree.leaves(columns.values)
    counts = np.bincount(leaves, minlength=len(members)).clip(1)
    return tree._replace(chances=np.bincount(leaves, happened, len(members)) / counts)


def _best_split(
    values: Array, events: Array, weights: Array, worth: Array
) -> tuple[float, int, float]:
    """Its gain, its input and its limit."""
    if events.all() or not events.any():
        return 0.0, 0, 0.0
    order = values.argsort(1)
    values = np.take_along_axis(values, order, 1)
    hits, counts = events[order].cumsum(1), weights[order].cumsum(1)
    # The best limit lies next to an event, or where a run of equal values ends.
    distinct = values[:, 1:] > values[:, :-1]
    beside = events[order][:, 1:] | events[order][:, :-1]
    beside[:, 1:] |= ~distinct[:, :-1]
    beside[:, :-1] |= ~distinct[:, 1:]
    column, place = np.nonzero(distinct & beside)
    if not len(column):
        return 0.0, 0, 0.0
    whole, below = (
        np.array([hits[0, -1], counts[0, -1]]),
        [x[column, place] for x in (hits, counts)],
    )
    gains = _likelihood(*below) + _likelihood(*(whole[:, None] - below)) - _likelihood(*whole)
    best = (gains := gains * worth[column]).argmax()
    limit = values[column[best], place[best] : place[best] + 2].mean(dtype=float)
    return float(gains[best]), int(column[best]), float(limit)


def _likelihood(hits: Array, counts: Array) -> Array:
    misses = (counts - hits).clip(0)
    return scipy.special.xlogy(hits, hits / counts) + scipy.special.xlogy(misses, misses / counts)
