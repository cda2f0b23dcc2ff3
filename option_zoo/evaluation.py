"""Scoring a policy on fresh episodes."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from option_zoo.arrays import Array
from option_zoo.determinism import one_thread
from option_zoo.episodes import Episodes
from option_zoo.errors import OptionZooError, whole_number
from option_zoo.robot import AnyEnv
from option_zoo.rollout import Agent, Collector


@dataclass(frozen=True)
class Evaluation:
    """`option_usage` is each option's share of the steps. `termination_rate` is the share of steps,
    after an episode's first, at which the active option ended. `success_rate` is None where the
    environment reports neither `is_success` nor `success`.
    """

    returns: Array
    mean_return: float
    option_usage: Array
    termination_rate: float
    success_rate: float | None
    episodes: Episodes = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The figures as plain Python values."""
        figures = {name: value for name, value in vars(self).items() if name != "episodes"}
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
    with one_thread():
        batch = Collector(env, max_episode_steps).collect(actor, list(range(seed, seed + count)))
    returns = batch.returns(discount)
    usage = np.bincount(batch.options, minlength=actor.option_count)
    successes = batch.successes()
    ended = batch.decided[~batch.first]
    return Evaluation(
        returns=returns,
        mean_return=float(returns.mean()),
        option_usage=usage / usage.sum(),
        termination_rate=float(ended.mean()) if len(ended) else 0.0,
        success_rate=None if successes is None else float(successes.mean()),
        episodes=batch,
    )
