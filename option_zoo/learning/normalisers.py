"""Running statistics, from which networks take their normalisers while they train."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from option_zoo.learning.model.networks import TorchNetwork

# Averages a tensor over the processes of a training run.
Average = Callable[[Tensor], Tensor]


class Moments(nn.Module):
    """The mean and standard deviation of the last `memory` batches, roughly."""

    count: Tensor
    mean: Tensor
    square: Tensor

    def __init__(self, size: int, memory: int) -> None:
        super().__init__()
        self._memory = memory
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("square", torch.ones(size, dtype=torch.float64))

    def add(self, x: Tensor, average: Average | None = None) -> None:
        self.count += 1
        share = 1 / min(float(self.count), self._memory)
        moments = torch.stack([x.double().mean(0), x.double().square().mean(0)])
        mean, square = moments if average is None else average(moments)
        self.mean.lerp_(mean, share)
        self.square.lerp_(square, share)

    def get(self, floor: float) -> tuple[Tensor, Tensor]:
        std = (self.square - self.mean.square()).clamp_min(floor**2).sqrt()
        return self.mean.float(), std.float()


class Normalisers(nn.ModuleList):
    """The moments of the inputs of those `modules` that are networks with a normaliser."""

    def __init__(self, modules: Iterable[nn.Module], floor: float) -> None:
        networks = [m for m in modules if isinstance(m, TorchNetwork) and "mean" in m.stored]
        super().__init__(Moments(len(each.mean), 10**6) for each in networks)
        self._networks, self._floor = networks, floor

    def fit(self, obs: Tensor, average: Average | None = None) -> None:
        for network, moments in zip(self._networks, self, strict=True):
            assert isinstance(moments, Moments)
            # A repeated network has one normaliser for all its runs of inputs.
            moments.add(network.raw_features(obs).reshape(-1, len(network.mean)), average)
            network.mean, network.std = moments.get(self._floor)
