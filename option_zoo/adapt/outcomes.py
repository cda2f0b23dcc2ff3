"""How episodes of a policy went, and whether those of another went better."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.episodes import Episodes

SOONER, SAME = 0.9, 0.02  # Shares of the time, and of the return.


class Outcome(NamedTuple):
    """One episode. `flat_reward` is what every step paid, if all paid alike until time ran out.

    `steps` are those that it took to succeed, if that ended it.
    """

    total: float
    success: bool | None
    flat_reward: float | None = None
    steps: int | None = None


def outcomes_of(episodes: Episodes, returns: Array | None = None) -> list[Outcome]:
    """`returns` replace the episodes' own."""
    returns = episodes.returns() if returns is None else returns
    successes, found = episodes.successes(), []
    for i, rewards in enumerate(np.split(episodes.rewards, episodes.lengths.cumsum()[:-1])):
        success = None if successes is None else bool(successes[i])
        if episodes.out_of_budget[i]:  # It might yet have succeeded.
            found.append(Outcome(float(returns[i]), success or None))
            continue
        flat = not np.ptp(rewards) and not episodes.ended_by_task[i]
        steps = len(rewards) if success and episodes.ended_by_task[i] else None
        found.append(
            Outcome(float(returns[i]), success, float(rewards[0]) if flat else None, steps)
        )
    return found


def finished_among(outcomes: Sequence[Outcome], episodes: Episodes) -> list[Outcome]:
    return list(compress(outcomes, ~episodes.out_of_budget))


def mean_return(outcomes: Sequence[Outcome]) -> float | None:
    return float(np.mean([each.total for each in outcomes])) if outcomes else None


def success_rate(outcomes: Sequence[Outcome]) -> float | None:
    flags = [each.success for each in outcomes if each.success is not None]
    return float(np.mean(flags)) if flags else None


class Gain(NamedTuple):
    """In mean return. `spread` is that of one episode, and it rests on so many `episodes`.

    A few episodes that happen to agree show little, so the spread starts from a guess, which counts
    as one more: a quarter of the size of the returns.
    """

    mean: float
    error: float
    spread: float
    episodes: int


def paired_gain(before: Sequence[Outcome], after: Sequence[Outcome]) -> Gain:
    """From episodes on the same seeds, in the same order."""
    old, new = _totals(before), _totals(after)
    gains, count = new - old, len(new)
    spread = math.sqrt((_guess(old, new) ** 2 + count * gains.var()) / count)
    return Gain(float(gains.mean()), spread / math.sqrt(count), spread, count)


def as_much_sooner(before: Sequence[Outcome], after: Sequence[Outcome]) -> bool:
    """Whether all succeeded, and those `after` earned the same in clearly less time.

    A return does not show that, and methods that discount aim for it.
    """
    old, new = ([each.steps or math.nan for each in side] for side in (before, after))
    loss = _totals(before).sum() - _totals(after).sum()
    return sum(new) < SOONER * sum(old) and loss <= SAME * abs(_totals(before)).sum()


def unpaired_gain(before: Sequence[Outcome], after: Sequence[Outcome]) -> Gain:
    old, new = _totals(before), _totals(after)
    squares = _guess(old, new) ** 2 + len(old) * old.var() + len(new) * new.var()
    spread = math.sqrt(squares / (len(old) + len(new) - 1))
    error = spread * math.sqrt(1 / len(old) + 1 / len(new))
    return Gain(float(new.mean() - old.mean()), error, spread, len(new))


def _totals(outcomes: Sequence[Outcome]) -> Array:
    return np.array([each.total for each in outcomes])


def _guess(old: Array, new: Array) -> float:
    return float(np.ptp(np.r_[old, new, 0])) / 4
