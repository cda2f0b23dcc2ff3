"""A plan for an open floor, which a perceptron corrects wherever something is in the way."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, SerializeAsAny

from option_zoo.base import Array
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.poses import RestingPose
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import MOST_PARTS, Feature, Layout, Stored, register
from option_zoo.runtime.surroundings import FADING, PROBES, Surroundings

SPARE = 0.05  # The gap, in reaches, that must be left beyond the goal for the way to be clear.
GOAL_INPUTS = 4


@register
class Coast(Feature):
    """The way to the pose of rest that a `resting_pose` keeps: in effect, the robot's velocity."""

    kind: Literal["coast"] = "coast"
    of: Annotated[SerializeAsAny[RestingPose], Feature.kinds.validator]

    def size(self, layout: Layout) -> int:
        if self.of not in layout.features:
            raise ValueError("a coast must be of a resting_pose that a network reads")
        return 3

    def build(self, ops: Ops, layout: Layout) -> Function:
        read = ops.columns(layout.slots_of(self.of)["coast"])
        scale = ops.constant(1 / np.abs(self.of.coasts).max(0).clip(1e-9))
        return lambda seen: read(seen) * scale

    def describe(self) -> str:
        return "its velocity"


@register
class Detour(Lattice):
    """Its inputs are a `resting_pose` against a goal, its `coast`, and the `surroundings`.

    The table alone counts while no obstacle is in reach, or none is nearer than the goal. Otherwise
    the outputs are the table's times `gain`, plus the perceptron's.
    """

    kind: Literal["detour"] = "detour"  # type: ignore[assignment]
    hidden: tuple[PositiveInt, ...] = Field(min_length=1, max_length=MOST_PARTS)

    @classmethod
    def around(cls, table: Lattice, sensor: Surroundings, hidden: tuple[int, ...]) -> "Detour":
        pose: Any = table.inputs[0]
        return cls(inputs=(pose, Coast(of=pose), sensor), knots=table.knots, hidden=hidden)

    @property
    def sensor(self) -> Surroundings:
        if not isinstance(sensor := self.inputs[-1], Surroundings):
            raise ValueError("the last input of a detour must be the surroundings")
        return sensor

    @property
    def perceptron(self) -> Mlp:
        return Mlp(inputs=(self.sensor,), hidden=self.hidden, activation="relu")

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        sensed = 3 + len(PROBES)
        own = self.perceptron.stored(GOAL_INPUTS + sensed, outputs, 1) | {"gain": Stored((1, 1))}
        table = super().stored(inputs - sensed, outputs, copies)
        return table | {f"detour_{name}": x._replace(trained=False) for name, x in own.items()}

    def pieces(self, ops: Ops) -> Function:
        """f(features): what the perceptron reads, and flags for where the way is clear."""
        first, reach = len(self.knots), self.sensor.reach
        distance, bearing, centre = (ops.columns([each]) for each in (0, 1, first + 3))
        sensed = ops.columns(range(first, first + 3 + len(PROBES)))
        nearness = ops.columns(range(first + 3, first + 3 + len(PROBES)))

        def read(x: Value) -> tuple[Value, Value]:
            far, angle = distance(x) * (1 / reach), bearing(x) * (math.pi / 2)
            weight = far / (far + 0.15)
            goal = [ops.cos(angle) * weight, ops.sin(angle) * weight, 1 - weight, 1 / (far + 1)]
            beyond = centre(x) < ops.exp((far + SPARE) * (-1 / FADING)) - 1e-3
            return ops.concat([*goal, sensed(x)]), beyond | (ops.sum(nearness(x)) < 1e-9)

        return read

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        table, pieces = Lattice.build(self, ops, tensors), self.pieces(ops)
        own = {k.removeprefix("detour_"): v for k, v in tensors.items() if k.startswith("detour_")}
        layers = {name: each[0] if "weight" in name else each for name, each in own.items()}
        correct = self.perceptron.perceptron(ops, layers)

        def run(x: Value, copy: Value) -> Value:
            planned, (inputs, clear) = table(x, copy), pieces(x)
            correction = correct(inputs)
            if copy is None:  # Torch runs every copy, which adds an axis.
                correction, clear = correction[:, None], clear[:, None]
            return ops.where(clear, planned, planned * own["gain"] + correction)

        return run

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array:
        return np.pad(super().example(rng, count, tensors), [(0, 0), (0, 3 + len(PROBES))])

    def describe(self) -> str:
        return f"{super().describe()}, and round obstacles an {self.perceptron.describe()}"
