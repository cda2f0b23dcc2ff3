"""A network's tensors as a torch module."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from option_zoo.base import Array
from option_zoo.learning.model.ops import ops_like
from option_zoo.runtime.features import reader
from option_zoo.runtime.spec.ops import Function, Ops
from option_zoo.runtime.spec.parts import Layout, Network, Stored

Weights = Mapping[str, Tensor]


def hold(module: nn.Module, stored: Mapping[str, Stored], arrays: Mapping[str, Array]) -> None:
    """Give the module these tensors. They share the arrays' memory, and are blank without one."""
    for name, each in stored.items():
        blank = name not in arrays
        tensor = torch.from_numpy(
            np.full(each.shape, each.fill, each.dtype) if blank else arrays[name]
        )
        if each.trained:
            module.register_parameter(name, nn.Parameter(tensor))
        else:
            module.register_buffer(name, tensor)


class TorchNetwork(nn.Module):
    """C copies of a network. Methods that take `weights` use those in place of the module's own."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        config: Network,
        outputs: int,
        copies: int,
        layout: Layout,
        arrays: Mapping[str, Array] | None = None,
    ) -> None:
        super().__init__()
        self.config, self._layout = config, layout
        self.stored = config.stored(config.input_size(layout), outputs, copies)
        self._built: dict[Any, tuple[Ops, Function]] = {}
        hold(self, self.stored, arrays or {})

    def redesign(self, config: Network, layout: Layout) -> None:
        self.config, self._layout, self._built = config, layout, {}

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters())

    def _for(self, obs: Tensor) -> tuple[Ops, Function]:
        if (key := (obs.device, obs.dtype)) not in self._built:
            self._built[key] = (ops := ops_like(obs)), reader(ops, self.config, self._layout)
        return self._built[key]

    def raw_features(self, obs: Tensor) -> Tensor:
        return self._for(obs)[1](obs)

    def features(self, obs: Tensor) -> Tensor:
        """What the first layer sees: [N, D] to [N, F]."""
        ops, read = self._for(obs)
        return self.config.prepare(ops, self._buffers)(read(obs))

    def forward(self, obs: Tensor) -> Tensor:
        """Every copy on every row: [N, D] to [N, C, out]."""
        return self.rows(obs, None)

    def rows(self, obs: Tensor, copy: Tensor | None, weights: Weights | None = None) -> Tensor:
        """Row n through copy `copy[n]` alone: [N, D] to [N, out]."""
        return self.outputs(self.features(obs), copy, weights)

    def outputs(
        self, features: Tensor, copy: Tensor | None, weights: Weights | None = None
    ) -> Tensor:
        own = {name: (weights or self._parameters)[name] for name in self._parameters}
        return self.config.build(self._for(features)[0], self._buffers | own)(features, copy)

    @torch.no_grad()
    def initialise(self, last_gain: float, rng: torch.Generator) -> None:
        for name, each in self.stored.items():
            if each.fan_in:
                gain = last_gain if each.last else 1.0
                self.get_parameter(name).normal_(0, gain / math.sqrt(each.fan_in), generator=rng)

    @torch.no_grad()
    def transform_outputs(self, factor: float = 1.0, offset: float = 0.0) -> None:
        """Multiply the outputs, and add to them where there is a bias."""
        for name, each in self.stored.items():
            if each.last:
                self.get_parameter(name).mul_(factor).add_(offset * each.offset)
