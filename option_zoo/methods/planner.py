"""Adapting to a discrete task by counting what each action does, and planning over the options.

The options are known, so a step that any of them takes teaches the value of them all.
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from option_zoo.base import Array, OptionZooError
from option_zoo.learning.maths.planning import best_values, counted_model, option_models
from option_zoo.learning.view import PolicyView
from option_zoo.methods.protocol import Update
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.trials import Trials
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.features import Select
from option_zoo.runtime.spec.architecture import Architecture

MOST_COUNTS = 20_000_000
# The policy that is handed back is greedy, but for values this share of `temperature` apart.
TIE = 0.005
LEAST_LOGIT = -30.0


class Planner(MethodSettings):
    """It explores as if what is untried paid `hope`, and hands back a plan that shuns it.

    `doubt` is the number of tries that this guess counts for. More suits more random tasks.
    """

    resumable: ClassVar[bool] = True

    episodes_per_update: PositiveInt = 1
    discount: float = Field(0.95, gt=0, le=0.9999)
    hope: float = 1.0
    doubt: float = Field(0.5, ge=1e-6)
    temperature: PositiveFloat = 0.05

    def check(self, layout: Architecture) -> None:
        super().check(layout)
        table = layout.high_level
        if (
            not (layout.action.choices and table.tabular)
            or table.inputs != (Select(fields=table.fields),)
            or layout.recalled
            or not set(layout.option_fields) <= set(table.fields)
        ):
            raise OptionZooError(
                "The method 'planner' needs discrete actions, a high-level policy that is a table, "
                "and options that read nothing but that table's state. Use the method 'gradient'."
            )
        states = layout.observation.count(*table.fields)
        if states**2 * max(layout.action.size, layout.count) > MOST_COUNTS:
            raise OptionZooError(
                f"{states:,} states are too many for the method 'planner'. Use 'gradient'."
            )

    def _learner(self, policy: PolicyView, env: AnyEnv | None, seed: int) -> "Planning":
        return Planning(self, policy)


class Planning:
    """Goes on from the policy's own counts, if it has any."""

    trials = Trials(every=10, deterministic=False, bracket=False)

    def __init__(self, settings: Planner, policy: PolicyView) -> None:
        model = policy.model
        self.episodes_per_update, self._settings = settings.episodes_per_update, settings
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
        self._exploring: Array | None = None
        tries = self._counts.sum(2)
        earlier = self._rewards[tries > 0] / tries[tries > 0]
        self.other_rewards = () if np.allclose(earlier, earlier[:1], rtol=1e-2) else earlier

    def steer(self, observations: Array, logits: Array) -> Array:
        if self._exploring is None:
            if not self._counts.any():
                return logits
            self._exploring = self._values(self._settings.hope * (unit := self._unit())) / (
                self._settings.temperature * unit
            )
        return self._exploring[self._states(observations)]

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        before, after = map(self._states, (episodes.observations, episodes.next_observations))
        actions = episodes.actions.astype(int) - policy.config.architecture.action.origin
        after[episodes.terminated] = -1
        # A log does not say where a cut episode's last step led: it repeats the observation.
        known = ~episodes.last | (after != before)
        np.add.at(self._counts, (before, actions, after), known)
        np.add.at(self._rewards, (before, actions), known * episodes.rewards)
        self._exploring = None
        least = (self._rewards / self._counts.sum(2).clip(1)).min(initial=0)
        values = self._values(float(least) / (1 - self._settings.discount))
        logits = (values - values.max(1, keepdims=True)) / (
            TIE * self._settings.temperature * self._unit()
        )
        return Update({"weight_0": logits.clip(LEAST_LOGIT).astype(np.float32)[None]}, self._sums)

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
