"""The losses of the multi-updates option-critic (Klissarov and Precup, 2021), row by row.

N is the number of steps and K of options. ω̄ is the option that ran before a step, ω the one that
acted in it, and ω̃ any option.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot


def arrival(beta: Tensor, mu: Tensor, previous: Tensor) -> Tensor:
    """p(ω̃ | s, ω̄) = (1 − β) 1[ω̃ = ω̄] + β μ(ω̃ | s), [N, K].

    `beta` [N] is that of `previous`, which is −1 at an episode's start.
    """
    beta = beta.masked_fill(previous < 0, 1.0)[:, None]
    return (1 - beta) * one_hot(previous.clamp_min(0), mu.shape[1]) + beta * mu


def update_weights(odds: Tensor, option: Tensor, eta: float) -> Tensor:
    """η p(ω̃ | s, ω̄) + (1 − η) 1[ω̃ = ω]: how much each option learns from a step, [N, K]."""
    return eta * odds + (1 - eta) * one_hot(option, odds.shape[1])


def successor_ratio(beta: Tensor, mu: Tensor, option: Tensor, successor: Tensor) -> Tensor:
    """p(ω′ | s′, ω̃) / p(ω′ | s′, ω), [N, K], from β and μ at s′, each [N, K].

    It corrects a return that went on under `successor`, ω′, for an option that did not act.
    """
    odds = (1 - beta) * one_hot(successor, mu.shape[1]) + beta * mu.gather(1, successor[:, None])
    odds = odds.clamp_min(1e-8)
    return odds / odds.gather(1, option[:, None])


def policy_loss(ratio: Tensor, advantages: Tensor, weights: Tensor, clip: float) -> Tensor:
    """−Σ_ω̃ w min(ρ A, clip(ρ) A), with no gradient where A < 0 and ρ > 1 + clip.

    Another option's ρ, or a relabelled step's, can start far above 1, where PPO sets no limit.
    """
    advantages, capped = advantages[:, None], ratio.clamp(max=1 + clip)
    objective = torch.minimum(capped * advantages, capped.clamp(min=1 - clip) * advantages)
    return -(weights * objective).sum(1).mean()


def value_loss(q: Tensor, returns: Tensor, ratio: Tensor, weights: Tensor) -> Tensor:
    """Σ_ω̃ w min(ρ, 2) (Q(s, ω̃) − G)² / 2."""
    return (weights * ratio.clamp(max=2) * (q - returns[:, None]).square()).sum(1).mean() / 2


def choice_loss(odds: Tensor, q: Tensor) -> Tensor:
    """−Σ_ω̃ p(ω̃ | s, ω̄) Q(s, ω̃).

    Its gradient is ∂β (Q(s, ω̄) − V(s)) for the termination and −β Σ ∂μ Q for the high-level
    policy: lines 30 and 31 of the MOC-HER paper's algorithm.
    """
    return -(odds * q).sum(1).mean()


def value_on_arrival(beta: Tensor, mu: Tensor, q: Tensor) -> Tensor:
    """U(s, ω̄) = (1 − β) Q(s, ω̄) + β Σ μ Q for every ω̄. All are [N, K]."""
    return torch.lerp(q, (mu * q).sum(1, keepdim=True), beta)
