"""The FAMP paper's rule: one step along the inferred-option policy gradient (its equation 6)."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from option_zoo.base import warn
from option_zoo.learning.maths.dice import loaded_dice
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch, action_log_likelihood
from option_zoo.learning.model.networks import Weights
from option_zoo.learning.view import PolicyView
from option_zoo.methods.rule import Rule
from option_zoo.rollout.episodes import Episodes

LARGEST_STEP = 300.0  # On Taxi it is under 20, and learning fails from about 800.


def objective(
    model: OptionsModel, high_level: Weights, batch: Batch, advantages: Tensor, dice_lambda: float
) -> Tensor:
    """Loaded DiCE, summed over time, averaged over each task's episodes, summed over tasks."""
    log_prob = action_log_likelihood(model, high_level, batch)
    episodes = torch.bincount(batch.task, batch.weight * batch.first)
    terms = loaded_dice(log_prob, advantages, batch.first, dice_lambda)
    return terms @ (batch.weight / episodes[batch.task])


class Gradient(Rule):
    needs_sampled_actions: ClassVar[bool] = True

    def update(self, policy: PolicyView, episodes: Episodes) -> dict[str, Tensor]:
        before, after = policy.high_level_weights(), super().update(policy, episodes)
        if max(float((after[k] - before[k]).detach().abs().max()) for k in after) > LARGEST_STEP:
            warn(
                "The method 'gradient' takes steps in proportion to the reward, and these are so "
                f"large (over {LARGEST_STEP:g} in a weight) that it will stop exploring. "
                "Scale the reward down, lower step_size, or use the method 'general'."
            )
        return after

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
