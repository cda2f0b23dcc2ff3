"""A batch of episodes: what collecting hands to learning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.actor import as_columns
from option_zoo.runtime.hierarchy import Hierarchy, rememberer
from option_zoo.runtime.ops import NUMPY


@dataclass(frozen=True)
class Episodes:
    """E episodes of N steps in all, end to end. There is no padding, and so no mask.

    Observations are flat, followed by the state of any features that have one.
    Continuous actions are as sampled, before clipping to their limits.
    """

    observations: Array  # [N, D]
    actions: Array  # [N, A], or [N] if discrete
    options: Array  # [N], the option that acted
    decided: Array  # [N], whether it was chosen at this step
    rewards: Array  # [N]
    lengths: Array  # [E]
    final_observations: Array  # [E, D]
    ended_by_task: Array  # [E], terminated as opposed to truncated
    out_of_budget: Array  # [E], cut short because the budget of steps ran out
    infos: Sequence[Mapping[str, Any]] = ()  # [N], or empty

    def __len__(self) -> int:
        return len(self.lengths)

    def per_step(self, values: Array) -> Array:
        """Repeat one value an episode over its steps: [E] to [N]."""
        return np.repeat(values, self.lengths, axis=0)

    @cached_property
    def time(self) -> Array:
        """Each step's number within its episode, from 0."""
        return np.arange(len(self.rewards)) - self.per_step(self.lengths.cumsum() - self.lengths)

    @cached_property
    def first(self) -> Array:
        return self.time == 0

    @cached_property
    def last(self) -> Array:
        return np.roll(self.first, -1)

    @property
    def terminated(self) -> Array:
        return self.last & self.per_step(self.ended_by_task)

    @property
    def truncated(self) -> Array:
        return self.last & ~self.per_step(self.ended_by_task)

    @property
    def next_observations(self) -> Array:
        successors = np.roll(self.observations, -1, axis=0)
        successors[self.last] = self.final_observations
        return successors

    @property
    def previous_options(self) -> Array:
        """The option before each step, or −1 at an episode's start."""
        return np.where(self.first, -1, np.roll(self.options, 1))

    @property
    def sparse(self) -> bool:
        """Whether most steps have the very same reward as the step before."""
        return bool(np.count_nonzero(np.diff(self.rewards)) < len(self.rewards) / 4)

    def returns(self, discount: float = 1.0) -> Array:
        """Each episode's return, [E]."""
        return np.add.reduceat(self.rewards * discount**self.time, np.flatnonzero(self.first))

    def successes(self) -> Array | None:
        """`is_success` at each episode's last step, else `success` at any step, else None."""
        last = [self.infos[i] for i in np.flatnonzero(self.last).tolist()] if self.infos else []
        if any("is_success" in info for info in last):
            return np.array([bool(info.get("is_success")) for info in last])
        flags = [info.get("success") for info in self.infos]
        if all(flag is None for flag in flags):
            return None
        return np.logical_or.reduceat(list(map(bool, flags)), np.flatnonzero(self.first))


def join(batches: Sequence[Episodes]) -> Episodes:
    if len(batches) == 1:
        return batches[0]
    names = [name for name in Episodes.__dataclass_fields__ if name != "infos"]
    return Episodes(
        **{name: np.concatenate([getattr(each, name) for each in batches]) for name in names},
        infos=list(chain.from_iterable(each.infos for each in batches)),
    )


def as_seen_by(hierarchy: Hierarchy, episodes: Episodes) -> Episodes:
    """With the state of this hierarchy's features, in place of any other's."""
    size = hierarchy.architecture.observation.size
    first, final = episodes.observations[:, :size], episodes.final_observations[:, :size]
    return with_recall(replace(episodes, observations=first, final_observations=final), hierarchy)


def with_recall(episodes: Episodes, hierarchy: Hierarchy) -> Episodes:
    """Bare observations, followed by the state that the features would have had."""
    layout = hierarchy.architecture
    if (remember := rememberer(NUMPY, hierarchy)) is None:
        return episodes
    ends = episodes.lengths.cumsum()
    seen = np.insert(episodes.observations, ends, episodes.final_observations, 0)
    seen = np.pad(seen, [(0, 0), (0, layout.recalled)])
    rows = np.arange(ends[-1]) + episodes.per_step(np.arange(len(episodes)))
    actions, options = as_columns(episodes.actions), episodes.options[:, None]
    for steps in np.split(episodes.time.argsort(), np.bincount(episodes.time).cumsum()[:-1]):
        seen[rows[steps] + 1, -layout.recalled :] = remember(
            seen[rows[steps]], actions[steps], options[steps]
        )
    return replace(
        episodes, observations=seen[rows], final_observations=seen[rows[episodes.last] + 1]
    )
