"""Warnings about an adaptation that ran, but cannot have gone well."""

from collections.abc import Iterable

import numpy as np

from option_zoo.base import warn
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.features import Rbf, grids
from option_zoo.spec.architecture import Architecture


class Diagnostics:
    """Keeps a few running figures over the batches that it sees."""

    def __init__(self, architecture: Architecture, uses_rewards: bool = True) -> None:
        """A method that does not use rewards replaces the high-level policy, and reads the goal."""
        self._uses_rewards = uses_rewards
        self._spec = spec = architecture.observation
        self._grids = grids(architecture.high_level)
        self._outside = np.zeros(len(self._grids))
        self._low, self._high = np.full(spec.size, np.inf), np.full(spec.size, -np.inf)
        self._rewards: set[float] = set()  # The extremes of each batch, as are the returns.
        self._returns: set[float] = set()
        self._steps = self._episodes = 0
        read = {spec.fields[name].key for name in architecture.read_fields}
        if uses_rewards and "desired_goal" in {entry.key for entry in spec.entries} - read:
            warn(
                "The observation has a 'desired_goal' that no network reads, so the policy cannot "
                "follow a goal that changes. Pass fields= with it, and bounds= for its range."
            )

    def see(self, batch: Episodes) -> None:
        obs = batch.observations[:, : len(self._low)]
        returns = batch.returns()[~batch.out_of_budget]
        self._steps, self._episodes = self._steps + len(obs), self._episodes + len(batch)
        self._low, self._high = (
            np.minimum(self._low, obs.min(0)),
            np.maximum(self._high, obs.max(0)),
        )
        self._rewards |= {batch.rewards.min(), batch.rewards.max()}
        self._returns |= {returns.min(), returns.max()} if len(returns) else set()
        for i, grid in enumerate(self._grids):
            x, margin = obs[:, self._spec.columns(*grid.fields)], grid.spacing / 2
            self._outside[i] += ((x < grid.low - margin) | (x > grid.high + margin)).any(1).sum()

    def report(self, other_rewards: Iterable[float] = ()) -> None:
        """`other_rewards` are those that the method relabelled, or remembers from earlier calls."""
        if not self._steps:
            return
        self._rewards.update(other_rewards)
        if self._uses_rewards and len(self._rewards) == 1 and len(self._returns) <= 1:
            warn(f"Nothing was learned: every reward was {self._rewards.pop() + 0:g}.")
        elif self._steps == self._episodes:
            warn("Little or nothing was learned: every episode ended after one step.")
        elif self._uses_rewards:
            for grid, outside in zip(self._grids, self._outside, strict=True):
                self._report_range(grid, outside / self._steps)

    def _report_range(self, grid: Rbf, share_outside: float) -> None:
        columns = self._spec.columns(*grid.fields)
        low, high = self._low[columns], self._high[columns]
        if share_outside > 0.05:
            problem = f"{share_outside:.0%} of the visited states lay outside"
        elif (high - low < grid.spacing / 2).all():
            problem = "The visited states filled one small corner of"
        else:
            return
        warn(
            f"{problem} the range in which the high-level policy reads {', '.join(grid.fields)}, "
            f"{list(grid.low)} to {list(grid.high)}. They ran from {low.round(3).tolist()} to "
            f"{high.round(3).tolist()}. Pass bounds=(low, high) to match the task."
        )
