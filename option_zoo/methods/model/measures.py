"""Plain geometric quantities of a step, in terms of which a task's rules are learned."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.scenes import Scenes, wrapped
from option_zoo.methods.model.sorting import Sorted
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.scene import MOST_JOINED

SPEEDS = 4
Parts = list[tuple[Array, Any]]  # Quantities, with one flag for them all or one for each.


class Columns(NamedTuple):
    """Quantities [C, N], with flags for those that stay the same wherever the scene is."""

    values: Array
    relative: Array

    def at(self, rows: Array) -> "Columns":
        return Columns(self.values[:, rows], self.relative)

    def and_(self, other: "Columns") -> "Columns":
        return Columns(*map(np.concatenate, zip(self, other, strict=True)))


class Measures:
    """They rest on the vectors from the robot to each pick, each point and the centre, and
    between points.
    """

    def __init__(self, entries: Sorted, options: int) -> None:
        self._scene, self._options = (scene := entries.scene), options
        count = len(scene.points)
        listed = {point for each in entries.lists for point in each}
        single = [point for point in range(count) if point not in listed][:MOST_JOINED]
        # After the points come the robot, the centre and the picks.
        ends = [(count, count + 2 + pick) for pick in range(len(scene.picks))]
        ends += [(count, point) for point in range(count)]
        ends += [pair for pair in combinations(single, 2) if not set(pair) <= set(entries.fixed)]
        ends.append((count, count + 1))
        self._from, self._to = np.array(ends).T
        self._relative = ~np.isin(ends, [*entries.fixed, count + 1]).any(1)
        self._free = [point for point in range(count) if point not in {*entries.fixed, *listed}]
        self._pick = scene.picker(NUMPY) if scene.picks else None

    def _vectors(self, scenes: Scenes) -> Array:
        places = np.vstack([scenes.points.T, scenes.position, 0 * scenes.position])
        if self._pick:
            ways = self._pick(scenes.points - scenes.position[:, None], scenes.others)
            places = np.vstack([places, scenes.position + ways.T])
        return places[self._to] - places[self._from]

    def of_state(self, scenes: Scenes) -> Columns:
        vectors, relative = self._vectors(scenes), self._relative
        parts: Parts = [(abs(vectors), relative), (scenes.others.T, True)]
        if self._scene.goal_heading:
            left_to_turn = wrapped(scenes.goal_heading - scenes.heading)
            parts += [(abs(left_to_turn), True), (left_to_turn, True)]
        places = scenes.points.T[self._free]
        if self._scene.heading:
            facing, places = scenes.facing, np.vstack([places, scenes.facing, vectors[-1]])
            vectors = vectors * facing.conj()
            parts.append((abs(np.angle(vectors)), relative))
        parts += [(vectors.real, relative), (vectors.imag, relative)]
        return _stacked([*parts, (places.real, False), (places.imag, False)])

    def of_change(self, before: Scenes, after: Scenes) -> Columns:
        """First a constant, then the robot's move, then how each vector grew and swung round."""
        was, now = self._vectors(before), self._vectors(after)
        lengths, move = abs(was), after.position - before.position
        own = move * before.facing.conj() if self._scene.heading else move
        parts: Parts = [(np.ones(len(move)), True), (own.real, True), (own.imag, True)]
        if self._scene.heading:
            parts += [(after.heading - before.heading, True), (move.real, False)]
            parts.append((move.imag, False))
        swing = (was.conj() * now).imag / (lengths + 0.1 * self._scene.stride)
        parts += [(abs(now) - lengths, self._relative), (swing, self._relative)]
        if moving := self._scene.moving:  # The robot's own share in that.
            gaps = [abs(after.points.T[moving] - each.position) for each in (before, after)]
            parts.append((gaps[1] - gaps[0], True))
        if self._scene.goal_heading:
            errors = [abs(wrapped(each.goal_heading - each.heading)) for each in (before, after)]
            parts.append((errors[1] - errors[0], True))
        return _stacked([*parts, (after.others.T, True)])

    def of_effort(self, before: Scenes, after: Scenes, options: Array) -> Columns:
        """What a task may charge for: the option itself and, last, the `SPEEDS`."""
        move = (after.position - before.position) * before.facing.conj()
        parts = [options == np.arange(self._options)[:, None], move.real, move.imag, abs(move)]
        return _stacked([(each, True) for each in (*parts, after.heading - before.heading)])

    @property
    def moves(self) -> int:
        """How many quantities of a change are the constant and the robot's own move."""
        return 4 if self._scene.heading else 3


def _stacked(parts: Parts) -> Columns:
    rows = [np.atleast_2d(values) for values, _ in parts]
    flags = [np.broadcast_to(flag, len(each)) for each, (_, flag) in zip(rows, parts, strict=True)]
    return Columns(np.concatenate(rows, dtype=np.float32), np.concatenate(flags))
