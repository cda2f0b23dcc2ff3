"""Stretches of a few steps under one option: the transitions from which the method learns."""

from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.learning.hindsight import ended_regardless, infos_of
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import Goals
from option_zoo.runtime.spec.ops import Function


class Windows(NamedTuple):
    """`pay` is discounted to the start. `switch` is the chance that the option has ended.

    The window that begins where this one ends is `next` places on. Where there is none, that is 0.
    """

    before: Array
    after: Array
    option: Array
    pay: Array
    steps: Array
    terminated: Array
    switch: Array
    next: Array


SCALARS = len(Windows._fields) - 2


def rarely_paid(rewards: Array) -> Array:
    """Flags for the steps that paid more than is usual, provided that few did."""
    paid = rewards > np.median(rewards)
    return paid & (paid.mean() < 0.3)


class Cutter:
    """Finds every window of `hold` steps, and the shorter ones that a task ended."""

    def __init__(self, episodes: Episodes, read: Function, hold: int, discount: float) -> None:
        self._episodes, now = episodes, np.arange(len(episodes.rewards))
        self._last = episodes.per_step(episodes.lengths.cumsum() - 1)
        end = np.minimum(now + hold - 1, self._last)
        run = np.cumsum(np.diff(episodes.options, prepend=-1) != 0)
        whole = (run[end] == run) & ((end == now + hold - 1) | episodes.terminated[end])
        self._start, self._end = now[whole], end[whole]
        steps = self._start[:, None] + np.arange(hold)
        self._inside, self._steps = (
            steps <= self._end[:, None],
            np.minimum(steps, self._end[:, None]),
        )
        self._read, self._weights = read, discount ** np.arange(hold)

    def real(self, beta: Array) -> Windows:
        """`beta` is the chance that the active option ends after each step."""
        episodes, start, end = self._episodes, self._start, self._end
        later = start.searchsorted(end + 1).clip(max=len(start) - 1)
        follows = (start[later] == end + 1) & ~episodes.last[end]
        return Windows(
            self._read(episodes.observations)[start],
            self._read(episodes.next_observations)[end],
            episodes.options[start],
            (episodes.rewards[self._steps] * self._inside) @ self._weights,
            self._inside.sum(1),
            episodes.terminated[end],
            1 - (1 - beta[self._steps]).prod(1),
            (later - np.arange(len(start))) * follows,
        )

    def leading(self, after: int) -> Array:
        """Flags for the windows that began before a rare, high reward, or soon after one."""
        rewards = self._episodes.rewards
        paid = np.r_[0, np.cumsum(rarely_paid(rewards))]
        since = self._start - np.minimum(self._episodes.time[self._start], after)
        return paid[self._last[self._start] + 1] > paid[since]

    def relabelled(
        self, real: Windows, goals: Goals, desired: list[int], reach: int, rng: np.random.Generator
    ) -> Windows:
        """The same windows, each aimed at a goal that was achieved within `reach` steps of it.

        `desired` are the goal's places among the values that are read.
        """
        episodes, steps, start = self._episodes, self._steps, self._start
        after, infos = episodes.next_observations, infos_of(episodes)
        achieved = after[:, goals.achieved]
        aims = achieved[start + rng.integers(np.minimum(self._last[start] - start + 1, reach))]
        asked = achieved[steps.ravel()], aims.repeat(steps.shape[1], 0), infos[steps.ravel()]
        ends = goals.terminated(*asked) | ended_regardless(goals, episodes)[steps.ravel()]
        ends = ends.reshape(steps.shape) & self._inside
        counted = self._inside & (ends.cumsum(1) - ends == 0)
        pay = (goals.rewards(*asked).reshape(steps.shape) * counted) @ self._weights
        before, later = real.before.copy(), real.after.copy()
        before[:, desired] = later[:, desired] = aims
        new = real._replace(
            before=before,
            after=later,
            pay=pay,
            steps=counted.sum(1),
            terminated=ends.any(1),
            next=0 * real.next,
        )
        # One that the real goal cut short says nothing of how it would have gone on.
        return Windows(*(each[new.terminated | ~real.terminated] for each in new))


class Store:
    """The latest `capacity` windows, as rows of numbers."""

    def __init__(self, width: int, capacity: int) -> None:
        self._rows = np.zeros(
            (capacity, 2 * width + SCALARS), np.float32
        )  # No memory until written.
        self._width, self._added = width, 0

    def __len__(self) -> int:
        return min(self._added, len(self._rows))

    def add(self, rows: Array) -> None:
        rows = rows[-len(self._rows) :]
        self._rows[(self._added + np.arange(len(rows))) % len(self._rows)] = rows
        self._added += len(rows)

    def latest(self, count: int) -> Array:
        return self._rows[
            np.arange(self._added - min(count, len(self)), self._added) % len(self._rows)
        ]

    def sample(self, count: int, run: int, rng: np.random.Generator) -> Array:
        """In runs of up to `run` windows that follow one another, which `next` then marks."""
        places = rng.integers(max(len(self), 1), size=(-(-count // run), run))
        for i in range(1, run):
            jump = self._rows[places[:, i - 1], -1].astype(int)
            places[:, i] = np.where(jump, (places[:, i - 1] + jump) % len(self._rows), places[:, i])
        rows = self._rows[places.ravel()[:count]]
        rows[run - 1 :: run, -1] = rows[-1:, -1] = 0
        return rows


def as_windows(rows: Array) -> Windows:
    before, after = np.split(rows[:, :-SCALARS], 2, 1)
    option, pay, steps, terminated, *rest = rows[:, -SCALARS:].T
    return Windows(before, after, option.astype(np.int64), pay, steps, terminated > 0, *rest)
