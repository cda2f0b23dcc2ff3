"""MOC-HER with a replay buffer, for tasks in which the goal is an object that seldom moves.

Every step still teaches every option, in proportion to p(ω | s, previous option). But the
gradient is the deterministic one, through a critic of actions, in place of a likelihood ratio.
"""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from option_zoo.base import Array, OptionZooError, Schema
from option_zoo.base.seeds import generator
from option_zoo.learning.action_values import ActionValues
from option_zoo.learning.denormals import flushing_denormals
from option_zoo.learning.hindsight import HindsightReplay
from option_zoo.learning.minibatches import stop_if_diverged
from option_zoo.learning.normalisers import Normalisers
from option_zoo.learning.replay import Transitions
from option_zoo.maths.option_critic import arrival
from option_zoo.methods.hindsight import LEAST_LOG_PRIOR
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor

from ..base.trainer import Context, Trainer, trains
from .goal_tasks import GoalPhase, GoalTasks, episode_figures
from .noisy_actor import NoisyActor


class Approach(Schema):
    """An extra reward, 1 − min(|a − b| / distance, 1), whose share fades to 0 over `updates`."""

    fields: tuple[str, str]
    distance: PositiveFloat
    share: float = Field(0.5, gt=0, le=1)
    updates: PositiveInt


class Emphasis(Schema):
    """Episodes in which a field moves `distance` from its start, `along` a direction if one is
    given, are replayed more often: `weight` is added to their 1.
    """

    field: str
    distance: PositiveFloat
    along: tuple[float, ...] = ()
    weight: PositiveFloat


class MocReplayPhase(GoalPhase):
    kind: Literal["moc_replay"] = "moc_replay"
    episodes_per_update: PositiveInt = 20
    copies: NonNegativeInt = 8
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
    eta: float = Field(1.0, ge=0, le=1)
    temperature: PositiveFloat = 0.1
    action_cost: NonNegativeFloat = 0.02
    noise: NonNegativeFloat = 0.3
    random_share: float = Field(0.15, ge=0, le=1)
    approach: Approach | None = None
    emphasis: tuple[Emphasis, ...] = ()

    def check(self, context: Context) -> None:
        space, fields = (
            context.model.architecture.action,
            context.model.architecture.observation.fields,
        )
        if space.choices or not space.bounded().all():
            raise OptionZooError(f"moc_replay needs a bounded Box of actions, not {space}.")
        pair = self.approach.fields if self.approach else ()
        context.check_fields(*pair, *(each.field for each in self.emphasis))
        if len({fields[name].size for name in pair}) > 1:
            raise OptionZooError(f"approach needs two fields of one size, unlike {pair}.")
        for each in self.emphasis:
            if len(each.along) not in (0, size := fields[each.field].size):
                raise OptionZooError(f"along needs {size} values, as {each.field!r} has.")
        super().check(context)


@trains(MocReplayPhase)
class MocReplay(Trainer):
    def __init__(self, phase: MocReplayPhase, context: Context, seed: int) -> None:
        super().__init__(phase, context, seed)
        self._spec, self._tasks = context.model.architecture.observation, GoalTasks(phase, context)
        self._replay = HindsightReplay(self._tasks.goals, phase.capacity)
        self._critic = ActionValues(context.model, phase.critic_width, phase.discount, seed)
        networks = [*context.model.modules(), *self._critic.online.modules()]
        self._normalisers = Normalisers(networks, phase.least_std)
        self._own = nn.ModuleList([self._critic, self._normalisers])
        self._own.register_buffer(
            "usage", torch.full((context.model.count,), 1 / context.model.count)
        )
        self._own.to(context.device)
        self._trained = [p for name, p in context.model.named_parameters() if name != "log_std"]
        self._optimisers = {
            "critic": context.adam(self._critic.online.parameters()),
            "model": context.adam(self._trained),
        }
        self.carried = {f"{name}.adam": each for name, each in self._optimisers.items()}
        self.carried |= {"own": self._own, "replay": self._replay}

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, model, rng = self._phase, self._model, generator(*seed)
        random_share = 1.0 if update < phase.random_updates else phase.random_share
        explorer: Any = NoisyActor(Actor(model.hierarchy(), rng), phase.noise, random_share, rng)
        episodes, new = self._tasks.collect(explorer, rng)
        actions = model.architecture.action.as_vector(episodes.actions)
        self._replay.add_relabelled(episodes, actions, new, self._weigh(episodes))
        self._critic.see_rewards(episodes.rewards, new.rewards)
        drawn = self._replay.sample(2 * phase.rounds * phase.batch_size, phase.hindsight_share, rng)
        drawn = Transitions(*(each.to(self._context.device) for each in drawn))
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
        return episode_figures(episodes, model.count)

    def _weigh(self, episodes: Episodes) -> Array:
        weights, starts = np.ones(len(episodes)), np.flatnonzero(episodes.first)
        for each in self._phase.emphasis:
            x = episodes.observations[:, self._spec.columns(each.field)]
            moved = x - episodes.per_step(x[starts])
            distance = moved @ each.along if each.along else np.linalg.norm(moved, axis=1)
            weights += each.weight * (np.maximum.reduceat(distance, starts) > each.distance)
        return weights

    def _rewards(self, steps: Transitions, update: int) -> Tensor:
        """On the critic's scale, from 0 to 1."""
        rewards, approach = self._critic.scaled(steps.rewards), self._phase.approach
        if approach is None or update >= approach.updates:
            return rewards
        a, b = (steps.next_obs[:, self._spec.columns(name)] for name in approach.fields)
        nearness = 1 - ((a - b).norm(dim=1) / approach.distance).clamp(max=1)
        return torch.lerp(rewards, nearness, approach.share * (1 - update / approach.updates))

    def _round(self, steps: Transitions) -> None:
        """Two steps of the critic, then one of everything else."""
        critic, size = self._critic, self._phase.batch_size
        critic.follow(self._phase.target_rate)
        targets = critic.targets(self._model, steps, steps.rewards)
        for half in (slice(size), slice(size, None)):
            self._descend(
                "critic", critic.loss(steps.obs[half], steps.actions[half], targets[half])
            )
        some = slice(max(1, 3 * size // 4))
        self._descend("model", self._model_loss(steps.obs[some], steps.previous[some]))

    def _descend(self, name: str, loss: Tensor) -> None:
        optimiser = self._optimisers[name]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    def _model_loss(self, obs: Tensor, previous: Tensor) -> Tensor:
        phase, model, usage = self._phase, self._model, self._own.get_buffer("usage")
        outputs, logits = model.sub_policy(obs), model.high_level(obs)[:, 0]
        actions = outputs.tanh()
        values = self._critic.of_options(obs, actions)
        ending = model.ending_logit(obs)
        with torch.no_grad():
            log_mu = logits.log_softmax(1)
            beta = model.termination_probability(obs) if ending is None else ending.sigmoid()
            odds = arrival(
                beta.gather(1, previous.clamp_min(0)[:, None])[:, 0], log_mu.exp(), previous
            )
            weights = phase.eta * odds + (1 - phase.eta) / model.count
            usage.lerp_(log_mu.exp().mean(0), 0.2)
            # μ's own term lets an option keep the states that it has, and so become a specialist.
            # The last term hands states to an option that has few.
            merit = values / phase.temperature + log_mu.clamp_min(LEAST_LOG_PRIOR)
            merit -= (model.count * usage).clamp_min(1e-6).log()
            wanted = merit.softmax(1)
        costs = (phase.action_cost * actions.square() + 1e-3 * outputs.square()).mean(2)
        loss = (weights * (costs - values)).sum(1).mean() + cross_entropy(logits, wanted)
        if ending is not None:
            regret = (wanted * merit).sum(1, keepdim=True) - merit
            loss = loss + binary_cross_entropy_with_logits(ending, (regret - 1).sigmoid())
        return loss

    def close(self) -> None:
        self._tasks.close()
