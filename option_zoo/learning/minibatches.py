"""The one minibatch loop of PPO and its relatives. Each brings a loss of its own."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from option_zoo.base import OptionZooError


def descend(
    optimiser: torch.optim.Optimizer,
    loss: Callable[[Tensor], Tensor | None],
    minibatches: Iterable[Tensor],
    max_norm: float,
    share: Callable[[list[Tensor]], None] | None = None,
) -> None:
    """A step for each minibatch of rows. Each group of parameters is clipped by itself.

    `share` sums gradients over the processes of a run, some of which may have no loss.
    """
    groups = [group["params"] for group in optimiser.param_groups]
    for rows in minibatches:
        optimiser.zero_grad()
        if (value := loss(rows)) is not None:
            value.backward()
        if share is not None:
            share([each for group in groups for each in group])
        for group in groups:
            clip_gradients(group, max_norm)
        optimiser.step()


def shuffles(
    rows: int, epochs: int, rng: np.random.Generator, device: torch.device | None = None
) -> Iterator[Tensor]:
    return (torch.as_tensor(rng.permutation(rows), device=device) for _ in range(epochs))


def clipped_surrogate(log_ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective (Schulman et al., 2017) for each column of [N, C], summed over columns."""
    ratio = log_ratio.clamp(max=10).exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    return torch.minimum(ratio * advantages, clipped * advantages).mean(0).sum()


def clip_gradients(parameters: list[Tensor], limit: float | None) -> float:
    """Returns the norm before clipping, and stops a run that has diverged."""
    norm = torch.nn.utils.clip_grad_norm_(parameters, limit or torch.inf)
    stop_if_diverged(norm)
    return float(norm)


def stop_if_diverged(values: Tensor) -> None:
    if not values.isfinite().all():
        raise OptionZooError(
            "Training diverged: a gradient is not finite. Lower learning_rate or step_size."
        )
