"""The features that networks read."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Ops
from option_zoo.runtime.spec.parts import MOST_PARTS, Feature, Layout, Network, register
from option_zoo.runtime.spec.spaces import Float32

MOST_BUMPS = 100_000


@register
class Select(Feature):
    """The values of some fields."""

    kind: Literal["select"] = "select"
    fields: tuple[str, ...] = Field(min_length=1)

    def size(self, layout: Layout) -> int:
        return layout.observation.count(*self.fields)

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.observation.columns(*self.fields))

    def example(self, rng: np.random.Generator, count: int, typical: Array | None) -> Array | None:
        return typical

    def describe(self) -> str:
        return ", ".join(self.fields)


@register
class Difference(Feature):
    """One field minus another."""

    kind: Literal["difference"] = "difference"
    fields: tuple[str, str]

    def size(self, layout: Layout) -> int:
        first, second = map(layout.observation.count, self.fields)
        if first != second:
            raise ValueError(f"cannot subtract fields {self.fields} of sizes {first} and {second}")
        return first

    def build(self, ops: Ops, layout: Layout) -> Function:
        first, second = (ops.columns(layout.observation.columns(name)) for name in self.fields)
        return lambda seen: first(seen) - second(seen)

    def describe(self) -> str:
        return " − ".join(self.fields)


@register
class Rbf(Feature):
    """Radial basis functions: Gaussian bumps on a grid from `low` to `high`, which sum to 1.

    `width` is in grid steps.
    """

    kind: Literal["rbf"] = "rbf"
    fields: tuple[str, ...] = Field(min_length=1)
    low: tuple[Float32, ...]
    high: tuple[Float32, ...]
    grid: tuple[Annotated[int, Field(ge=2)], ...] = Field(max_length=MOST_PARTS)
    width: float = Field(0.875, gt=1e-6, lt=1e6)

    @property
    def spacing(self) -> Array:
        return np.subtract(self.high, self.low) / np.subtract(self.grid, 1)

    def size(self, layout: Layout) -> int:
        count = layout.observation.count(*self.fields)
        if not len(self.low) == len(self.high) == len(self.grid) == count:
            raise ValueError(f"low, high and grid each need {count} values, for {self.fields}")
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError(f"low {self.low} must lie below high {self.high}")
        if math.prod(self.grid) > MOST_BUMPS:
            raise ValueError(f"the grid {self.grid} has more than {MOST_BUMPS:,} points")
        return math.prod(self.grid)

    def build(self, ops: Ops, layout: Layout) -> Function:
        """The |x|² term of each squared distance is the same for every centre, and drops out.

        That leaves the softmax of a linear map, which stays finite far from the grid.
        """
        mid, spacing = np.add(self.low, self.high) / 2, self.spacing
        centres = self.low + spacing * np.indices(self.grid).reshape(len(mid), -1).T - mid
        variance = (self.width * spacing) ** 2
        middle, slope, level = map(
            ops.constant, (mid, (centres / variance).T, -0.5 * (centres**2 / variance).sum(1))
        )
        read = ops.columns(layout.observation.columns(*self.fields))
        return lambda seen: ops.softmax(ops.matmul(read(seen) - middle, slope) + level)

    def example(self, rng: np.random.Generator, count: int, typical: Array | None) -> Array:
        return rng.uniform(self.low, self.high, (count, len(self.low)))

    def describe(self) -> str:
        return (
            f"{' × '.join(map(str, self.grid))} radial basis functions of {', '.join(self.fields)}"
        )


def grids(network: Network) -> list[Rbf]:
    """Those of its inputs that cover only a range."""
    return [each for each in network.inputs if isinstance(each, Rbf)]


def reads_plainly(network: Network) -> bool:
    """Whether its inputs are fields as they are."""
    return all(isinstance(each, Select) for each in network.inputs)


def reader(ops: Ops, network: Network, layout: Layout) -> Function:
    """f(seen): the network's features, end to end."""
    parts = [each.build(ops, layout) for each in network.inputs]
    return parts[0] if len(parts) == 1 else lambda seen: ops.concat([f(seen) for f in parts])
