"""How the method explores: by its hopeful plan, which it revises whenever it meets a wall."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.scenes import unit
from option_zoo.methods.model.walls import Bumps, patience, radius_of, shortfalls, span_of
from option_zoo.planning.roles import as_angles
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.skills import SkillModel

LONGEST = 5  # A random choice lasts up to this many decisions.
STRUGGLING = 0.3  # The chance of a random choice, for a robot that has stalled.
STUCK = 16  # The decisions for which it struggles, before its episode is cut.


class Guide(NamedTuple):
    """The columns of the robot's pose, and the scene's centre.

    `replan(bumps, visited, observations)` gives what is to choose from then on, if that changes.
    """

    position: list[int]
    heading: list[int]
    centre: complex
    replan: Callable[[Bumps, Array, Array], Actor | None]


class _Walk:
    """One episode: each step's place, and its move by the skill model."""

    def __init__(self) -> None:
        self.places: list[complex] = []
        self.pushes: list[complex] = []
        self.speed = np.zeros(3)
        self.spot, self.waited = complex(math.inf), 0  # In decisions.
        self.checked = 1  # The steps up to its last bump.
        self.random = 0  # The decisions for which a random option is still to last.


class Roamer(ActorWrapper):
    """Decides every `skills.hold` steps, and at random with the chance `epsilon`.

    An episode ends after `limit` steps or, with a `guide`, when the robot gets nowhere any more.
    """

    def __init__(
        self,
        actor: Actor,
        skills: SkillModel,
        epsilon: float,
        rng: np.random.Generator,
        guide: Guide | None = None,
        limit: float = math.inf,
    ) -> None:
        super().__init__(actor)
        self._chooser, self._skills, self._epsilon, self._rng = actor, skills, epsilon, rng
        self._guide, self._limit = guide, limit
        self._aims, self._rates = np.array(skills.moves) / skills.hold, 1 / np.add(1, skills.lags)
        self._patience, self._span = patience(skills), span_of(skills)
        self._bumps = Bumps.none()
        self._visited: list[complex] = []

    def memory(self, rows: int) -> Array:
        """Each episode's number."""
        return np.arange(rows)[:, None]

    def start(self, seen: Array, task: Array, memory: Array) -> Array:
        self._time, self._walks = 0, [_Walk() for _ in seen]
        self._live, option = self._walks, np.zeros(len(seen), np.int64)
        self._decide(seen, task, option)
        return option

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        self._time += 1
        self._live = [self._walks[number] for number in memory[:, 0].tolist()]
        due = self._time % self._skills.hold == 0
        if self._guide is not None:
            self._track(self._guide, seen, option)
            if due:
                self._look_back(self._guide, seen)
        if due:
            self._decide(seen, task, option)
        return np.full(len(seen), due)

    def stop(self, seen: Array) -> Array:
        late = self._time + 1 >= self._limit
        return np.array([late or walk.waited > self._patience + STUCK for walk in self._live])

    def _track(self, guide: Guide, seen: Array, option: Array) -> None:
        facing = unit(as_angles(seen[:, guide.heading])) if guide.heading else [1] * len(seen)
        for row, walk in enumerate(self._live):
            walk.speed += self._rates * (self._aims[option[row]] - walk.speed)
            walk.pushes.append(complex(*walk.speed[:2]) * facing[row])
            walk.places.append(complex(*seen[row, guide.position]) - guide.centre)
            self._visited.append(walk.places[-1])

    def _look_back(self, guide: Guide, seen: Array) -> None:
        known = len(self._bumps.places)
        for walk in self._live:
            place, walk.waited = walk.places[-1], walk.waited + 1
            if abs(place - walk.spot) > radius_of(self._skills):
                walk.spot, walk.waited = place, 0
            if len(walk.places) >= walk.checked + self._span and walk.waited <= self._patience:
                moved = np.array(place - walk.places[-1 - self._span])
                if normal := shortfalls(self._skills, np.array(walk.pushes[-self._span :]), moved):
                    self._bumps = self._bumps.and_(Bumps(np.array(place), normal))
                    walk.checked = len(walk.places)
        if len(self._bumps.places) > known:
            revised = guide.replan(self._bumps, np.array(self._visited), seen)
            self._chooser = revised or self._chooser

    def _decide(self, seen: Array, task: Array, option: Array) -> None:
        planned = self._chooser.start(seen, task, self._chooser.memory(len(seen)))
        for row, walk in enumerate(self._live):
            walk.random -= 1
            if walk.random > 0:
                continue
            option[row], stalled = planned[row], walk.waited > self._patience
            if self._rng.random() < max(self._epsilon, STRUGGLING * stalled):
                option[row] = self._rng.choice(self._skills.planned)
                walk.random = int((LONGEST + 1) ** self._rng.random())
