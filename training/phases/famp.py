"""FAMP: options meta-learned for the return after a few updates of the high-level policy."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.base import Array, OptionZooError
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.learning.minibatches import clip_gradients
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch
from option_zoo.learning.model.networks import Weights
from option_zoo.methods import make_rule
from option_zoo.methods.gradient import objective
from option_zoo.methods.settings import Differentiable
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.introspection import spaces_of
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.config import Adaptation
from option_zoo.runtime.spec.spaces import entries_of

from ..base.family import Task
from ..base.trainer import Context, DeliberationCost, Phase, Trainer, draw_tasks, trains
from .clipped_steps import ClippedSteps


class FampPhase(Phase):
    kind: Literal["famp"] = "famp"
    tasks_per_update: PositiveInt = 16
    tasks_per_pass: PositiveInt | None = None
    inner_steps: PositiveInt = 2
    inner_method: str | None = None
    inner_settings: dict[str, Any] = Field(default_factory=dict)
    outer_episodes: PositiveInt | None = None
    learning_rate: PositiveFloat = 1e-3
    anneal: bool = False
    learn_step_size: bool = False
    step_size_learning_rate: PositiveFloat | None = None
    start_learning_rate: float = Field(0.0, ge=0, le=1)
    dice_lambda: float = Field(0.0, ge=0, le=1)
    max_gradient_norm: PositiveFloat | None = None
    outer_discount: float | None = Field(None, gt=0, le=1)
    outer_gae_lambda: float | None = Field(None, ge=0, le=1)
    clipped_epochs: NonNegativeInt = 0
    clipped_minibatch: PositiveInt = 4096
    clipped_learning_rate: PositiveFloat = 3e-4
    clipped_terminations: bool = True
    train_sub_policies: bool = Field(True, exclude_if=bool)
    deliberation_cost: DeliberationCost = 0
    second_order: bool = Field(True, exclude_if=bool)

    @property
    def uses_rule(self) -> bool:
        return self.inner_method is None

    def inner_rule(self, context: Context) -> Differentiable:
        named = [make_rule(Adaptation(method=self.inner_method))] if self.inner_method else []
        rules = named or [context.rule, *context.other_rules]
        rule = next(filter(None, (each.differentiable() for each in rules)), None)
        if rule is None:
            raise OptionZooError(
                "FAMP needs an inner step that it can differentiate. Set inner_method to "
                "'gradient', 'natural_gradient' or 'motion'."
            )
        return rule.replace(**self.inner_settings)

    def estimator(self, inner: Differentiable) -> Callable[[OptionsModel, Batch], Tensor]:
        own = {"discount": self.outer_discount, "gae_lambda": self.outer_gae_lambda}
        return inner.estimator(**{name: value for name, value in own.items() if value is not None})

    def check(self, context: Context) -> None:
        model = context.model
        self.inner_rule(context).check(model.architecture)
        if self.learn_step_size and not self.second_order:
            raise OptionZooError("Step sizes are learned through the inner step: set second_order.")
        if model.termination is None and (
            model.architecture.sub_policy.frozen or not self.train_sub_policies
        ):
            raise OptionZooError(
                "With fixed sub-policies and durations, FAMP has nothing to learn."
            )


def meta_objective(
    model: OptionsModel,
    rule: Differentiable,
    rates: Mapping[str, Tensor | float],
    sample: Callable[[Weights, bool], Batch],
    tasks: int,
    inner_steps: int,
    dice_lambda: float,
    outer_advantages: Callable[[Batch], Tensor],
    second_order: bool = True,
) -> Tensor:
    """Equation 5 of the paper, summed over tasks: its gradient is the meta-gradient.

    `sample(high_level, is_last)` runs each task's high-level policy on that task. Without the
    `second_order` term, the adapted policies count as constants.
    """
    start = model.high_level.weights()
    high_level = {name: value.detach().repeat_interleave(tasks, 0) for name, value in start.items()}
    for _ in range(inner_steps):
        batch = sample(high_level, False)
        through = dice_lambda if second_order else None
        high_level = rule.step(model, high_level, batch, rates, through)
        if not second_order:
            high_level = {name: value.detach() for name, value in high_level.items()}
    batch = sample(high_level, True)
    return objective(model, high_level, batch, outer_advantages(batch), dice_lambda)


class _Pass(NamedTuple):
    """What is kept of some tasks once their gradient is in."""

    outer: Batch
    advantages: Tensor
    adapted: Weights
    totals: Tensor  # For the log.


class _Sampler:
    """`meta_objective`'s `sample` for some tasks. It keeps the batches, and the latest weights."""

    def __init__(
        self,
        phase: FampPhase,
        context: Context,
        tasks: list[Task],
        inner_episodes: int,
        rng: np.random.Generator,
    ) -> None:
        self._phase, self._context, self._tasks, self._rng = phase, context, tasks, rng
        self._counts = inner_episodes, phase.outer_episodes or inner_episodes
        self._collectors: dict[int, Collector] = {}
        self.batches: list[Batch] = []
        self.latest: Weights = {}

    def __call__(self, high_level: Weights, is_last: bool) -> Batch:
        context, count = self._context, self._counts[is_last]
        slots = np.arange(len(self._tasks)).repeat(count)
        if count not in self._collectors:
            env = context.family.make_vector(
                [self._tasks[i] for i in slots], **self._phase.env_kwargs
            )
            self._collectors[count] = Collector(env, context.max_episode_steps)
        self.latest = {
            name: high_level[name].detach() for name in context.model.high_level.weights()
        }
        actor = Actor(context.model.hierarchy(self.latest), self._rng)
        seeds = draw_seeds(self._rng, len(slots))
        episodes = self._collectors[count].collect(actor, seeds, slots)
        self.batches.append(Batch.of(episodes, slots, device=context.device))
        return self.batches[-1]

    def close(self) -> None:
        for collector in self._collectors.values():
            collector.env.close()


@trains(FampPhase)
class Famp(Trainer):
    """Algorithm 1 of the paper. The inner step is the rule that `adapt` will use."""

    def __init__(self, phase: FampPhase, context: Context, seed: int) -> None:
        super().__init__(phase, context, seed)
        self._tasks = phase.select(context.tasks)
        self._layout = context.model.architecture
        with context.family.make(self._tasks[0], **phase.env_kwargs) as env:
            context.model.redesign(self._layout.finding(entries_of(spaces_of(env)[0])))
        self._rule = phase.inner_rule(context)
        rates = self._rule.rates(context.model.high_level.weights())
        self._log_rates = nn.ParameterDict({k: torch.tensor(v).log() for k, v in rates.items()})
        self._log_rates.to(context.device).requires_grad_(phase.learn_step_size)
        own = context.model.option_parameters()
        self._held = [
            v for k, v in own.items() if not (phase.train_sub_policies or "termination" in k)
        ]
        self._options = [v for v in own.values() if not any(v is each for each in self._held)]
        for each in self._held:
            each.requires_grad_(False)
        self._clipped_optimiser = torch.optim.Adam(self._options)
        groups: list[Any] = [self._options, self._log_rates.parameters()]
        self._optimiser = torch.optim.Adam([{"params": group} for group in groups])
        self.carried = {"rates": self._log_rates, "adam": self._optimiser}
        self.carried["clipped.adam"] = self._clipped_optimiser

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        """A pass has its own random stream, so it gives the same result in any process."""
        phase, team, rng = self._phase, self._context.team, generator(*seed)
        tasks = draw_tasks(rng, len(self._tasks), phase.tasks_per_update)
        size = phase.tasks_per_pass or math.ceil(len(tasks) / team.size)
        starts = range(0, len(tasks), size)
        self._optimiser.zero_grad()
        passes = {
            index: self._backward(tasks[start : start + size], generator(*seed, start))
            for index, start in list(enumerate(starts))[team.rank :: team.size]
        }

        def gathered(part: Callable[[_Pass], Tensor]) -> list[Tensor]:
            return team.gather({i: part(each) for i, each in passes.items()}, len(starts))

        team.sum_gradients([*self._options, *self._log_rates.values()])
        norm = clip_gradients(self._options, phase.max_gradient_norm)
        left = 1 - update / phase.updates if phase.anneal else 1
        rates = (phase.learning_rate, phase.step_size_learning_rate or phase.learning_rate)
        for group, rate in zip(self._optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * left
        clipped = None
        if phase.clipped_epochs:
            outer = {index: each.outer for index, each in passes.items()}
            advantages = gathered(lambda each: each.advantages)
            clipped = ClippedSteps(self._context, outer, advantages, phase.clipped_terminations)
        self._optimiser.step()
        if clipped is not None:
            self._clipped_optimiser.param_groups[0]["lr"] = phase.clipped_learning_rate * left
            clipped.take(
                self._clipped_optimiser, phase.clipped_epochs, phase.clipped_minibatch, rng
            )
        self._publish_rates()
        # The starting policy moves toward the mean adapted one (Reptile; Nichol et al., 2018).
        for name, start in self._context.model.high_level.weights().items():
            adapted = torch.cat(gathered(lambda each: each.adapted[name])).to(start)  # noqa: B023
            start.data.lerp_(adapted.view(-1, *start.shape[1:]).mean(0), phase.start_learning_rate)
        steps, episodes, after, first, before, outer_steps, decisions = sum(
            gathered(lambda each: each.totals), torch.zeros(7)
        ).tolist()
        return {
            "steps": int(steps),
            "return": after / episodes,
            "return_before": before / first,
            "termination_rate": decisions / outer_steps,
            "gradient_norm": norm,
        }

    def _backward(self, tasks: Array, rng: np.random.Generator) -> _Pass:
        """Add these tasks' share of the meta-gradient."""
        phase, context = self._phase, self._context
        estimate = phase.estimator(self._rule)
        advantages: list[Tensor] = []

        def outer_advantages(batch: Batch) -> Tensor:
            costs = phase.deliberation_cost * batch.episodes.decided
            charged = replace(batch.episodes, rewards=batch.episodes.rewards - costs)
            advantages.append(estimate(context.model, replace(batch, episodes=charged)))
            return advantages[0]

        rates = {name: value.exp() for name, value in self._log_rates.items()}
        kwargs = [self._tasks[i] for i in tasks]
        with closing(
            _Sampler(phase, context, kwargs, self._rule.episodes_per_update, rng)
        ) as sample:
            value = meta_objective(
                context.model,
                self._rule,
                rates,
                sample,
                len(tasks),
                phase.inner_steps,
                phase.dice_lambda,
                outer_advantages,
                phase.second_order,
            )
        (-value / phase.tasks_per_update).backward()
        first, last = sample.batches[0].episodes, sample.batches[-1].episodes
        totals = [sum(len(each.obs) for each in sample.batches), len(last), last.returns().sum()]
        totals += [len(first), first.returns().sum(), len(last.decided), last.decided.sum()]
        return _Pass(sample.batches[-1], advantages[0], sample.latest, torch.tensor(totals))

    def close(self) -> None:
        self._model.redesign(self._layout)
        for each in self._held:
            each.requires_grad_(True)

    def _publish_rates(self) -> None:
        phase, rule = self._phase, self._context.rule.differentiable()
        overridden = phase.inner_settings.keys() & {"step_size", *self._log_rates}
        own = phase.inner_method is None and not overridden
        if phase.learn_step_size and own and rule is not None:
            rates = {name: float(value.detach().exp()) for name, value in self._log_rates.items()}
            self._context.rule = rule.with_rates(rates)
