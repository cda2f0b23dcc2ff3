"""More use of FAMP's outer episodes: clipped first-order steps on the options (as in PPO).

One meta-gradient for each batch needs billions of steps to change a gait. These steps hold the
adapted high-level policies fixed, so they leave out only the gradient's second-order part.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from option_zoo.learning.maths.regression import standardised
from option_zoo.learning.minibatches import clipped_surrogate, descend, shuffles
from option_zoo.learning.model.likelihood import Batch, ending_log_likelihood

from ..base.trainer import Context


class ClippedSteps:
    """Made while the model still has the weights that sampled the batches.

    `advantages` are those of every pass, and `batches` are this process's, by their pass.
    """

    def __init__(
        self,
        context: Context,
        batches: Mapping[int, Batch],
        advantages: Sequence[Tensor],
        terminations: bool,
    ) -> None:
        self._context, self._terminations = context, terminations
        self._mine = np.repeat(
            [i in batches for i in range(len(advantages))], [len(a) for a in advantages]
        )
        every = torch.cat(list(advantages)).float()
        self._advantages = standardised(every, torch.ones_like(every))[self._mine, None].to(
            context.device
        )
        parts = [
            (b.obs, b.actions, b.options, b.options.roll(1), b.decided, b.first)
            for b in batches.values()
        ]
        self._data = [torch.cat(column) for column in zip(*parts, strict=True)]
        with torch.no_grad():
            self._old = self._log_probs(slice(None)) if parts else self._advantages

    def _log_probs(self, rows: Tensor | slice) -> Tensor:
        model = self._context.model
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
        mine, own_row, count = self._mine, self._mine.cumsum() - 1, max(1, len(self._mine) // size)

        def loss(drawn: Tensor) -> Tensor | None:
            own = own_row[drawn.numpy()][mine[drawn.numpy()]]
            if not len(rows := torch.as_tensor(own, device=self._context.device)):
                return None
            change = self._log_probs(rows) - self._old[rows]
            return -clipped_surrogate(change, self._advantages[rows], 0.2) * (
                len(rows) / len(drawn)
            )

        parts = (x for order in shuffles(len(mine), epochs, rng) for x in order.tensor_split(count))
        descend(optimiser, loss, parts, 1.0, self._context.team.sum_gradients)
