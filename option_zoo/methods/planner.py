"""Adapting to a discrete task by counting what each action does, and planning over the options.

The options are known, so a step that any of them takes teaches the value of them all.
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from option_zoo.base import Array, OptionZooError
from option_zoo.base.errors import Misfit
from option_zoo.learning.maths.planning import best_values, counted_model, option_models
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.features import Select
from option_zoo.runtime.spec.architecture import Architecture

MOST_COUNTS = 20_000_000
# The policy that is handed back is greedy, but for values this share of `temperature` apart.
TIE = 0.005
LEAST_LOGIT, LEAST_PRIOR = -30.0, -6.0
OWN_EVERY = 10  # One batch in so many is the plan's own, which shows how good it is.


class Planner(MethodSettings):
    """It explores as if what is untried paid well, and hands back a plan that shuns it."""

    name: ClassVar[str] = "planner"

    episodes_per_update: PositiveInt = 1
    """The episodes in each batch. It does not plan again within one."""
    discount: float = Field(0.95, gt=0, le=0.9999)
    """The discount for each step."""
    hope: float = 1.0
    """The return that exploring assumes for an untried action: about the best of any state."""
    doubt: float = Field(0.5, ge=1e-6)
    """The number of tries that this guess counts for. Raise it for more random tasks."""
    temperature: PositiveFloat = 0.05
    """The temperature of exploration, in units of return."""

    def check(self, layout: Architecture) -> None:
        super().check(layout)
        table = layout.high_level
        if (
            not (layout.action.choices and table.tabular)
            or table.inputs != (Select(fields=table.fields),)
            or layout.recalled
            or not set(layout.option_fields) <= set(table.fields)
        ):
            raise Misfit(
                "The method 'planner' needs discrete actions, a high-level policy that is a table, "
                "and options that read nothing but that table's state. Use the method 'gradient'."
            )
        states = layout.observation.count(*table.fields)
        if states**2 * max(layout.action.size, layout.count) > MOST_COUNTS:
            raise Misfit(
                f"{states:,} states are too many for the method 'planner'. Use 'gradient'."
            )

    def _learner(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        return Planning(self, policy)


class Planning(Learner):
    """Goes on from the policy's own counts, if it has any."""

    def __init__(self, settings: Planner, policy: PolicyView) -> None:
        model = policy.model
        self._settings = settings
        spec, actions = model.architecture.observation, model.architecture.action.size
        self._columns = spec.columns(*model.architecture.high_level.fields)
        states = len(self._columns)
        obs = torch.eye(spec.size)[self._columns]
        self._pi = model.sub_policy(obs).double().softmax(2).numpy()
        duration = model.architecture.termination.duration
        self._ending = duration or model.termination_probability(obs).double().numpy()
        shapes = {"sum_counts": (states, actions, states + 1), "sum_rewards": (states, actions)}
        self._sums = policy.hierarchy.experience(shapes)
        self._counts, self._rewards = self._sums.values()
        if (self._counts < 0).any():
            raise OptionZooError("This policy is damaged: it holds negative counts.")
        tries = self._counts.sum(2)
        # Where the counts cannot tell the options apart, the plan chooses as the first policy did.
        self._prior = policy.hierarchy.experience({"prior": (states, model.count)})["prior"]
        if not tries.any():
            self._prior = policy.option_logits(obs.numpy()).log_softmax(1).numpy().clip(LEAST_PRIOR)
        earlier = self._rewards[tries > 0] / tries[tries > 0]
        self._knows_rewards = not np.allclose(earlier, earlier[:1], rtol=1e-2)

    @property
    def traits(self) -> Traits:
        size = self._settings.episodes_per_update
        return Traits(Planner.name, size, explores=True, learns_without_reward=self._knows_rewards)

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer | None:
        if not self._counts.any() or (len(policy.config.history) + 1) % OWN_EVERY == 0:
            return None
        settings, unit = self._settings, self._unit()
        logits = self._values(settings.hope * unit) / (settings.temperature * unit)
        return Explorer(Actor(policy.hierarchy, rng, lambda seen, _: logits[self._states(seen)]))

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        before, after = map(self._states, (episodes.observations, episodes.next_observations))
        actions = episodes.actions.astype(int) - policy.config.architecture.action.origin
        after[episodes.terminated] = -1
        # A log does not say where a cut episode's last step led: it repeats the observation.
        known = ~episodes.last | (after != before)
        np.add.at(self._counts, (before, actions, after), known)
        np.add.at(self._rewards, (before, actions), known * episodes.rewards)
        least = (self._rewards / self._counts.sum(2).clip(1)).min(initial=0)
        values = self._values(float(least) / (1 - self._settings.discount))
        logits = (values - values.max(1, keepdims=True)) / (
            TIE * self._settings.temperature * self._unit()
        )
        logits = np.maximum(logits + self._prior, LEAST_LOGIT).astype(np.float32)
        return Update({"weight_0": logits[None]}, self._sums | {"prior": self._prior})

    def _unit(self) -> float:
        """`hope` and `temperature` suit rewards of about 1. Far from that, they are scaled."""
        largest = float(abs(self._rewards / self._counts.sum(2).clip(1)).max())
        return largest if largest and not 0.05 <= largest <= 20 else 1.0

    def _states(self, observations: Array) -> Array:
        return observations[:, self._columns].argmax(1)

    def _values(self, unknown: float) -> Array:
        settings, counts = self._settings, self._counts.astype(float)
        model = counted_model(counts, self._rewards.astype(float), settings.doubt, unknown)
        return best_values(*option_models(*model, self._pi, self._ending, settings.discount))
