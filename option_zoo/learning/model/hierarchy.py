"""A hierarchy as a torch module: its likelihoods, and the changes that training makes to it."""

import math
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from option_zoo.base import Array, OptionZooError
from option_zoo.learning.model.networks import TorchNetwork, Weights, hold
from option_zoo.learning.model.ops import ops_like
from option_zoo.runtime.hierarchy import Hierarchy, part_of, prefixed
from option_zoo.runtime.restrictions import penalties
from option_zoo.runtime.spec.architecture import Architecture


class HighLevel(TorchNetwork):
    """Options that cannot be chosen in a state have no probability there."""

    def rows(self, obs: Tensor, copy: Tensor | None, weights: Weights | None = None) -> Tensor:
        logits = super().rows(obs, copy, weights)
        if (lost := penalties(ops_like(obs), cast(Architecture, self._layout))) is None:
            return logits
        return logits - (lost(obs)[:, None] if copy is None else lost(obs))


class OptionsModel(nn.Module):
    """Reads observations [N, D]. K is the number of options. It shares the hierarchy's memory.

    `termination` is None where options are of fixed length, and `log_std` where actions have none.
    """

    sub_policy: TorchNetwork
    high_level: TorchNetwork
    termination: TorchNetwork | None
    log_std: Tensor | None

    def __init__(self, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.architecture = layout = hierarchy.architecture
        self.count = layout.count
        hold(self, layout.action.stored(self.count), hierarchy.tensors)
        for name, network in layout.networks().items():
            kind = HighLevel if name == "high_level" else TorchNetwork
            self.add_module(name, kind(*network, layout, hierarchy.part(name)))
        for name in (layout.chooser.kind, "experience"):
            self.add_module(name, holder := nn.Module())
            hold(holder, part_of(layout.stored(), name), hierarchy.part(name))
        for name in ("termination", "log_std"):
            if not hasattr(self, name):
                setattr(self, name, None)

    def hierarchy(self, high_level: Weights | None = None) -> Hierarchy:
        """A copy of the weights as they are now. `high_level` may hold a policy for each task."""
        tensors = self.state_dict() | prefixed("high_level", high_level or {})
        return Hierarchy(self.architecture, as_arrays(tensors))

    def redesign(self, layout: Architecture) -> None:
        """Go on with the same tensors, under an architecture that stores just those."""
        self.architecture = layout
        for name, (network, *_) in layout.networks().items():
            getattr(self, name).redesign(network, layout)

    def option_parameters(self) -> dict[str, Tensor]:
        """The parameters of sub-policies and terminations."""
        return {k: v for k, v in self.named_parameters() if not k.startswith("high_level.")}

    def action_distribution(self, obs: Tensor, option: Tensor | None = None) -> Distribution:
        """π(· | s, ω) for every option, batch shape [N, K], or for one option a row, [N].

        Continuous actions are in the environment's units, before they are clipped to its limits.
        Discrete actions count from 0.
        """
        log_std = self.log_std if option is None or self.log_std is None else self.log_std[option]
        outputs = self.sub_policy.rows(obs, option)
        return self.architecture.action.distribution(ops_like(obs), outputs, log_std)

    def from_env(self, actions: Tensor) -> Tensor:
        """The environment's actions as values of `action_distribution`."""
        return actions - self.architecture.action.origin

    def action_log_prob(self, obs: Tensor, actions: Tensor, option: Tensor | None = None) -> Tensor:
        """log π(a | s, ω) of the environment's actions: [N, K], or [N] for the given options."""
        distribution, actions = self.action_distribution(obs, option), self.from_env(actions)
        return distribution.log_prob(actions[:, None] if option is None else actions)

    def likeliest_actions(self, outputs: Tensor) -> Tensor:
        """The deterministic actions of sub-policies with these outputs, as a critic reads them."""
        return self.architecture.action.expected_vector(ops_like(outputs), outputs, True)

    def ending_logit(self, obs: Tensor, option: Tensor | None = None) -> Tensor | None:
        """The logit of β, [N, K] or [N]. None where there is nothing to learn."""
        if self.termination is None or self.architecture.termination.duration:
            return None
        return self.termination.rows(obs, option)[..., 0]

    def termination_probability(self, obs: Tensor) -> Tensor:
        """β(s, ω), [N, K]. Options of fixed length give their mean rate."""
        if (logit := self.ending_logit(obs)) is not None:
            return logit.sigmoid()
        return obs.new_full(
            (len(obs), self.count), 1 / (self.architecture.termination.duration or 1)
        )

    @torch.no_grad()
    def initialise(self, std: float, termination: float, seed: int) -> None:
        """Options that differ a little, since equal ones would get equal gradients for ever."""
        rng = torch.Generator().manual_seed(seed)
        self.sub_policy.initialise(0.1, rng)
        self.high_level.initialise(0.0 if self.architecture.high_level.linear else 0.1, rng)
        if self.termination is not None:
            self.termination.initialise(0.0, rng)
            self.termination.transform_outputs(offset=math.log(termination / (1 - termination)))
        if self.log_std is not None:
            self.log_std.fill_(math.log(std))

    @torch.no_grad()
    def lean(self, amount: float) -> None:
        """Bias each option toward a discrete action, or toward one end of an action's range."""
        head, network = self.architecture.action, self.sub_policy
        offsets = [network.get_parameter(k) for k, each in network.stored.items() if each.offset]
        if not offsets or any(len(each) != self.count for each in offsets):
            raise OptionZooError("initial_lean needs a sub-policy with a bias for each option.")
        for option in range(self.count):
            output, sign = (option, 1) if head.choices else (option // 2, (-1) ** option)
            offsets[0][option, ..., output % head.size] += sign * amount

    @torch.no_grad()
    def limit_std(self, most: float) -> None:
        if self.log_std is not None and not self.architecture.sub_policy.frozen:
            self.log_std.clamp_(max=math.log(most))

    @torch.no_grad()
    def sharpen(self, factor: float, termination_odds: float) -> None:
        """Divide the std by `factor`, or multiply the logits by it, and scale β's odds."""
        if self.log_std is None:
            self.sub_policy.transform_outputs(factor)
        elif not self.architecture.sub_policy.frozen:
            self.log_std.sub_(math.log(factor))
        if self.termination is not None:
            self.termination.transform_outputs(offset=math.log(termination_odds))

    def noise_figures(self) -> dict[str, float]:
        """For a training log."""
        return {} if self.log_std is None else {"std": float(self.log_std.detach().exp().mean())}


def as_arrays(tensors: Mapping[str, Any]) -> dict[str, Array]:
    """Copies of tensors or arrays."""
    return {k: torch.as_tensor(v).detach().cpu().numpy().copy() for k, v in tensors.items()}


def as_tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    """Tensors that share the arrays' memory."""
    return {name: torch.from_numpy(value) for name, value in arrays.items()}
