"""Where options may start and go on: the initiation sets of Sutton, Precup and Singh (1999)."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import and_, not_
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from option_zoo.base import Array, Schema
from option_zoo.runtime.spec.ops import Function, Ops, Value
from option_zoo.runtime.spec.spaces import Float32, ObservationSpec

End = Float32 | tuple[Float32, ...]


class Region(Schema):
    """The body's z axis leans from the vertical by `tilt`, from the least to the most radians.

    Each field of `within` lies between two ends, each of which is one number or one for each value.
    """

    tilt: tuple[float, float] | None = Field(None, exclude_if=not_)
    within: dict[str, tuple[End, End]] = Field({}, max_length=100, exclude_if=not_)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.tilt and not 0 <= self.tilt[0] < self.tilt[1] < 3.15:
            raise ValueError("tilt must be [least, most], in radians from 0 to π")
        return self

    def _ends(self, name: str, observation: ObservationSpec) -> Array:
        if name not in observation.fields:
            raise ValueError(f"a posture reads {name!r}, which is not a field")
        size = observation.count(name)
        if all(np.size(end) in (1, size) for end in self.within[name]):
            low, high = ends = np.array([np.broadcast_to(end, size) for end in self.within[name]])
            if (low < high).all():
                return ends
        raise ValueError(f"within.{name} must be [low, high], each one number or {size} of them")

    def _holds(self, ops: Ops, observation: ObservationSpec, orientation: str) -> Function:
        """f(seen): flags, [N, 1]."""
        tests = [_tilted(ops, self.tilt, observation.columns(orientation))] if self.tilt else []
        if self.within:
            ends = np.hstack([self._ends(name, observation) for name in self.within])
            tests.append(_between(ops, ends, observation.columns(*self.within)))
        if not tests:
            column, zero, one = ops.columns([0]), ops.constant(0), ops.constant(1)
            return lambda seen: column(seen) * zero < one
        return lambda seen: reduce(and_, (test(seen) for test in tests))

    def _describe(self, orientation: str) -> str:
        parts = [f"bounds on {name}" for name in self.within]
        if self.tilt:
            least, most = map(math.degrees, self.tilt)
            parts.insert(0, f"a tilt of {least:.0f} to {most:.0f} degrees in {orientation}")
        return " and ".join(parts) or "any posture"


class Posture(Region):
    """Where `options` may run, or all of them if it names none.

    `orientation` is the field that holds the body's quaternion, w x y z. To be the first to run, or
    to take over from an option that is not one of them, they must also be in the region `start`.
    Options of the `last_resort` run only for as long as no other can.
    """

    orientation: str = "orientation"
    options: tuple[str, ...] = ()
    start: Region | None = Field(None, exclude_if=not_)
    last_resort: bool = Field(False, exclude_if=not_)

    @property
    def _regions(self) -> list[Region]:
        return [self] if self.start is None else [self, self.start]

    @property
    def fields(self) -> tuple[str, ...]:
        names = [self.orientation for each in self._regions if each.tilt]
        return tuple(dict.fromkeys(names + [x for each in self._regions for x in each.within]))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Reading fields of other names."""
        own, *start = ({names[k]: v for k, v in each.within.items()} for each in self._regions)
        return self.replace(
            orientation=names.get(self.orientation, self.orientation),
            within=own,
            start=self.start and self.start.replace(within=start[0]),
        )

    def check(self, observation: ObservationSpec, option_names: Sequence[str]) -> None:
        field = observation.fields.get(self.orientation)
        for region in self._regions:
            if region.tilt and (field is None or field.size != 4):
                raise ValueError(f"a posture needs a field {self.orientation!r} with a quaternion")
            for name in region.within:
                region._ends(name, observation)
        for name in sorted(set(self.options) - set(option_names)):
            raise ValueError(f"a posture is for {name!r}, which is not an option")

    def holds(self, ops: Ops, observation: ObservationSpec) -> Function:
        """f(seen, running): flags, [N, 1]. `running` flags where one of its options acted last."""
        goes_on, *starts = (x._holds(ops, observation, self.orientation) for x in self._regions)
        if not starts:
            return lambda seen, running: goes_on(seen)
        return lambda seen, running: goes_on(seen) & (running | starts[0](seen))

    def put_within(self, row: Array, observation: ObservationSpec) -> None:
        """Change one flat observation so that its options can start."""
        for region in self._regions:
            if region.tilt:
                half = sum(region.tilt) / 4
                row[observation.columns(self.orientation)] = math.cos(half), math.sin(half), 0, 0
            for name in region.within:
                row[observation.columns(name)] = region._ends(name, observation).mean(0)

    def describe(self) -> str:
        text = (
            f"{self._describe(self.orientation)}, for {', '.join(self.options) or 'every option'}"
        )
        if self.start:
            text += f", which start from {self.start._describe(self.orientation)}"
        return text + ", while no other can run" * self.last_resort


def _tilted(ops: Ops, tilt: tuple[float, float], columns: Sequence[int]) -> Function:
    """The quaternion's sign and norm make no difference."""
    read, signs, (least, most) = ops.columns(columns), ops.constant([1, -1, -1, 1]), tilt
    # An end at 0 or π bounds nothing, whatever the rounding.
    upper = ops.constant(math.cos(least) if least > 0 else 2)
    lower = ops.constant(math.cos(most) if most < 3.14 else -2)

    def inside(seen: Value) -> Value:
        squares = read(seen) * read(seen)
        up, norm = ops.sum(squares * signs), ops.sum(squares)
        return (up >= norm * lower) & (up <= norm * upper)

    return inside


def _between(ops: Ops, ends: Array, columns: Sequence[int]) -> Function:
    read, (low, high) = ops.columns(columns), map(ops.constant, ends)
    every = ops.constant(len(columns) - 0.5)
    return lambda seen: ops.sum(ops.to_float((read(seen) >= low) & (read(seen) <= high))) > every


class RateLimit(Schema):
    """An option's actions differ from the last step's by `max_change` at most.

    At an episode's first step they start from the field `start`, or else from the neutral action.
    """

    max_change: Float32 = Field(gt=0)
    start: str | None = None
