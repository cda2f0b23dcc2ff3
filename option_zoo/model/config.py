"""The architecture of an options model, as `config.json` and recipes give it."""

import math
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from option_zoo.arrays import Array
from option_zoo.errors import suggest
from option_zoo.model.spaces import ActionSpec, ObservationSpec
from option_zoo.schema import Schema

# Far above real use. They turn a mistyped or damaged size into an error, before any allocation.
MOST_WEIGHTS = 50_000_000
MOST_BUMPS = 100_000


class Select(Schema):
    """The values of some fields."""

    kind: Literal["select"] = "select"
    fields: tuple[str, ...] = Field(min_length=1)

    def size(self, observation: ObservationSpec) -> int:
        return len(observation.columns(*self.fields))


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
    low: tuple[float, ...]
    high: tuple[float, ...]
    grid: tuple[Annotated[int, Field(ge=2)], ...]
    width: PositiveFloat = 0.875

    @property
    def spacing(self) -> Array:
        return np.subtract(self.high, self.low) / np.subtract(self.grid, 1)

    def size(self, observation: ObservationSpec) -> int:
        count = len(observation.columns(*self.fields))
        if not len(self.low) == len(self.high) == len(self.grid) == count:
            raise ValueError(f"low, high and grid each need {count} values, for {self.fields}")
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError(f"low {self.low} must lie below high {self.high}")
        if math.prod(self.grid) > MOST_BUMPS:
            raise ValueError(f"the grid {self.grid} has more than {MOST_BUMPS:,} points")
        return math.prod(self.grid)


Transform = Annotated[Select | Difference | Rbf, Field(discriminator="kind")]


class _Network(Schema):
    inputs: tuple[Transform, ...] = Field(min_length=1)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.inputs for name in each.fields))

    def input_size(self, observation: ObservationSpec) -> int:
        for name in self.fields:
            if name not in observation.fields:
                raise ValueError(f"unknown field {name!r}. {suggest(name, observation.fields)}")
        return sum(each.size(observation) for each in self.inputs)


class Mlp(_Network):
    """A perceptron; a linear map if `hidden` is empty."""

    kind: Literal["mlp"] = "mlp"
    hidden: tuple[PositiveInt, ...] = ()
    activation: Literal["tanh", "relu"] = "tanh"
    bias: bool = True
    normalize: bool = False
    clip: PositiveFloat | None = None


class Table(_Network):
    """One row of outputs for each position of a one-hot input."""

    kind: Literal["table"] = "table"


class FixedLength(Schema):
    """Every option lasts this many steps."""

    kind: Literal["fixed"] = "fixed"
    steps: PositiveInt


NetworkConfig = Annotated[Mlp | Table, Field(discriminator="kind")]
TerminationConfig = Annotated[Mlp | Table | FixedLength, Field(discriminator="kind")]


class Architecture(Schema):
    """Everything that fixes the names and shapes of a model's tensors and how they are used."""

    observation: ObservationSpec
    action: ActionSpec
    option_names: tuple[str, ...] = Field(min_length=1)
    sub_policy: NetworkConfig
    termination: TerminationConfig
    high_level: NetworkConfig
    blend: bool = False  # Deterministic choices keep to μ's proportions: see `step.step`.

    @property
    def state_size(self) -> int:
        return 2 + self.blend * len(self.option_names)

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        count, weights = len(self.option_names), 0
        parts = (self.sub_policy, self.action.size), (self.termination, 1), (self.high_level, count)
        for network, outputs in parts:
            if not isinstance(network, FixedLength):
                hidden = network.hidden if isinstance(network, Mlp) else ()
                sizes = network.input_size(self.observation), *hidden, outputs
                weights += count * sum(a * b for a, b in pairwise(sizes))
        if weights > MOST_WEIGHTS:
            raise ValueError(f"the networks would hold more than {MOST_WEIGHTS:,} weights")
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
