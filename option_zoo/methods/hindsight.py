"""Adapting to a changed goal task: value the frozen options with hindsight, and re-weigh them."""

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from option_zoo.base import Array, OptionZooError
from option_zoo.base.seeds import generator
from option_zoo.learning.action_values import ActionValues
from option_zoo.learning.denormals import flushing_denormals
from option_zoo.learning.hindsight import HindsightReplay, Strategy, relabel
from option_zoo.learning.normalisers import Normalisers
from option_zoo.learning.replay import Transitions
from option_zoo.learning.view import PolicyView
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.trials import Trials
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import Goals
from option_zoo.rollout.introspection import AnyEnv

# The least log-probability that counts against an option, so that evidence can still raise it.
LEAST_LOG_PRIOR = -6.0


class Hindsight(MethodSettings):
    """The new policy is the starting one times exp(the logit of Q / `temperature`).

    It stays as it is for the first `patience` updates, while the critic learns.
    """

    episodes_per_update: PositiveInt = 20
    strategy: Strategy = "future"
    copies: NonNegativeInt = 4
    hindsight_share: float = Field(0.5, ge=0, le=1)
    discount: float = Field(0.96, gt=0, lt=1)
    exploration: float = Field(0.3, ge=0, le=1)
    temperature: PositiveFloat = 0.02
    patience: NonNegativeInt = 10
    gradient_steps: PositiveInt = 80
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 1e-3
    critic_width: PositiveInt = 128
    capacity: PositiveInt = 1_000_000

    def _learner(self, policy: PolicyView, env: AnyEnv | None, seed: int) -> "_Learner":
        if env is None:
            raise OptionZooError(
                "The method 'hindsight' needs an environment's compute_reward, so it cannot learn "
                "from logs. Use adapt, or pass method='general'."
            )
        goals = Goals(env, "The method 'hindsight'", policy.config.architecture.observation)
        return _Learner(self, policy, goals, seed)


class _Learner:
    trials = Trials(every=10)

    def __init__(self, settings: Hindsight, policy: PolicyView, goals: Goals, seed: int) -> None:
        self.episodes_per_update = settings.episodes_per_update
        self.other_rewards: set[float] = set()  # The extremes of each batch.
        self._settings, self._goals, self._rng = settings, goals, generator(seed, 0, 1)
        self._start, self._updates = policy.model, 0
        self._critic = ActionValues(policy.model, settings.critic_width, settings.discount, seed)
        self._normalisers = Normalisers(self._critic.online.modules(), 0.01)
        self._replay = HindsightReplay(goals, settings.capacity)
        self._weights = {k: v.requires_grad_() for k, v in policy.high_level_weights().items()}
        trained = [*self._critic.online.parameters(), *self._weights.values()]
        self._optimiser = torch.optim.Adam(trained, settings.learning_rate, fused=True)

    def steer(self, observations: Array, logits: Array) -> Array:
        odds, share = np.exp(logits - logits.max(1, keepdims=True)), self._settings.exploration
        mixed = (1 - share) * odds / odds.sum(1, keepdims=True) + share / logits.shape[1]
        return np.log(mixed + 1e-30)

    @flushing_denormals()
    def update(self, policy: PolicyView, episodes: Episodes) -> dict[str, Tensor]:
        settings, critic, model = self._settings, self._critic, policy.model
        new = relabel(self._goals, episodes, settings.strategy, settings.copies, self._rng)
        actions = model.architecture.action.as_vector(episodes.actions)
        self._replay.add_relabelled(episodes, actions, new, np.ones(len(episodes)))
        critic.see_rewards(episodes.rewards, new.rewards)
        if new.rewards.size:
            self.other_rewards |= {new.rewards.min(), new.rewards.max()}
        count = settings.gradient_steps
        drawn = self._replay.sample(
            count * settings.batch_size, settings.hindsight_share, self._rng
        )
        self._updates += 1
        if self._updates <= max(1, settings.patience):
            self._normalisers.fit(drawn.obs)
        for i, part in enumerate(zip(*(each.chunk(count) for each in drawn), strict=True)):
            steps = Transitions(*part)
            critic.follow(0.05)
            targets = critic.targets(model, steps, critic.scaled(steps.rewards))
            loss = critic.loss(steps.obs, steps.actions, targets)
            if self._updates > settings.patience and i % 2:
                loss = loss + self._choice_loss(steps.obs)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
        return {name: value.detach().clone() for name, value in self._weights.items()}

    def _choice_loss(self, obs: Tensor) -> Tensor:
        start = self._start
        with torch.no_grad():
            values = self._critic.of_options(obs, start.likeliest_actions(start.sub_policy(obs)))
            prior = start.high_level(obs)[:, 0].log_softmax(1).clamp_min(LEAST_LOG_PRIOR)
            wanted = (prior + values / self._settings.temperature).softmax(1)
        logits = start.high_level.rows(
            obs, obs.new_zeros(len(obs), dtype=torch.long), self._weights
        )
        return cross_entropy(logits, wanted)
