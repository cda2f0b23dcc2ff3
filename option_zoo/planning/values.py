"""Value iteration over a lattice of poses, inside a skill model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.poses import RestingPose, pseudo_angle
from option_zoo.runtime.spec.skills import SkillModel

DISCOUNT = 0.99  # For each decision.
MOST_SWEEPS, SETTLED = 300, 1e-4
# Four draws of a move's three errors, with the right means and covariances.
DRAWS = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])

# Knots are closest where a plan must be exact: at the goal, and straight ahead.
DISTANCES = np.array([0, 0.25, 0.5, 0.8, 1.2, 1.7, 2.4, 3.3, 4.5, 6.2, 9, 13, 19, 28])  # Strides.
_DEGREES = np.array([6, 13, 22, 33, 45, 60, 75, 90, 110, 135, 157, 180])
ANGLES = np.radians(np.r_[-_DEGREES[::-1], 0, _DEGREES])
HEADINGS = np.linspace(-np.pi, np.pi, 17)


class Poses(NamedTuple):
    """Of robots and their goals, [S]. Points are complex numbers, and headings are angles."""

    position: Array
    heading: Array
    goal: Array
    goal_heading: Array

    def moved(self, move: Array) -> "Poses":
        """After (ahead, left, turn), along an arc."""
        ahead, left, turn = move
        way = (ahead + 1j * left) * np.exp(1j * (self.heading + turn / 2))
        return self._replace(position=self.position + way, heading=self.heading + turn)


class Space(NamedTuple):
    """The network that a plan is stored in, and the pose at each row of its table."""

    feature: RestingPose
    lattice: Lattice
    poses: Poses

    def reader(self, poses: Poses) -> "scipy.sparse.csr_array":
        """The matrix that interpolates a value for each row of the table at these poses."""
        points = (
            poses.position,
            np.exp(1j * poses.heading),
            poses.goal,
            np.exp(1j * poses.goal_heading),
        )
        inputs = self.feature.coordinates(NUMPY, *map(_columns, points)).astype(np.float32)
        rows, weights = map(np.hstack, zip(*self.lattice.corners(NUMPY)(inputs), strict=True))
        starts, shape = np.arange(0, rows.size + 1, rows.shape[1]), (len(rows), self.lattice.cells)
        return scipy.sparse.csr_array((weights.ravel(), rows.ravel(), starts), shape)


def _columns(points: Array) -> tuple[Array, Array]:
    return points.real[:, None], points.imag[:, None]


def _space(feature: RestingPose, knots: list[Array], poses: Poses) -> Space:
    return Space(feature, Lattice(inputs=(feature,), knots=[x.tolist() for x in knots]), poses)


def _angle_knots(angles: Array) -> Array:
    return pseudo_angle(NUMPY, (np.cos(angles), np.sin(angles))).round(6)


def _every(*axes: Array) -> list[Array]:
    return [each.ravel() for each in np.meshgrid(*axes, indexing="ij")]


def round_a_goal(feature: RestingPose, distances: Array) -> Space:
    """The robot is at the origin and faces along x, and its goal is anywhere."""
    turns = ANGLES if feature.goal_heading else np.zeros(1)
    distance, bearing, turn = _every(distances, ANGLES, turns)
    poses = Poses(0j * distance, 0 * distance, distance * np.exp(1j * bearing), turn)
    angles = [_angle_knots(ANGLES)] * (2 if feature.goal_heading else 1)
    return _space(feature, [distances, *angles], poses)


def over_a_floor(feature: RestingPose, xs: Array, ys: Array) -> Space:
    """The robot is anywhere, and has no goal."""
    x, y, heading = _every(xs, ys, HEADINGS if feature.heading else np.zeros(1))
    knots = [xs, ys, *([_angle_knots(HEADINGS)] if feature.heading else [])]
    return _space(feature, knots, Poses(x + 1j * y, heading, 0j * x, 0 * x))


def outcomes(skills: SkillModel, option: int) -> Iterator[Array]:
    """Equally likely moves of one decision."""
    return iter(skills.moves[option] + DRAWS * skills.spreads[option])


def advantages(space: Space, skills: SkillModel, pay: Callable[[int, Array], Array]) -> Array:
    """[S, K]: how much less each option earns than the best. `pay(option, move)` is [S]."""
    options = range(len(skills.moves))
    rewards = np.array([np.mean([pay(k, x) for x in outcomes(skills, k)], 0) for k in options])
    ends = [sum(space.reader(space.poses.moved(x)) for x in outcomes(skills, k)) for k in options]
    after = scipy.sparse.vstack(ends, "csr") * np.float32(DISCOUNT / len(DRAWS))
    rewards = (rewards - rewards.max()).astype(np.float32)
    values = np.zeros(space.lattice.cells, np.float32)
    for _ in range(MOST_SWEEPS):
        worth = rewards + (after @ values).reshape(rewards.shape)
        change = worth.max(0) - values
        if np.ptp(change) <= SETTLED * np.ptp(rewards):  # A change for all poses alters no choice.
            break
        values += change - change.mean()
    return (worth - worth.max(0)).T
