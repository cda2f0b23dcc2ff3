"""The joint warm start: PPO on shared options under one high-level policy for each task.

Only `hints` tell an option what to do. The per-task policies and the critic are dropped at the end.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.base import Array, OptionZooError, parse
from option_zoo.base.seeds import generator
from option_zoo.learning.critic import Critic, state_layer
from option_zoo.learning.maths.returns import generalised_advantages
from option_zoo.learning.minibatches import clipped_surrogate, descend, shuffles
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.networks import TorchNetwork
from option_zoo.learning.normalisers import Moments, Normalisers
from option_zoo.rollout.collector import Stream
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.features import Select
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.networks import first_layer
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.parts import AnyNetwork, Network

from ..base.trainer import Context, DeliberationCost, Phase, StdCeiling, Trainer, trains


class JointPhase(Phase):
    batches_per_update: PositiveInt = 64
    frozen_batches: NonNegativeInt = 0
    fit_normalisers: bool = True
    envs_per_task: PositiveInt = 8
    steps_per_batch: PositiveInt = 64
    epochs: PositiveInt = 3
    minibatches: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-3
    high_level_learning_rate: PositiveFloat = 1e-2
    critic_learning_rate: PositiveFloat = 1e-3
    discount: float = Field(0.99, gt=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip: PositiveFloat = 0.2
    critic_width: PositiveInt = 96
    critic_fields: tuple[str, ...] = ()
    termination_target: float = Field(0.05, gt=0, lt=1)
    termination_pull: NonNegativeFloat = 0.1
    usage_bonus: NonNegativeFloat = 0.05
    choice_entropy: NonNegativeFloat = 0.001
    action_entropy: NonNegativeFloat = 0.0
    std_ceiling: StdCeiling | None = None
    high_level: AnyNetwork | None = None
    deliberation_cost: DeliberationCost = 0
    hints: tuple[NonNegativeInt, ...] | None = None

    def check(self, context: Context) -> None:
        high_level = _with_high_level(context.model, self.high_level, 0).high_level
        if self.high_level is not None and "mean" in high_level.stored:
            raise OptionZooError("The warm start's own high_level cannot have a normaliser.")
        context.check_fields(*self.critic_fields, label="critic field")
        tasks, options = len(self.select(context.tasks)), context.model.count
        if self.hints is not None and (len(self.hints) != tasks or max(self.hints) >= options):
            raise OptionZooError(
                f"hints must give an option from 0 to {options - 1} for each of the phase's "
                f"{tasks} tasks."
            )


class WarmStartPhase(JointPhase):
    kind: Literal["warm_start"] = "warm_start"


def _with_high_level(model: OptionsModel, high_level: Network | None, seed: int) -> OptionsModel:
    """The very same options under a new high-level policy of another shape."""
    if high_level is None:
        return model
    layout = dict(model.architecture) | {"high_level": high_level}
    view = OptionsModel(Hierarchy.new(parse(Architecture, layout, "The warm start's high_level")))
    view.initialise(1.0, 0.5, seed)
    view.sub_policy, view.termination, view.log_std = (
        model.sub_policy,
        model.termination,
        model.log_std,
    )
    return view.to(next(model.parameters()).device)


def _critic(layout: Architecture, phase: JointPhase, tasks: int, seed: int) -> Critic:
    """Q(task, s, ω) / scale. Each task has a first layer of its own over the high-level inputs."""
    width, fields = phase.critic_width, phase.critic_fields or layout.read_fields
    shared = state_layer(layout, [Select(fields=fields)], width, clip=10)
    own = TorchNetwork(first_layer(layout.high_level), width, tasks, layout)
    critic = Critic((width, width, layout.count), "relu", shared, own).initialise(
        (0.5, 0.5, 1, 0), seed
    )
    critic.weights[0].data = critic.weights[0].data.T.contiguous()  # As a seed has always drawn it.
    return critic


class _Steps(NamedTuple):
    """Each environment's steps, end to end, [N, ...]. `previous` is −1 at an episode's start."""

    obs: Tensor
    previous: Tensor
    options: Tensor
    decided: Tensor
    actions: Tensor
    rewards: Tensor
    terminated: Tensor
    last: Tensor
    task: Tensor
    final_obs: Tensor  # After each `last` step.

    @classmethod
    def of(cls, pieces: Episodes, tasks: Array, previous: Array, device: torch.device) -> "_Steps":
        acted = pieces.observations, previous, pieces.options, pieces.decided, pieces.actions
        ends = pieces.terminated, pieces.last, pieces.per_step(tasks), pieces.final_observations
        columns = *acted, pieces.rewards.astype(np.float32), *ends
        return cls(*(torch.as_tensor(each, device=device) for each in columns))


@trains(WarmStartPhase)
class WarmStart(Trainer):
    def __init__(self, phase: JointPhase, context: Context, seed: int) -> None:
        model, chosen = (
            _with_high_level(context.model, phase.high_level, seed),
            phase.select(context.tasks),
        )
        super().__init__(phase, context, seed)
        self._model, tasks = model, len(chosen)
        # Every process takes the same number of environments, so a few may be added.
        slots, team = np.arange(tasks).repeat(phase.envs_per_task), context.team
        self._task = np.resize(slots, (math.ceil(len(slots) / team.size), team.size))[:, team.rank]
        self._env = context.family.make_vector([chosen[i] for i in self._task], **phase.env_kwargs)
        self._high_level = nn.ParameterDict(
            {
                k: v.detach().repeat_interleave(tasks, 0)
                for k, v in model.high_level.weights().items()
            }
        )
        self._critic = _critic(model.architecture, phase, tasks, seed)
        fitted = model.modules() if phase.fit_normalisers else ()
        self._normalisers = Normalisers([*fitted, *filter(None, [self._critic.state])], 0.1)
        self._returns = Moments(1, 100)
        own = nn.ModuleList([self._high_level, self._critic, self._normalisers, self._returns])
        own.to(context.device)
        groups = (
            model.option_parameters().values(),
            self._high_level.values(),
            self._critic.parameters(),
        )
        self._optimiser = context.adam([{"params": list(group)} for group in groups])
        self.carried = {"own": own, "adam": self._optimiser}

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, model, team = self._phase, self._model, self._context.team
        rng = generator(*seed, team.rank) if team.rank else generator(*seed)
        actor = Actor(model.hierarchy(), rng)
        stream = Stream(self._env, actor, self._task, self._context.max_episode_steps, rng)
        for batch in range(phase.batches_per_update):
            done = update * phase.batches_per_update + batch
            left = 1 - done / (phase.updates * phase.batches_per_update)
            rates = self._rates(done, left)
            for group, rate in zip(self._optimiser.param_groups, rates, strict=True):
                group["lr"] = rate
            actor = Actor(model.hierarchy(dict(self._high_level)), rng)
            data = _Steps.of(*stream.take(actor, phase.steps_per_batch), self._context.device)
            self._learn(data, left, rng)
            self._normalisers.fit(self._context.with_turns(data.obs), team.mean)
            if phase.std_ceiling is not None:
                phase.std_ceiling.apply(model, (done + 1) / phase.batches_per_update)
        total, episodes = team.sum(torch.tensor([sum(stream.returns, 0.0), len(stream.returns)]))
        return {
            "steps": phase.batches_per_update * len(data.obs) * team.size,
            "return": float(total / episodes),
            "termination_rate": float(data.decided.float().mean()),
            "least_usage": float(
                data.options.bincount(minlength=model.count).min() / len(data.obs)
            ),
        } | model.noise_figures()

    def _rates(self, done: int, left: float) -> tuple[float, float, float]:
        """Those of the options, the high-level policies and the critic, after `done` batches."""
        phase = self._phase
        thawed = done >= phase.frozen_batches  # Trained options wait for a new critic to catch up.
        options = phase.learning_rate * left * thawed
        return options, phase.high_level_learning_rate * left, phase.critic_learning_rate * left

    def _option_odds(
        self, obs: Tensor, task: Tensor, previous: Tensor, decided: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """P(ω | s, previous option) and log μ, each [N, K], and the logit of β, [N]."""
        model = self._model
        log_mu = model.high_level.rows(obs, task, dict(self._high_level)).log_softmax(1)
        running = previous.clamp_min(0)
        logit = model.ending_logit(obs, running)
        beta = decided.float() if logit is None else logit.sigmoid().masked_fill(previous < 0, 1.0)
        stay = nn.functional.one_hot(running, model.count)
        return torch.lerp(stay.float(), log_mu.exp(), beta[:, None]), log_mu, logit

    @torch.no_grad()
    def _targets(self, data: _Steps) -> Tensor:
        """Returns, then advantages and old log-probabilities of options and of actions: [N, 5]."""
        phase, chosen, last = self._phase, data.options[:, None], data.last
        mean, std = self._returns.get(1e-3)
        odds = self._option_odds(data.obs, data.task, data.previous, data.decided)[0]
        q_t = mean + std * self._critic(data.obs, data.task)
        v_t = (odds * q_t).sum(1)
        after, task = data.final_obs, data.task[last]
        next_odds = self._option_odds(after, task, data.options[last], ~last[last])[0]
        v_tp1 = v_t.roll(-1)
        v_tp1[last] = mean + std * (next_odds * self._critic(after, task)).sum(1)
        of_option = generalised_advantages(
            data.rewards, v_t, v_tp1, data.terminated, last, phase.discount, phase.gae_lambda
        )
        returns = of_option + v_t
        of_action = returns - q_t.gather(1, chosen)[:, 0]
        self._spread = of_action.std() + 1e-8
        advantages = torch.stack([of_option, of_action], 1)
        advantages = (advantages - advantages.mean(0)) / self._spread
        self._returns.add(returns[:, None], self._context.team.mean)
        mean, std = self._returns.get(1e-3)
        old_option = odds.gather(1, chosen).clamp_min(1e-12).log()
        old_action = self._model.action_log_prob(data.obs, data.actions, data.options)
        return torch.column_stack([(returns - mean) / std, advantages, old_option, old_action])

    def _loss(self, data: _Steps, rows: Tensor, targets: Tensor, left: float) -> Tensor:
        """`left` is the share of the phase still to come. The entropy bonuses fade with it."""
        phase, model = self._phase, self._model
        obs, task, options = data.obs[rows], data.task[rows], data.options[rows]
        returns, advantages, old = targets[rows].split([1, 2, 2], 1)
        odds, log_mu, logit = self._option_odds(obs, task, data.previous[rows], data.decided[rows])
        distribution = model.action_distribution(obs, options)
        log_probs = [
            odds.gather(1, options[:, None]).clamp_min(1e-12).log(),
            distribution.log_prob(model.from_env(data.actions[rows])),
        ]
        loss = -clipped_surrogate(torch.column_stack(log_probs) - old, advantages, phase.clip)
        loss += (self._critic(obs, task).gather(1, options[:, None]) - returns).square().mean()
        usage = log_mu.exp().mean(0)
        loss += phase.usage_bonus * usage @ usage.clamp_min(1e-12).log()
        loss += left * phase.choice_entropy * (log_mu.exp() * log_mu).sum(1).mean()
        if phase.action_entropy:
            loss -= left * phase.action_entropy * distribution.entropy().mean()
        if logit is not None:
            target = torch.full_like(logit, phase.termination_target)
            pull = nn.functional.binary_cross_entropy_with_logits(logit, target)
            loss += phase.termination_pull * pull
            if phase.deliberation_cost:  # The margin of Harb et al., on the advantages' scale.
                loss += phase.deliberation_cost / self._spread * logit.sigmoid().mean()
        if phase.hints is not None:
            loss += left * nn.functional.nll_loss(log_mu, task.new_tensor(phase.hints)[task])
        return loss

    def _learn(self, data: _Steps, left: float, rng: np.random.Generator) -> None:
        targets, team = self._targets(data), self._context.team
        orders = shuffles(len(targets), self._phase.epochs, rng, targets.device)
        parts = (rows for order in orders for rows in order.chunk(self._phase.minibatches))

        def loss(rows: Tensor) -> Tensor:
            return self._loss(data, rows, targets, left) / team.size

        descend(self._optimiser, loss, parts, 1.0, team.sum_gradients)

    def close(self) -> None:
        self._env.close()
