"""The features by which a legged robot keeps its balance and its rhythm."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register


@register
class Gravity(Feature):
    """Which way is down, in the body's frame, from its quaternion w x y z. q and −q agree."""

    kind: Literal["gravity"] = "gravity"
    fields: tuple[str]

    def size(self, layout: Layout) -> int:
        if layout.observation.count(*self.fields) != 4:
            raise ValueError(f"{self.fields[0]!r} must be a quaternion, of 4 values")
        return 3

    def build(self, ops: Ops, layout: Layout) -> Function:
        """Each is a sum of products of two components, over the quaternion's squared norm."""
        w, x, y, z = layout.observation.columns(*self.fields)
        first, second = ops.columns([w, x, y, z, w, x, w, y]), ops.columns([w, x, y, z, y, z, x, z])
        down = [[0, 0, 0, 0, 2, -2, 0, 0], [0, 0, 0, 0, 0, 0, -2, -2], [-1, 1, 1, -1, 0, 0, 0, 0]]
        sums, norm = ops.constant(np.transpose(down)), ops.constant([[1]] * 4 + [[0]] * 4)
        least = ops.constant(1e-12)

        def gravity(seen: Value) -> Value:
            products = first(seen) * second(seen)
            return ops.matmul(products, sums) / (ops.matmul(products, norm) + least)

        return gravity

    def example(self, rng: np.random.Generator, count: int, typical: Array | None) -> Array:
        return rng.normal((1, 0, 0, 0), 0.1, (count, 4))


@register
class Clock(Feature):
    """The sine and cosine of a phase that goes round `cycles` times in `period` steps, from 0."""

    kind: Literal["clock"] = "clock"
    period: int = Field(ge=2, le=10**6)
    cycles: int = Field(1, ge=1, exclude_if=lambda cycles: cycles == 1)

    def size(self, layout: Layout) -> int:
        if self.cycles >= self.period:
            raise ValueError("a clock's cycle must last more than one step")
        return 2

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"step": 1}

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        return {"step": (0, self.period - 1)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        step = ops.columns([*layout.slots_of(self)["step"]] * 2)
        rate, lead = ops.constant(2 * math.pi / self.period), ops.constant([0, math.pi / 2])
        return lambda seen: ops.sin(step(seen) * rate + lead)

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        step, last = ops.columns(layout.slots_of(self)["step"]), self.period - self.cycles

        def advanced(seen: Value, *ignored: Value) -> Value:
            now = step(seen)
            return ops.where(now < last - 0.5, now + self.cycles, ops.relu(now - last))

        return advanced

    def describe(self) -> str:
        return f"a clock of {self.period / self.cycles:g} steps"


@register
class LastAction(Feature):
    """The last step's action, within its limits, less the neutral one."""

    kind: Literal["last_action"] = "last_action"

    def size(self, layout: Layout) -> int:
        return layout.action.width

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"action": self.size(layout)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.slots_of(self)["action"])

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        head = layout.action.own
        low, high, neutral = map(ops.constant, (*head.limits(), head.neutral()))
        return lambda seen, action, option: ops.minimum(ops.maximum(action, low), high) - neutral

    def describe(self) -> str:
        return "the last action"
