"""The one critic. It never reaches a checkpoint."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from option_zoo.learning.model.networks import TorchNetwork
from option_zoo.learning.model.ops import ops_like
from option_zoo.runtime.networks import ACTIVATIONS, Mlp
from option_zoo.runtime.spec.parts import Feature, Layout


class Critic(nn.Module):
    """A perceptron through `sizes`, all zeros until it is initialised.

    Its first layer may be a network of the `state`, plus one for each of the `tasks`.
    With `actions`, the number of an action's values, that layer also reads one and is normalised.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        state: TorchNetwork | None = None,
        tasks: TorchNetwork | None = None,
        actions: int = 0,
    ) -> None:
        super().__init__()
        self.state, self.tasks, self._activation = state, tasks, ACTIVATIONS[activation]
        shapes = list(pairwise([actions, *sizes] if actions else sizes))
        self.weights = nn.ParameterList(torch.zeros(shape) for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(shape[1]) for shape in shapes)

    @torch.no_grad()
    def initialise(self, gains: Sequence[float], seed: int) -> Self:
        """One gain for each of its networks, and then for each layer."""
        rng, networks = torch.Generator().manual_seed(seed), [self.state, self.tasks]
        for part, gain in zip([*filter(None, networks), *self.weights], gains, strict=True):
            if isinstance(part, TorchNetwork):
                part.initialise(gain, rng)
            else:
                part.normal_(0, gain / math.sqrt(len(part)), generator=rng)
        return self

    def forward(
        self, x: Tensor, task: Tensor | None = None, actions: Tensor | None = None
    ) -> Tensor:
        """[N, outputs]; or, for M `actions` in each state, [N, M, outputs]."""
        layers = list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))
        activation = self._activation(ops_like(x))
        if self.state is None:
            weight, bias = layers.pop(0)
            x = x @ weight + bias
        elif self.tasks is None:
            x = self.state(x)[:, 0]
        else:
            x = self.state(x)[:, 0] + self.tasks.rows(x, task)
        if actions is not None:
            weight, shift = layers.pop(0)
            x = layer_norm((actions @ weight).add_(x[:, None]), shift.shape, bias=shift)
        for weight, bias in layers:
            x = (activation(x) @ weight).add_(bias)
        return x


def state_layer(
    layout: Layout, inputs: Sequence[Feature], width: int, clip: float = 5
) -> TorchNetwork:
    return TorchNetwork(Mlp(inputs=inputs, normalize=True, clip=clip), width, 1, layout)
