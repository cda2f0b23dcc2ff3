"""Commanded skills: one network, of which each option is a single command."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from option_zoo.base import Array, OptionZooError, Schema
from option_zoo.runtime.spec.ops import Function, Ops, Value
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT, Float32

NOTHING = 1e-3  # A command whose values add up to less, in size, is one of zero.


class CommandRanges(Schema):
    """The commands that a skill is for. A limit of None is not known."""

    low: tuple[Float32 | None, ...] = Field(min_length=1)
    high: tuple[Float32 | None, ...]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self.low) != len(self.high) or np.greater(*self.limits()).any():
            raise ValueError("each value of a command needs a low and a high, in that order")
        return self

    @property
    def size(self) -> int:
        return len(self.low)

    def limits(self) -> tuple[Array, Array]:
        low = [-np.inf if each is None else each for each in self.low]
        high = [np.inf if each is None else each for each in self.high]
        return np.float32(low), np.float32(high)  # type: ignore[arg-type, return-value]

    def shown(self, ops: Ops) -> Function:
        """f(command): the same within the limits, and then a flag for a command of zero."""
        low, high = (ops.constant(x.clip(-LARGEST_FLOAT, LARGEST_FLOAT)) for x in self.limits())
        nothing = ops.constant(NOTHING)

        def show(command: Value) -> Value:
            command = ops.minimum(ops.maximum(command, low), high)
            return ops.concat([command, ops.to_float(ops.sum(ops.abs(command)) < nothing)])

        return show

    def check_size(self, size: int) -> None:
        if size != self.size:
            raise OptionZooError(f"the command must have {self.size} values, not {size}.")

    def check(self, command: Array) -> None:
        """Refuse a constant command that the skill is not for."""
        self.check_size(len(command))
        low, high = self.limits()
        values = command.astype(np.float32)
        for i in np.flatnonzero((values < low) | (values > high)):
            raise OptionZooError(
                f"value {i} of the command is {values[i]:g}, outside the skill's range of "
                f"{low[i]:g} to {high[i]:g}."
            )
