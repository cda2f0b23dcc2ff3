"""Scoring a policy on fresh episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, whole_number
from option_zoo.base.process import own_settings
from option_zoo.rollout.agent import Agent
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.introspection import AnyEnv

# An option with this share of the steps has the high-level policy to itself.
ALL_STEPS = 0.97


@dataclass(frozen=True)
class Evaluation:
    """`option_usage` is each option's share of the steps. `termination_rate` is the share of steps,
    after an episode's first, at which the active option ended. `success_rate` is None where the
    environment reports neither `is_success` nor `success`.

    `option_durations` are mean steps from being chosen to the next decision; 0 if never chosen.
    `collapsed` has a sentence for each sign that the options are fewer than they seem.
    `alternatives` are the scores of a uniform high-level policy and of each option alone.
    """

    returns: Array
    mean_return: float
    option_usage: Array
    termination_rate: float
    success_rate: float | None
    episodes: Episodes = field(repr=False)
    option_durations: Array = field(default_factory=lambda: np.zeros(0))
    collapsed: tuple[str, ...] = ()
    alternatives: Mapping[str, "Evaluation"] = field(default_factory=dict, repr=False)

    def summary(self) -> dict[str, Any]:
        """The figures as plain Python values."""
        figures = {name: value for name, value in vars(self).items() if name != "episodes"}
        figures["collapsed"] = list(self.collapsed)
        figures["alternatives"] = {name: each.summary() for name, each in self.alternatives.items()}
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in figures.items()}


def evaluate(
    actor: Agent,
    env: AnyEnv,
    episodes: int,
    seed: int,
    discount: float,
    max_episode_steps: int | None,
) -> Evaluation:
    count, seed = whole_number("episodes", episodes, 1), whole_number("seed", seed)
    if not isinstance(discount, Real) or not 0 <= discount <= 1:
        raise OptionZooError(f"discount must lie between 0 and 1, not {discount!r}.")
    with own_settings():
        batch = Collector(env, max_episode_steps).collect(actor, list(range(seed, seed + count)))
    returns = batch.returns(discount)
    usage = np.bincount(batch.options, minlength=actor.option_count)
    chosen = np.bincount(batch.options[batch.decided], minlength=actor.option_count)
    share = usage.max() / usage.sum()
    lone = bool(actor.option_count > 1 and share >= ALL_STEPS)
    successes = batch.successes()
    ended = batch.decided[~batch.first]
    return Evaluation(
        returns=returns,
        mean_return=float(returns.mean()),
        option_usage=usage / usage.sum(),
        termination_rate=float(ended.mean()) if len(ended) else 0.0,
        success_rate=None if successes is None else float(successes.mean()),
        episodes=batch,
        option_durations=usage / chosen.clip(1),
        collapsed=(f"option {usage.argmax()} takes {share:.0%} of the steps",) * lone,
    )
