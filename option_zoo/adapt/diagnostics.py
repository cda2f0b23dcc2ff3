"""Warnings about an adaptation that ran, but cannot have gone well."""

import numpy as np

from option_zoo.base import warn
from option_zoo.methods.contract import Traits
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import KEYS
from option_zoo.rollout.input_check import InputCheck
from option_zoo.runtime.features import Rbf, grids
from option_zoo.runtime.hierarchy import Hierarchy


class Diagnostics:
    """Keeps a few running figures over the batches that it sees."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        architecture = hierarchy.architecture
        self._check = InputCheck(hierarchy)
        self._spec = spec = architecture.observation
        self._grids = grids(architecture.high_level)
        self._outside = np.zeros(len(self._grids))
        self._low, self._high = np.full(spec.size, np.inf), np.full(spec.size, -np.inf)
        self._rewards: set[float] = set()  # The extremes of each batch, as are the returns.
        self._returns: set[float] = set()
        self._steps = 0
        read = {spec.fields[name].key for name in architecture.read_fields}
        self._goal_unread = KEYS[1] in {entry.key for entry in spec.entries} - read

    def see(self, batch: Episodes) -> None:
        obs = batch.observations[:, : len(self._low)]
        returns = batch.returns()[~batch.out_of_budget]
        self._check.of_episodes(batch)
        self._steps += len(obs)
        self._low, self._high = (
            np.minimum(self._low, obs.min(0)),
            np.maximum(self._high, obs.max(0)),
        )
        self._rewards |= {batch.rewards.min(), batch.rewards.max()}
        self._returns |= {returns.min(), returns.max()} if len(returns) else set()
        for i, grid in enumerate(self._grids):
            x, margin = obs[:, self._spec.columns(*grid.fields)], grid.spacing / 2
            self._outside[i] += ((x < grid.low - margin) | (x > grid.high + margin)).any(1).sum()

    def report(self, traits: Traits, doubt: str | None) -> bool:
        """Warn of what went wrong, and say whether anything did. `doubt` is the method's own."""
        flat = len(self._rewards) == 1 and len(self._returns) <= 1
        problems = []
        if self._goal_unread and not traits.chooses_inputs:
            problems.append(
                "The observation has a 'desired_goal' that no network reads, so the policy cannot "
                "follow a goal that changes. Use the method 'general', or pass fields= with it."
            )
        if self._steps and flat and not traits.learns_without_reward:
            problems.append(f"Nothing was learned: every reward was {self._rewards.pop() + 0:g}.")
        elif doubt:
            problems.append(doubt)
        elif self._steps and not traits.chooses_inputs:
            shares = self._outside / self._steps
            problems += filter(None, map(self._range_problem, self._grids, shares))
        for problem in problems:
            warn(problem)
        return bool(problems)

    def _range_problem(self, grid: Rbf, share_outside: float) -> str | None:
        columns = self._spec.columns(*grid.fields)
        low, high = self._low[columns], self._high[columns]
        if share_outside > 0.05:
            problem = f"{share_outside:.0%} of the visited states lay outside"
        elif (high - low < grid.spacing / 2).all():
            problem = "The visited states filled one small corner of"
        else:
            return None
        return (
            f"{problem} the range in which the high-level policy reads {', '.join(grid.fields)}, "
            f"{list(grid.low)} to {list(grid.high)}. They ran from {low.round(3).tolist()} to "
            f"{high.round(3).tolist()}. Pass bounds=(low, high) to match the task."
        )
