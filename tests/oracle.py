"""The call-and-return step in torch, written apart from the product's, which is held to it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Categorical

from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.runtime.heads import BoxAction

TIE_BREAK = 1e-4


class Noise(NamedTuple):
    """Uniform draws [N], but for a continuous action, which takes normal ones [N, A]."""

    end: Tensor
    choice: Tensor
    action: Tensor | None  # None samples options only.


class Step(NamedTuple):
    action: Tensor
    state: Tensor
    option: Tensor
    decided: Tensor


def pick(logits: Tensor, uniform: Tensor | None) -> Tensor:
    """The category in which `uniform` falls, or else the most probable (the lowest on a tie)."""
    if uniform is None:
        return logits.argmax(-1)
    return (logits.softmax(-1).cumsum(-1)[:, :-1] <= uniform[:, None]).sum(-1)


def step(model: OptionsModel, obs: Tensor, state: Tensor, noise: Noise | None = None) -> Step:
    """End the active option or not, choose another if so, and act. Deterministic with no noise."""
    previous, progress = state[:, 0].long() - 1, state[:, 1]
    layout, running = model.architecture, previous >= 0
    if layout.termination.duration:
        progress = progress + running
        ends = progress >= layout.termination.duration
        progress = progress * ~ends
    else:
        beta = model.termination_probability(obs).gather(1, previous.clamp_min(0)[:, None])[:, 0]
        if noise is None:
            progress = progress + beta * running
            ends = progress >= 0.5
            progress = progress - ends.to(progress)
        else:
            ends = noise.end < beta
    decided = ends | ~running
    logits, owed = model.high_level(obs)[:, 0], state[:, 2:]
    if layout.chooser.kind == "blend" and noise is None:
        due = owed + logits.softmax(1)
        chosen = pick(due - TIE_BREAK * torch.arange(model.count), None)
        paid = due - torch.nn.functional.one_hot(chosen, model.count)
        owed = torch.where(decided[:, None], paid, owed)
    else:
        chosen = pick(logits, noise and noise.choice)
    option = torch.where(decided, chosen, previous)

    space, distribution = model.architecture.action, model.action_distribution(obs, option)
    draws = None if noise is None else noise.action
    if isinstance(space, BoxAction):
        action = distribution.mean + (0 if draws is None else distribution.stddev * draws)
        action = action.clamp(*map(torch.from_numpy, space.limits()))
    else:
        assert isinstance(distribution, Categorical)
        action = space.first + pick(distribution.logits, draws)
    return Step(
        action, torch.column_stack([option.to(progress) + 1, progress, owed]), option, decided
    )
