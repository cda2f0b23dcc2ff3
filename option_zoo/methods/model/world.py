"""The task as the method imagines it. The skill model moves the robot, and the rest is learned."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.events import events_of
from option_zoo.methods.model.measures import Measures
from option_zoo.methods.model.movement import Draws, Movement
from option_zoo.methods.model.quantities import Quantity, Step
from option_zoo.methods.model.rules import fit_rules, surprises
from option_zoo.methods.model.scenes import Scenes, Steps, window_sums
from option_zoo.methods.model.sorting import Sorted
from option_zoo.methods.model.walls import scatter
from option_zoo.runtime.spec.skills import SkillModel

# The share of the reward's variance that may be left unexplained, and that where an entry is
# ignored, since it may be the cause. It may then be that of more than so many surprising endings.
MOST_UNEXPLAINED, MOST_IF_IGNORING, MOST_SURPRISES = 0.15, 0.05, 2
MOST_ERRATIC = 0.1  # The share of a gauge's squared changes that may be left unexplained.
STEADY = 0.2  # Strides. Moves that scatter more say little about the speed at each step.
FEW_EVENTS = 4  # Fewer may all lie in one corner of the floor by chance.
SHARED_LUCK = 0.618  # Turns one uniform draw into one for each event.


class Outcome(NamedTuple):
    """Of one decision. It ends the episode with the chance `ending`, and then pays `last_pay`."""

    after: Scenes
    pay: Array
    ending: Array
    last_pay: Array


class World:
    """`relative` says that the task is the same wherever the scene is, but for any walls."""

    def __init__(self, skills: SkillModel, entries: Sorted, rng: np.random.Generator) -> None:
        self.skills, self.entries = skills, entries
        self.movement = Movement(skills, entries.scene, rng)
        self._measures = measures = Measures(entries, len(skills.moves))
        self.reward = Quantity(measures.moves, rng)
        self._gauges = {column: Quantity(measures.moves, rng) for column in entries.gauges}

    def with_movement(self, movement: Movement) -> Self:
        other = copy(self)
        other.movement = movement
        return other

    def fit(self, real: Steps, supposed: Steps | None, updates: int) -> None:
        """`supposed` steps are real ones with other goals, and with what those would have paid."""
        self.steps, events = real, list(events_of(self.entries, real))
        uneventful = Scenes(*(part.copy() for part in real.after.parts()))
        for event in events:
            event.undo(real.before, uneventful)
        self._events = [event for event in events if event.happened.any()]
        steps = real._replace(after=uneventful)
        self.movement.fit(steps, updates)
        self._ranges = np.column_stack([real.after.others.min(0), real.after.others.max(0)])
        for column, gauge in self._gauges.items():
            known = self._gauged(steps.before, steps.after, steps.options)
            gauge.fit(known, self._changes(column), np.ones(len(steps.ended), bool), updates)
        if supposed is not None:
            steps = steps.and_(supposed)
        self._fit_pay(steps, updates)

    def _changes(self, column: int) -> Array:
        return self.steps.after.others[:, column] - self.steps.before.others[:, column]

    def _measured(self, before: Scenes, after: Scenes, options: Array) -> Step:
        measures = self._measures
        inputs = measures.of_state(after).and_(measures.of_effort(before, after, options))
        return Step(measures.of_change(before, after), inputs)

    def _gauged(self, before: Scenes, after: Scenes, options: Array) -> Step:
        """A step as it is known before the gauges change."""
        return self._measured(before, after.with_(others=before.others), options)

    def _fit_pay(self, steps: Steps, updates: int) -> None:
        """What every step pays, and what events and endings add to that."""
        happened, eventful = [event.happened for event in self._events], steps.ended.copy()
        for flags in happened:
            eventful[: len(flags)] |= flags
        step = self._measured(steps.before, steps.after, steps.options)
        self.reward.fit(step, steps.rewards, ~eventful | eventful.all(), updates)
        state = self._measures.of_state(steps.after)
        varies = len(self.entries.fixed) < len(self.entries.scene.points)
        if varies and self.reward.relative and eventful.sum() < FEW_EVENTS:
            state.values[~state.relative] = 0
        rules, self._errors = fit_rules(state, happened, steps.ended, self.reward.errors)
        *self._rules, self._ending = rules
        self._conditional = any(rule.tree.inputs for rule in rules)
        self._surprises = surprises(rules, state.values[:, steps.ended], self.skills.hold)
        self.eventless = not np.ptp(steps.rewards) and not steps.ended.any()
        quantities = self.reward, *self._gauges.values()
        self.relative = all(each.relative for each in quantities) and all(
            state.relative[rule.tree.inputs].all() for rule in rules
        )

    def erratic(self) -> list[int]:
        """The places of the values whose changes it cannot foresee."""
        scene, found = self.entries.scene, []
        for column, gauge in self._gauges.items():
            if (
                np.square(gauge.errors).sum()
                > MOST_ERRATIC * np.square(self._changes(column)).sum()
            ):
                found.append(scene.others[column])
        return found + [scene.points[x.point].x for x in self.movement.things if x.erratic]

    def misfit(self) -> str | None:
        """Why the task is not one that it can imagine."""
        ignored = ", ".join(map(repr, self.entries.ignored))
        starts, hold = self.steps.windows(self.skills.hold), self.skills.hold
        errors, paid = (window_sums(x, starts, hold) for x in (self._errors, self.steps.rewards))
        unexplained = np.square(errors).mean() / paid.var() if len(paid) and np.ptp(paid) else 0
        if ignored and (unexplained > MOST_IF_IGNORING or self._surprises > MOST_SURPRISES):
            return f"The task may depend on {ignored}, which the method 'model' cannot foresee"
        if self.reward.reads_speed and scatter(self.skills) > STEADY * self.skills.stride:
            return "The reward depends on the robot's speed more closely than its skill model does"
        if unexplained > MOST_UNEXPLAINED:
            return "The method 'model' cannot explain the reward by the robot's moves"
        return "The method 'model' has found no reward to plan for" if self.eventless else None

    def imagine(self, scenes: Scenes, options: Array, draws: Draws) -> Outcome:
        after = self.movement.after(scenes, options, draws)
        hold, (moment, luck, choice) = self.skills.hold, draws.events
        if self._gauges:
            step = self._gauged(*_one_step(scenes, after, moment, hold), options)
            for column, gauge in self._gauges.items():
                level = scenes.others[:, column] + hold * gauge(step)
                after.others[:, column] = level.clip(*self._ranges[column])
        pay = hold * self.reward(self._measured(*_one_step(scenes, after, moment, hold), options))
        # Halfway too, or the robot could pass through the edge of a place unnoticed.
        checked = [scenes.toward(after, 0.5), after] if self._conditional else [after]
        states = [self._measures.of_state(each).values for each in checked]
        ending, last_pay = self._ending.foresee(states, hold)
        for number, (event, rule) in enumerate(zip(self._events, self._rules, strict=True)):
            chance, own = rule.foresee(states, hold)
            pay += (1 - ending) * chance * own
            if rule.final:
                before, ending = ending, ending + (1 - ending) * chance * np.float32(rule.final)
                last_pay = last_pay * before / ending.clip(1e-9)
            rows = np.flatnonzero((luck + SHARED_LUCK * number) % 1 < chance)
            event.apply(after, rows, choice[rows])
        for entry in map(list, self.entries.lists):
            order = abs(after.points[:, entry] - after.position[:, None]).argsort(1)
            for part in (after.points, after.velocities):
                part[:, entry] = np.take_along_axis(part[:, entry], order, 1)
        return Outcome(after, pay, ending, last_pay)


def _one_step(before: Scenes, after: Scenes, moment: Array, steps: int) -> tuple[Scenes, Scenes]:
    """At a random `moment` of a decision, from 0 to 1. It stands for all of them."""
    first = moment * (1 - 1 / steps)
    return before.toward(after, first), before.toward(after, first + 1 / steps)
