"""Whole episodes from a family of goal environments, with their hindsight copies."""

from contextlib import closing
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from option_zoo.base import OptionZooError
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.learning.hindsight import Relabelled, Strategy, check_rewards, relabel
from option_zoo.rollout.agent import Agent
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.rollout.goals import Goals
from option_zoo.runtime.actor import Actor

from ..base.trainer import Context, DeliberationCost, Phase


def refuse_team(context: Context) -> None:
    if context.team.size > 1:
        raise OptionZooError(
            "MOC-HER trains in one process. Start it without torchrun, one seed a process."
        )


class GoalPhase(Phase):
    """What both kinds of MOC-HER share. With no `copies` it is plain MOC."""

    episodes_per_update: PositiveInt = 40
    copies: NonNegativeInt = 4
    strategy: Strategy = "future"
    least_std: PositiveFloat = 0.1
    deliberation_cost: DeliberationCost = 0

    def check(self, context: Context) -> None:
        """Run one episode of each task, to see that its `compute_reward` gives its rewards."""
        refuse_team(context)
        for task in self.select(context.tasks):
            with closing(context.family.make(task, **self.env_kwargs)) as env:
                goals, rng = Goals(env, "MOC-HER"), generator(0)
                collector = Collector(env, context.max_episode_steps)
                check_rewards(
                    goals,
                    collector.collect(Actor(context.model.hierarchy(), rng), draw_seeds(rng, 1)),
                )


class GoalTasks:
    """Each update divides its episodes evenly among the tasks."""

    MOST_ENVS = 40

    def __init__(self, phase: GoalPhase, context: Context) -> None:
        self._phase, tasks = phase, phase.select(context.tasks)
        self._each = max(1, phase.episodes_per_update // len(tasks))
        width = max(n for n in range(1, self.MOST_ENVS + 1) if self._each % n == 0)
        envs = [context.family.make_vector([task] * width, **phase.env_kwargs) for task in tasks]
        self._collectors = [Collector(env, context.max_episode_steps) for env in envs]
        self._goals = [Goals(env, "MOC-HER") for env in envs]
        self.goals = self._goals[0]

    def collect(self, agent: Agent, rng: np.random.Generator) -> tuple[Episodes, Relabelled]:
        phase = self._phase
        batches = [each.collect(agent, draw_seeds(rng, self._each)) for each in self._collectors]
        parts, offset = [], 0
        for goals, batch in zip(self._goals, batches, strict=True):
            new = relabel(goals, batch, phase.strategy, phase.copies, rng)
            parts.append((new.sources + offset, new.rewards, new.terminated))
            offset += len(batch.rewards)
        columns = (np.concatenate(column, 1) for column in zip(*parts, strict=True))
        return join(batches), Relabelled(*columns)

    def close(self) -> None:
        for collector in self._collectors:
            collector.env.close()


def episode_figures(episodes: Episodes, options: int) -> dict[str, Any]:
    """For the log, from the episodes as they really ran."""
    usage = np.bincount(episodes.options, minlength=options) / len(episodes.options)
    successes = episodes.successes()
    return {
        "steps": len(episodes.rewards),
        "return": float(episodes.returns().mean()),
        **({} if successes is None else {"success_rate": float(successes.mean())}),
        "termination_rate": float(episodes.decided.mean()),
        **{f"usage_{i}": float(share) for i, share in enumerate(usage)},
    }
