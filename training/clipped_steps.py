"""More use of FAMP's outer episodes: clipped first-order steps on the options (as in PPO).

One meta-gradient for each batch needs billions of steps to change a gait. These steps hold the
adapted high-level policies fixed, so they leave out only the gradient's second-order part.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from option_zoo.maths.regression import standardised
from option_zoo.methods.likelihood import Batch, ending_log_likelihood

from .trainer import Workshop, clip_gradients, clipped_surrogate


class ClippedSteps:
    """Made while the model still has the weights that sampled the batches.

    `advantages` are those of every pass, and `batches` are this process's, by their pass.
    """

    def __init__(
        self,
        shop: Workshop,
        batches: Mapping[int, Batch],
        advantages: Sequence[Tensor],
        terminations: bool,
    ) -> None:
        self._shop, self._terminations = shop, terminations
        self._mine = np.repeat(
            [i in batches for i in range(len(advantages))], [len(a) for a in advantages]
        )
        every = torch.cat(list(advantages)).float()
        self._advantages = standardised(every, torch.ones_like(every))[self._mine, None].to(
            shop.device
        )
        parts = [
            (b.obs, b.actions, b.options, b.options.roll(1), b.decided, b.first)
            for b in batches.values()
        ]
        self._data = [torch.cat(column) for column in zip(*parts, strict=True)]
        with torch.no_grad():
            self._old = self._log_probs(slice(None)) if parts else self._advantages

    def _log_probs(self, rows: Tensor | slice) -> Tensor:
        model = self._shop.model
        obs, actions, options, previous, decided, first = (each[rows] for each in self._data)
        acting = model.action_log_prob(obs, actions, options)
        if not self._terminations:
            return acting[:, None]
        ending = ending_log_likelihood(model, obs, previous, decided) * ~first
        return torch.stack([acting, ending], 1)

    def take(
        self, optimiser: torch.optim.Adam, epochs: int, size: int, rng: np.random.Generator
    ) -> None:
        """Every process draws the same minibatches, and works on its own rows of each."""
        mine, parameters = self._mine, optimiser.param_groups[0]["params"]
        own_row = mine.cumsum() - 1
        for _ in range(epochs):
            for drawn in np.array_split(rng.permutation(len(mine)), max(1, len(mine) // size)):
                optimiser.zero_grad()
                rows = torch.as_tensor(own_row[drawn[mine[drawn]]], device=self._shop.device)
                if len(rows):
                    change = self._log_probs(rows) - self._old[rows]
                    gain = clipped_surrogate(change, self._advantages[rows], 0.2)
                    (-gain * (len(rows) / len(drawn))).backward()
                self._shop.team.sum_gradients(parameters)
                clip_gradients(parameters, 1.0)
                optimiser.step()
