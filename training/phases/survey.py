"""Measuring how each option moves, for the method 'motion'."""

from contextlib import closing
from typing import Literal

import torch
from pydantic import PositiveInt

from option_zoo.base import OptionZooError
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.learning.model.likelihood import Batch
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.actor import Actor, always

from ..base.trainer import Context, Phase, Trainer, trains


class SurveyPhase(Phase):
    """Each option alone runs the first `steps` steps of an episode of every task."""

    kind: Literal["survey"] = "survey"
    updates: Literal[1] = 1
    steps: PositiveInt = 100

    @property
    def uses_rule(self) -> bool:
        return True

    def check(self, context: Context) -> None:
        if not context.rule.surveys:
            raise OptionZooError("A survey is for the method 'motion'. Set adaptation.method.")


@trains(SurveyPhase)
class Survey(Trainer):
    @torch.no_grad()
    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, context, rng = self._phase, self._context, generator(*seed)
        model, tasks = context.model, phase.select(context.tasks)
        with closing(context.family.make_vector(tasks, **phase.env_kwargs)) as env:
            collector, batches = Collector(env, phase.steps), []
            for option in range(model.count):
                actor = Actor(model.hierarchy(), rng, steer=always(option))
                episodes = collector.collect(actor, draw_seeds(rng, len(tasks)))
                batches.append(Batch.of(episodes, device=context.device))
        context.rule = context.rule.surveyed(model, batches, context.team.mean)
        return {"steps": collector.steps}
