"""`info`'s ranking of the inputs that the choice of option depends on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from option_zoo.base import whole_number
from option_zoo.base.process import own_settings
from option_zoo.base.seeds import evaluation_generator
from option_zoo.cli.arguments import columns
from option_zoo.rollout.binding import bind
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.influence import STATES, rank_inputs
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.hierarchy import Hierarchy

if TYPE_CHECKING:
    from option_zoo.policy import Policy

STEPS = 2000  # By default, so that it takes a second or two.
USUAL_EPISODE, LONGEST_EPISODE = 200, 1000  # Steps. A shorter episode counts as a usual one.
MOST_PRINTED = 10
NEGLIGIBLE = 0.0005


class Ranking(NamedTuple):
    """`states` says where the inputs were tried."""

    states: str
    shares: dict[str, float]

    def describe(self) -> str:
        rows = [
            [f"  {name}", f"{x:.1%}".rjust(6)] for name, x in self.shares.items() if x > NEGLIGIBLE
        ]
        if not rows:
            return f"No input changes the choice of option, in {self.states}."
        rows = rows[:MOST_PRINTED]
        if others := list(self.shares.values())[len(rows) :]:
            rows.append([f"  {len(others)} more", f"{others[0]:.1%}".rjust(6) + " or less"])
        heading = "The probability that moves to other options when an input is shuffled"
        return f"{heading}:\n{columns(rows)}\nThat is in {self.states}."


def rank(
    policy: "Policy",
    make_env: Callable[[], gym.Env[Any, Any]],
    named: bool,
    steps: int,
) -> Ranking:
    """In the states that it visits. If no environment was `named` and its own cannot be run, or
    for 0 steps, in states that are drawn from the ranges that it has stored.
    """
    rng, hierarchy = evaluation_generator(0), policy.hierarchy
    states, seen = "states drawn from its stored ranges", None
    with own_settings():
        if whole_number("steps", steps):
            try:
                with make_env() as env:
                    hierarchy, batch = _visited(policy, env, steps)
                seen = batch.observations
                states = f"{len(batch.rewards):,} states that it visited"
            except Exception as error:  # What is on record may fail in any way.
                if named:
                    raise
                states += f", since no environment ran. {error!s:.300}".rstrip(".")
        if seen is None:
            recalled = hierarchy.architecture.recalled
            seen = np.pad(hierarchy.examples(rng, STATES), [(0, 0), (0, recalled)])
        return Ranking(states, rank_inputs(hierarchy, seen, rng))


def _visited(policy: "Policy", env: gym.Env[Any, Any], steps: int) -> tuple[Hierarchy, Episodes]:
    hierarchy = bind(policy.config, policy.hierarchy, env).hierarchy
    actor, seeds = Actor(hierarchy, evaluation_generator(0)), range(-(-steps // USUAL_EPISODE))
    return hierarchy, Collector(env, LONGEST_EPISODE, steps).collect(actor, seeds)
