"""The states that the method imagines, and how the skill model moves the robot among them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.planning.roles import as_angles
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.scene import Scene, View
from option_zoo.runtime.spec.skills import SkillModel


@dataclass(frozen=True)
class Scenes:
    """N states of a task, as in a `View`. Places are complex, and from the scene's centre."""

    position: Array  # [N]
    heading: Array  # [N], 0 where options act in the world's frame
    coast: Array  # [N, 3]
    points: Array  # [N, P]
    velocities: Array  # [N, P]
    goal_heading: Array  # [N]
    others: Array  # [N, V]

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: Any) -> "Scenes":
        return Scenes(*(each[rows] for each in self.parts()))

    def parts(self) -> list[Array]:
        return list(vars(self).values())

    def with_(self, **parts: Array) -> "Scenes":
        return replace(self, **parts)

    @property
    def facing(self) -> Array:
        return unit(self.heading)

    def moved(self, move: Array) -> "Scenes":
        """After (ahead, left, turn), [N, 3], along an arc."""
        way = ways(move) * unit(self.heading + move[:, 2] / 2)
        return self.with_(position=self.position + way, heading=self.heading + move[:, 2])

    def toward(self, after: "Scenes", share: Any) -> "Scenes":
        """With the robot, the points and the others this share of the way there."""
        column = np.reshape(share, (-1, 1)).astype(np.float32)
        return self.with_(
            position=self.position + share * (after.position - self.position),
            heading=self.heading + share * (after.heading - self.heading),
            others=self.others + column * (after.others - self.others),
            points=self.points + column * (after.points - self.points),
        )

    def view(self, scene: Scene) -> View:
        """For a `scene` whose centre is the origin."""
        planar = [self.position[:, None], self.facing[:, None], self.points]
        planar += self.velocities[:, scene.moving], unit(self.goal_heading)[:, None]
        position, facing, points, velocities, wanted = ((x.real, x.imag) for x in planar)
        return View(position, facing, self.coast, points, velocities, wanted, self.others)


class Steps(NamedTuple):
    """Real steps. The skill model `expected` the moves, [N, 3]. `episode` is a number."""

    before: Scenes
    after: Scenes
    options: Array
    expected: Array
    rewards: Array
    ended: Array
    episode: Array

    def and_(self, other: "Steps") -> "Steps":
        rest = map(np.concatenate, zip(self[2:], other[2:], strict=True))
        return Steps(joined(self.before, other.before), joined(self.after, other.after), *rest)

    def windows(self, length: int) -> Array:
        """The first step of each run of so many within an episode."""
        count = max(len(self.episode) - length + 1, 0)
        return np.flatnonzero(self.episode[:count] == self.episode[length - 1 :])


def unit(angles: Array) -> Array:
    return np.cos(angles) + 1j * np.sin(angles)


def wrapped(angles: Array) -> Array:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def joined(*scenes: Scenes) -> Scenes:
    return Scenes(*map(np.concatenate, zip(*(each.parts() for each in scenes), strict=True)))


def window_sums(values: Array, starts: Array, length: int) -> Array:
    totals = np.cumsum(np.insert(values, 0, 0, 0), 0, np.result_type(values, float))
    return (totals[starts + length] - totals[starts]).astype(values.dtype)


def speeds(skills: SkillModel, episodes: Episodes) -> Array:
    """[N, 3]: the move that the skill model expects of each step."""
    aims = np.array(skills.moves)[episodes.options] / skills.hold
    by_axis = [lagging(aims[:, axis], episodes, lag) for axis, lag in enumerate(skills.lags)]
    return np.column_stack(by_axis).astype(np.float32)


def lagging(values: Array, episodes: Episodes, lag: float) -> Array:
    """What follows `values` with this time constant, from 0 at each episode's start."""
    kept = lag / (1 + lag)
    following = scipy.signal.lfilter([1 - kept], [1, -kept], values)
    inherited = np.r_[0, following][np.flatnonzero(episodes.first)]
    return following - episodes.per_step(inherited) * kept ** (episodes.time + 1.0)


def ways(moves: Array) -> Array:
    """Of (ahead, left, turn), as complex numbers."""
    return moves[:, 0] + 1j * moves[:, 1]


def correction(skills: SkillModel, gain: float, surprise: Array, episodes: Episodes) -> Array:
    """What a `Scene` with this `gain` adds to the expected velocity, after each step's surprise."""
    kept = (1 - gain) * skills.lags[0] / (1 + skills.lags[0])
    return lagging(surprise, episodes, kept / (1 - kept)) * gain / (1 - kept)


def carried(skills: SkillModel) -> float:
    """The share of the way to the place of rest that one decision covers."""
    return 1 - (skills.lags[0] / (1 + skills.lags[0])) ** skills.hold


def decided(skills: SkillModel, coast: Array, options: Array) -> tuple[Array, Array]:
    """The mean move of one decision, and the coast after it."""
    lags, aims = np.array(skills.lags, "f"), skills.coasts.astype(np.float32)[options]
    after = aims + (coast - aims) * (lags / (1 + lags)) ** skills.hold
    return np.array(skills.moves, np.float32)[options] + coast - after, after


def at_rest(scene: Scene, values: Array) -> Scenes:
    """From the fields' values, with nothing in motion."""
    centre, count = complex(*scene.centre), len(values)
    points: Array = np.zeros((count, 0))
    if scene.points:
        xs, ys = scene.placer(NUMPY)(values.astype(float))
        points = xs + 1j * ys
    heading, goal_heading = (
        as_angles(values[:, places]) if places else np.zeros(count, np.float32)
        for places in (scene.heading, scene.goal_heading)
    )
    position = values[:, scene.position] + 1j * values[:, scene.position + 1].astype(float)
    position, points = ((each - centre).astype(np.complex64) for each in (position, points))
    coast, others = np.zeros((count, 3), np.float32), values[:, scene.others]
    return Scenes(position, heading, coast, points, 0 * points, goal_heading, others)


def steps_of(scene: Scene, skills: SkillModel, episodes: Episodes) -> Steps:
    """The episodes' observations are the values of the scene's fields."""
    before, after = (at_rest(scene, x) for x in (episodes.observations, episodes.next_observations))
    expected, velocities = speeds(skills, episodes), after.velocities
    for point in scene.moving:
        shifts = after.points[:, point] - before.points[:, point]
        velocities[:, point] = lagging(shifts, episodes, scene.lag - 1)
    heading = before.heading + wrapped(after.heading - before.heading)
    surprise = (after.position - before.position) * after.facing.conj() - ways(expected)
    noticed = correction(skills, scene.gain, surprise, episodes)
    speed = expected + np.column_stack([noticed.real, noticed.imag, 0 * noticed.real])
    after = after.with_(heading=heading, coast=(speed * skills.lags).astype(np.float32))
    going = ~episodes.first[:, None]
    coast, velocities = (np.roll(each, 1, 0) * going for each in (after.coast, velocities))
    return Steps(
        before.with_(coast=coast, velocities=velocities),
        after,
        episodes.options,
        expected,
        episodes.rewards,
        episodes.terminated,
        episodes.per_step(np.arange(len(episodes))),
    )
