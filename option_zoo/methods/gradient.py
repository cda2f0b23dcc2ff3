"""The two policy-gradient methods, and the advantages that they share."""

from collections.abc import Callable, Mapping
from statistics import geometric_mean
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import kl_div, pad

from option_zoo.base.errors import Misfit
from option_zoo.learning.maths.dice import loaded_dice, path_factor
from option_zoo.learning.maths.regression import ridge, softmax_scores, standardised, time_features
from option_zoo.learning.maths.returns import (
    generalised_advantages,
    locally_scaled,
    sum_of_future,
    sum_of_past,
)
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch, action_log_likelihood, path_log_likelihood
from option_zoo.learning.model.networks import Weights
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Learner, Task, Traits
from option_zoo.methods.on_policy import check_sampled
from option_zoo.methods.settings import Differentiable
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.spec.architecture import Architecture

# The most that one update changes a weight. 'gradient' takes steps in proportion to the reward, and
# would stop exploring if that were large. On Taxi they are under 20, and it fails from about 800.
LARGEST_STEP = 100.0
# A step size that nobody chose for the task may be far too large for its rewards. Such a step is
# halved until it moves the choices by no more than this Kullback-Leibler divergence.
TRUST_REGION = 0.1


class Rule(Differentiable):
    """A policy gradient, which needs episodes that the policy itself has just sampled."""

    needs_sampled_actions: ClassVar[bool]

    step_size: PositiveFloat | dict[str, PositiveFloat] = 1.0
    """The size of a step, or one for each tensor of the high-level policy. If neither you nor the
    checkpoint give one, steps are also kept within a trust region."""
    discount: float = Field(0.99, gt=0, le=1)
    """The discount for each step."""
    gae_lambda: float = Field(0.98, ge=0, le=1)
    """λ of generalised advantage estimation."""
    baseline: Literal["features", "rewards", "observation", "none"] = "features"
    """What the linear baseline reads. "features" is the high-level policy's inputs, the body and
    the time; "rewards" has recent rewards in place of the time; "observation" is all of that and
    its squares, with the time."""
    baseline_ridge: PositiveFloat = 1e-5
    """The ridge penalty of the baseline's fit."""

    def _learner(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        return Ascent(self, from_logs=task.env is None)

    def estimator(self, **settings: float) -> Callable[[OptionsModel, Batch], Tensor]:
        return self.replace(**settings).advantages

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


def objective(
    model: OptionsModel, high_level: Weights, batch: Batch, advantages: Tensor, dice_lambda: float
) -> Tensor:
    """Loaded DiCE, summed over time, averaged over each task's episodes, summed over tasks."""
    log_prob = action_log_likelihood(model, high_level, batch)
    episodes = torch.bincount(batch.task, batch.weight * batch.first)
    terms = loaded_dice(log_prob, advantages, batch.first, dice_lambda)
    return terms @ (batch.weight / episodes[batch.task])


class Gradient(Rule):
    """The FAMP paper's rule: a step along the inferred-option policy gradient (its equation 6)."""

    name: ClassVar[str] = "gradient"
    needs_sampled_actions: ClassVar[bool] = True

    def step(
        self,
        model: OptionsModel,
        high_level: Weights,
        batch: Batch,
        rates: Mapping[str, Tensor | float],
        dice_lambda: float | None = None,
    ) -> dict[str, Tensor]:
        weights = {
            name: weight if weight.requires_grad else weight.detach().requires_grad_()
            for name, weight in high_level.items()
        }
        value = objective(model, weights, batch, self.advantages(model, batch), dice_lambda or 0.0)
        gradients = torch.autograd.grad(
            value, list(weights.values()), create_graph=dice_lambda is not None
        )
        return {
            name: weight + rates[name] * gradient
            for (name, weight), gradient in zip(high_level.items(), gradients, strict=True)
        }


class NaturalGradient(Rule):
    """The natural gradient of a linear high-level policy (Kakade, 2001).

    It regresses the standardised advantages of the decisions on their score functions.
    """

    name: ClassVar[str] = "natural_gradient"
    needs_sampled_actions: ClassVar[bool] = False

    ridge: PositiveFloat = 10.0
    """The ridge penalty of that regression."""
    decay: float = Field(0.0, ge=0, lt=1)
    """Shrinks the weights by this share at each update, so that no option stops being tried."""
    local_scale: float = Field(0.0, ge=0, lt=1)
    """Above 0, advantages are scaled by their running size, which decays at this rate. Quiet
    stretches of an episode then count as much as eventful ones."""

    def check(self, layout: Architecture) -> None:
        super().check(layout)
        if not layout.high_level.linear:
            raise Misfit(
                "natural_gradient needs a linear or tabular high-level policy, and this one has "
                "hidden layers. Use the method 'gradient'."
            )

    def step(
        self,
        model: OptionsModel,
        high_level: Weights,
        batch: Batch,
        rates: Mapping[str, Tensor | float],
        dice_lambda: float | None = None,
    ) -> dict[str, Tensor]:
        weight = batch.weight
        if dice_lambda is not None:
            # The regression sees sampled data only. The options shape the distribution of that
            # data, so their gradient arrives through these factors, which all equal 1.
            log_prob = path_log_likelihood(model, high_level, batch)
            weight = weight * path_factor(log_prob, batch.first, batch.last, dice_lambda)
        advantages = self.advantages(model, batch)
        if self.local_scale:
            advantages = locally_scaled(
                advantages, self.local_scale, batch.first, batch.last, batch.task
            )
        obs, task, chosen, advantages, weight = (
            each[batch.decided]
            for each in (batch.obs, batch.task, batch.options, advantages, weight)
        )
        features = model.high_level.features(obs)
        inputs = features.shape[1]
        if "bias_0" in high_level:
            features = torch.nn.functional.pad(features, (0, 1), value=1.0)
        mu = model.high_level.rows(obs, task, high_level).softmax(1)
        sizes = task.bincount().tolist()
        by_task = (each.split(sizes) for each in (features, mu, chosen, advantages, weight))
        direction = torch.stack(
            [
                ridge(softmax_scores(x, p, o), standardised(a, w), self.ridge, w)
                for x, p, o, a, w in zip(*by_task, strict=True)
            ]
        ).unflatten(1, (-1, model.count))
        directions = {"weight_0": direction[:, :inputs], "bias_0": direction[:, -1]}
        return {
            name: (1 - self.decay) * value + rates[name] * directions[name]
            for name, value in high_level.items()
        }


class Ascent(Learner):
    """One step of a rule for each batch."""

    def __init__(self, rule: Rule, from_logs: bool) -> None:
        self._rule, self._from_logs = rule, from_logs

    @property
    def traits(self) -> Traits:
        return Traits(self._rule.name, self._rule.episodes_per_update, on_policy=True)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        rule, before, batch = self._rule, policy.high_level_weights(), Batch.of(episodes)
        if self._from_logs:
            check_sampled(policy.model, batch, rule.needs_sampled_actions)
        if not np.ptp(episodes.rewards) and not np.ptp(episodes.returns()):
            return Update(before)  # The advantages would hold nothing but the baseline's errors.
        if not self._from_logs and episodes.out_of_budget.all():
            return Update(before)  # It would be the noisiest step, and no episode would check it.
        after = rule.step(policy.model, before, batch, rule.rates(before))
        largest = max(float((after[name] - before[name]).detach().abs().max()) for name in after)
        if largest > LARGEST_STEP:
            after = {k: torch.lerp(before[k], v, LARGEST_STEP / largest) for k, v in after.items()}
        if "step_size" not in rule.model_fields_set:
            after = _within_trust_region(policy.model, before, after, batch)
        return Update(after)


@torch.no_grad()
def _within_trust_region(
    model: OptionsModel, before: Weights, after: Weights, batch: Batch
) -> dict[str, Tensor]:
    obs, task = batch.obs[batch.decided], batch.task[batch.decided]
    old = model.high_level.rows(obs, task, before).log_softmax(1)
    while True:
        new = model.high_level.rows(obs, task, after).log_softmax(1)
        if not kl_div(new, old, reduction="batchmean", log_target=True) > TRUST_REGION:
            return dict(after)
        after = {name: (before[name] + value) / 2 for name, value in after.items()}
