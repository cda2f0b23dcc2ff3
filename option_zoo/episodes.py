"""A batch of episodes: what collecting hands to learning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from option_zoo.arrays import Array


@dataclass(frozen=True)
class Episodes:
    """E episodes of N steps in all, end to end. There is no padding, and so no mask.

    Observations are flat. Continuous actions are as sampled, before clipping to their limits.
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
