"""Which way things lie and how near they are: what a small network is slow to work out itself."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from option_zoo.base import Array, Schema
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register
from option_zoo.runtime.spec.spaces import MOST_FIELDS, Float32

MOST_PICKED = 4000
Indices = Annotated[tuple[NonNegativeInt, ...], Field(max_length=MOST_PICKED)]


class Vector(Schema):
    """Two or three values, less any others or a fixed `point`. It is short when below `scale`."""

    of: Indices = Field(min_length=2, max_length=3)
    minus: Indices = ()
    point: tuple[Float32, ...] = Field((), max_length=3)
    scale: Annotated[Float32, Field(gt=1e-30)]


@register
class Geometry(Feature):
    """Numbers count from 0 along `fields`, end to end, and then along a trail for each `trailed`
    value. That is its running mean over about `lag` steps, so the gap between them is a velocity.

    It gives the `values` as they are, and each vector v that is a difference. Then, for every
    vector, v / (|v| + scale) and scale / (|v| + scale). A `heading` is an angle, or its cosine and
    sine. With one it adds those two, and x and y of each vector and direction in the body's frame.
    """

    kind: Literal["geometry"] = "geometry"
    fields: tuple[str, ...] = Field(min_length=1, max_length=MOST_FIELDS)
    values: Indices = Field(min_length=1)
    vectors: tuple[Vector, ...] = Field((), max_length=200)
    heading: Indices = Field((), max_length=2)
    trailed: Indices = ()
    lag: int = Field(1, ge=1, le=1000)

    def size(self, layout: Layout) -> int:
        count, vectors = layout.observation.count(*self.fields), self.vectors
        used = [*self.values, *self.heading, *self.trailed, *(i for v in vectors for i in v.of)]
        used += [i - len(self.trailed) for v in vectors for i in v.minus]
        uneven = any({len(v.minus), len(v.point)} - {0, len(v.of)} for v in vectors)
        if max(used) >= count or uneven:
            raise ValueError(f"places count from 0 among {count} values, and pair up in a vector")
        of_vectors = sum(len(v.of) + len(v.minus) + 1 for v in vectors)
        return len(self.values) + of_vectors + (2 + 4 * len(vectors) if self.heading else 0)

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"trails": len(self.trailed), "begun": 1} if self.trailed else {}

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        read, now = self.reader(ops, layout), ops.columns(self.trailed)
        count, share = layout.observation.count(*self.fields), ops.constant(1 / self.lag)
        trails = ops.columns(range(count, count + len(self.trailed)))

        def slots(seen: Value, action: Value, option: Value) -> Value:
            before = trails(x := read(seen))
            return ops.concat([before + (now(x) - before) * share, ops.to_float(option >= 0)])

        return slots

    def reader(self, ops: Ops, layout: Layout) -> Function:
        """f(seen): the fields' values, and the trails. A trail starts where its value does."""
        columns = layout.observation.columns(*self.fields)
        values = ops.columns(columns)
        if not self.trailed:
            return values
        kept, begun = map(ops.columns, layout.slots_of(self).values())
        now, half = ops.columns([columns[i] for i in self.trailed]), ops.constant(0.5)
        return lambda x: ops.concat([values(x), ops.where(begun(x) > half, kept(x), now(x))])

    def build(self, ops: Ops, layout: Layout) -> Function:
        read, expand = self.reader(ops, layout), self.expander(ops)
        return lambda seen: expand(read(seen))

    def expander(self, ops: Ops) -> Function:
        """f(what `reader` gives)."""
        values, angle = ops.columns(self.values), self._angle(ops)
        if not self.vectors:
            return lambda x: ops.concat([values(x), *angle(x)])
        sizes = [len(each.of) for each in self.vectors]
        owner, starts = np.repeat(range(len(sizes)), sizes), np.cumsum([0, *sizes[:-1]])
        paired = np.array([bool(each.minus) for each in self.vectors])[owner]
        ends = ops.columns([i for each in self.vectors for i in each.of])
        origins = ops.columns([i for each in self.vectors for i in each.minus or each.of])
        differences = [ops.columns(np.flatnonzero(paired).tolist())] if paired.any() else []
        spread, xs, ys = (ops.columns(each.tolist()) for each in (owner, starts, starts + 1))
        subtract, totals = ops.constant(paired), ops.constant(np.eye(len(sizes))[owner])
        points = ops.constant(
            [x for each in self.vectors for x in each.point or [0] * len(each.of)]
        )
        scales, one = ops.constant([each.scale for each in self.vectors]), ops.constant(1)

        def expand(x: Value) -> Value:
            vectors = ends(x) - origins(x) * subtract - points
            scaled = vectors / spread(scales)  # Whose squares cannot overflow or vanish.
            near = one / (ops.sqrt(ops.matmul(scaled * scaled, totals)) + one)
            directions, turn = scaled * spread(near), angle(x)
            parts = [values(x), *(take(vectors) for take in differences), directions, near, *turn]
            for each in (vectors, directions) if turn else ():
                (cos, sin), east, north = turn, xs(each), ys(each)
                parts += [east * cos + north * sin, north * cos - east * sin]
            return ops.concat(parts)

        return expand

    def of_differences(self) -> Array:
        """Flags for the outputs that come from a difference."""
        paired = [bool(each.minus) for each in self.vectors]
        spread = np.repeat(paired, [len(each.of) for each in self.vectors]).tolist()
        turned = ([False] * 2 + paired * 4) * bool(self.heading)
        return np.array(
            [False] * len(self.values) + [True] * sum(spread) + spread + paired + turned, bool
        )

    def in_body_frame(self) -> Array:
        """Flags for the outputs that stay the same when the world is moved or turned."""
        flags, count = self.of_differences() & bool(self.heading), len(self.vectors)
        flags[: -2 - 5 * count] = False
        return flags

    def _angle(self, ops: Ops) -> Function:
        """f(the fields' values): the heading's cosine and sine, or nothing."""
        parts = [ops.columns([each]) for each in self.heading]
        if len(parts) == 1:
            return lambda x: [ops.cos(parts[0](x)), ops.sin(parts[0](x))]
        return lambda x: [part(x) for part in parts]

    def example(self, rng: np.random.Generator, count: int, typical: Array | None) -> Array | None:
        if typical is None:
            return None
        values = np.zeros((count, max(self.values) + 1))
        values[:, self.values] = typical[:, : len(self.values)]
        return values

    def describe(self) -> str:
        frame = ", also in the body's frame" if self.heading else ""
        return f"{', '.join(self.fields)}, with directions and distances{frame}"
