"""How the robot and the things round it move: the skill model, less what gets in the way."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.scenes import Scenes, Steps, carried, decided, ways, window_sums
from option_zoo.methods.model.things import Thing
from option_zoo.methods.model.walls import (
    Bumps,
    Ground,
    bumps_in,
    expected_ways,
    patience,
    radius_of,
    scatter,
)
from option_zoo.runtime.scene import Scene
from option_zoo.runtime.spec.skills import SkillModel

RAYLEIGH_MEDIAN = 1.177  # The median length of a standard normal vector in a plane.


class Draws(NamedTuple):
    """The luck of each scene. Options that share it can be compared without noise."""

    robot: Array  # [3, N], normal.
    others: Array  # [4, N], normal: for its velocity afterwards, and for the things' moves.
    events: Array  # [3, N], uniform: a moment in the decision, whether events happen, and how.


class Movement:
    """`bumps` and `visited` are all that it knows of walls, and `ground` is their map."""

    def __init__(self, skills: SkillModel, scene: Scene, rng: np.random.Generator) -> None:
        self._skills = skills
        self.things = [Thing(point, skills, rng) for point in scene.moving]

    def fit(self, steps: Steps, updates: int) -> None:
        skills, expected, able = self._skills, expected_ways(steps), self._able(steps)
        starts, hold = steps.windows(skills.hold), skills.hold
        starts = starts[able[starts]]
        scenes = steps.before[starts]
        moved = window_sums(steps.after.position - steps.before.position, starts, hold)
        # The part of the way to the place of rest that comes from measured moves, in the world.
        noticed = ways(steps.after.coast - steps.expected * skills.lags) * steps.after.facing
        earlier = np.where(scenes.coast.any(1), noticed[starts - 1], 0)
        wanted = window_sums(expected, starts, hold) + earlier * carried(skills)
        wanted, errors = wanted.astype(np.complex64), moved - wanted
        for thing in self.things if len(starts) else ():
            shifts = (steps.after.points - steps.before.points)[:, thing.point]
            thing.fit_motion(scenes, moved, window_sums(shifts, starts, hold), updates)
            thing.fit_blocking(scenes, wanted, moved - wanted, updates // 2)
            expected[starts] += thing.deflection(scenes, wanted) / hold
        self._fit_noise(errors, noticed[starts + hold - 1] - earlier * (1 - carried(skills)))
        self._map(bumps_in(skills, steps, expected, able), steps.after.position)

    def _fit_noise(self, errors: Array, changes: Array) -> None:
        """From each decision's error in the move, and that in the way to the place of rest.

        Medians leave out the errors that walls and falls cause.
        """
        spreads = np.array(self._skills.spreads, np.float32)
        self._spreads, self._coupling, self._wobble = spreads, 0.0, 0.0
        if len(errors) and errors.any() and spreads[:, :2].any():
            spreads[:, :2] *= np.median(abs(errors)) / RAYLEIGH_MEDIAN / scatter(self._skills)
            self._coupling = float(np.vdot(errors, changes).real / np.vdot(errors, errors).real)
            rest = abs(changes - self._coupling * errors)
            self._wobble = float(np.median(rest)) / RAYLEIGH_MEDIAN

    def _able(self, steps: Steps) -> Array:
        """Flags for all steps but those of a robot that stalled for good, as on its back."""
        able, skills = np.ones(len(steps.episode), bool), self._skills
        for rows in np.split(np.arange(len(able)), np.flatnonzero(np.diff(steps.episode)) + 1):
            path = steps.after.position[rows]
            away = np.flatnonzero(abs(path - path[-1]) > radius_of(skills))
            last = rows[away[-1] + 1 if len(away) else 0 :]
            able[last[patience(skills) * skills.hold :]] = False
        return able

    def _map(self, bumps: Bumps, visited: Array) -> None:
        self.bumps, self.visited = bumps, visited
        self.ground = Ground(self._skills, visited, np.zeros(0), bumps)

    def having_met(self, bumps: Bumps, visited: Array) -> Self:
        """A copy that knows of these as well."""
        other = copy(self)
        other._map(self.bumps.and_(bumps), np.r_[self.visited, visited])
        return other

    def unmeasured(self, least: float) -> Self:
        """For a policy that measures no velocity: with the skill model's scatter, or at `least`."""
        other = copy(self)
        other._spreads = np.maximum(self._skills.spreads, (least, least, 0), dtype=np.float32)
        return other

    def on_open_floor(self) -> Self:
        other = copy(self)
        other._map(Bumps.none(), self.visited[:1])
        return other

    def after(self, scenes: Scenes, options: Array, draws: Draws) -> Scenes:
        """One decision later. No part that an event may change is shared with `scenes`."""
        skills = self._skills
        move, coast = decided(skills, scenes.coast, options)
        error = self._spreads[options] * draws.robot.T
        after = scenes.moved(move + error)
        coast[:, :2] += self._coupling * error[:, :2] + self._wobble * draws.others[:2].T
        position, points, velocities = (
            after.position,
            scenes.points.copy(),
            scenes.velocities.copy(),
        )
        if self.things:
            expected = scenes.moved(move).position - scenes.position
            position = position + sum(each.deflection(scenes, expected) for each in self.things)
        if len(self.bumps.places):
            position = self.ground.stopped(scenes.position, position)
        held_back = (position - after.position) * scenes.facing.conj() * self._coupling
        coast[:, :2] += np.column_stack([held_back.real, held_back.imag])
        renewed = 1 - (1 - 1 / skills.hold) ** skills.hold
        for thing in self.things:
            shift = thing.shift(scenes, position - scenes.position, draws.others[2:])
            points[:, thing.point] += shift
            velocity = velocities[:, thing.point]
            velocity += renewed * (shift / skills.hold - velocity)
        return Scenes(
            position,
            after.heading,
            coast,
            points,
            velocities,
            scenes.goal_heading.copy(),
            scenes.others.copy(),
        )
