"""Measuring the skill model that a checkpoint carries."""

from contextlib import closing
from typing import ClassVar, Literal

from pydantic import PositiveInt

from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.planning.roles import with_roles
from option_zoo.planning.survey import survey

from ..base.trainer import Context, Phase, Trainer, trains


class SkillModelPhase(Phase):
    comes_last: ClassVar[bool] = True

    kind: Literal["skill_model"] = "skill_model"
    updates: Literal[1] = 1
    steps: PositiveInt = 60_000
    envs_per_task: PositiveInt = 8
    hold: PositiveInt | None = None

    def check(self, context: Context) -> None:
        with_roles(context.model.architecture.observation)


@trains(SkillModelPhase)
class SkillSurvey(Trainer):
    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, context = self._phase, self._context
        tasks = phase.select(context.tasks) * phase.envs_per_task
        (own_seed,) = draw_seeds(generator(*seed), 1)
        with closing(context.family.make_vector(tasks, **phase.env_kwargs)) as env:
            hierarchy = context.model.hierarchy()
            context.skills, steps = survey(hierarchy, env, phase.steps, phase.hold, own_seed)
        return {"steps": steps}
