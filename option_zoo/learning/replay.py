"""A replay buffer of whole episodes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.episodes import Episodes


class Transitions(NamedTuple):
    """`previous` is the option before the step, or −1 at an episode's start."""

    obs: Tensor
    previous: Tensor
    actions: Tensor
    rewards: Tensor
    next_obs: Tensor
    terminated: Tensor


class Replay:
    """A ring of rows: each episode's steps, then one row of weight 0 for its last observation."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.columns: dict[str, Array] = {}
        self._next = self._filled = 0

    def rows_for(self, episodes: Episodes) -> Array:
        """Where `add` will put their steps."""
        size = len(episodes.rewards) + len(episodes)
        if size > self._capacity:
            raise OptionZooError(f"A batch of {size:,} steps exceeds the replay's capacity.")
        start = self._next if self._next + size <= self._capacity else 0
        return start + np.arange(size - len(episodes)) + episodes.per_step(np.arange(len(episodes)))

    def add(self, episodes: Episodes, actions: Array, weights: Array, **more: Array) -> None:
        """`actions` are as the critic reads them. `weights` [E] say how often to draw each episode.

        `more` adds or replaces columns.
        """
        rows = self.rows_for(episodes)
        values = {
            "obs": episodes.observations,
            "previous": episodes.previous_options.astype(np.int16),
            "actions": actions,
            "rewards": episodes.rewards[:, None].astype(np.float32),
            "terminated": episodes.terminated[:, None],
            "weights": episodes.per_step(weights).astype(np.float32),
        } | more
        self._allocate(values)
        self._next, weight = int(rows[-1]) + 2, self.columns["weights"]
        # What is left of a half-overwritten episode may aim at rows that are gone.
        left = np.append(weight[self._next : self._filled], 0).argmin()
        weight[rows[0] : self._next + left] = 0
        for name, value in values.items():
            self.columns[name][rows] = value
        self.columns["obs"][rows[episodes.last] + 1] = episodes.final_observations
        self._filled = max(self._filled, self._next)

    def _allocate(self, like: Mapping[str, Array]) -> None:
        """Zeros take no memory until they are written."""
        self.columns = self.columns or {
            name: np.zeros((self._capacity, *x.shape[1:]), x.dtype) for name, x in like.items()
        }

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        total = self.columns["weights"][: self._filled].cumsum(dtype=np.float64)
        rows = total.searchsorted(np.sort(rng.random(count)) * total[-1], side="right")
        rng.shuffle(rows)
        return rows

    def transitions(self, rows: Array, variant: Array | int = 0) -> Transitions:
        """`variant` picks among a step's rewards and endings, where it has several."""
        data = self.columns
        before = data["obs"][rows], data["previous"][rows].astype(np.int64), data["actions"][rows]
        after = (
            data["rewards"][rows, variant],
            data["obs"][rows + 1],
            data["terminated"][rows, variant],
        )
        return Transitions(*map(torch.from_numpy, (*before, *after)))

    def state_dict(self) -> dict[str, Tensor]:
        columns = {name: torch.from_numpy(x[: self._filled]) for name, x in self.columns.items()}
        return {**columns, "next": torch.tensor(self._next)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        columns = {name: value.numpy() for name, value in state.items() if name != "next"}
        self._allocate(columns)
        self._next, self._filled = int(state["next"]), len(columns["obs"])
        for name, value in columns.items():
            self.columns[name][: self._filled] = value
