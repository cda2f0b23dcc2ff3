"""Learning walls: the places that the robot could not enter, though its options pushed it there."""

from typing import NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.methods.model.scenes import Steps, unit, ways
from option_zoo.runtime.places import MOST_LANDMARKS
from option_zoo.runtime.spec.skills import SkillModel

SURE = 3.5  # Standard deviations, by which a move must fall short.
HALTED = 0.45  # The share of the expected move by which it must.
TRANSIENT = 0.5  # The share by which the skill model may misjudge the time to change velocity.
# In the robot's radii: the side of a cell, and how far a wall is taken to reach behind a bump and
# to each side of it.
CELL, DEPTH, WIDTH = 0.7, 1.6, 1.5
STALLED = 8  # Decisions.
MARGIN = 4  # Cells round all that has been seen.
FEW_TRIPS, TRIPS = 2, 0.01  # So many bumps, and one in this share of moves, may be trips.
TOUCHING = 0.3  # The place of the bump itself counts for this share of a sign.
AHEAD = 3  # A wall is so many times surer straight ahead of a bump.
# Added to the 1 of open floor: for each sign of a wall, beside one, and for the unknown.
WALL_COST, NEAR_COST, UNKNOWN_COST, BESIDE_COST = 15.0, 8.0, 2.0, 30.0
HOPE = 0.03  # The share of the unknown's cost that exploring reckons with.
OUTSIDE = 4  # The unknown costs so many times as much in the margin.
GOING_ON = 6.0  # Within so many radii of a wall, the unknown has the last of those costs.


class Bumps(NamedTuple):
    """Where the robot stood, and the way in which it was held back, as unit complex numbers."""

    places: Array
    normals: Array

    @classmethod
    def none(cls) -> "Bumps":
        return cls(np.zeros(0, complex), np.zeros(0, complex))

    def and_(self, other: "Bumps") -> "Bumps":
        return Bumps(np.r_[self.places, other.places], np.r_[self.normals, other.normals])


def radius_of(skills: SkillModel) -> float:
    return skills.radius or 2 * skills.stride


def span_of(skills: SkillModel) -> int:
    """The steps after which a wall stands out from the scatter of the moves."""
    decisions = np.ceil((1.1 * SURE * scatter(skills) / skills.stride) ** 2)
    return int(np.clip(decisions, 2, 8)) * skills.hold


def patience(skills: SkillModel) -> int:
    """The decisions in one spot after which a robot has stalled. It may first need a half turn."""
    return STALLED + int(np.pi / skills.largest_turn if skills.largest_turn else 0)


def scatter(skills: SkillModel) -> float:
    return float(np.sqrt(np.square(skills.spreads)[:, :2].mean()))


def shortfalls(skills: SkillModel, pushes: Array, moved: Array) -> Array:
    """For moves over one span: the way in which a wall held each back, or 0 where none did.

    The last axis of `pushes` holds each step's move by the skill model.
    """
    expected = pushes.sum(-1)
    short, spread = expected - moved, scatter(skills) * (span_of(skills) / skills.hold) ** 0.5
    changes = abs(np.diff(pushes)).sum(-1) * max(skills.lags[:2])
    doubt = np.hypot(SURE * spread, TRANSIENT * changes)
    clear = abs(short) > np.maximum(doubt, HALTED * abs(expected))
    against = (short * expected.conj()).real > 0.4 * abs(short) * abs(expected)
    return np.where(clear & against, short / abs(short).clip(1e-30), 0)


def expected_ways(steps: Steps) -> Array:
    """Each step's move in the world, by the skill model."""
    turned = unit(steps.before.heading + steps.expected[:, 2] / 2)
    return ways(steps.expected) * turned


def bumps_in(skills: SkillModel, steps: Steps, expected: Array, able: Array) -> Bumps:
    """Among the steps in which the robot was `able` to move.

    There are none if they have always been as rare as trips. They do get rare as walls are learned.
    """
    span = span_of(skills)
    starts = steps.windows(span)[:: skills.hold]
    starts = starts[able[starts + span - 1]]
    places = steps.after.position[starts + span - 1]
    moved = places - steps.before.position[starts]
    normals = shortfalls(skills, expected[starts[:, None] + np.arange(span)], moved)
    trips = FEW_TRIPS + TRIPS * np.arange(len(starts))
    onsets = np.diff((normals != 0) * 1, prepend=0) > 0
    found = (normals != 0) & (onsets.cumsum() > trips).any()
    return Bumps(places[found], normals[found])


class Ground:
    """A grid over the places of the robot's centre. It covers `visited` and `wanted` ones."""

    def __init__(self, skills: SkillModel, visited: Array, wanted: Array, bumps: Bumps) -> None:
        self._radius, places = radius_of(skills), np.r_[visited, wanted]
        low, high = (complex(end(places.real), end(places.imag)) for end in (np.min, np.max))
        sides = np.array([(high - low).real, (high - low).imag])
        most = MOST_LANDMARKS**0.5 - 2 * MARGIN - 2
        self.cell = max(CELL * self._radius, sides.prod() ** 0.5 / most, sides.sum() / (2 * most))
        self._origin = low - MARGIN * self.cell * (1 + 1j)
        self.shape = tuple(np.ceil(sides / self.cell).astype(int) + 2 * MARGIN + 1)
        self._visited, self._hits = np.zeros(self.shape, bool), np.zeros(self.shape)
        self._visited[self.cells(visited)] = True
        depths = np.arange(0.7 * self.cell, DEPTH * self._radius + self.cell, self.cell / 2)
        for width, weight in ((WIDTH, 1), (WIDTH / 3, AHEAD)):
            block = (depths[:, None] + 1j * np.linspace(-width, width, 9) * self._radius).ravel()
            cells = self.cells(bumps.places[:, None] + bumps.normals[:, None] * block)
            np.add.at(self._hits, cells, weight)
        self._hits *= ~self._visited
        self._walls = self._hits > 0
        np.add.at(self._hits, self.cells(bumps.places), TOUCHING)

    def cells(self, places: Array) -> tuple[Array, Array]:
        own = (places - self._origin) / self.cell
        x, y = (
            np.rint(axis).astype(int).clip(0, size - 1)
            for axis, size in zip((own.real, own.imag), self.shape, strict=True)
        )
        return x, y

    def stopped(self, before: Array, after: Array) -> Array:
        """Where moves end. One into a wall slides along it, if that is along an axis."""
        for way in (after.real + 1j * before.imag, before.real + 1j * after.imag, before):
            after = np.where(self._walls[self.cells(after)], way, after)
        return after

    def known(self, reach: float) -> Array:
        """Flags for the cells that lie within this distance of a visited one."""
        return scipy.ndimage.distance_transform_edt(~self._visited) * self.cell <= reach

    def points(self) -> Array:
        x, y = np.indices(self.shape).reshape(2, -1)
        return self._origin + self.cell * (x + 1j * y)

    def edges(self) -> Array:
        """[E, 2]: each cell with its eight neighbours."""
        at = np.arange(self._visited.size, dtype=np.int32).reshape(self.shape)
        pairs = [(at[:-1], at[1:]), (at[:, :-1], at[:, 1:])]
        pairs += [(at[:-1, :-1], at[1:, 1:]), (at[:-1, 1:], at[1:, :-1])]
        return np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])

    def costs(self, hopeful: bool) -> Array:
        """For each cell. Walls are taken to go on into unknown floor, and to lie round it all."""
        walls, cells = self._walls, self._radius / self.cell
        near = scipy.ndimage.gaussian_filter(walls.astype(float), cells)
        doubt = np.where(self._visited, 0, np.where(self.known(1.5 * self.cell), 0.1, 1))
        beside = scipy.ndimage.distance_transform_edt(~walls) < GOING_ON * cells
        doubt *= np.where(beside, BESIDE_COST, UNKNOWN_COST) * (HOPE if hopeful else 1)
        inner = np.ones(np.subtract(self.shape, 2 * (MARGIN - 1)))
        doubt *= np.pad(inner, MARGIN - 1, constant_values=OUTSIDE)
        return (1 + WALL_COST * self._hits + NEAR_COST * near + doubt).ravel()
