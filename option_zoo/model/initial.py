"""A model's weights before any training."""

import math

import torch

from option_zoo.model.config import Table
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Network


@torch.no_grad()
def initialise_network(network: Network, last_gain: float, rng: torch.Generator) -> None:
    layers = network.layers()
    for weight, _ in layers:
        gain = last_gain if weight is layers[-1][0] else 1.0
        inputs = 1 if isinstance(network.config, Table) else weight.shape[1]
        weight.normal_(0, gain / math.sqrt(inputs), generator=rng)


@torch.no_grad()
def shift_termination(model: OptionsModel, log_odds: float) -> None:
    """Add to every termination's logit, unless it is of fixed length or has no bias."""
    if isinstance(model.termination, Network):
        weight, bias = model.termination.layers()[-1]
        offset = weight if isinstance(model.termination.config, Table) else bias
        if offset is not None:
            offset.add_(log_odds)


@torch.no_grad()
def initialise(model: OptionsModel, std: float, termination: float, seed: int) -> None:
    """Options that differ a little, since equal ones would get equal gradients for ever."""
    rng = torch.Generator().manual_seed(seed)
    initialise_network(model.sub_policy, 0.1, rng)
    initialise_network(model.high_level, 0.1 if model.high_level.depth > 1 else 0.0, rng)
    if isinstance(model.termination, Network):
        initialise_network(model.termination, 0.0, rng)
        shift_termination(model, math.log(termination / (1 - termination)))
    if model.architecture.action.kind == "box":
        model.log_std.fill_(math.log(std))
