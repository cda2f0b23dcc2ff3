"""A stack of networks of one shape: one copy for each option, or for each task."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from option_zoo.model.config import Mlp, Table
from option_zoo.model.features import Feature, compile_feature
from option_zoo.model.spaces import ObservationSpec

Weights = Mapping[str, Tensor]


class Network(nn.Module):
    """Input transforms, a normaliser, then layers `weight_i` [C, in, out] and `bias_i` [C, out].

    A new network is all zeros. Methods that take `weights` use those in place of the module's own.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, config: Mlp | Table, observation: ObservationSpec, outputs: int, copies: int
    ) -> None:
        super().__init__()
        self.config = config
        self.inputs = [compile_feature(each, observation) for each in config.inputs]
        # A table is a linear map of its one-hot input, which the look-ups below only speed up.
        self.layout = config if isinstance(config, Mlp) else Mlp(inputs=config.inputs, bias=False)
        sizes = [config.input_size(observation), *self.layout.hidden, outputs]
        self.depth = len(sizes) - 1
        for i, (before, after) in enumerate(pairwise(sizes)):
            self.register_parameter(f"weight_{i}", nn.Parameter(torch.zeros(copies, before, after)))
            if self.layout.bias:
                self.register_parameter(f"bias_{i}", nn.Parameter(torch.zeros(copies, after)))
        if self.layout.normalize:
            self.register_buffer("mean", torch.zeros(sizes[0]))
            self.register_buffer("std", torch.ones(sizes[0]))

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters())

    def layers(self, weights: Weights | None = None) -> list[tuple[Tensor, Tensor | None]]:
        weights = weights or self.weights()
        return [(weights[f"weight_{i}"], weights.get(f"bias_{i}")) for i in range(self.depth)]

    def raw_features(self, obs: Tensor) -> Tensor:
        parts = [_feature(each, obs) for each in self.inputs]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

    def features(self, obs: Tensor) -> Tensor:
        """What the first layer sees: [N, D] to [N, F]."""
        x = self.raw_features(obs)
        if self.layout.normalize:
            x = (x - self.mean) / self.std
        return x if self.layout.clip is None else x.clamp(-self.layout.clip, self.layout.clip)

    def forward(self, obs: Tensor) -> Tensor:
        """Every copy on every row: [N, D] to [N, C, out]."""
        x = self.features(obs)
        if isinstance(self.config, Table):
            return self.layers()[0][0].transpose(0, 1).index_select(0, _position(x))
        return self._perceptron(x, None).transpose(0, 1)

    def rows(self, obs: Tensor, copy: Tensor, weights: Weights | None = None) -> Tensor:
        """Row n through copy `copy[n]` alone: [N, D] to [N, out]."""
        x = self.features(obs)
        first = self.layers(weights)[0][0]
        if isinstance(self.config, Table):
            return first.flatten(0, 1).index_select(0, copy * first.shape[1] + _position(x))
        slots, width = _slots(copy, len(first))
        grouped = x.new_zeros(len(first) * width, x.shape[1]).index_copy(0, slots, x)
        outputs = self._perceptron(grouped.view(len(first), width, x.shape[1]), weights)
        return outputs.flatten(0, 1).index_select(0, slots)

    def _perceptron(self, x: Tensor, weights: Weights | None) -> Tensor:
        for i, (weight, bias) in enumerate(self.layers(weights)):
            if i:
                x = _tanh(x) if self.layout.activation == "tanh" else x.relu_()
            x = x.expand(len(weight), *x.shape[-2:])
            x = torch.bmm(x, weight) if bias is None else torch.baddbmm(bias[:, None], x, weight)
        return x


def _tanh(x: Tensor) -> Tensor:
    """Torch's own tanh takes ten times as long as its sigmoid on AMD processors."""
    return (2 * x).sigmoid().mul(2).sub_(1)


def _feature(feature: Feature, obs: Tensor) -> Tensor:
    start, count = int(feature.columns[0]), len(feature.columns)
    in_order = feature.columns.tolist() == list(range(start, start + count))
    x = obs[:, start : start + count] if in_order else obs[:, feature.columns]
    if feature.minus is not None:
        return x - obs[:, feature.minus]
    if feature.rbf is not None:
        middle, slope, level = (obs.new_tensor(each) for each in feature.rbf)
        bumps = torch.addmm(level, x - middle, slope).softmax(-1)
        return nn.functional.threshold(bumps, 1e-12, 0.0)  # Denormal numbers are very slow.
    return x


def _position(one_hot: Tensor) -> Tensor:
    return (one_hot @ torch.arange(one_hot.shape[1]).to(one_hot)).long()


def _slots(group: Tensor, groups: int) -> tuple[Tensor, int]:
    """Each row's place in a [groups, width] array that holds the rows group by group."""
    counts = torch.bincount(group, minlength=groups)
    order = group.argsort(stable=True)
    rank = torch.empty_like(group)
    rank[order] = (
        torch.arange(len(group), device=group.device) - (counts.cumsum(0) - counts)[group[order]]
    )
    width = int(counts.max())
    return group * width + rank, width
