"""MOC-HER as its paper has it: each batch and its hindsight copies are used once, then dropped."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.base.seeds import generator
from option_zoo.learning.critic import Critic, state_layer
from option_zoo.learning.hindsight import Relabelled
from option_zoo.learning.maths import option_critic as moc
from option_zoo.learning.maths.returns import generalised_advantages
from option_zoo.learning.minibatches import descend, shuffles
from option_zoo.learning.normalisers import Moments, Normalisers
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor

from ..base.trainer import Context, StdCeiling, Trainer, trains
from .goal_tasks import GoalPhase, GoalTasks, episode_figures


class MocPhase(GoalPhase):
    kind: Literal["moc"] = "moc"
    relabel: Literal["all", "failures"] = "all"
    eta: float = Field(0.9, ge=0, le=1)
    epochs: PositiveInt = 4
    minibatch: PositiveInt = 256
    learning_rate: PositiveFloat = 1e-3
    anneal: bool = False
    discount: float = Field(0.99, gt=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip: PositiveFloat = 0.2
    std_ceiling: StdCeiling | None = None
    choice_entropy: NonNegativeFloat = 0.01
    max_gradient_norm: PositiveFloat = 0.5
    critic_width: PositiveInt = 64


class _Steps(NamedTuple):
    """The real steps and then each copy of them, [N, ...]."""

    obs: Tensor
    next_obs: Tensor
    previous: Tensor
    options: Tensor
    actions: Tensor
    rewards: Tensor
    terminated: Tensor
    last: Tensor


class _Rows(NamedTuple):
    """What the losses read. It is fixed before the first gradient step of an update."""

    obs: Tensor
    previous: Tensor
    actions: Tensor
    log_denominator: Tensor  # [N, K]: ρ = π(a | s, ω̃) / exp of this.
    weights: Tensor  # [N, K]
    option_advantages: Tensor  # [N, K]
    advantages: Tensor
    returns: Tensor


@trains(MocPhase)
class Moc(Trainer):
    def __init__(self, phase: MocPhase, context: Context, seed: int) -> None:
        super().__init__(phase, context, seed)
        self._tasks, layout = GoalTasks(phase, context), context.model.architecture
        width = phase.critic_width
        state = state_layer(layout, layout.inputs, width)
        self._critic = Critic((width, width, layout.count), "tanh", state).initialise(
            (1, 1, 0.1), seed
        )
        self._normalisers = Normalisers([*context.model.modules(), state], phase.least_std)
        self._returns = Moments(1, 10)
        own = nn.ModuleList([self._critic, self._normalisers, self._returns]).to(context.device)
        self._optimiser = context.adam([*context.model.parameters(), *self._critic.parameters()])
        self.carried = {"own": own, "adam": self._optimiser}

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, rng = self._phase, generator(*seed)
        episodes, relabelled = self._tasks.collect(Actor(self._model.hierarchy(), rng), rng)
        steps = self._with_copies(episodes, relabelled)
        self._normalisers.fit(self._context.with_turns(steps.obs))
        rows = self._targets(steps)
        left = 1 - update / phase.updates if phase.anneal else 1
        self._optimiser.param_groups[0]["lr"] = phase.learning_rate * left
        count = max(1, len(rows.obs) // phase.minibatch)
        orders = shuffles(len(rows.obs), phase.epochs, rng, self._context.device)
        parts = (part for order in orders for part in order.tensor_split(count))
        descend(self._optimiser, partial(self._loss, rows), parts, phase.max_gradient_norm)
        if phase.std_ceiling is not None:
            phase.std_ceiling.apply(self._model, update + 1)
        return episode_figures(episodes, self._model.count)

    def _with_copies(self, episodes: Episodes, new: Relabelled) -> _Steps:
        goals, real = self._tasks.goals, len(episodes.rewards)
        previous = episodes.previous_options
        same = (episodes.observations, episodes.next_observations, previous, episodes.options)
        obs, after, *others, last = (
            np.concatenate([each] * (1 + len(new.sources)))
            for each in (*same, episodes.actions, episodes.last)
        )
        aims = after[new.sources.ravel(), goals.achieved]
        obs[real:, goals.desired] = after[real:, goals.desired] = aims
        rewards = np.append(episodes.rewards, new.rewards).astype(np.float32)
        terminated = np.append(episodes.terminated, new.terminated)
        columns = obs, after, *others, rewards, terminated, last | terminated
        kept, successes = np.ones((1 + len(new.sources), real), bool), episodes.successes()
        if self._phase.relabel == "failures" and successes is not None:
            kept[1:] = ~episodes.per_step(successes)
        return _Steps(
            *(torch.as_tensor(x[kept.ravel()], device=self._context.device) for x in columns)
        )

    def _arrival(self, obs: Tensor, previous: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """p(ω̃ | s, ω̄), log μ, and β(s, ω̄) where an option was running."""
        log_mu = self._model.high_level(obs)[:, 0].log_softmax(1)
        beta = self._model.termination_probability(obs).gather(1, previous.clamp_min(0)[:, None])
        return moc.arrival(beta[:, 0], log_mu.exp(), previous), log_mu, beta[:, 0] * (previous >= 0)

    @torch.no_grad()
    def _targets(self, steps: _Steps) -> _Rows:
        """Old probabilities are those under each step's new goal, as if it had been the real one.

        GAE runs along each copy as along an episode, although its goal may change at every step.
        """
        phase, model, last, own = self._phase, self._model, steps.last, steps.options[:, None]
        mean, std = self._returns.get(1e-3)
        q_t = mean + std * self._critic(steps.obs)
        beta = model.termination_probability(steps.next_obs)
        mu = model.high_level(steps.next_obs)[:, 0].softmax(1)
        q_end = mean + std * self._critic(steps.next_obs[last])
        v_t = q_t.gather(1, own)[:, 0]
        v_tp1 = v_t.roll(-1)
        v_tp1[last] = moc.value_on_arrival(beta[last], mu[last], q_end).gather(1, own[last])[:, 0]
        advantages = generalised_advantages(
            steps.rewards, v_t, v_tp1, steps.terminated, last, phase.discount, phase.gae_lambda
        )
        returns, spread = advantages + v_t, advantages.std(correction=0) + 1e-8
        self._returns.add(returns[:, None])
        mean, std = self._returns.get(1e-3)
        onward = moc.successor_ratio(beta, mu, steps.options, steps.options.roll(-1))
        old = model.action_log_prob(steps.obs, steps.actions, steps.options)
        odds = self._arrival(steps.obs, steps.previous)[0]
        odds = nn.functional.threshold(odds, 1e-6, 0.0)  # Denormal gradients are very slow.
        return _Rows(
            obs=steps.obs,
            previous=steps.previous,
            actions=steps.actions,
            log_denominator=old[:, None] - onward.log() * ~last[:, None],
            weights=moc.update_weights(odds, steps.options, phase.eta),
            option_advantages=q_t - q_t.mean(1, keepdim=True),
            advantages=(advantages - advantages.mean()) / spread,
            returns=(returns - mean) / std,
        )

    def _loss(self, every: _Rows, part: Tensor) -> Tensor:
        phase, rows = self._phase, _Rows(*(each[part] for each in every))
        log_ratio = self._model.action_log_prob(rows.obs, rows.actions) - rows.log_denominator
        ratio = log_ratio.clamp(-20, 10).exp()
        odds, log_mu, beta = self._arrival(rows.obs, rows.previous)
        q = self._critic(rows.obs)
        return (
            moc.policy_loss(ratio, rows.advantages, rows.weights, phase.clip)
            + moc.value_loss(q, rows.returns, ratio.detach(), rows.weights)
            + moc.choice_loss(odds, rows.option_advantages)
            + phase.deliberation_cost * beta.mean()
            + phase.choice_entropy * (log_mu.exp() * log_mu).sum(1).mean()
        )

    def close(self) -> None:
        self._tasks.close()
