"""Working out what the entries of an observation are, from how they change as the robot moves."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from option_zoo.base import Array
from option_zoo.base.errors import Misfit
from option_zoo.methods.model.scenes import carried, correction, speeds, unit, ways, window_sums
from option_zoo.planning.roles import as_angles
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import HEADING, KEYS
from option_zoo.runtime.scene import MOST_OTHERS, MOST_PICKS, MOST_POINTS, Case, Pick, Point, Scene
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import Field
from option_zoo.runtime.surroundings import RANGES

GOAL_HEADING = "desired_heading"
MOST_VALUES = 200
LONGEST_LIST = 18  # What the options leave of an entry belongs to the body, if it is longer.
LEAST_LIKENESS = 0.25  # The share of the robot's moves that the skill model must expect.
STILL, JUMP = 2e-3, 1.0  # In strides, for one step.
JITTER = 0.25  # Standard deviations, for one step.
MOST_GAUGES = 3  # In one entry.
GAINS = 0.0, 0.1, 0.3, 0.6, 1.0
FEW = 3  # Fewer episodes do not show that an entry is constant.
RARELY = 0.2  # A value that changes in a smaller share of steps is one that switches.

Frame = Literal["world", "offset", "body"]


class Sorted(NamedTuple):
    """The numbers are those of the scene's points, or of its others."""

    scene: Scene
    fixed: tuple[int, ...]  # Points that are always in one place.
    lists: tuple[tuple[int, ...], ...]  # Points of one entry, which gives the nearest first.
    switches: tuple[tuple[int, ...], ...]  # Others of one entry, which keep still between events.
    gauges: tuple[int, ...]  # Others that change all the time.
    ignored: tuple[str, ...]  # The fields whose changes cannot be foreseen.

    @property
    def centre(self) -> complex:
        return complex(*self.scene.centre)


def task_fields(layout: Architecture, skills: SkillModel, only: Sequence[str]) -> dict[str, Field]:
    """Those that are not the body's, or else `only` these. Refuses any with no room for a pose."""
    spec = layout.observation
    own = set(spec.columns(*layout.option_fields))
    read = {spec.fields[name].key for name in layout.option_fields}
    fields = {name: spec.fields[name] for name in only} or {
        name: field
        for name, field in spec.groups().items()
        if spec.offset(field.key) + field.start not in own
        and not (field.key in read and field.size > LONGEST_LIST)
    }
    if not any(field.size in (2, 3) for field in fields.values()):
        raise Misfit("The method 'model' needs the robot's position, and none is observed.")
    if skills.frame == "body" and not _named(places_of(fields), HEADING):
        raise Misfit(f"The method 'model' needs {HEADING!r}, since these options turn the robot.")
    if sum(field.size for name, field in fields.items() if name != RANGES) > MOST_VALUES:
        raise Misfit(f"The method 'model' takes {MOST_VALUES} values of the task at most.")
    return fields


def places_of(fields: dict[str, Field]) -> dict[str, range]:
    """Of each field's values, when they are laid end to end."""
    ends = np.cumsum([field.size for field in fields.values()]).tolist()
    return {
        name: range(end - fields[name].size, end) for name, end in zip(fields, ends, strict=True)
    }


def _named(places: dict[str, range], role: str) -> tuple[int, ...]:
    found = (at for name, at in places.items() if name.split("/")[-1] == role and len(at) <= 2)
    return tuple(next(found, ()))


class _Path(NamedTuple):
    """Values before and after each step, [2, N, values], and the robot's pose then, [2, N]."""

    values: Array
    position: Array
    facing: Array

    def in_world(self, x: int, frame: Frame) -> Array:
        point = self.values[..., x] + 1j * self.values[..., x + 1]
        if frame == "world":
            return point
        return self.position + point * (self.facing if frame == "body" else 1)


def sort_entries(
    fields: dict[str, Field],
    skills: SkillModel,
    episodes: Episodes,
    erratic: set[int],
    earlier: Sorted | None,
) -> Sorted:
    """The episodes observe the values of `fields`. A field with `erratic` ones is ignored."""
    places = places_of(fields)
    values = np.array([episodes.observations, episodes.next_observations], float)
    heading = _named(places, HEADING) if skills.frame == "body" else ()
    goal_heading = _named(places, GOAL_HEADING) if heading else ()
    angles = [as_angles(each[:, heading]) if heading else 0 * each[:, 0] for each in values]
    path = _Path(values, np.zeros(0), unit(np.array(angles)))
    free = {name: at for name, at in places.items() if at.start not in heading + goal_heading}
    position = _position(free, path, skills, episodes)
    path = path._replace(position=path.in_world(position, "world"))
    varying = np.ptp(values, axis=(0, 1)) > 0
    points: list[Point] = []
    others: list[int] = []
    fixed: list[int] = []
    gauges: list[int] = []
    lists, switches, ignored, menus, keys = [], [], [], [], []
    for name, at in free.items():
        if position in at:  # Any third value is the body's height.
            continue
        if erratic.intersection(at) or _jitters(values[..., at]):
            ignored.append(name)
            continue
        found = list(_points(name, at, path, skills.stride, bool(heading)))
        numbers = tuple(range(len(points), len(points) + len(found)))
        points += found
        if len(episodes) >= FEW and not varying[at].any():
            fixed += numbers
        elif len(found) > 1 and _nearest_first(found, path):
            lists.append(numbers)
        menus += [numbers] * (len(found) > 1 and numbers not in lists)
        taken = {x for point in found for x in (point.x, point.x + 1)}
        rest = [x for x in at if x not in taken and varying[x]]
        changing = (values[0][:, rest] != values[1][:, rest]).mean(0) > RARELY
        if changing.sum() > MOST_GAUGES:  # Such as the ranges of a scan.
            ignored.append(name)
            continue
        own = np.arange(len(others), len(others) + len(rest))
        others += rest
        gauges += own[changing].tolist()
        switches += [tuple(own[~changing].tolist())] * (not changing.all())
        keys += [at] * (bool(rest) and not changing.any())
    if len(points) > MOST_POINTS or len(others) > MOST_OTHERS:
        raise Misfit(
            f"The method 'model' reads at most {MOST_POINTS} points and {MOST_OTHERS} other "
            "values. Pass fields= to say which matter."
        )
    picks = [_pick(menu, key, values, others) for menu in menus for key in keys]
    centre = earlier.centre if earlier else path.position[0, 0]
    scene = Scene(
        fields=tuple(fields),
        position=position,
        heading=heading,
        goal_heading=goal_heading,
        points=points,
        others=others,
        picks=[each for each in picks if each][:MOST_PICKS],
        centre=(centre.real, centre.imag),
        stride=skills.stride,
        lag=skills.hold,
        coasts=skills.coasts.tolist(),
        lags=skills.lags,
        gain=earlier.scene.gain if earlier else _gain(path, skills, episodes),
    )
    return Sorted(scene, tuple(fixed), tuple(lists), tuple(switches), tuple(gauges), tuple(ignored))


def _pick(points: tuple[int, ...], key: range, values: Array, others: list[int]) -> Pick:
    """How an entry could say which of these points is meant: by its number, or by a flag each."""
    own, count = values[..., key], len(points)
    if len(key) == 1 and np.isin(own, range(count + 1)).all():
        first = min(int(own.min()), 1)
        cases = [(point, key.start, first + i) for i, point in enumerate(points)]
    elif len(key) == count and np.isin(own, (0, 1)).all() and own.sum(2).max() == 1:
        cases = [(point, x, 1) for point, x in zip(points, key, strict=True) if x in others]
    else:
        return ()
    return tuple(Case(point=point, other=others.index(x), value=value) for point, x, value in cases)


def _gain(path: _Path, skills: SkillModel, episodes: Episodes) -> float:
    """That with which the last moves best foretell the next decision's. Noisy odometry gets 0."""
    moves = np.diff(path.position, axis=0)[0] * path.facing[1].conj()
    surprise = moves - ways(speeds(skills, episodes))
    starts = np.flatnonzero(episodes.per_step(episodes.lengths) - episodes.time > skills.hold)
    coming = window_sums(surprise, starts + 1, skills.hold) / (
        skills.lags[0] * carried(skills) or 1
    )
    errors = [coming - correction(skills, gain, surprise, episodes)[starts] for gain in GAINS]
    return GAINS[np.linalg.norm(errors, axis=1).argmin()]


def _jitters(values: Array) -> bool:
    """Whether some value mostly changes by much of its spread within a step, as a gait's do."""
    return bool((np.median(abs(values[1] - values[0]), 0) > JITTER * values.std((0, 1))).any())


def _position(places: dict[str, range], path: _Path, skills: SkillModel, episodes: Episodes) -> int:
    """The place of the entry that moves as the skill model says the robot does."""
    expected = ways(speeds(skills, episodes)) * path.facing[0]
    likeness = {}
    for at in (at for at in places.values() if len(at) in (2, 3)):
        moves = np.diff(path.in_world(at.start, "world"), axis=0)[0]
        shared, size = np.vdot(expected, moves).real, np.linalg.norm(moves)
        # A wall may keep it from moving as expected, but the moves that it makes must be so.
        if size and LEAST_LIKENESS < shared / size**2 < 1 / LEAST_LIKENESS:
            likeness[at.start] = shared / size
    if not likeness:
        raise Misfit(
            "The method 'model' needs the robot's position, and no entry moves as the skill "
            "model says that the robot does."
        )
    return max(likeness, key=lambda start: likeness[start])


def _points(name: str, at: range, path: _Path, stride: float, turns: bool) -> Iterator[Point]:
    """An entry is a list of points if it has their size, and is neither flags nor a direction."""
    values, frames = path.values[..., at], get_args(Frame)[: 2 + turns]
    size = next((size for size in (2, 3) if len(at) % size == 0), None)
    lengths = np.linalg.norm(values, axis=2)
    flags = np.isin(values, (-1, 0, 1)).all() and (values.any() or len(at) != 2)
    direction = np.ptp(values, axis=(0, 1)).any() and np.allclose(lengths, 1, atol=1e-3)
    if size is None or len(at) > LONGEST_LIST or (name not in KEYS and (flags or direction)):
        return
    starts = at[::size]

    def shifts(x: int, frame: Frame) -> Array:
        return abs(np.diff(path.in_world(x, frame), axis=0)[0]) / stride

    # In its own frame a point does not move with the robot.
    frame = min(frames, key=lambda each: shifts(starts[0], each).clip(max=JUMP).mean())
    for x in starts:
        own = shifts(x, frame)
        gliding, jumping = ((own > STILL) & (own < JUMP)).sum(), (own >= JUMP).sum()
        yield Point(x=x, frame=frame, moving=bool(gliding > jumping))


def _nearest_first(points: list[Point], path: _Path) -> bool:
    distances = [abs(path.in_world(each.x, each.frame) - path.position) for each in points]
    return bool((np.diff(distances, axis=0) >= 0).mean() > 0.99)
