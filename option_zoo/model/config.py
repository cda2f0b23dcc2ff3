"""The architecture of an options model, as `config.json` and recipes give it."""

import math
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from option_zoo.arrays import Array
from option_zoo.errors import suggest
from option_zoo.model.spaces import MOST_VALUES, ActionSpec, Float32, ObservationSpec
from option_zoo.schema import Schema

# Far above real use. They turn a mistyped or damaged size into an error, before any allocation.
MOST_WEIGHTS = 50_000_000
MOST_BUMPS = 100_000
MOST_LANDMARKS = 10_000
MOST_OPTIONS = 1_000
MOST_PARTS = 100  # Layers of a network, or its inputs.

Distance = Annotated[float, Field(gt=0, lt=1e9)]
Shape = Annotated[tuple[PositiveInt, ...], Field(max_length=4)]
SumName = Annotated[str, Field(pattern=r"^sum_[a-z_]{1,40}$")]


class Select(Schema):
    """The values of some fields."""

    kind: Literal["select"] = "select"
    fields: tuple[str, ...] = Field(min_length=1)

    def size(self, observation: ObservationSpec) -> int:
        return observation.count(*self.fields)


class Difference(Schema):
    """One field minus another."""

    kind: Literal["difference"] = "difference"
    fields: tuple[str, str]

    def size(self, observation: ObservationSpec) -> int:
        first, second = (observation.fields[name].size for name in self.fields)
        if first != second:
            raise ValueError(f"cannot subtract fields {self.fields} of sizes {first} and {second}")
        return first


class Rbf(Schema):
    """Gaussian bumps on a grid from `low` to `high`, summing to 1. `width` is in grid steps."""

    kind: Literal["rbf"] = "rbf"
    fields: tuple[str, ...] = Field(min_length=1)
    low: tuple[Float32, ...]
    high: tuple[Float32, ...]
    grid: tuple[Annotated[int, Field(ge=2)], ...] = Field(max_length=MOST_PARTS)
    width: float = Field(0.875, gt=1e-6, lt=1e6)

    @property
    def spacing(self) -> Array:
        return np.subtract(self.high, self.low) / np.subtract(self.grid, 1)

    def size(self, observation: ObservationSpec) -> int:
        count = observation.count(*self.fields)
        if not len(self.low) == len(self.high) == len(self.grid) == count:
            raise ValueError(f"low, high and grid each need {count} values, for {self.fields}")
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError(f"low {self.low} must lie below high {self.high}")
        if math.prod(self.grid) > MOST_BUMPS:
            raise ValueError(f"the grid {self.grid} has more than {MOST_BUMPS:,} points")
        return math.prod(self.grid)


Transform = Annotated[Select | Difference | Rbf, Field(discriminator="kind")]


class _Network(Schema):
    inputs: tuple[Transform, ...] = Field(min_length=1, max_length=MOST_PARTS)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.inputs for name in each.fields))

    def input_size(self, observation: ObservationSpec) -> int:
        for name in self.fields:
            if name not in observation.fields:
                raise ValueError(f"unknown field {name!r}. {suggest(name, observation.fields)}")
        if (size := sum(each.size(observation) for each in self.inputs)) > MOST_VALUES:
            raise ValueError(f"a network may read {MOST_VALUES:,} values at most")
        return size


class Mlp(_Network):
    """A perceptron; a linear map if `hidden` is empty."""

    kind: Literal["mlp"] = "mlp"
    hidden: tuple[PositiveInt, ...] = Field((), max_length=MOST_PARTS)
    activation: Literal["tanh", "relu"] = "tanh"
    bias: bool = True
    normalize: bool = False
    clip: Annotated[Float32, Field(gt=0)] | None = None


class Table(_Network):
    """One row of outputs for each position of a one-hot input."""

    kind: Literal["table"] = "table"


class FixedLength(Schema):
    """Every option lasts this many steps."""

    kind: Literal["fixed"] = "fixed"
    steps: int = Field(ge=1, lt=2**31)


class Places(Schema):
    """A graph of places. The high-level policy sees its next waypoint as the field `goal`.

    Distances are in the units of `position`. See `landmarks.escape` for the last three.
    """

    kind: Literal["graph"] = "graph"
    position: str = "achieved_goal"
    goal: str = "desired_goal"
    landmarks: int = Field(1, ge=1, le=MOST_LANDMARKS)
    edges: int = Field(0, ge=0, le=100 * MOST_LANDMARKS)
    spacing: Distance
    lookahead: Distance
    spot_radius: Distance
    patience: int = Field(ge=1, le=10**6)
    escape: int = Field(ge=1, le=10**6)


NetworkConfig = Annotated[Mlp | Table, Field(discriminator="kind")]
TerminationConfig = Annotated[Mlp | Table | FixedLength, Field(discriminator="kind")]


class Architecture(Schema):
    """Everything that fixes the names and shapes of a model's tensors and how they are used."""

    observation: ObservationSpec
    action: ActionSpec
    option_names: tuple[str, ...] = Field(min_length=1, max_length=MOST_OPTIONS)
    sub_policy: NetworkConfig
    termination: TerminationConfig
    high_level: NetworkConfig
    blend: bool = False  # Deterministic choices keep to μ's proportions: see `step.step`.
    graph: Places | None = Field(None, exclude_if=lambda graph: graph is None)
    # The shapes of the sums in which a method keeps what it has seen. Acting never reads them.
    experience: dict[SumName, Shape] = Field({}, max_length=MOST_PARTS, exclude_if=lambda x: not x)

    @property
    def state_size(self) -> int:
        if self.graph is not None:
            return 4 + self.observation.fields[self.graph.position].size
        return 2 + self.blend * len(self.option_names)

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        count, weights = len(self.option_names), sum(map(math.prod, self.experience.values()))
        parts = (self.sub_policy, self.action.size), (self.termination, 1), (self.high_level, count)
        for network, outputs in parts:
            if not isinstance(network, FixedLength):
                hidden = network.hidden if isinstance(network, Mlp) else ()
                sizes = network.input_size(self.observation), *hidden, outputs
                weights += count * sum(a * b for a, b in pairwise(sizes))
        if weights > MOST_WEIGHTS:
            raise ValueError(f"the networks would hold more than {MOST_WEIGHTS:,} weights")
        if self.graph is not None:
            offset = Difference(fields=(self.graph.goal, self.graph.position))
            if self.blend or offset not in self.high_level.inputs:
                raise ValueError(f"a graph needs no blend, and a high level that reads {offset}")
            if offset.size(self.observation) > 100:
                raise ValueError("a graph's positions may have 100 values at most")
        return self

    @property
    def option_fields(self) -> tuple[str, ...]:
        """The fields that sub-policies and terminations read."""
        learned = () if isinstance(self.termination, FixedLength) else self.termination.fields
        return tuple(dict.fromkeys(self.sub_policy.fields + learned))

    @property
    def inputs(self) -> tuple[Transform, ...]:
        """All that the sub-policies and the high-level policy see."""
        return tuple(dict.fromkeys(self.sub_policy.inputs + self.high_level.inputs))

    @property
    def read_fields(self) -> tuple[str, ...]:
        """The fields that any network reads."""
        return tuple(dict.fromkeys(self.option_fields + self.high_level.fields))
