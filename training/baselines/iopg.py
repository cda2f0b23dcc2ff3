"""The inferred-option policy gradient (Smith et al., 2018), on every weight at once.

On several tasks it is the FAMP paper's multi-task baseline, whose one high-level policy cannot tell
them apart. On one task it is the single-task baseline.
"""

from collections.abc import Mapping
from contextlib import closing
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from option_zoo.determinism import draw_seeds, generator
from option_zoo.methods.gradient import Gradient, objective
from option_zoo.methods.likelihood import Batch
from option_zoo.model.actor import Actor
from option_zoo.rollout import Collector

from ..trainer import Phase, Workshop, adam_state, clip_gradients, draw_tasks, load_adam_state


class IopgPhase(Phase):
    kind: Literal["iopg"] = "iopg"
    tasks_per_update: PositiveInt = 1
    episodes_per_task: PositiveInt = 10
    learning_rate: PositiveFloat = 0.01
    discount: float = Field(0.95, gt=0, le=1)
    gae_lambda: float = Field(0.98, ge=0, le=1)


class Iopg:
    def __init__(self, phase: IopgPhase, shop: Workshop, seed: int) -> None:
        self._phase, self._shop, self._tasks = phase, shop, phase.select(shop.tasks)
        self._rule = Gradient(discount=phase.discount, gae_lambda=phase.gae_lambda)
        self._parameters: list[Tensor] = list(shop.model.parameters())
        self._optimiser = torch.optim.Adam(self._parameters, phase.learning_rate)

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        """Each process draws a batch of its own."""
        phase, shop, model, team = self._phase, self._shop, self._shop.model, self._shop.team
        rng = generator(*seed, team.rank)
        drawn = draw_tasks(rng, len(self._tasks), phase.tasks_per_update)
        slots = np.arange(len(drawn)).repeat(phase.episodes_per_task)
        tasks = [self._tasks[i] for i in drawn[slots]]
        with closing(shop.family.make_vector(tasks, **phase.env_kwargs)) as env:
            collector = Collector(env, shop.max_episode_steps)
            episodes = collector.collect(Actor(model, rng), draw_seeds(rng, len(slots)))
        # The baseline is fitted to each task apart, and the policy is the same for all.
        batch = Batch.of(episodes, slots, device=shop.device)
        shared = model.high_level.weights()
        copies = {name: value.repeat_interleave(len(drawn), 0) for name, value in shared.items()}
        value = objective(model, copies, batch, self._rule.advantages(model, batch), 0.0)
        self._optimiser.zero_grad()
        (-value / (len(drawn) * team.size)).backward()
        team.sum_gradients(self._parameters)
        norm = clip_gradients(self._parameters, None)
        self._optimiser.step()
        totals = [
            len(batch.obs),
            episodes.returns().mean(),
            episodes.returns(phase.discount).mean(),
        ]
        steps, plain, discounted = team.sum(torch.tensor(totals)).tolist()
        return {
            "steps": int(steps),
            "return": plain / team.size,
            "discounted_return": discounted / team.size,
            "termination_rate": float(episodes.decided.mean()),
            "gradient_norm": norm,
        }

    def state_dict(self) -> dict[str, Tensor]:
        return adam_state(self._optimiser)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        load_adam_state(self._optimiser, state)

    def close(self) -> None:
        pass
