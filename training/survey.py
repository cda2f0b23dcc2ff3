"""Measuring how each option moves, for the method 'motion'."""

from contextlib import closing
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt

from option_zoo.determinism import draw_seeds, generator
from option_zoo.errors import OptionZooError
from option_zoo.maths.motion import usual_moves
from option_zoo.methods import Motion
from option_zoo.methods.likelihood import Batch
from option_zoo.model.actor import Actor, always
from option_zoo.rollout import Collector

from .trainer import Phase, Stateless, Workshop


class SurveyPhase(Phase):
    """Each option alone runs the first `steps` steps of an episode of every task."""

    kind: Literal["survey"] = "survey"
    updates: Literal[1] = 1
    steps: PositiveInt = 100

    def check(self, shop: Workshop) -> None:
        if not isinstance(shop.rule, Motion):
            raise OptionZooError("A survey is for the method 'motion'. Set adaptation.method.")


class Survey(Stateless):
    def __init__(self, phase: SurveyPhase, shop: Workshop, seed: int) -> None:
        self._phase, self._shop = phase, shop

    @torch.no_grad()
    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, shop, rng = self._phase, self._shop, generator(*seed)
        model, rule, tasks = shop.model, shop.rule, phase.select(shop.tasks)
        assert isinstance(rule, Motion)
        with closing(shop.family.make_vector(tasks, **phase.env_kwargs)) as env:
            collector, sums = Collector(env, phase.steps), []
            for option in range(model.count):
                actor = Actor(model, rng, steer=always(option))
                episodes = collector.collect(actor, draw_seeds(rng, len(tasks)))
                batch = Batch.of(episodes, device=shop.device)
                sums.append(rule.sums(model, batch, batch.weight)[0].moves)
        moves = usual_moves(shop.team.mean(torch.stack(sums).sum(0)), model.count).cpu().numpy()
        fields = model.architecture.high_level.fields
        ends = np.cumsum([model.architecture.observation.count(name) for name in fields])
        parts = (part.tolist() for part in np.split(moves, ends[:-1], 1))
        shop.rule = rule.replace(moves=dict(zip(fields, parts, strict=True)))
        return {"steps": collector.steps}
