"""A replay buffer of whole episodes, in which each step has a few hindsight goals."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from option_zoo.arrays import Array
from option_zoo.episodes import Episodes
from option_zoo.errors import OptionZooError
from option_zoo.goals import Goals, Relabelled


class Transitions(NamedTuple):
    """`previous` is the option before the step, or −1 at an episode's start."""

    obs: Tensor
    previous: Tensor
    actions: Tensor
    rewards: Tensor
    next_obs: Tensor
    terminated: Tensor


class Replay:
    """A ring of rows: each episode's steps, then one row of weight 0 for its last observation.

    Goal 0 of a step is the real one. The others are stored as the rows that achieved them.
    """

    def __init__(self, goals: Goals, capacity: int) -> None:
        self._goals, self._capacity = goals, capacity
        self._columns: dict[str, Array] = {}
        self._next = self._filled = 0

    def add(self, episodes: Episodes, actions: Array, new: Relabelled, weights: Array) -> None:
        """`actions` are as the critic reads them. `weights` [E] say how often to draw each."""
        size = len(episodes.rewards) + len(episodes)
        if size > self._capacity:
            raise OptionZooError(f"A batch of {size:,} steps exceeds the replay's capacity.")
        start = self._next if self._next + size <= self._capacity else 0
        rows = start + np.arange(len(actions)) + episodes.per_step(np.arange(len(episodes)))
        values = {
            "obs": episodes.observations,
            "previous": np.where(episodes.first, -1, np.roll(episodes.options, 1)).astype(np.int16),
            "actions": actions,
            "aims": (np.vstack([rows, rows[new.sources]]).T + 1).astype(np.int32),
            "rewards": np.vstack([episodes.rewards, new.rewards]).T.astype(np.float32),
            "terminated": np.vstack([episodes.terminated, new.terminated]).T,
            "weights": episodes.per_step(weights).astype(np.float32),
        }
        self._allocate(values)
        self._next, weight = start + size, self._columns["weights"]
        # What is left of a half-overwritten episode may aim at rows that are gone.
        left = np.append(weight[self._next : self._filled], 0).argmin()
        weight[start : self._next + left] = 0
        for name, value in values.items():
            self._columns[name][rows] = value
        self._columns["obs"][rows[episodes.last] + 1] = episodes.final_observations
        self._filled = max(self._filled, self._next)

    def _allocate(self, like: Mapping[str, Array]) -> None:
        """Zeros take no memory until they are written."""
        self._columns = self._columns or {
            name: np.zeros((self._capacity, *x.shape[1:]), x.dtype) for name, x in like.items()
        }

    def sample(self, count: int, hindsight: float, rng: np.random.Generator) -> Transitions:
        """`hindsight` is the share of steps that get one of their other goals."""
        data, goals = self._columns, self._goals
        total = data["weights"][: self._filled].cumsum(dtype=np.float64)
        rows = total.searchsorted(np.sort(rng.random(count)) * total[-1], side="right")
        rng.shuffle(rows)
        copies = data["aims"].shape[1] - 1
        copy = np.ceil(rng.random(count) * copies).astype(int) * (rng.random(count) < hindsight)
        obs, after, other = data["obs"][rows], data["obs"][rows + 1], copy > 0
        aims = data["obs"][data["aims"][rows, copy][other], goals.achieved]
        obs[other, goals.desired] = after[other, goals.desired] = aims
        previous, actions = data["previous"][rows].astype(np.int64), data["actions"][rows]
        columns = obs, previous, actions, data["rewards"][rows, copy], after
        return Transitions(*map(torch.from_numpy, (*columns, data["terminated"][rows, copy])))

    def state_dict(self) -> dict[str, Tensor]:
        columns = {name: torch.from_numpy(x[: self._filled]) for name, x in self._columns.items()}
        return {**columns, "next": torch.tensor(self._next)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        columns = {name: value.numpy() for name, value in state.items() if name != "next"}
        self._allocate(columns)
        self._next, self._filled = int(state["next"]), len(columns["obs"])
        for name, value in columns.items():
            self._columns[name][: self._filled] = value
