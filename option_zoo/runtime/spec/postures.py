"""The postures of a robot's body that options are for."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from option_zoo.base import Array, Schema
from option_zoo.runtime.spec.ops import Function, Ops, Value
from option_zoo.runtime.spec.spaces import ObservationSpec


class Posture(Schema):
    """The body's z axis leans from the vertical by `tilt`, from the least to the most radians.

    `orientation` is the field that holds its quaternion, w x y z. The posture is for `options`,
    or for all of them if it names none.
    """

    orientation: str = "orientation"
    tilt: tuple[float, float]
    options: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 <= self.tilt[0] < self.tilt[1] < 3.15:
            raise ValueError("tilt must be [least, most], in radians from 0 to π")
        return self

    def check(self, observation: ObservationSpec, option_names: Sequence[str]) -> None:
        field = observation.fields.get(self.orientation)
        if field is None or field.size != 4:
            raise ValueError(f"a posture needs a field {self.orientation!r} with a quaternion")
        for name in sorted(set(self.options) - set(option_names)):
            raise ValueError(f"a posture is for {name!r}, which is not an option")

    def holds(self, ops: Ops, observation: ObservationSpec) -> Function:
        """f(seen): flags, [N, 1]. The quaternion's sign and norm make no difference."""
        read = ops.columns(observation.columns(self.orientation))
        signs = ops.constant([1, -1, -1, 1])
        least, most = self.tilt
        # An end at 0 or π bounds nothing, whatever the rounding.
        upper = ops.constant(math.cos(least) if least > 0 else 2)
        lower = ops.constant(math.cos(most) if most < 3.14 else -2)

        def inside(seen: Value) -> Value:
            squares = read(seen) * read(seen)
            up, norm = ops.sum(squares * signs), ops.sum(squares)
            return (up >= norm * lower) & (up <= norm * upper)

        return inside

    def example(self) -> Array:
        """A quaternion within it."""
        half = sum(self.tilt) / 4
        return np.array([math.cos(half), math.sin(half), 0, 0])

    def describe(self) -> str:
        least, most = map(math.degrees, self.tilt)
        options = ", ".join(self.options) or "every option"
        return f"a tilt of {least:.0f} to {most:.0f} degrees in {self.orientation}, for {options}"


def suited_options(
    ops: Ops, postures: Mapping[str, Posture], observation: ObservationSpec, names: Sequence[str]
) -> Function:
    """f(seen): flags [N, options] for the options that are in one of their postures, or have none.

    There must be at least one posture.
    """
    covers = np.array([[x in (each.options or names) for x in names] for each in postures.values()])
    tests = [each.holds(ops, observation) for each in postures.values()]
    table, free, half = map(ops.constant, (covers, ~covers.any(0), 0.5))

    def suited(seen: Value) -> Value:
        held = ops.concat([ops.to_float(test(seen)) for test in tests])
        return ops.matmul(held, table) + free > half

    return suited
