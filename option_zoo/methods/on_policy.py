"""Refusing episodes that were not sampled from the policy that a gradient is to update.

Choices are judged by likelihood ratios. By Markov's inequality, episodes that really were sampled
reach odds of `ODDS` against that less than once in `ODDS` times.
"""

import math
from typing import Any

import torch
from torch import Tensor

from option_zoo.base import OptionZooError
from option_zoo.learning.maths.returns import sum_of_past
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch

ODDS = 1e6


def check_sampled(model: OptionsModel, batch: Batch, actions_too: bool) -> None:
    log_mu = model.high_level(batch.obs[batch.decided])[:, 0].log_softmax(1)
    chosen = batch.options[batch.decided]
    advice = f"Export with noise={'all' if actions_too else 'options'!r}, and feed it fresh draws."
    if max(_greedy_evidence(log_mu, chosen), _regular_evidence(model, batch)) > math.log(ODDS):
        raise OptionZooError(
            f"These episodes are deterministic, and the method compares choices. {advice}"
        )
    if _foreign(log_mu, chosen):
        raise OptionZooError(
            "These episodes come from another policy, or from one under an option_mask: this "
            "policy would hardly have chosen their options. Log new ones with it."
        )
    if actions_too and not _actions_sampled(model, batch):
        raise OptionZooError(
            "The method needs actions as the options sampled them, and these are deterministic, "
            f"scaled or rate-limited. {advice} The method 'natural_gradient' ignores actions."
        )


def _greedy_evidence(log_p: Tensor, chosen: Tensor) -> float:
    """Log odds that the most probable category, the first of any tie, was always taken."""
    best = log_p.amax(1, keepdim=True)
    greedy = (chosen == log_p.argmax(1)) | (chosen == (log_p >= best - 1e-5).int().argmax(1))
    return -float(best.sum()) if greedy.all() else 0.0


def _regular_evidence(model: OptionsModel, batch: Batch) -> float:
    """Log odds that options ended by the deterministic rule, which keeps in step with Σβ."""
    if (logit := model.ending_logit(batch.obs, batch.options.roll(1))) is None:
        return 0.0
    beta = logit.double().sigmoid()
    lead = sum_of_past((beta - batch.decided.double()) * ~batch.first, 1.0, batch.first)
    if lead.abs().max() > 0.501:
        return 0.0
    return -float(torch.where(batch.decided, beta, 1 - beta)[~batch.first].log().sum())


def _foreign(log_p: Tensor, chosen: Tensor) -> bool:
    """Whether a flatter policy, or their own running frequencies, explain the choices better."""
    hot = torch.nn.functional.one_hot(chosen, log_p.shape[1])
    frequencies = (hot.cumsum(0) - hot + 0.5).log()
    rivals = torch.stack([0.5 * log_p, 0.1 * log_p, frequencies, log_p + frequencies])
    ratios = (rivals.log_softmax(2) - log_p)[:, range(len(chosen)), chosen].sum(1)
    return bool(ratios.max() > math.log(ODDS * len(rivals)))


def _actions_sampled(model: OptionsModel, batch: Batch) -> bool:
    pi: Any = model.action_distribution(batch.obs, batch.options)
    if pi.has_enumerate_support:
        chosen = model.from_env(batch.actions)
        greedy = _greedy_evidence(pi.logits, chosen) > math.log(ODDS)
        return not greedy and not _foreign(pi.logits, chosen)
    # About 1 when sampled, and above 0.4 even where half of the draws were clipped.
    spread = ((batch.actions - pi.mean) / pi.stddev).square().mean()
    return batch.actions.numel() < 50 or bool(0.1 < spread < 3)
