"""The warm start's critic, which never reaches a checkpoint."""

import torch
from torch import Tensor, nn

from option_zoo.model.config import Mlp, Select
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.initial import initialise_network
from option_zoo.model.networks import Network


class Critic(nn.Module):
    """Q(task, s, ω) / scale. Each task has a first layer of its own over the high-level inputs."""

    def __init__(
        self, model: OptionsModel, fields: tuple[str, ...], width: int, tasks: int, seed: int
    ) -> None:
        super().__init__()
        observation, own = model.architecture.observation, model.architecture.high_level
        if isinstance(own, Mlp):
            own = own.replace(hidden=(), bias=True)
        shared = Mlp(inputs=(Select(fields=fields),), normalize=True, clip=10)
        self.shared = Network(shared, observation, width, 1)
        self.own = Network(own, observation, width, tasks)
        self.weight_1 = nn.Parameter(torch.empty(width, width))
        self.bias_1 = nn.Parameter(torch.zeros(width))
        self.weight_2 = nn.Parameter(torch.zeros(model.count, width))
        self.bias_2 = nn.Parameter(torch.zeros(model.count))
        rng = torch.Generator().manual_seed(seed)
        initialise_network(self.shared, 0.5, rng)
        initialise_network(self.own, 0.5, rng)
        nn.init.normal_(self.weight_1, 0, width**-0.5, generator=rng)

    def forward(self, obs: Tensor, task: Tensor) -> Tensor:
        x = (self.shared(obs)[:, 0] + self.own.rows(obs, task)).relu()
        x = nn.functional.linear(x, self.weight_1, self.bias_1).relu()
        return nn.functional.linear(x, self.weight_2, self.bias_2)
