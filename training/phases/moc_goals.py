"""MOC-HER for options that each have a goal of their own, such as to grasp or to let go.

Options follow one another at random, so each starts where the others leave off. Every step teaches
every option, under its own reward, and most are replayed with a goal that hindsight makes right.
"""

from itertools import cycle, islice
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from option_zoo.base import OptionZooError
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.replay import Replay, Transitions
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.features import Select
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.terminations import Learned

from ..base.trainer import Context, trains
from .goal_tasks import refuse_team
from .off_policy import OffPolicy, ReplayPhase
from .option_goals import OptionGoal, aimed_at


class MocGoalsPhase(ReplayPhase):
    kind: Literal["moc_goals"] = "moc_goals"
    goals: tuple[OptionGoal, ...] = Field(min_length=1)
    hindsight_field: str | None = None
    hindsight_share: float = Field(0.5, ge=0, le=1)
    horizon: PositiveInt = 15
    discount: float = Field(0.9, gt=0, lt=1)
    critic_fields: tuple[str, ...] = ()
    least_termination: float = Field(0.005, ge=0, lt=1)

    def check(self, context: Context) -> None:
        super().check(context)
        refuse_team(context)
        layout = context.model.architecture
        times, ending = layout.sub_policy.once()[1], layout.termination.network
        if layout.sub_policy.frozen or layout.recalled or context.symmetry is not None:
            raise OptionZooError(
                "moc_goals cannot train imported options, a symmetry, or inputs with a memory."
            )
        if ending is None or ending.once()[1] != times:
            raise OptionZooError(
                "moc_goals needs learned terminations, repeated as often as the sub-policies are."
            )
        if len(self.goals) * times != layout.count:
            raise OptionZooError(f"goals must give {layout.count // times} goals, one a skill.")
        context.check_fields(*self.critic_fields, label="critic field")
        for each in (each for goal in self.goals for each in goal.conditions):
            context.check_fields(each.field, each.at or each.field)
            each.check(layout.observation)
        if (name := self.hindsight_field) is not None and not aimed_at(self.goals, name):
            raise OptionZooError(f"The hindsight_field {name!r} must be some condition's at.")


def _skills(model: OptionsModel, critic_fields: tuple[str, ...]) -> OptionsModel:
    """A copy with each skill once, under a uniform choice whose inputs only the critic needs."""
    layout, tensors = model.architecture, model.hierarchy().option_tensors()
    sub_policy, times = layout.sub_policy.once()
    assert layout.termination.network is not None
    layout = layout.replace(
        option_names=layout.option_names[: layout.count // times],
        sub_policy=sub_policy,
        termination=Learned(logit=layout.termination.network.once()[0]),
        high_level=Mlp(
            inputs=[Select(fields=critic_fields)] if critic_fields else sub_policy.inputs
        ),
    )
    tensors["log_std"] = tensors["log_std"][: layout.count]
    return OptionsModel(Hierarchy.new(layout, tensors))


@trains(MocGoalsPhase)
class MocGoals(OffPolicy):
    _phase: MocGoalsPhase

    def __init__(self, phase: MocGoalsPhase, context: Context, seed: int) -> None:
        self._replay, skills = Replay(phase.capacity), _skills(context.model, phase.critic_fields)
        super().__init__(phase, context, seed, skills.to(context.device), self._replay)
        tasks = islice(cycle(phase.select(context.tasks)), phase.episodes_per_update)
        env = context.family.make_vector(list(tasks), **phase.env_kwargs)
        self._collector = Collector(env, context.max_episode_steps)

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, rng = self._phase, generator(*seed)
        explorer: Any = self._explorer(update, rng, phase.horizon)
        episodes = self._collector.collect(explorer, draw_seeds(rng, phase.episodes_per_update))
        actions = self._model.architecture.action.as_vector(episodes.actions)
        left = (episodes.per_step(episodes.lengths) - episodes.time).astype(np.int32)
        self._replay.add(episodes, actions, np.ones(len(episodes)), left=left)
        self._learn(self._sample(rng), update)
        for name in ("sub_policy", "termination"):
            weights = self._model.get_submodule(name).state_dict()
            self._context.model.get_submodule(name).load_state_dict(weights)
        paid = self._pay(torch.from_numpy(episodes.next_observations)).numpy()
        return {
            "steps": len(paid),
            "return": float(paid[range(len(paid)), episodes.options].sum() / len(episodes)),
            "termination_rate": float(episodes.decided.mean()),
        }

    def _sample(self, rng: np.random.Generator) -> Transitions:
        """In hindsight, the field is what would have met a condition within `horizon` steps."""
        phase, data, count = self._phase, self._replay.columns, self._sample_size
        steps = self._replay.transitions(rows := self._replay.draw(count, rng))
        if phase.hindsight_field is None:
            return steps
        ahead = 1 + rng.integers(np.minimum(data["left"][rows], phase.horizon))
        later = torch.from_numpy(data["obs"][rows + ahead])
        conditions = aimed_at(phase.goals, phase.hindsight_field)
        errors = torch.stack([each.error(self._spec, later) for each in conditions])
        columns = self._spec.columns(phase.hindsight_field)
        aims = later[:, columns] + errors[rng.integers(len(errors), size=count), range(count)]
        changed = torch.from_numpy(rng.random((count, 1)) < phase.hindsight_share)
        for obs in (steps.obs, steps.next_obs):
            obs[:, columns] = torch.where(changed, aims, obs[:, columns])
        return steps

    def _pay(self, obs: Tensor) -> Tensor:
        return torch.stack([goal.reward(self._spec, obs) for goal in self._phase.goals], 1)

    def _rewards(self, steps: Transitions, update: int) -> Tensor:
        return self._pay(steps.next_obs)

    def _targets(self, steps: Transitions) -> Tensor:
        """Each skill is valued as if it never ended."""
        onward = self._critic.onward(self._model, steps.next_obs) * ~steps.terminated[:, None]
        return torch.lerp(steps.rewards, onward, self._phase.discount)

    def _model_loss(self, steps: Transitions, some: slice) -> Tensor:
        phase, (values, costs) = self._phase, self._own_actions(steps.obs[some])
        done = torch.stack([goal.reached(self._spec, steps.next_obs) for goal in phase.goals], 1)
        ending: Any = self._model.ending_logit(steps.next_obs)
        wanted = done.float().clamp_min(phase.least_termination)
        return (costs - values).mean() + binary_cross_entropy_with_logits(ending, wanted)

    def close(self) -> None:
        self._collector.env.close()
