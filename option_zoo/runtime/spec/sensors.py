"""What the values of a field mean, for whoever wires a controller to a robot."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from option_zoo.base import Array, Schema
from option_zoo.runtime.spec.spaces import Float32

Text = Annotated[str, Field(max_length=200)]
Limit = Float32 | tuple[Float32, ...] | None


class Sensor(Schema):
    """`units`, `low` and `high` hold for all of its `elements`, or are given for each.

    Only impossible values lie outside `low` to `high`, or have a Euclidean norm outside `norm`.
    """

    elements: tuple[Text, ...] = ()
    units: Text | tuple[Text, ...] = ""
    frame: Text = ""
    low: Limit = None
    high: Limit = None
    norm: tuple[Float32, Float32] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self._sizes()) > 1:
            raise ValueError("its lists must be of one length")
        if np.greater(*self.limits(max(self._sizes(), default=1))).any():
            raise ValueError("low must not be above high")
        if self.norm and not 0 <= self.norm[0] <= self.norm[1] < 1e18:
            raise ValueError("norm must be [least, most]")
        return self

    def _sizes(self) -> set[int]:
        lists = self.elements or None, self.units, self.low, self.high
        return {len(each) for each in lists if isinstance(each, tuple)}

    def describe(self) -> str:
        units = self.units if isinstance(self.units, str) else ", ".join(dict.fromkeys(self.units))
        names = (
            self.elements
            if len(self.elements) <= 12
            else (*self.elements[:2], "...", self.elements[-1])
        )
        ends = zip(
            ("from", "to"), self.limits(max(self._sizes(), default=1)), (min, max), strict=True
        )
        span = " ".join(f"{word} {f(x):g}" for word, x, f in ends if np.isfinite(f(x)))
        norm = self.norm and "norm from {:g} to {:g}".format(*self.norm)
        parts = " ".join(names), units, self.frame and f"frame: {self.frame}", span, norm
        return "; ".join(filter(None, parts))

    def impossible(self, values: Array) -> Array:
        """Flags for rows [N, size]."""
        (low, high), (least, most) = self.limits(values.shape[1]), self.norm or (0, np.inf)
        norms = np.linalg.norm(values, axis=1)
        return ((values < low) | (values > high)).any(1) | (norms < least) | (norms > most)

    def reordered(self, indices: Sequence[int]) -> Self:
        """With its elements taken at these indices."""
        lists = {name: getattr(self, name) for name in ("elements", "units", "low", "high")}
        lists = {name: each for name, each in lists.items() if isinstance(each, tuple) and each}
        return self.replace(**{name: [each[i] for i in indices] for name, each in lists.items()})

    def fits(self, size: int) -> bool:
        return self._sizes() <= {size}

    def limits(self, size: int) -> Array:
        ends = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return np.array([np.broadcast_to(each, size) for each in ends], np.float32)


class Scan(Schema):
    """Rays at these angles from ahead, along which a policy keeps `clearance` from what they meet.

    A ray that meets nothing may read `length`, or more.
    """

    rays: tuple[Float32, ...]
    length: Float32
    clearance: Float32
