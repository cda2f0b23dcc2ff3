"""A network that is a table over a few continuous inputs."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Network, Stored, register

Knots = Annotated[tuple[Annotated[float, Field(gt=-1e9, lt=1e9)], ...], Field(max_length=1000)]


@register
class Lattice(Network):
    """Outputs that are stored at each combination of `knots`, which has a list for each input.

    Between knots they are interpolated linearly, and beyond the last they stay as they are there.
    """

    kind: Literal["lattice"] = "lattice"
    knots: tuple[Knots, ...] = Field(min_length=1, max_length=4)

    @field_validator("knots")
    @classmethod
    def _rising(cls, knots: tuple[Knots, ...]) -> tuple[Knots, ...]:
        if any(
            len(each) < 2 or any(np.float32(a) >= np.float32(b) for a, b in pairwise(each))
            for each in knots
        ):
            raise ValueError("each input needs at least two knots, in rising order")
        return knots

    @property
    def cells(self) -> int:
        return math.prod(map(len, self.knots))

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        if inputs != len(self.knots) or self.cells > 2**24:  # A graph counts them in float32.
            raise ValueError(f"a lattice needs knots for each of its {inputs} inputs, and few")
        return {"weight_0": Stored((copies, self.cells, outputs), fan_in=1, last=True, offset=True)}

    def corners(self, ops: Ops) -> Function:
        """f(inputs): the table's row at each corner of their cell, with that corner's weight."""
        axes = [_locator(ops, axis, knots) for axis, knots in enumerate(self.knots)]

        def around(x: Value) -> Iterator[tuple[Value, Value]]:
            for corner in product(*(locate(x) for locate in axes)):
                row, weight = corner[0]
                for (index, share), knots in zip(corner[1:], self.knots[1:], strict=True):
                    row, weight = row * len(knots) + index, weight * share
                yield row, weight

        return around

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        corners, look_up = self.corners(ops), ops.look_up(tensors["weight_0"])

        def run(x: Value, copy: Value) -> Value:
            # Torch runs every copy where none is named, which adds an axis.
            first, *others = (
                look_up(row, copy) * (weight[:, None] if copy is None else weight)
                for row, weight in corners(x)
            )
            return sum(others, first)

        return run

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array:
        return np.column_stack([rng.choice(each, count) for each in self.knots])

    def describe(self) -> str:
        return f"interpolated table, {' × '.join(str(len(each)) for each in self.knots)}"


def _locator(ops: Ops, axis: int, knots: Knots) -> Function:
    """f(inputs): the knots below and above one input, each as its index and its weight."""
    value, zero, one = ops.columns([axis]), ops.constant(0), ops.constant(1)
    starts, gaps = ops.constant(knots[:-1]), ops.constant(np.diff(knots))
    middles = ops.constant(np.arange(len(knots) - 1) + 0.5)

    def locate(x: Value) -> list[tuple[Value, Value]]:
        place = ops.sum(ops.minimum(ops.maximum((value(x) - starts) / gaps, zero), one))
        below = ops.pick(zero - ops.abs(place - middles), None)
        share = place - ops.to_float(below)
        return [(below, one - share), (below + 1, share)]

    return locate
