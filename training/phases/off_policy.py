"""What the trainers that learn from a replay buffer share: deterministic policy gradients."""

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.base import OptionZooError
from option_zoo.learning.action_values import ActionValues
from option_zoo.learning.denormals import flushing_denormals
from option_zoo.learning.minibatches import stop_if_diverged
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.normalisers import Normalisers
from option_zoo.learning.replay import Replay, Transitions
from option_zoo.runtime.actor import Actor

from ..base.trainer import Context, Phase, Trainer
from .noisy_actor import NoisyActor


class ReplayPhase(Phase):
    episodes_per_update: PositiveInt = 20
    least_std: PositiveFloat = 0.01
    hindsight_share: float = Field(0.8, ge=0, le=1)
    capacity: PositiveInt = 1_100_000
    random_updates: NonNegativeInt = 5
    normaliser_updates: PositiveInt = 60
    rounds: PositiveInt = 125
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 1e-3
    anneal_share: float = Field(0.4, gt=0, le=1)
    discount: float = Field(0.96, gt=0, lt=1)
    target_rate: float = Field(0.05, gt=0, le=1)
    critic_width: PositiveInt = 128
    action_cost: NonNegativeFloat = 0.02
    noise: NonNegativeFloat = 0.3
    random_share: float = Field(0.15, ge=0, le=1)

    def check(self, context: Context) -> None:
        space = context.model.architecture.action
        if space.choices or not space.bounded().all():
            raise OptionZooError(f"{self.kind} needs a bounded Box of actions, not {space}.")
        super().check(context)


class OffPolicy(Trainer):
    """Trains `model`, all but its actions' noise. Subclasses give `_targets` and `_model_loss`."""

    def __init__(
        self, phase: ReplayPhase, context: Context, seed: int, model: OptionsModel, replay: Replay
    ) -> None:
        super().__init__(phase, context, seed)
        self._model, self._spec = model, model.architecture.observation
        self._critic = ActionValues(model, phase.critic_width, phase.discount, seed)
        networks = [*model.modules(), *self._critic.online.modules()]
        self._normalisers = Normalisers(networks, phase.least_std)
        self._own = nn.ModuleList([self._critic, self._normalisers]).to(context.device)
        self._trained = [p for name, p in model.named_parameters() if name != "log_std"]
        self._optimisers = {
            "critic": context.adam(self._critic.online.parameters()),
            "model": context.adam(self._trained),
        }
        self.carried = {f"{name}.adam": each for name, each in self._optimisers.items()}
        self.carried |= {"own": self._own, "replay": replay}
        self._sample_size = 2 * phase.rounds * phase.batch_size

    def _explorer(self, update: int, rng: np.random.Generator, horizon: int = 0) -> NoisyActor:
        phase, actor = self._phase, Actor(self._model.hierarchy(), rng)
        random_share = 1.0 if update < phase.random_updates else phase.random_share
        return NoisyActor(actor, phase.noise, random_share, rng, horizon)

    def _learn(self, drawn: Transitions, update: int) -> None:
        """From `_sample_size` steps."""
        phase, drawn = self._phase, Transitions(*(x.to(self._context.device) for x in drawn))
        if update < phase.normaliser_updates:
            self._normalisers.fit(self._context.with_turns(drawn.obs))
        left = min(1, (1 - update / phase.updates) / phase.anneal_share)
        for optimiser in self._optimisers.values():
            optimiser.param_groups[0]["lr"] = phase.learning_rate * (0.05 + 0.95 * left)
        drawn = drawn._replace(rewards=self._rewards(drawn, update))
        if update + 1 >= phase.random_updates:
            with flushing_denormals():
                for part in zip(*(each.chunk(phase.rounds) for each in drawn), strict=True):
                    self._round(Transitions(*part))
            stop_if_diverged(torch.stack([each.detach().sum() for each in self._trained]))

    def _round(self, steps: Transitions) -> None:
        """Two steps of the critic, then one of everything else."""
        critic, size = self._critic, self._phase.batch_size
        critic.follow(self._phase.target_rate)
        targets = self._targets(steps)
        for half in (slice(size), slice(size, None)):
            self._descend(
                "critic", critic.loss(steps.obs[half], steps.actions[half], targets[half])
            )
        self._descend("model", self._model_loss(steps, slice(max(1, 3 * size // 4))))

    def _descend(self, name: str, loss: Tensor) -> None:
        optimiser = self._optimisers[name]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    def _own_actions(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The critic's logit for each option's action, and that action's cost, each [N, K]."""
        actions = (outputs := self._model.sub_policy(obs)).tanh()
        costs = (self._phase.action_cost * actions.square() + 1e-3 * outputs.square()).mean(2)
        return self._critic.of_options(obs, actions), costs

    def _rewards(self, steps: Transitions, update: int) -> Tensor:
        """On the critic's scale, from 0 to 1."""
        raise NotImplementedError

    def _targets(self, steps: Transitions) -> Tensor:
        """The critic's, [N, K]."""
        raise NotImplementedError

    def _model_loss(self, steps: Transitions, some: slice) -> Tensor:
        """`some` are as many rows as are worth taking through the critic."""
        raise NotImplementedError
