"""The natural gradient of a linear high-level policy (Kakade, 2001), as a ridge regression."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from option_zoo.base import OptionZooError
from option_zoo.learning.maths.dice import path_factor
from option_zoo.learning.maths.regression import ridge, softmax_scores, standardised
from option_zoo.learning.maths.returns import locally_scaled
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch, path_log_likelihood
from option_zoo.learning.model.networks import Weights
from option_zoo.methods.rule import Rule
from option_zoo.runtime.spec.architecture import Architecture


class NaturalGradient(Rule):
    """Regress the standardised advantages of the decisions on their score functions.

    `decay` shrinks the weights at each update, so that no option stops being tried. With
    `local_scale`, quiet stretches of an episode count as much as eventful ones.
    """

    needs_sampled_actions: ClassVar[bool] = False

    ridge: PositiveFloat = 10.0
    decay: float = Field(0.0, ge=0, lt=1)
    local_scale: float = Field(0.0, ge=0, lt=1)

    def check(self, layout: Architecture) -> None:
        super().check(layout)
        if not layout.high_level.linear:
            raise OptionZooError(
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
