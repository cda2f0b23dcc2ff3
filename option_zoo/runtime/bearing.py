"""Where a goal lies from a body that has a heading."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Ops, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register


@register
class Bearing(Feature):
    """Bumps that sum to 1, for each of `directions` around the body at each of some `distances`.

    `fields` are the goal, the position and the heading: an angle, or its cosine and sine.
    """

    kind: Literal["bearing"] = "bearing"
    fields: tuple[str, str, str]
    directions: int = Field(16, ge=3, le=360)
    distances: tuple[Annotated[float, Field(gt=1e-9, lt=1e9)], ...] = Field(
        min_length=1, max_length=20
    )

    def size(self, layout: Layout) -> int:
        goal, position, heading = map(layout.observation.count, self.fields)
        if (goal, position) != (2, 2) or heading > 2:
            raise ValueError(f"{self.fields} must be two points in a plane, and a heading")
        return self.directions * len(self.distances)

    def centres(self) -> Array:
        """Each bump's place, as a complex number: ahead + i × left."""
        around = np.exp(2j * np.pi * np.arange(self.directions) / self.directions)
        return np.outer(self.distances, around).ravel()

    def build(self, ops: Ops, layout: Layout) -> Function:
        """The softmax of a linear map of the direction and of the distance's logarithm."""
        at = [layout.observation.columns(name) for name in self.fields]
        goal, position = map(ops.columns, at[:2])
        first, last, swap = (ops.columns(each) for each in (at[2][:1], at[2][-1:], [1, 0]))
        way, far = self.centres() / abs(self.centres()), np.log(abs(self.centres()))
        sharpness = (self.directions / np.pi) ** 2
        slopes = ops.constant([sharpness * way.real, sharpness * way.imag, 6 * far])
        levels, signs, least = map(ops.constant, (-3 * far**2, [1, -1], 1e-6 * min(self.distances)))

        def bumps(seen: Value) -> Value:
            cos, sin = first(seen), last(seen)
            if len(at[2]) == 1:
                cos, sin = ops.cos(cos), ops.sin(sin)
            gap = goal(seen) - position(seen)
            distance = ops.sqrt(ops.sum(gap * gap)) + least
            direction = (gap * cos + swap(gap) * signs * sin) / distance
            return ops.softmax(
                ops.matmul(ops.concat([direction, ops.log(distance)]), slopes) + levels
            )

        return bumps

    def describe(self) -> str:
        return f"the bearing and distance of {self.fields[0]}, in the body's frame"
