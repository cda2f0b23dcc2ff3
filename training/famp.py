"""FAMP: options meta-learned for the return after a few updates of the high-level policy."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.determinism import draw_seeds, generator
from option_zoo.errors import OptionZooError
from option_zoo.methods import make_rule
from option_zoo.methods.gradient import objective
from option_zoo.methods.likelihood import Batch
from option_zoo.methods.rule import Rule
from option_zoo.model.actor import Actor
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Weights
from option_zoo.rollout import Collector
from option_zoo.storage.config import Adaptation

from .clipped_steps import ClippedSteps
from .trainer import Phase, Workshop, adam_state, clip_gradients, load_adam_state, prefixed, section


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

    def inner_rule(self, shop: Workshop) -> Rule:
        rule = make_rule(Adaptation(method=self.inner_method)) if self.inner_method else shop.rule
        if not isinstance(rule, Rule):
            raise OptionZooError(
                "FAMP needs an inner step that it can differentiate. Set inner_method to "
                "'gradient' or 'natural_gradient'."
            )
        return rule.replace(**self.inner_settings)

    def check(self, shop: Workshop) -> None:
        self.inner_rule(shop).check(shop.model)


def meta_objective(
    model: OptionsModel,
    rule: Rule,
    rates: Mapping[str, Tensor | float],
    sample: Callable[[Weights, bool], Batch],
    tasks: int,
    inner_steps: int,
    dice_lambda: float,
    outer_advantages: Callable[[Batch], Tensor],
) -> Tensor:
    """Equation 5 of the paper, summed over tasks: its gradient is the meta-gradient.

    `sample(high_level, is_last)` runs each task's high-level policy on that task.
    """
    start = model.high_level.weights()
    high_level = {name: value.detach().repeat_interleave(tasks, 0) for name, value in start.items()}
    for _ in range(inner_steps):
        high_level = rule.step(model, high_level, sample(high_level, False), rates, dice_lambda)
    batch = sample(high_level, True)
    return objective(model, high_level, batch, outer_advantages(batch), dice_lambda)


class Famp:
    """Algorithm 1 of the paper. The inner step is the rule that `adapt` will use."""

    def __init__(self, phase: FampPhase, shop: Workshop, seed: int) -> None:
        self._phase, self._shop, self._tasks = phase, shop, phase.select(shop.tasks)
        self._rule = phase.inner_rule(shop)
        rates = self._rule.rates(shop.model.high_level.weights())
        self._log_rates = nn.ParameterDict({k: torch.tensor(v).log() for k, v in rates.items()})
        self._log_rates.requires_grad_(phase.learn_step_size)
        self._options = list(shop.model.option_parameters().values())
        self._clipped_optimiser = torch.optim.Adam(self._options)
        groups: list[Any] = [self._options, self._log_rates.parameters()]
        self._optimiser = torch.optim.Adam([{"params": group} for group in groups])

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, rng = self._phase, generator(*seed)
        # Every task is drawn once before any is drawn twice.
        tasks = np.resize(rng.permutation(len(self._tasks)), phase.tasks_per_update)
        size = phase.tasks_per_pass or len(tasks)
        self._optimiser.zero_grad()
        passes = [
            self._backward(tasks[start : start + size], generator(*seed, start))
            for start in range(0, len(tasks), size)
        ]
        norm = clip_gradients(self._options, phase.max_gradient_norm)
        left = 1 - update / phase.updates if phase.anneal else 1
        rates = (phase.learning_rate, phase.step_size_learning_rate or phase.learning_rate)
        for group, rate in zip(self._optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * left
        outer = [each["outer"] for each in passes]
        clipped = ClippedSteps(self._shop.model, outer) if phase.clipped_epochs else None
        self._optimiser.step()
        if clipped is not None:
            self._clipped_optimiser.param_groups[0]["lr"] = phase.clipped_learning_rate * left
            clipped.take(
                self._clipped_optimiser, phase.clipped_epochs, phase.clipped_minibatch, rng
            )
        self._publish_rates()
        self._move_start([each["adapted"] for each in passes])
        return {
            "steps": sum(each["steps"] for each in passes),
            **{
                name: float(np.concatenate([each[name] for each in passes]).mean())
                for name in ("return", "return_before", "termination_rate")
            },
            "gradient_norm": norm,
        }

    def _backward(self, tasks: Any, rng: np.random.Generator) -> dict[str, Any]:
        """Add these tasks' share of the meta-gradient."""
        phase, shop = self._phase, self._shop
        inner = self._rule.episodes_per_update
        collectors: dict[int, Collector] = {}
        rounds = []
        outer: list[Any] = []
        adapted: dict[str, Tensor] = {}

        def sample(high_level: Weights, is_last: bool) -> Batch:
            adapted.update(high_level)
            count = (phase.outer_episodes or inner) if is_last else inner
            slots = np.arange(len(tasks)).repeat(count)
            if count not in collectors:
                kwargs = [self._tasks[i] for i in tasks[slots]]
                env = shop.family.make_vector(kwargs, **phase.env_kwargs)
                collectors[count] = Collector(env, shop.max_episode_steps)
            actor = Actor(shop.model, rng, high_level)
            rounds.append(collectors[count].collect(actor, draw_seeds(rng, len(slots)), slots))
            return Batch.of(rounds[-1], slots)

        def outer_advantages(batch: Batch) -> Tensor:
            own = {"discount": phase.outer_discount, "gae_lambda": phase.outer_gae_lambda}
            rule = self._rule.replace(**{k: v for k, v in own.items() if v is not None})
            outer.extend([batch, rule.advantages(shop.model, batch)])
            return outer[-1]

        rates = {name: value.exp() for name, value in self._log_rates.items()}
        try:
            value = meta_objective(
                shop.model,
                self._rule,
                rates,
                sample,
                len(tasks),
                phase.inner_steps,
                phase.dice_lambda,
                outer_advantages,
            )
        finally:
            for collector in collectors.values():
                collector.env.close()
        (-value / phase.tasks_per_update).backward()
        return {
            "outer": tuple(outer),
            "adapted": {name: value.detach() for name, value in adapted.items()},
            "steps": sum(len(episodes.rewards) for episodes in rounds),
            "return": rounds[-1].returns(),
            "return_before": rounds[0].returns(),
            "termination_rate": rounds[-1].decided,
        }

    @torch.no_grad()
    def _move_start(self, adapted: list[Weights]) -> None:
        """Move the starting policy toward the mean adapted one (Reptile; Nichol et al., 2018)."""
        for name, start in self._shop.model.high_level.weights().items():
            mean = torch.cat([weights[name] for weights in adapted]).mean(0)
            start.lerp_(mean, self._phase.start_learning_rate)

    def _publish_rates(self) -> None:
        phase = self._phase
        own = phase.inner_method is None and "step_size" not in phase.inner_settings
        if phase.learn_step_size and own:
            rates = {name: float(value.detach().exp()) for name, value in self._log_rates.items()}
            self._shop.rule = self._shop.rule.replace(step_size=rates)

    def state_dict(self) -> dict[str, Tensor]:
        clipped = prefixed("clipped", adam_state(self._clipped_optimiser))
        return (
            prefixed("rates", self._log_rates.state_dict()) | adam_state(self._optimiser) | clipped
        )

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._log_rates.load_state_dict(section(state, "rates"))
        load_adam_state(self._optimiser, state)
        load_adam_state(self._clipped_optimiser, section(state, "clipped"))

    def close(self) -> None:
        pass
