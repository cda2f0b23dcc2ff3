"""The inferred-option policy gradient (Smith et al., 2018), on every weight at once.

On several tasks it is the FAMP paper's multi-task baseline, whose one high-level policy cannot tell
them apart. On one task it is the single-task baseline.
"""

from contextlib import closing
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.learning.minibatches import clip_gradients
from option_zoo.learning.model.likelihood import Batch
from option_zoo.methods.gradient import Gradient, objective
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.actor import Actor

from ..base.trainer import Context, Phase, Trainer, draw_tasks, trains


class IopgPhase(Phase):
    kind: Literal["iopg"] = "iopg"
    tasks_per_update: PositiveInt = 1
    episodes_per_task: PositiveInt = 10
    learning_rate: PositiveFloat = 0.01
    discount: float = Field(0.95, gt=0, le=1)
    gae_lambda: float = Field(0.98, ge=0, le=1)


@trains(IopgPhase)
class Iopg(Trainer):
    def __init__(self, phase: IopgPhase, context: Context, seed: int) -> None:
        super().__init__(phase, context, seed)
        self._tasks = phase.select(context.tasks)
        self._rule = Gradient(discount=phase.discount, gae_lambda=phase.gae_lambda)
        self._parameters: list[Tensor] = list(context.model.parameters())
        self._optimiser = torch.optim.Adam(self._parameters, phase.learning_rate)
        self.carried = {"adam": self._optimiser}

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        """Each process draws a batch of its own."""
        phase, context, model, team = (
            self._phase,
            self._context,
            self._context.model,
            self._context.team,
        )
        rng = generator(*seed, team.rank)
        drawn = draw_tasks(rng, len(self._tasks), phase.tasks_per_update)
        slots = np.arange(len(drawn)).repeat(phase.episodes_per_task)
        tasks = [self._tasks[i] for i in drawn[slots]]
        with closing(context.family.make_vector(tasks, **phase.env_kwargs)) as env:
            collector = Collector(env, context.max_episode_steps)
            episodes = collector.collect(Actor(model.hierarchy(), rng), draw_seeds(rng, len(slots)))
        # The baseline is fitted to each task apart, and the policy is the same for all.
        batch = Batch.of(episodes, slots, device=context.device)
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
