"""More use of FAMP's outer episodes: clipped first-order steps on the options (as in PPO).

One meta-gradient for each batch needs billions of steps to change a gait. These steps hold the
adapted high-level policies fixed, so they leave out only the gradient's second-order part.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from option_zoo.maths.regression import standardised
from option_zoo.methods.likelihood import Batch, ending_log_likelihood
from option_zoo.model.hierarchy import OptionsModel

from .trainer import clip_gradients, clipped_surrogate


class ClippedSteps:
    """Made while the model still has the weights that sampled the batches."""

    def __init__(self, model: OptionsModel, batches: Sequence[tuple[Batch, Tensor]]) -> None:
        parts = [
            (b.obs, b.actions, b.options, b.options.roll(1), b.decided, b.first, advantages)
            for b, advantages in batches
        ]
        *self._data, advantages = (torch.cat(column) for column in zip(*parts, strict=True))
        self._model = model
        self._advantages = standardised(advantages, torch.ones_like(advantages))[:, None]
        with torch.no_grad():
            self._old = self._log_probs(slice(None))

    def _log_probs(self, rows: Tensor | slice) -> Tensor:
        obs, actions, options, previous, decided, first = (each[rows] for each in self._data)
        ending = ending_log_likelihood(self._model, obs, previous, decided) * ~first
        return torch.stack([self._model.action_log_prob(obs, actions, options), ending], 1)

    def take(
        self, optimiser: torch.optim.Adam, epochs: int, size: int, rng: np.random.Generator
    ) -> None:
        for _ in range(epochs):
            order = torch.from_numpy(rng.permutation(len(self._old)))
            for rows in order.tensor_split(max(1, len(order) // size)):
                optimiser.zero_grad()
                change = self._log_probs(rows) - self._old[rows]
                (-clipped_surrogate(change, self._advantages[rows], 0.2)).backward()
                clip_gradients(optimiser.param_groups[0]["params"], 1.0)
                optimiser.step()
