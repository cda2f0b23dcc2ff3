"""Hindsight (Andrychowicz et al., 2017): steps relabelled with goals that were reached."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from option_zoo.base import Array
from option_zoo.base.errors import Misfit
from option_zoo.learning.replay import Replay, Transitions
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import Goals

Strategy = Literal["future", "final", "episode"]


@dataclass(frozen=True)
class Relabelled:
    """C copies of N steps. Copy c of step n aims at what step `sources[c, n]` achieved."""

    sources: Array
    rewards: Array
    terminated: Array


def goal_sources(
    episodes: Episodes, strategy: Strategy, copies: int, rng: np.random.Generator
) -> Array:
    """For each copy of each step, a step of the same episode, [C, N]."""
    step = np.arange(len(episodes.rewards))
    last = episodes.per_step(episodes.lengths.cumsum() - 1)
    earliest = {"future": step, "final": last, "episode": step - episodes.time}[strategy]
    return rng.integers(earliest, last + 1, (copies, len(step)))


def infos_of(episodes: Episodes) -> Any:
    """Each step's `info` in an array, which is how goal environments take a batch of them."""
    return np.array(list(episodes.infos) or [{}] * len(episodes.rewards), object)


def check_rewards(goals: Goals, episodes: Episodes) -> None:
    """Refuse rewards that `compute_reward` would not have given."""
    after, infos = episodes.next_observations, infos_of(episodes)
    achieved, rows = after[:, goals.achieved].astype(np.float64), np.arange(len(after))
    # The goal may move during a step, and float32 may round across the edge of success.
    for stretch, source in product((0, -1e-3, 1e-3), (after, episodes.observations)):
        desired = source[rows, goals.desired]
        nudged = achieved[rows] + stretch * (achieved[rows] - desired)
        found = goals.rewards(nudged, desired, infos[rows])
        wrong = ~np.isclose(found, episodes.rewards[rows], rtol=1e-4, atol=1e-4)
        rows, found = rows[wrong], found[wrong]
        if not len(rows):
            return
    raise Misfit(
        f"step returned a reward of {episodes.rewards[rows[0]]:.4g} where compute_reward gives "
        f"{found[0]:.4g}. A wrapper that changes the reward or the goals must change "
        "compute_reward to match."
    )


def ended_regardless(goals: Goals, episodes: Episodes) -> Array:
    """The steps with an end that the real goal does not explain, such as a fall."""
    if not (ended := episodes.terminated).any():
        return ended
    after = episodes.next_observations
    return ended & ~goals.terminated(
        after[:, goals.achieved], after[:, goals.desired], infos_of(episodes)
    )


def relabel(
    goals: Goals, episodes: Episodes, strategy: Strategy, copies: int, rng: np.random.Generator
) -> Relabelled:
    check_rewards(goals, episodes)
    sources = goal_sources(episodes, strategy, copies, rng)
    after, infos = episodes.next_observations, infos_of(episodes)
    achieved = after[:, goals.achieved]
    regardless = ended_regardless(goals, episodes)
    rewards, terminated = np.zeros(sources.shape), np.zeros(sources.shape, bool)
    for copy, source in enumerate(sources):
        rewards[copy] = goals.rewards(achieved, achieved[source], infos)
        terminated[copy] = regardless | goals.terminated(achieved, achieved[source], infos)
    return Relabelled(sources, rewards, terminated)


class HindsightReplay(Replay):
    """Goal 0 of a step is the real one. The others are stored as the rows that reached them."""

    def __init__(self, goals: Goals, capacity: int) -> None:
        super().__init__(capacity)
        self._goals = goals

    def add_relabelled(
        self, episodes: Episodes, actions: Array, new: Relabelled, weights: Array
    ) -> None:
        rows = self.rows_for(episodes)
        self.add(
            episodes,
            actions,
            weights,
            aims=(np.vstack([rows, rows[new.sources]]).T + 1).astype(np.int32),
            rewards=np.vstack([episodes.rewards, new.rewards]).T.astype(np.float32),
            terminated=np.vstack([episodes.terminated, new.terminated]).T,
        )

    def sample(self, count: int, hindsight: float, rng: np.random.Generator) -> Transitions:
        """`hindsight` is the share of steps that get one of their other goals."""
        data, goals, rows = self.columns, self._goals, self.draw(count, rng)
        copies = data["aims"].shape[1] - 1
        copy = np.ceil(rng.random(count) * copies).astype(int) * (rng.random(count) < hindsight)
        steps, other = self.transitions(rows, copy), copy > 0
        aims = data["obs"][data["aims"][rows, copy][other], goals.achieved]
        steps.obs.numpy()[other, goals.desired] = steps.next_obs.numpy()[other, goals.desired] = (
            aims
        )
        return steps
