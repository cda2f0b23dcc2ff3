"""How far a policy may move when no trial can check it: as far as the episodes support.

Episodes say little about an option that was hardly ever taken in a state, so a new policy that
relies on one there is a guess (Fujimoto et al., 2019). That matters where the old policy was on its
way to reward, and not where it was stuck.
"""

import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.episodes import Episodes, as_seen_by
from option_zoo.runtime.hierarchy import Hierarchy, Parts, prefixed
from option_zoo.runtime.ops import NUMPY

# An option is untried in a state if it was less than this share as likely as the likeliest.
# In more than FEW_DECISIONS, rarer ones count as tried, in proportion.
RARE, FEW_DECISIONS = 0.2, 2000
# The share of decisions that may newly go to untried options, and where every episode succeeded.
MOST_GUESSES, MOST_AFTER_SUCCESS = 0.1, 0.01
# A network that is learned from nothing has to see most options in most states. One wrong choice at
# a corner is enough to lose a route, however few the decisions that are made there.
MOST_UNTRIED = 1 / 3
SHORTER_STEPS = 0.5, 0.25, 0.125
SAMPLE = 2000  # Decisions.


def supported(old: Hierarchy, new: Hierarchy, episodes: Episodes) -> Hierarchy | None:
    """`new`, or else the furthest of a few points on the way to it that `episodes` support.

    None if there is none. The episodes are as `old` sees them, but need not be its own.
    """
    decisions = np.flatnonzero(episodes.decided)
    rows = decisions[:: len(decisions) // SAMPLE + 1]
    if not len(rows):
        return None
    before = _probabilities(old, episodes.observations[rows])
    taken = _behaviour(before, episodes.options[rows])
    untried = taken < RARE * min(1, FEW_DECISIONS / len(decisions)) * taken.max(1, keepdims=True)
    if not same_form(old, new) and untried.mean() > MOST_UNTRIED:
        return None
    successes = episodes.successes()
    if successes is not None and successes.all():  # Then every decision was on the way to reward.
        weights, most = untried / len(rows), MOST_AFTER_SUCCESS
    else:
        weights, most = _stakes(episodes, rows)[:, None] * untried, MOST_GUESSES
    seen = _as_seen_by(new, old, episodes)[rows]
    steps = (_between(old, new, share) for share in SHORTER_STEPS if same_form(old, new))
    for candidate in (new, *steps):
        if (weights * (_probabilities(candidate, seen) - before)).sum() <= most:
            return candidate
    return None


def same_form(old: Hierarchy, new: Hierarchy) -> bool:
    """Whether the high-level policies differ only in their weights."""
    a, b = old.architecture, new.architecture
    return a.high_level == b.high_level and a.chooser == b.chooser


def _probabilities(hierarchy: Hierarchy, seen: Array) -> Array:
    logits = Parts(NUMPY, hierarchy).logits(seen, np.zeros(len(seen), np.intp))
    odds = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(1, keepdims=True)


def _behaviour(policy: Array, chosen: Array) -> Array:
    """The likeliest mixture of the policy and of choosing blindly, at the options' frequencies."""
    counts = np.bincount(chosen, minlength=policy.shape[1]) + 10  # A few choices show no bias.
    blind = counts / counts.sum()
    own = policy[np.arange(len(chosen)), chosen]
    shares = np.linspace(0, 1, 21)[:, None]
    likelihoods = np.log((1 - shares) * own + shares * blind[chosen] + 1e-300).sum(1)
    share = shares[likelihoods.argmax()]
    return (1 - share) * policy + share * blind


def _stakes(episodes: Episodes, rows: Array) -> Array:
    """How much better than usual the rewards after each of these steps were. They sum to 1."""
    horizon = max(int(episodes.lengths.mean()) // 5, 10)
    ends = episodes.lengths.cumsum()
    until = np.minimum(rows + horizon, ends[ends.searchsorted(rows, "right")])
    paid = np.r_[0, episodes.rewards.cumsum()]
    means = (paid[until] - paid[rows]) / (until - rows)
    stakes = (means - np.quantile(means, 0.1)).clip(0)
    if stakes.max() <= 1e-6 * abs(means).max():
        stakes = np.ones(len(rows))
    return stakes / stakes.sum()


def _as_seen_by(new: Hierarchy, old: Hierarchy, episodes: Episodes) -> Array:
    """A new network's features may keep other state."""
    if new.architecture.features == old.architecture.features:
        return episodes.observations
    return as_seen_by(new, episodes).observations


def _between(old: Hierarchy, new: Hierarchy, share: float) -> Hierarchy:
    start, end = old.part("high_level"), new.part("high_level")
    weights = {name: start[name] + np.float32(share) * (end[name] - start[name]) for name in end}
    return Hierarchy(new.architecture, new.tensors | prefixed("high_level", weights))
