"""One skill as a program."""

from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.framing import Framing, clipped
from option_zoo.importers.joints import JointOrder
from option_zoo.importers.source import MISFITS, Computation
from option_zoo.runtime.program import Program
from option_zoo.runtime.spec.parts import Head
from option_zoo.runtime.tracing import Tensors, Tracer

CERTAIN = 30.0  # The logits by which the action of a source that gives only its index leads.


class Conversion(NamedTuple):
    """The program reads the framing's columns, its state, and then the computation's state.

    It gives the outputs, in the order of the environment's actions, and then the next states.
    The outputs are kept within `ends`, [2, outputs].
    """

    origin: str
    computation: Computation
    framing: Framing
    joints: JointOrder
    action: Head
    ends: Array

    @property
    def state(self) -> int:
        return self.framing.state + self.computation.state

    def network_input(self, ops: Any, x: Any) -> tuple[Any, list[Any]]:
        """From the program's input. Also returns the framing's next state."""
        given, size = self.framing.given, self.framing.state
        state = ops.columns(range(given, given + size))(x) if size else None
        return self.framing.apply(ops, ops.columns(range(given))(x), state)

    def program(self, tensors: Tensors) -> Program:
        try:
            return self._traced(tensors)
        except MISFITS as error:
            raise OptionZooError(f"{self.origin} cannot be imported: {error!s:.200}.") from None

    def _traced(self, tensors: Tensors) -> Program:
        ops: Any = Tracer(total := self.framing.given + self.state)
        action, inner = self.action, self.computation.state
        x, states = self.network_input(ops, ops.input)
        if inner:
            x = ops.concat([x, ops.columns(range(total - inner, total))(ops.input)])
        result = self.computation.trace(ops, x)
        outputs = ops.columns(range(count := result.width - inner))(result)
        if action.choices and count == 1:
            outputs = -CERTAIN * ops.abs(outputs - np.arange(action.choices))
        if self.joints.stated:
            outputs = self._placed(ops, outputs)
        if outputs.width != action.size:
            raise OptionZooError(
                f"{self.origin} gives {outputs.width} values, but the actions are {action}."
            )
        if self.framing.fed_back:
            states.append(outputs)
        if inner:
            states.append(ops.columns(range(count, result.width))(result))
        result = ops.concat([clipped(ops, outputs, self.ends), *states])
        return ops.finish(result, tensors.number_of)

    def _placed(self, ops: Any, outputs: Any) -> Any:
        """In the order of the actions, with 0 for those that it does not drive."""
        if outputs.width != (count := len(self.joints.actuators)):
            raise OptionZooError(f"{self.origin} gives {outputs.width} values, for {count} joints.")
        places = self.joints.in_actions(range(count), count)
        return ops.columns(places)(ops.concat([outputs, np.zeros(1)]))


def ends_in_tanh(program: Program) -> bool:
    """Whether the last thing that was done to its first values is that."""
    number = len(program)
    while number and program[number - 1].op in ("columns", "concat"):
        number = program[number - 1].of[0]
    return number > 0 and program[number - 1].op == "tanh"


def weights_of(program: Program, tensors: Tensors) -> frozenset[int]:
    """The numbers of its matrices, by which one network is known under several framings."""
    numbers = (step.at[0] for step in program if step.op == "tensor")
    return frozenset(each for each in numbers if len(tensors[f"t{each}"]) > 1)


def largest_shift(program: Program, tensors: Tensors) -> float:
    """The largest constant that it adds to a value, or takes from one."""
    added = {i for step in program if step.op in ("add", "sub") for i in step.of if i}
    steps = (program[i - 1] for i in added)
    shifts: list[Array] = [tensors[f"t{x.at[0]}"] for x in steps if x.op == "tensor"]
    return max((float(abs(each).max()) for each in shifts), default=0)
