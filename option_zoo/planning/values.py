"""Value iteration over a lattice of poses, inside a skill model."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.planning.roles import Roles
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.poses import RestingPose, pseudo_angle
from option_zoo.runtime.spec.skills import SkillModel

DISCOUNT = 0.99  # For each decision.
MOST_SWEEPS, SETTLED = 300, 1e-4
# The logit that an option loses by earning less than the best, for a typical difference.
SHARPNESS = 100.0
BARRED = 1e4  # What an option loses that no plan is to choose.
STALLING = 8  # The decisions for which an option that goes nowhere is charged.
# Four draws of a move's three errors, with the right means and covariances.
DRAWS = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])

# Knots are closest where a plan must be exact: at the goal, and straight ahead.
DISTANCES = np.array([0, 0.25, 0.5, 0.8, 1.2, 1.7, 2.4, 3.3, 4.5, 6.2, 9, 13, 19, 28])  # Strides.
_DEGREES = np.array([6, 13, 22, 33, 45, 60, 75, 90, 110, 135, 157, 180])
ANGLES = np.radians(np.r_[-_DEGREES[::-1], 0, _DEGREES])
# The turn that is left at the goal needs fewer, and the table then fits a microcontroller.
TURNS = ANGLES[~np.isin(np.degrees(abs(ANGLES)).round(), (45, 75, 110, 157))]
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


def resting_pose(skills: SkillModel, roles: Roles) -> RestingPose:
    return RestingPose(**roles._asdict(), coasts=skills.coasts.tolist(), lags=skills.lags)


def round_a_goal(feature: RestingPose, distances: Array) -> Space:
    """The robot is at the origin and faces along x, and its goal is anywhere."""
    turns = TURNS if feature.goal_heading else np.zeros(1)
    distance, bearing, turn = _every(distances, ANGLES, turns)
    poses = Poses(0j * distance, 0 * distance, distance * np.exp(1j * bearing), turn)
    angles = [_angle_knots(ANGLES), *[_angle_knots(TURNS)] * bool(feature.goal_heading)]
    return _space(feature, [distances, *angles], poses)


def over_a_floor(feature: RestingPose, xs: Array, ys: Array) -> Space:
    """The robot is anywhere, and has no goal."""
    x, y, heading = _every(xs, ys, HEADINGS if feature.heading else np.zeros(1))
    knots = [xs, ys, *([_angle_knots(HEADINGS)] if feature.heading else [])]
    return _space(feature, knots, Poses(x + 1j * y, heading, 0j * x, 0 * x))


def outcomes(skills: SkillModel, option: int) -> Iterator[Array]:
    """Equally likely moves of one decision."""
    return iter(skills.moves[option] + DRAWS * skills.spreads[option])


def transitions(space: Space, ends: Iterable[Iterable[Poses]]) -> "scipy.sparse.csr_array":
    """[K × S, S]: the chance of each next row, given equally likely `ends` for each option."""
    readers = [[space.reader(poses) for poses in each] for each in ends]
    return scipy.sparse.vstack([sum(each) / len(each) for each in readers], "csr")


def advantages(space: Space, skills: SkillModel, pay: Callable[[int, Array], Array]) -> Array:
    """[S, K]: how much less each option earns than the best. `pay(option, move)` is [S]."""
    options = range(len(skills.moves))
    rewards = np.array([np.mean([pay(k, x) for x in outcomes(skills, k)], 0) for k in options])
    after = transitions(space, (map(space.poses.moved, outcomes(skills, k)) for k in options))
    worth = iterated(rewards - rewards.max(), after * DISCOUNT, np.zeros(space.lattice.cells))
    return (worth - worth.max(0)).T


def iterated(rewards: Array, after: "scipy.sparse.csr_array", values: Array) -> Array:
    """[K, S]: each option's value, from a first guess at the best. `after` holds the discount."""
    rewards, values, after = (each.astype(np.float32) for each in (rewards, values, after))
    onward = after.sum(1)
    # Where nothing ends, a change for all poses alters no choice, and need not be waited for.
    endless = np.ptp(onward) < 1e-4
    for _ in range(MOST_SWEEPS):
        worth = rewards + (after @ values).reshape(rewards.shape)
        change = worth.max(0) - values
        change -= endless * change.mean()
        if 2 * abs(change).max() <= SETTLED * np.ptp(rewards):
            break
        values += change
    return worth


def sharpened(advantages: Array) -> Array | None:
    """Logits by which sampling follows the plan, in whatever units the reward is.

    None if the options are alike nearly everywhere.
    """
    typical = np.quantile(-advantages.min(1), 0.9)
    return (advantages * (SHARPNESS / typical)).astype(np.float32) if typical > 0 else None


def among_planned(logits: Array, skills: SkillModel) -> Array:
    """Options lie along the last axis."""
    return logits - np.float32(BARRED) * np.isin(range(len(skills.moves)), skills.unplanned)


def against_stalling(logits: Array, skills: SkillModel) -> Array:
    """An option that goes nowhere is chosen again for ever, so it loses more than one decision.

    Otherwise it could win between knots, as everyone's second choice.
    """
    idle = (abs(np.array(skills.moves)) <= skills.spreads).all(1)
    return logits * np.where(idle, STALLING, 1).astype(np.float32)
