"""What the two policy-gradient rules share: their settings, advantages and interface."""

from collections.abc import Callable, Mapping
from statistics import geometric_mean
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import pad

from option_zoo.learning.maths.regression import ridge, time_features
from option_zoo.learning.maths.returns import generalised_advantages, sum_of_future, sum_of_past
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch
from option_zoo.learning.model.networks import Weights
from option_zoo.learning.view import PolicyView
from option_zoo.methods.on_policy import check_sampled
from option_zoo.methods.settings import Differentiable
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.spec.architecture import Architecture


class Rule(Differentiable):
    """A policy gradient, which needs episodes that the policy itself has just sampled."""

    needs_sampled_actions: ClassVar[bool]

    step_size: PositiveFloat | dict[str, PositiveFloat] = 1.0
    discount: float = Field(0.99, gt=0, le=1)
    gae_lambda: float = Field(0.98, ge=0, le=1)
    baseline: Literal["features", "rewards", "observation", "none"] = "features"
    baseline_ridge: PositiveFloat = 1e-5

    def check_sampled(self, policy: PolicyView, episodes: Episodes) -> None:
        check_sampled(policy.model, Batch.of(episodes), self.needs_sampled_actions)

    def doubt(self, layout: Architecture, episodes: Episodes) -> str | None:
        """A table can wait for the rare episode that pays. Other policies seldom meet one."""
        if layout.high_level.tabular or episodes.rewards.any() or len(episodes.rewards) < 1000:
            return None
        return "The reward is sparse, so a policy gradient has nothing to follow."

    def estimator(self, **settings: float) -> Callable[[OptionsModel, Batch], Tensor]:
        return self.replace(**settings).advantages

    def update(self, policy: PolicyView, episodes: Episodes) -> dict[str, Tensor]:
        weights = policy.high_level_weights()
        if not np.ptp(episodes.rewards) and not np.ptp(episodes.returns()):
            return weights  # The advantages would hold nothing but the baseline's errors.
        return self.step(policy.model, weights, Batch.of(episodes), self.rates(weights))

    def rates(self, weights: Weights) -> dict[str, float]:
        """The step size of each tensor. One that has none of its own takes a typical one."""
        if not isinstance(self.step_size, dict):
            return dict.fromkeys(weights, self.step_size)
        typical = geometric_mean(self.step_size.values())
        return {name: self.step_size.get(name, typical) for name in weights}

    def with_rates(self, rates: Mapping[str, float]) -> Self:
        return self.replace(step_size=rates)

    @torch.no_grad()
    def advantages(self, model: OptionsModel, batch: Batch) -> Tensor:
        """GAE under a linear baseline that is fitted to each task's own returns, [N]."""
        episodes, obs = batch.episodes, batch.obs
        rewards = obs.new_tensor(episodes.rewards)
        v_t, v_tp1 = torch.zeros_like(rewards), torch.zeros_like(rewards)
        if self.baseline != "none":
            before, after = self._history(batch, rewards)
            x = self._features(model, obs, before)
            targets = sum_of_future(rewards, self.discount, batch.last)
            sizes = batch.task.bincount().tolist()
            parts = list(zip(x.split(sizes), targets.split(sizes), strict=True))
            fits = torch.stack([ridge(part, target, self.baseline_ridge) for part, target in parts])
            v_t = torch.cat([part @ fit for (part, _), fit in zip(parts, fits, strict=True)])
            final = self._features(model, obs.new_tensor(episodes.final_observations), after)
            v_tp1 = v_t.roll(-1)
            v_tp1[batch.last] = (final * fits[batch.task[batch.last]]).sum(1)
        terminated = torch.as_tensor(episodes.terminated, device=obs.device)
        return generalised_advantages(
            rewards, v_t, v_tp1, terminated, batch.last, self.discount, self.gae_lambda
        )

    def _history(self, batch: Batch, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """The baseline's features of the past: before each step, and after each episode."""
        if self.baseline != "rewards":
            times = map(rewards.new_tensor, (batch.episodes.time, batch.episodes.lengths))
            before, after = map(time_features, times)
            return before, after
        means = [(1 - d) * sum_of_past(rewards, d, batch.first) for d in (0.0, 0.7, 0.9, 0.97)]
        recent = torch.stack(means, 1)
        earlier = recent.roll(1, 0) * ~batch.first[:, None]
        before, after = (pad(each, (0, 1), value=1.0) for each in (earlier, recent[batch.last]))
        return before, after

    def _features(self, model: OptionsModel, obs: Tensor, history: Tensor) -> Tensor:
        if self.baseline == "observation":
            clipped = obs.clamp(-10, 10)
            return torch.cat([clipped, clipped.square(), history], 1)
        layout = model.architecture
        others = [name for name in layout.option_fields if name not in layout.high_level.fields]
        body = obs[:, layout.observation.columns(*others)].clamp(-10, 10)
        return torch.cat([model.high_level.features(obs), body, history], 1)
