"""How options with aims begin: their inputs' scales, their mirror, and a cloned reference."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from option_zoo.base import OptionZooError, suggest
from option_zoo.learning.minibatches import descend
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.ops import ops_like
from option_zoo.learning.normalisers import Normalisers
from option_zoo.runtime.spec.architecture import Architecture

from ..base.mirror import Mirror, tie
from ..base.trainer import Context

Orders = Mapping[str, Sequence[int]]
SPREAD = 0.5  # Of the sub-policies' inputs, under the first actions.
CUES = "clock", "command"  # These inputs keep a spread of 1.


def _named_runs(layout: Architecture) -> list[tuple[str, int]]:
    """The sub-policies' inputs, each by the name of its field or else by its kind, and its size."""
    runs = []
    for feature in layout.sub_policy.inputs:
        one = getattr(feature, "of", feature)  # A history repeats another feature.
        own = [(one.kind, one.size(layout))]
        if one.kind == "select":
            own = [(name, layout.observation.count(name)) for name in one.fields]
        runs += own * (feature.size(layout) // one.size(layout))
    return runs


def _mirror(orders: Orders, name: str, size: int) -> Mirror:
    return Mirror(orders.get(name, ()), size, repr(name))


def input_mirror(layout: Architecture, orders: Orders) -> Mirror:
    if "weight_vector" not in (
        stored := {k.partition(".")[2]: v for k, v in layout.stored().items()}
    ):
        raise OptionZooError("A mirror needs sub-policies of the kind 'shared'.")
    _mirror(orders, "vector", stored["weight_vector"].shape[1])
    _mirror(orders, "action", layout.action.size)
    whole: list[int] = []
    for name, size in _named_runs(layout):
        _mirror(orders, name, size)
        whole += [i + len(whole) * (1 if i > 0 else -1) for i in orders[name]]
    return Mirror(whole, len(whole), "the inputs")


def tie_options(model: OptionsModel, orders: Orders, handed: bool) -> list[Any]:
    """Returns the hooks that keep them tied. If `handed`, the first layer's bias is left free."""
    layout, weights = model.architecture, model.sub_policy.weights()
    hidden = [Mirror.swap(weights[f"bias_{i}"].shape[-1]) for i in range(len(weights) // 2 - 1)]
    mirrors = [input_mirror(layout, orders), *hidden, _mirror(orders, "action", layout.action.size)]
    vector = weights["weight_vector"]
    hooks = [tie(vector, _mirror(orders, "vector", vector.shape[1]), mirrors[1])]
    for i, (before, after) in enumerate(pairwise(mirrors)):
        hooks.append(tie(weights[f"weight_{i}"], before, after))
        if i or not handed:
            hooks.append(tie(weights[f"bias_{i}"], None, after))
    return hooks


def is_fitted(model: OptionsModel) -> bool:
    network = model.sub_policy
    return "std" in network.stored and bool((network.std != 1).any())


def fit_normalisers(context: Context, obs: Tensor, orders: Orders) -> None:
    model, network = context.model, context.model.sub_policy
    normalisers = Normalisers(filter(None, (network, model.termination)), 0.125)
    normalisers.to(obs.device).fit(obs, context.team.mean)
    if "mean" in network.stored:
        network.std = network.std / SPREAD
        if orders:
            mirror = input_mirror(model.architecture, orders)
            network.mean = (network.mean + mirror(network.mean)) / 2
            network.std = (network.std + mirror(network.std).abs()) / 2
        network.std[_named(model.architecture, CUES).to(obs.device)] *= SPREAD


def _named(layout: Architecture, names: Sequence[str]) -> Tensor:
    return torch.tensor([name in names for name, size in _named_runs(layout) for _ in range(size)])


def check_names(layout: Architecture, names: Sequence[str]) -> None:
    known = dict(_named_runs(layout))
    for name in (name for name in names if name not in known):
        raise OptionZooError(
            f"clone_reads names the unknown input {name!r}. {suggest(name, known)}"
        )


def clone(
    context: Context,
    obs: Tensor,
    options: Tensor,
    wanted: Tensor,
    reads: Sequence[str],
    steps: int,
    rng: np.random.Generator,
) -> None:
    """Regress the actions on the option, the cues and the inputs in `reads`. Noise stands in for
    all others, or the network would learn to copy its last action.
    """
    model, team, network = context.model, context.team, context.model.sub_policy
    features, read = (
        network.features(obs),
        _named(model.architecture, [*CUES, *reads]).to(obs.device),
    )
    head, optimiser = model.architecture.action, context.adam(network.parameters())

    def loss(rows: Tensor) -> Tensor:
        noise = features.new_tensor(rng.normal(0, SPREAD, (len(rows), len(read))))
        outputs = network.outputs(features[rows].where(read, noise), options[rows])
        spread = head.distribution(ops_like(outputs), outputs, outputs.new_zeros(()))
        return (spread.mean - wanted[rows]).square().mean() / team.size

    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - step / steps)
        rows = torch.as_tensor(rng.integers(len(obs), size=256), device=obs.device)
        descend(optimiser, loss, [rows], 1.0, team.sum_gradients)
