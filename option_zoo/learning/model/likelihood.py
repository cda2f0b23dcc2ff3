"""How probable a batch of episodes is, as a differentiable function of the weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from option_zoo.base import Array
from option_zoo.learning.maths.responsibilities import infer_options
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.networks import Weights
from option_zoo.rollout.episodes import Episodes


@dataclass(frozen=True)
class Batch:
    """Episodes as tensors, [N, ...]. Step n belongs to task `task[n]`; tasks lie in order."""

    episodes: Episodes
    obs: Tensor
    actions: Tensor
    options: Tensor
    decided: Tensor
    first: Tensor
    last: Tensor
    task: Tensor
    weight: Tensor  # How much the step's episode counts: 1 when it was sampled.

    @classmethod
    def of(
        cls,
        episodes: Episodes,
        tasks: Array | None = None,
        weights: Array | None = None,
        device: torch.device | None = None,
    ) -> "Batch":
        """`tasks` and `weights` give one value an episode."""
        names = ("observations", "actions", "options", "decided", "first", "last")
        obs, actions, options, decided, first, last = (
            torch.as_tensor(getattr(episodes, name), device=device) for name in names
        )
        task, weight = torch.zeros_like(options), obs.new_ones(len(obs))
        if tasks is not None:
            task = torch.as_tensor(episodes.per_step(tasks), device=device)
        if weights is not None:
            weight = obs.new_tensor(episodes.per_step(weights))
        return cls(episodes, obs, actions, options, decided, first, last, task, weight)


def action_log_likelihood(model: OptionsModel, high_level: Weights, batch: Batch) -> Tensor:
    """log π(a_t | h_t), [N], with the options summed out."""
    if model.architecture.termination.duration:
        beta = batch.decided[:, None].to(batch.obs).expand(-1, model.count)
    else:
        beta = model.termination_probability(batch.obs).masked_fill(batch.first[:, None], 1.0)
    mu = softmax(model.high_level.rows(batch.obs, batch.task, high_level))
    return infer_options(model.action_log_prob(batch.obs, batch.actions), beta, mu, batch.first)[0]


def ending_log_likelihood(model: OptionsModel, obs: Tensor, option: Tensor, ends: Tensor) -> Tensor:
    """log P(the option ends or goes on, as `ends` says), [N]."""
    if (logit := model.ending_logit(obs, option)) is None:
        return obs.new_zeros(len(obs))
    return torch.nn.functional.logsigmoid(torch.where(ends, logit, -logit))


def path_log_likelihood(model: OptionsModel, high_level: Weights, batch: Batch) -> Tensor:
    """log P(decision, option, action) of each step as it was sampled, [N]."""
    log_prob = model.action_log_prob(batch.obs, batch.actions, batch.options)
    ending = ending_log_likelihood(model, batch.obs, batch.options.roll(1), batch.decided)
    log_prob = log_prob + ending * ~batch.first
    at = batch.decided.nonzero()[:, 0]
    log_mu = model.high_level.rows(batch.obs[at], batch.task[at], high_level).log_softmax(1)
    return log_prob.index_add(0, at, log_mu.gather(1, batch.options[at, None])[:, 0])


def softmax(logits: Tensor) -> Tensor:
    """Softmax over a short last axis, which torch does several times faster as a long first one."""
    return logits.T.contiguous().softmax(0).T
