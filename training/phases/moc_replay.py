"""MOC-HER with a replay buffer, for tasks in which the goal is an object that seldom moves.

Every step still teaches every option, in proportion to p(ω | s, previous option). But the
gradient is the deterministic one, through a critic of actions, in place of a likelihood ratio.
"""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from option_zoo.base import Array, OptionZooError, Schema
from option_zoo.base.seeds import generator
from option_zoo.learning.hindsight import HindsightReplay
from option_zoo.learning.maths.option_critic import arrival
from option_zoo.learning.replay import Transitions
from option_zoo.rollout.episodes import Episodes

from ..base.trainer import Context, trains
from .goal_tasks import GoalPhase, GoalTasks, episode_figures
from .off_policy import OffPolicy, ReplayPhase

# The least log-probability that counts against an option, so that evidence can still raise it.
LEAST_LOG_PRIOR = -6.0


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


class MocReplayPhase(ReplayPhase, GoalPhase):
    kind: Literal["moc_replay"] = "moc_replay"
    copies: NonNegativeInt = 8
    eta: float = Field(1.0, ge=0, le=1)
    temperature: PositiveFloat = 0.1
    approach: Approach | None = None
    emphasis: tuple[Emphasis, ...] = ()

    def check(self, context: Context) -> None:
        fields = context.model.architecture.observation.fields
        pair = self.approach.fields if self.approach else ()
        context.check_fields(*pair, *(each.field for each in self.emphasis))
        if len({fields[name].size for name in pair}) > 1:
            raise OptionZooError(f"approach needs two fields of one size, unlike {pair}.")
        for each in self.emphasis:
            if len(each.along) not in (0, size := fields[each.field].size):
                raise OptionZooError(f"along needs {size} values, as {each.field!r} has.")
        super().check(context)


@trains(MocReplayPhase)
class MocReplay(OffPolicy):
    def __init__(self, phase: MocReplayPhase, context: Context, seed: int) -> None:
        self._tasks, count = GoalTasks(phase, context), context.model.count
        self._replay = HindsightReplay(self._tasks.goals, phase.capacity)
        super().__init__(phase, context, seed, context.model, self._replay)
        self._own.register_buffer("usage", torch.full((count,), 1 / count, device=context.device))

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, model, rng = self._phase, self._model, generator(*seed)
        explorer: Any = self._explorer(update, rng)
        episodes, new = self._tasks.collect(explorer, rng)
        actions = model.architecture.action.as_vector(episodes.actions)
        self._replay.add_relabelled(episodes, actions, new, self._weigh(episodes))
        self._critic.see_rewards(episodes.rewards, new.rewards)
        self._learn(self._replay.sample(self._sample_size, phase.hindsight_share, rng), update)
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
        rewards, approach = self._critic.scaled(steps.rewards), self._phase.approach
        if approach is None or update >= approach.updates:
            return rewards
        a, b = (steps.next_obs[:, self._spec.columns(name)] for name in approach.fields)
        nearness = 1 - ((a - b).norm(dim=1) / approach.distance).clamp(max=1)
        return torch.lerp(rewards, nearness, approach.share * (1 - update / approach.updates))

    def _targets(self, steps: Transitions) -> Tensor:
        return self._critic.targets(self._model, steps, steps.rewards)

    def _model_loss(self, steps: Transitions, some: slice) -> Tensor:
        phase, model, usage = self._phase, self._model, self._own.get_buffer("usage")
        obs, previous = steps.obs[some], steps.previous[some]
        (values, costs), logits = self._own_actions(obs), model.high_level(obs)[:, 0]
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
        loss = (weights * (costs - values)).sum(1).mean() + cross_entropy(logits, wanted)
        if ending is not None:
            regret = (wanted * merit).sum(1, keepdim=True) - merit
            if phase.deliberation_cost:
                margin = self._critic.in_logits(phase.deliberation_cost, values.detach())
                regret = regret - margin / phase.temperature
            loss = loss + binary_cross_entropy_with_logits(ending, (regret - 1).sigmoid())
        return loss

    def close(self) -> None:
        self._tasks.close()
