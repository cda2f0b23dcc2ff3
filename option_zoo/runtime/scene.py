"""What a robot on a floor sees of its task: where things lie from it, and how they move."""

from itertools import combinations
from operator import not_
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from option_zoo.base import Array, Schema
from option_zoo.runtime.places import Distance
from option_zoo.runtime.poses import Coasts, Planar, coasting, turned
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register
from option_zoo.runtime.spec.skills import Signed, Size
from option_zoo.runtime.spec.spaces import MOST_FIELDS

MOST_POINTS, MOST_OTHERS, MOST_PICKS = 12, 64, 2
MOST_COMPARED = 6  # Directions, of which every two give the angle between them.
MOST_JOINED = 3  # Points, of which every two give the vector between them.
NEAR = 2.0  # Strides.

Angle = Annotated[tuple[NonNegativeInt, ...], Field(max_length=2)]  # Or its cosine and sine.


class Point(Schema):
    """The values `x` and `x + 1`: in the world, or from the robot in the world's frame or its own.

    The velocity of one that is `moving` is estimated from its running mean.
    """

    x: NonNegativeInt
    frame: Literal["world", "offset", "body"] = "world"
    moving: bool = False


class Case(Schema):
    """The point of this number is the one that is meant, where that other has that value."""

    point: NonNegativeInt
    other: NonNegativeInt
    value: Signed


Pick = Annotated[tuple[Case, ...], Field(min_length=1, max_length=MOST_POINTS)]


class View(NamedTuple):
    """A scene in the world's frame. Pairs are x and y, with a column for each thing."""

    position: Planar
    facing: Planar
    coast: Value  # As in `RestingPose`.
    points: Planar
    velocities: Planar  # Of the moving points, for each step.
    wanted: Planar  # The way in which the robot is to face.
    others: Value


@register
class Scene(Feature):
    """Numbers count from 0 along `fields`, end to end.

    It gives the direction and the length of several vectors, and the angles between the first few.
    They lead to where the robot would come to rest, from there to the point that each of `picks`
    means, to each point and to `centre`, and from point to point. The points' velocities over `lag`
    steps are among them. With a `heading` they are in the body's frame. Then come the turn that is
    left, the `others`, and the places.

    At each step, the way to the place of rest moves by `gain` toward what the last move implies.
    """

    kind: Literal["scene"] = "scene"
    fields: tuple[str, ...] = Field(min_length=1, max_length=MOST_FIELDS)
    position: NonNegativeInt
    heading: Angle = ()
    goal_heading: Angle = ()
    points: tuple[Point, ...] = Field((), max_length=MOST_POINTS)
    others: tuple[NonNegativeInt, ...] = Field((), max_length=MOST_OTHERS)
    picks: tuple[Pick, ...] = Field((), max_length=MOST_PICKS, exclude_if=not_)
    centre: tuple[Signed, Signed]
    stride: Distance
    lag: int = Field(ge=1, le=10_000)
    coasts: Coasts
    lags: tuple[Size, Size, Size]
    gain: float = Field(0, ge=0, le=1)

    @property
    def moving(self) -> list[int]:
        return [i for i, point in enumerate(self.points) if point.moving]

    def _vectors(self) -> tuple[Array, Array]:
        """Each vector as a sum over the coast, the ways to the picks, the points and the centre,
        and the velocities, [parts, vectors]; and flags for those that depend on the centre.
        """
        first, count = 1 + len(self.picks), len(self.picks) + len(self.points)
        parts = np.eye(count + 2 + len(self.moving))
        placed = [first + i for i, point in enumerate(self.points) if point.frame == "world"]
        between = [parts[b] - parts[a] for a, b in combinations(placed[:MOST_JOINED], 2)]
        ways = parts[1 : count + 2] - parts[0]
        vectors = np.array([parts[0], *ways[:-1], *between, *parts[count + 2 :], ways[-1]])
        return vectors.T, vectors[:, count + 1] != 0

    def _compared(self) -> Array:
        """[2, pairs] of vectors."""
        count = min(len(self._vectors()[1]), MOST_COMPARED)
        return np.array(list(combinations(range(count), 2))).T

    def of_place(self) -> Array:
        """Flags for the outputs that change when the whole scene is moved."""
        central = self._vectors()[1]
        flags = [np.tile(central, 6), np.tile(central[self._compared()].any(0), 2)]
        turns = bool(self.heading) + 2 * bool(self.goal_heading)
        places = 2 * (1 + len(self.points)) + 2 * bool(self.heading)
        return np.hstack([*flags, np.zeros(turns + len(self.others), bool), np.ones(places, bool)])

    def size(self, layout: Layout) -> int:
        used = [self.position + 1, *self.heading, *self.goal_heading, *self.others]
        count = layout.observation.count(*self.fields)
        if max(used + [point.x + 1 for point in self.points]) >= count:
            raise ValueError(f"places count from 0 among {count} values")
        for case in (case for pick in self.picks for case in pick):
            if case.point >= len(self.points) or case.other >= len(self.others):
                raise ValueError("a pick counts from 0 among the points and among the others")
        if len(self.coasts) != layout.count:
            raise ValueError("coasts needs a row for each option")
        return len(self.of_place())

    def slots(self, layout: Layout) -> dict[str, int]:
        trails = {"trails": 2 * len(self.moving)} if self.moving else {}
        return {"coast": 3, "place": 2, "begun": 1} | trails

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        coast, step = self._coast(ops, layout), coasting(ops, self.coasts, self.lags)
        columns, share = layout.observation.columns(*self.fields), ops.constant(1 / self.lag)
        place = ops.columns(columns[self.position : self.position + 2])
        trailed = self._trailed(ops, layout) if self.moving else None

        def slots(seen: Value, action: Value, option: Value) -> Value:
            parts = [step(coast(seen), option), place(seen), ops.to_float(option >= 0)]
            if trailed is not None:
                now, trails = trailed(seen)
                parts.append(trails + (now - trails) * share)
            return ops.concat(parts)

        return slots

    def _coast(self, ops: Ops, layout: Layout) -> Function:
        """f(seen): the way to the pose of rest."""
        slots, values = layout.slots_of(self), ops.columns(layout.observation.columns(*self.fields))
        kept, begun = ops.columns(slots["coast"]), ops.columns(slots["begun"])
        position, before = _pairs(ops, [self.position]), _pairs(ops, [slots["place"].start])
        facing, gains = _direction(ops, self.heading), ops.constant([self.gain, self.gain, 0])
        lags = ops.constant(self.lags)

        def read(seen: Value) -> Value:
            (x, y), (old_x, old_y), (cos, sin) = (
                position(own := values(seen)),
                before(seen),
                facing(own),
            )
            move = ops.concat([*turned((x - old_x, y - old_y), (cos, sin * -1)), x * 0])
            return kept(seen) + (move * lags - kept(seen)) * gains * begun(seen)

        return read

    def _trailed(self, ops: Ops, layout: Layout) -> Function:
        """f(seen): each x and then each y of the moving points, and their running means."""
        slots, half = layout.slots_of(self), ops.constant(0.5)
        kept, begun = ops.columns(slots["trails"]), ops.columns(slots["begun"])
        values = ops.columns(layout.observation.columns(*self.fields))
        points, moving = self.placer(ops), ops.columns(self.moving)

        def read(seen: Value) -> tuple[Value, Value]:
            now = ops.concat([moving(axis) for axis in points(values(seen))])
            return now, ops.where(begun(seen) > half, kept(seen), now)

        return read

    def _velocities(self, ops: Ops, layout: Layout) -> Function:
        trailed, count = self._trailed(ops, layout), len(self.moving)
        xs, ys = ops.columns(range(count)), ops.columns(range(count, 2 * count))

        def read(seen: Value) -> Planar:
            now, trails = trailed(seen)
            return xs(now - trails) / self.lag, ys(now - trails) / self.lag

        return read

    def placer(self, ops: Ops) -> Function:
        """f(the fields' values): the points in the world."""
        position, facing = _pairs(ops, [self.position]), _direction(ops, self.heading)
        observed = _pairs(ops, [point.x for point in self.points])
        carried = ops.constant([point.frame != "world" for point in self.points])
        of_body = ops.constant([point.frame == "body" for point in self.points])
        of_world = ops.constant([point.frame != "body" for point in self.points])

        def place(values: Value) -> Planar:
            (x, y), (cos, sin) = position(values), facing(values)
            xs, ys = turned(observed(values), (cos * of_body + of_world, sin * of_body))
            return xs + x * carried, ys + y * carried

        return place

    def picker(self, ops: Ops) -> Function:
        """f(the ways to the points, the others): those to the picks. Where no case holds, 0."""
        cases = [case for pick in self.picks for case in pick]
        points, others = (
            ops.columns([x.point for x in cases]),
            ops.columns([x.other for x in cases]),
        )
        owners = np.repeat(np.eye(len(self.picks)), list(map(len, self.picks)), 0)
        values, sums, close = map(ops.constant, ([x.value for x in cases], owners, 0.25))

        def pick(ways: Value, seen: Value) -> Value:
            gaps = others(seen) - values
            return ops.matmul(points(ways) * ops.to_float(gaps * gaps < close), sums)

        return pick

    def build(self, ops: Ops, layout: Layout) -> Function:
        values = ops.columns(layout.observation.columns(*self.fields))
        coast, expand = self._coast(ops, layout), self.expander(ops)
        position, facing = _pairs(ops, [self.position]), _direction(ops, self.heading)
        wanted = _direction(ops, self.goal_heading)
        points = self.placer(ops) if self.points else _nothing
        others = ops.columns(self.others) if self.others else _nothing
        velocities = self._velocities(ops, layout) if self.moving else _nothing

        def read(seen: Value) -> Value:
            x = values(seen)
            pose = position(x), facing(x), coast(seen)
            return expand(View(*pose, points(x), velocities(seen), wanted(x), others(x)))

        return read

    def expander(self, ops: Ops) -> Function:
        """f(a `View`): the outputs."""
        mix = ops.constant(self._vectors()[0] / (NEAR * self.stride))
        first, second = (ops.columns(each.tolist()) for each in self._compared())
        ahead, left, turn = (ops.columns([each]) for each in range(3))
        centre, one = [ops.constant([each]) for each in self.centre], ops.constant(1)
        pick = self.picker(ops) if self.picks else None

        def expand(view: View) -> Value:
            back = view.facing[0], view.facing[1] * -1
            parts = [[each] for each in turned((ahead(view.coast), left(view.coast)), view.facing)]
            places = []
            for axis, own in enumerate(parts):
                if self.points:
                    ways = view.points[axis] - view.position[axis]
                    own += [pick(ways, view.others), ways] if pick else [ways]
                    places.append(view.points[axis] - centre[axis])
                own.append(centre[axis] - view.position[axis])
                places.append(own[-1])
                if self.moving:
                    own.append(view.velocities[axis] * (NEAR * self.lag))
            xs, ys = turned(tuple(ops.matmul(ops.concat(own), mix) for own in parts), back)
            lengths = ops.sqrt(xs * xs + ys * ys)
            near, shrink = one / (lengths + one), one / ops.sqrt(lengths + one)
            cos, sin = xs / (lengths + 0.3), ys / (lengths + 0.3)
            outputs = [cos, sin, xs * shrink, ys * shrink, lengths * shrink, near]
            outputs += turned((first(cos), first(sin)), (second(cos), second(sin) * -1))
            if self.heading:
                outputs.append(turn(view.coast))
            if self.goal_heading:
                outputs += turned(view.wanted, back)
            if self.others:
                outputs.append(view.others)
            return ops.concat([*outputs, *places, *(view.facing if self.heading else ())])

        return expand

    def describe(self) -> str:
        frame = ", in the body's frame" if self.heading else ""
        return f"{', '.join(self.fields)}, with directions, distances and velocities{frame}"


def _nothing(x: Value) -> Value:
    return None


def _pairs(ops: Ops, starts: list[int]) -> Function:
    xs, ys = ops.columns(starts), ops.columns([each + 1 for each in starts])
    return lambda values: (xs(values), ys(values))


def _direction(ops: Ops, places: tuple[int, ...]) -> Function:
    """f(values): an angle's cosine and sine. Where there is none, it is along x."""
    if len(places) == 2:
        return _pairs(ops, [places[0]])
    if not places:
        along_x = ops.constant(1), ops.constant(0)
        return lambda values: along_x
    angle = ops.columns(places)
    return lambda values: (ops.cos(angle(values)), ops.sin(angle(values)))
