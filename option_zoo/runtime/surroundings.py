"""What range sensors show round a robot, in a form that is the same for any layout of rays."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from option_zoo.base import Array
from option_zoo.runtime.poses import Planar, facing_of, point_of, turned
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register
from option_zoo.runtime.spec.sensors import Scan
from option_zoo.runtime.spec.skills import Size
from option_zoo.runtime.spec.spaces import Field as Place
from option_zoo.runtime.spec.spaces import ObservationSpec

RANGES = "ranges"
MOST_RAYS, MOST_GROUPS = 2000, 12  # Of each group of neighbouring rays, only the shortest counts.
FULL_LENGTH = 0.98  # A ray that is nearly the longest so far is taken to have met nothing.
FAR = 1e3  # In reaches.


def _ring(radius: float, degrees: Sequence[float]) -> Array:
    return radius * np.exp(1j * np.radians(degrees))


# Places round the body, as ahead + i × left, in reaches.
PROBES = np.r_[
    0,
    _ring(0.18, range(-135, 181, 45)),
    _ring(0.38, (-90, -55, -25, 0, 25, 55, 90)),
    _ring(0.62, (-45, -20, 0, 20, 45)),
]
FADING = 0.11  # The distance, in reaches, over which a probe's nearness falls by a factor of e.


@register
class Surroundings(Feature):
    """For each of `PROBES`, how near it is to any point that a ray has met within `reach`.

    That is 1 at the distance `clearance`, and exactly 0 where nothing has been met. Each group of
    rays also remembers its nearest point for `memory` steps, so that what has passed out of sight
    is not cut across. With no `ranges` it is blind, and all is 0.
    """

    kind: Literal["surroundings"] = "surroundings"
    position: str
    heading: str | None = None
    ranges: str | None = None
    rays: tuple[Annotated[float, Field(gt=-100, lt=100)], ...] = Field((), max_length=MOST_RAYS)
    clearance: Size
    reach: Annotated[float, Field(gt=1e-6, lt=1e6)]
    memory: int = Field(150, ge=1, le=10**6)

    @model_validator(mode="before")
    @classmethod
    def _list_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        names = map(data.get, ("ranges", "position", "heading")) if data.get("ranges") else ()
        return data | {"fields": [name for name in names if name is not None]}

    def finding(self, observation: ObservationSpec) -> tuple[Self, dict[str, Place]]:
        """Rays that it has not been told of are taken for an even fan, from right to left."""
        sizes = {entry.key: entry.size for entry in observation.entries}
        needed = filter(None, (self.position, self.heading))
        if self.ranges or not 0 < sizes.get(RANGES, 0) <= MOST_RAYS:
            return self, {}
        if not observation.fields.keys() >= set(needed):
            return self, {}
        place = Place(key=RANGES, stop=sizes[RANGES])
        return self.replace(ranges=RANGES, rays=even_fan(place.size).tolist()), {RANGES: place}

    def size(self, layout: Layout) -> int:
        count = layout.observation.count
        if self.ranges and count(self.ranges) != len(self.rays):
            raise ValueError(f"rays needs an angle for each of {count(self.ranges)} ranges")
        if self.ranges and (
            count(self.position) != 2 or (self.heading and count(self.heading) > 2)
        ):
            raise ValueError(
                "a point needs 2 values, and a heading an angle or its cosine and sine"
            )
        return len(PROBES)

    def scan(self) -> Scan | None:
        if self.ranges is None:
            return None
        return Scan(rays=self.rays, length=1.5 * self.reach, clearance=self.clearance)

    @property
    def groups(self) -> Array:
        """[rays in a group, groups], in which a ray may be repeated."""
        order = np.argsort(np.angle(np.exp(1j * np.array(self.rays))), kind="stable")
        parts = np.array_split(order, min(len(order), MOST_GROUPS))
        return np.column_stack([np.resize(each, len(parts[0])) for each in parts])

    def slots(self, layout: Layout) -> dict[str, int]:
        """`left` counts the steps for which each point is still to be remembered."""
        count = self.groups.shape[1] if self.ranges else 0
        return {"x": count, "y": count, "left": count, "longest": 1} if count else {}

    def _points(self, ops: Ops, layout: Layout) -> Function:
        """f(seen): the points that are met now, those that are remembered, and the longest range.

        Each is its distance, x and y from the body in the world's axes. A missing one is far away.
        """
        assert self.ranges is not None
        groups, slots = self.groups, layout.slots_of(self)
        at = np.array(layout.observation.columns(self.ranges))
        read, shortest = ops.columns(at[groups].ravel().tolist()), _least(ops, *groups.shape)
        longest_of = _least(ops, groups.size, 1)
        angles = np.array(self.rays)[groups].ravel()
        cos, sin, reach, far, half = map(
            ops.constant, (np.cos(angles), np.sin(angles), self.reach, FAR * self.reach, 0.5)
        )
        xs, ys, left, longest_before = map(ops.columns, slots.values())
        position, heading = (
            point_of(ops, layout, self.position),
            facing_of(ops, layout, self.heading),
        )

        def points(seen: Value) -> tuple[Any, Any, Value]:
            ranges = read(seen)
            longest = ops.maximum(longest_before(seen), longest_of(ranges * -1)[0] * -1)
            ranges = ops.where(ranges < ops.minimum(longest * FULL_LENGTH, reach), ranges, far)
            distance, *own = shortest(ranges, ranges * cos, ranges * sin)
            (x, y), kept = position(seen), left(seen) > half
            east, north = ops.where(kept, xs(seen) - x, far), ops.where(kept, ys(seen) - y, far)
            remembered = ops.sqrt(east * east + north * north), east, north
            return (distance, *turned((own[0], own[1]), heading(seen))), remembered, longest

        return points

    def build(self, ops: Ops, layout: Layout) -> Function:
        if self.ranges is None:
            first, zeros = ops.columns([0]), ops.constant([0] * len(PROBES))
            return lambda seen: first(seen) * zeros
        points, heading = self._points(ops, layout), facing_of(ops, layout, self.heading)
        count = 2 * self.groups.shape[1]
        spread = ops.columns(np.arange(count).repeat(len(PROBES)).tolist())
        nearest, probes = _least(ops, count, len(PROBES)), np.tile(PROBES * self.reach, count)
        ahead, left, clearance, rate, most, floor = map(
            ops.constant,
            (probes.real, probes.imag, self.clearance, 1 / (FADING * self.reach), 1, math.exp(-8)),
        )

        def nearness(seen: Value) -> Value:
            met, remembered, _ = points(seen)
            cos, sin = heading(seen)
            world: Planar = ops.concat([met[1], remembered[1]]), ops.concat([met[2], remembered[2]])
            x, y = turned(world, (cos, sin * -1))
            x, y = spread(x) - ahead, spread(y) - left
            gap = ops.sqrt(nearest(x * x + y * y)[0]) - clearance
            return ops.relu(
                ops.exp(ops.minimum(ops.maximum(gap * rate * -1, most * -9), most)) - floor
            )

        return nearness

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        points, position = self._points(ops, layout), point_of(ops, layout, self.position)
        left = ops.columns(layout.slots_of(self)["left"])
        reach, memory, zero = map(ops.constant, (self.reach, self.memory, 0))

        def slots(seen: Value, action: Value, option: Value) -> Value:
            met, remembered, longest = points(seen)
            renewed = met[0] < ops.minimum(remembered[0], reach)
            lasting = ops.where(renewed, memory, ops.relu(left(seen) - 1))
            x, y = (
                ops.where(lasting > zero, origin + ops.where(renewed, new, old), zero)
                for origin, new, old in zip(position(seen), met[1:], remembered[1:], strict=True)
            )
            return ops.concat([x, y, lasting, longest])

        return slots

    def example(self, rng: np.random.Generator, count: int, typical: Array | None) -> Array | None:
        return rng.uniform(0, 2 * self.reach, (count, len(self.rays))) if self.ranges else None

    def describe(self) -> str:
        return f"what {self.ranges} has shown nearby" if self.ranges else "any ranges, once adapted"


def even_fan(count: int) -> Array:
    return np.linspace(-np.pi / 2, np.pi / 2, count) if count > 1 else np.zeros(1)


def _least(ops: Ops, runs: int, width: int) -> Function:
    """f(keys, *others), each of `runs` runs of `width` columns: one run, with the least keys."""
    halves = []
    while runs > 1:
        kept = (runs + 1) // 2
        starts = 0, (runs - kept) * width
        halves.append([ops.columns(range(start, start + kept * width)) for start in starts])
        runs = kept

    def least(keys: Value, *others: Value) -> list[Value]:
        rest = list(others)
        for first, last in halves:
            if rest:
                lower = first(keys) <= last(keys)
                rest = [ops.where(lower, first(each), last(each)) for each in rest]
            keys = ops.minimum(first(keys), last(keys))
        return [keys, *rest]

    return least
