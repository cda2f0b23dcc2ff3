"""`Ops` in torch. Where `copy` is None, every copy runs on every row: [N, copies, outputs]."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from option_zoo.runtime.spec.ops import Function, Tensors


class TorchOps:
    traced = False
    abs, cos, exp, sin, sqrt = torch.abs, torch.cos, torch.exp, torch.sin, torch.sqrt
    erf, log, relu, sigmoid, where = torch.erf, torch.log, torch.relu, torch.sigmoid, torch.where
    maximum, minimum, matmul = torch.clamp_min, torch.clamp_max, torch.matmul

    def __init__(self, like: Tensor) -> None:
        """Constants get the type and the device of `like`."""
        self._like = like.new_zeros(())

    def constant(self, numbers: Any) -> Tensor:
        return self._like.new_tensor(np.array(numbers))

    def tanh(self, x: Tensor) -> Tensor:
        """Torch's own tanh takes ten times as long as its sigmoid on AMD processors."""
        return (2 * x).sigmoid().mul(2).sub_(1)

    def to_float(self, x: Tensor) -> Tensor:
        return x.to(self._like.dtype)

    def concat(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, -1)

    def sum(self, x: Tensor) -> Tensor:
        return x.sum(-1, keepdim=True)

    def standardise(self, x: Tensor) -> Tensor:
        return nn.functional.layer_norm(x, x.shape[-1:])

    def softmax(self, x: Tensor) -> Tensor:
        return nn.functional.threshold(x.softmax(-1), 1e-12, 0.0)  # Denormals are very slow.

    def pick(self, logits: Tensor, uniform: None) -> Tensor:
        return logits.argmax(-1, keepdim=True)

    def columns(self, indices: Sequence[int]) -> Function:
        run = range(indices[0], indices[-1] + 1)
        if list(run) == list(indices):
            return lambda x: x[..., run.start : run.stop]
        index = torch.as_tensor(list(indices))
        return lambda x: x.index_select(-1, index.to(x.device))

    def per_copy(self, make: Callable[[Tensors], Function], stacked: Tensors) -> Function:
        count = len(next(iter(stacked.values())))
        every = make({k: v[:, None] if v.dim() == 2 else v for k, v in stacked.items()})

        def run(x: Tensor, copy: Tensor | None) -> Tensor:
            if copy is None:
                return every(x.expand(count, *x.shape)).transpose(0, 1)
            slots, width = _slots(copy, count)
            grouped = x.new_zeros(count * width, x.shape[1]).index_copy(0, slots, x)
            outputs = every(grouped.view(count, width, x.shape[1]))
            return outputs.flatten(0, 1).index_select(0, slots)

        return run

    def one_of(self, functions: Sequence[Function]) -> Function:
        def run(x: Tensor, copy: Tensor | None) -> Tensor:
            every = torch.stack([each(x) for each in functions], 1)
            return every if copy is None else every.take_along_dim(copy.view(-1, 1, 1), 1)[:, 0]

        return run

    def look_up(self, table: Tensor) -> Function:
        def run(row: Tensor, copy: Tensor | None) -> Tensor:
            if copy is None:
                return table.transpose(0, 1).index_select(0, row[:, 0])
            return table.flatten(0, 1).index_select(0, copy * table.shape[1] + row[:, 0])

        return run

    def normal(self, mean: Tensor, std: Tensor) -> Distribution:
        normal = Normal(mean, std.clamp_min(1e-12), validate_args=False)
        return Independent(normal, 1, validate_args=False)

    def categorical(self, logits: Tensor) -> Distribution:
        return Categorical(logits=logits, validate_args=False)


def ops_like(tensor: Tensor) -> Any:
    return TorchOps(tensor)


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
