"""Learning only what the skill model lacks, and choosing options in imagination."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from option_zoo.base import Array
from option_zoo.base.errors import Misfit
from option_zoo.base.seeds import generator
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits, Travel
from option_zoo.methods.model.avoiding import Avoiding
from option_zoo.methods.model.explorer import Guide, Roamer
from option_zoo.methods.model.practice import Practice
from option_zoo.methods.model.record import Record
from option_zoo.methods.model.scenes import at_rest, steps_of
from option_zoo.methods.model.solver import Solver
from option_zoo.methods.model.sorting import places_of, sort_entries, task_fields
from option_zoo.methods.model.tables import FloorTable, GoalTable, table_roles
from option_zoo.methods.model.walls import Bumps, patience
from option_zoo.methods.model.world import MOST_SURPRISES, World
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.planning.roles import Roles
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.introspection import time_limit
from option_zoo.rollout.simulators import width_of
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.surroundings import RANGES

DEFAULT_STEPS = 20_000
RANDOM_STEPS, LEAST_DECISIONS = 500, 10  # Before the first fit, and before any at all.
VERDICT = 2000  # The steps after which it can tell whether it suits a task.
ROUND, GROWTH = 200, 0.08  # It fits again after so many steps, and this share of all so far.
UPDATES = 0.3  # Gradient steps of each learned part, for a real step.
MOST_AT_ONCE = 10_000  # More new steps than these bring no more of them, nor of practice.
DISCOUNTS = 0.95, 0.99
TOO_LITTLE = (
    "Adapting keeps the starting policy, since these logs have too few steps for the method "
    "'model'. They are stored with it: log more, and update again."
)


class Model(MethodSettings):
    """Learns the task's rules on top of the skill model, and practises in imagination."""

    name: ClassVar[str] = "model"
    needs_bounds: ClassVar[bool] = False

    episodes_per_update: PositiveInt | None = None  # type: ignore[assignment]
    """The episodes in each batch; by default, one for each environment."""
    discount: float | None = Field(None, gt=0, lt=1)
    """The discount for each decision; by default, worked out from the episodes' length."""
    exploration: float = Field(0.04, ge=0, le=1)
    """The share of decisions at which exploring starts a random option."""
    practice: PositiveInt = 150
    """The decisions that a network imagines for each real step. A table needs none."""

    def check(self, layout: Architecture) -> None:
        """It replaces the high-level policy, so any will do."""

    def _learner(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        if policy.config.skills is None:
            raise Misfit(
                "The method 'model' needs a skill model, and these options have none. Load their "
                "newest version, or measure one with options.survey(env)."
            )
        return Modeller(self, policy, policy.config.skills, task, seed)


class Modeller(Learner):
    """Goes on from the policy's own steps, if it has any."""

    def __init__(
        self, settings: Model, policy: PolicyView, skills: SkillModel, task: Task, seed: int
    ) -> None:
        self._settings, self._skills, self._start = settings, skills, policy.hierarchy
        layout, env = policy.config.architecture, task.env
        self._fields = task_fields(layout, skills, task.fields)
        spec = layout.observation.replace(fields=layout.observation.fields | self._fields)
        self._record = Record(spec, self._fields, env, policy.method_state(), layout.count)
        self._rng = generator(seed, len(policy.config.history), 1)
        self._from_logs = env is None
        self._limit = None if env is None else time_limit(env)
        self._width = 1 if env is None else width_of(env)
        self._world: World | None = None
        self._erratic: set[int] = set()  # The places of values that it cannot foresee.
        self._avoiding: Avoiding | None = None
        if RANGES in self._fields and skills.frame == "body":
            self._avoiding = Avoiding(spec, self._fields, skills, seed)
            self._erratic.update(self._avoiding.columns)
        self._solver: Solver | None = None
        self._practice: Practice | None = None  # It is kept while a table stands in for it.
        self._table: tuple[Roles, int | None] | None = (
            None  # What the solver is for, if it is a table.
        )
        self._fitted = self._practised = 0  # The real steps for which each has been done.
        self._policy: Update | None = None
        self._doubt: str | None = None

    @property
    def traits(self) -> Traits:
        goals = self._record.goals
        response = max(patience(self._skills) // 4, 3) * self._skills.hold
        return Traits(
            Model.name,
            self._settings.episodes_per_update or self._width,
            default_steps=DEFAULT_STEPS,
            explores=True,
            explores_lightly=True,
            deterministic=True,
            needs_trials=True,
            chooses_inputs=True,
            learns_without_reward=self._world is not None and not self._world.eventless,
            travel=None if goals is None else Travel(goals.achieved, goals.desired, response),
            probation=DEFAULT_STEPS,
        )

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer:
        world, solver, columns = self._world, self._solver, self._record.columns
        if world is None or solver is None or world.eventless:
            short = max(RANDOM_STEPS - self._record.steps, ROUND) / self._width
            limit = short if world is None else math.inf
            roamer = Roamer(Actor(self._start, None), self._skills, 1, rng, limit=limit)
            return Explorer(roamer, roamer.stop)
        scene = world.entries.scene

        def replan(bumps: Bumps, visited: Array, seen: Array) -> Actor | None:
            movement = world.movement.having_met(bumps, visited)
            plan = solver.hopeful(movement, at_rest(scene, seen[:, columns]))
            return None if plan is None else self._actor(plan)

        position = columns[scene.position : scene.position + 2]
        guide = Guide(position, [columns[i] for i in scene.heading], world.entries.centre, replan)
        actor = self._actor(
            solver.hopeful(world.movement, world.steps.before[:0]) or solver.policy()
        )
        roamer = Roamer(actor, self._skills, self._settings.exploration, rng, guide)
        return Explorer(roamer, roamer.stop)

    @property
    def _goal_roles(self) -> Roles | None:
        """Those of the solver, if it is a table for a goal."""
        return self._table[0] if self._table and self._table[1] is not None else None

    def _actor(self, plan: Update) -> Actor:
        return Actor(self._paced(plan).applied(self._start), None)

    def _paced(self, plan: Update) -> Update:
        if self._avoiding and self._goal_roles:
            plan = self._avoiding.around(plan)
        return replace(plan, state={}, fields=self._fields, pace=self._skills.hold)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        self._record.add(episodes, self._skills, self._rng)
        due = max(RANDOM_STEPS, self._fitted + max(ROUND, GROWTH * self._fitted))
        if self._record.steps >= due:
            self._fit()
        return self._latest(policy)

    def finish(self, policy: PolicyView) -> Update:
        if self._record.steps > max(self._fitted, LEAST_DECISIONS * self._skills.hold):
            self._fit()
        if self._avoiding:
            self._hand_over(final=True)
        change = replace(self._latest(policy), state=self._record.state())
        if self._from_logs and self._record.steps < RANDOM_STEPS:
            return replace(change, doubt=TOO_LITTLE)
        return change

    def _latest(self, policy: PolicyView) -> Update:
        return replace(self._policy or Update(policy.high_level_weights()), doubt=self._doubt)

    def _fit(self) -> None:
        steps = self._record.steps
        new = steps - self._fitted
        self._fitted = steps
        sure = steps >= (RANDOM_STEPS if self._from_logs else VERDICT)
        try:
            world = self._fitted_world(new)
            while sure and (erratic := world.erratic()):
                self._erratic.update(erratic)
                world = self._fitted_world(new)
            reason = self._misfit(world)
        except Misfit as misfit:
            world, reason = None, str(misfit).rstrip(".")
        self._doubt = f"{reason}. Try the method 'general'." if reason and sure else None
        if self._doubt and self._from_logs:
            raise Misfit(self._doubt)
        if world is not None:
            self._solver = self._solver_for(world)
            # An early policy gets more than its share, since it has everything to learn.
            deserved = max(steps, math.isqrt(steps * MOST_AT_ONCE))
            owed = min(deserved - self._practised, MOST_AT_ONCE)
            self._solver.practise(world, self._settings.practice * owed)
            self._practised = deserved if self._solver is self._practice else self._practised
            self._hand_over(final=False)

    def _hand_over(self, final: bool) -> None:
        if self._solver is None:
            return
        plan = self._solver.policy()
        if self._avoiding and (roles := self._goal_roles) and not self._doubt:
            self._avoiding.learn(self._record.episodes(), roles, plan, final)
        self._policy = self._paced(plan)

    def _misfit(self, world: World) -> str | None:
        table = table_roles(world, self._names)
        if self._avoiding and (table is None or table[1] is None):
            collisions = self._avoiding.collisions(self._record.episodes()).sum()
            if collisions > MOST_SURPRISES:
                return f"The method 'model' avoids what {RANGES!r} shows only on the way to a goal"
        return world.misfit()

    @property
    def _names(self) -> dict[int, str]:
        return {at.start: name for name, at in places_of(self._fields).items() if len(at) <= 2}

    def _fitted_world(self, new_steps: int) -> World:
        record, skills, old = self._record, self._skills, self._world
        episodes, supposed = record.episodes(), record.supposed()
        episodes = self._avoiding.on_an_open_floor(episodes) if self._avoiding else episodes
        entries = sort_entries(
            self._fields, skills, episodes, self._erratic, None if old is None else old.entries
        )
        if old is None or old.entries != entries:
            self._world, new_steps = World(skills, entries, self._rng), record.steps
            if old is None or old.entries.scene != entries.scene:
                self._solver, self._practice, self._practised = None, None, 0
        assert self._world is not None
        self._world.fit(
            steps_of(entries.scene, skills, episodes),
            None if supposed is None else steps_of(entries.scene, skills, supposed),
            math.ceil(UPDATES * min(max(new_steps, ROUND), MOST_AT_ONCE)),
        )
        return self._world

    def _solver_for(self, world: World) -> Solver:
        table, earlier = table_roles(world, self._names), self._table
        self._table = table
        if self._solver is not None and table == earlier:
            return self._solver
        length = self._limit or np.bincount(world.steps.episode).max()
        discount = self._settings.discount or np.clip(1 - self._skills.hold / length, *DISCOUNTS)
        if table is None:
            self._practice = self._practice or Practice(world, float(discount), self._rng)
            return self._practice
        roles, goal = table
        return FloorTable(roles, discount) if goal is None else GoalTable(roles, discount, goal)
