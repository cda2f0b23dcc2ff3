"""A feed-forward computation as data: how a network of somebody else's shape is stored."""

import operator
from collections.abc import Callable, Sequence
from operator import not_
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from option_zoo.base import Schema
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value

MOST_STEPS = 5_000
WIDEST = 100_000

UNARY = ("abs", "cos", "erf", "exp", "log", "relu", "sigmoid", "sin", "softmax", "sqrt", "tanh")
Operation = Literal[
    "abs", "cos", "erf", "exp", "log", "relu", "sigmoid", "sin", "softmax", "sqrt", "tanh",
    "add", "sub", "mul", "truediv", "maximum", "minimum", "gt", "where",
    "sum", "argmax", "matmul", "concat", "columns", "tensor",
]  # fmt: skip
Shape = tuple[PositiveInt, PositiveInt]
_ELEMENTWISE = dict.fromkeys(("add", "sub", "mul", "truediv", "maximum", "minimum", "gt"), 2)
_ELEMENTWISE |= dict.fromkeys(UNARY, 1) | {"where": 3}


class Step(Schema):
    """`op` of earlier values: 0 is the input, and n the result of the nth step. Flags are 0 or 1.

    `at` holds the columns that "columns" takes, or the number of a "tensor".
    """

    op: Operation
    of: tuple[NonNegativeInt, ...] = Field((), max_length=MOST_STEPS, exclude_if=not_)
    at: tuple[NonNegativeInt, ...] = Field((), max_length=WIDEST, exclude_if=not_)


Program = Annotated[tuple[Step, ...], Field(max_length=MOST_STEPS)]


class Size(NamedTuple):
    """`rows` is None for a value that has a row for each episode."""

    rows: int | None
    width: int


def size_after(step: Step, sizes: Sequence[Size], shapes: Sequence[Shape]) -> Size:
    """Raises ValueError if the step does not fit the values before it."""
    if all(i < len(sizes) for i in step.of):
        given = [sizes[i] for i in step.of]
        widths = {each.width for each in given}
        match step.op, given:
            case "tensor", [] if len(step.at) == 1 and step.at[0] < len(shapes):
                return Size(*shapes[step.at[0]])
            case (("sum" | "argmax"), [Size(None, _)]):
                return Size(None, 1)
            case "columns", [Size(None, width)] if step.at and max(step.at) < width:
                return Size(None, len(step.at))
            case "matmul", [Size(None, inputs), Size(rows, width)] if rows == inputs:
                return Size(None, width)
            case "concat", _ if {each.rows for each in given} == {None}:
                return Size(None, sum(each.width for each in given))
        heights = {each.rows for each in given} - {1}
        if _ELEMENTWISE.get(step.op) == len(given) and heights == {None} and len(widths - {1}) < 2:
            return Size(None, max(widths))
    raise ValueError(f"step {len(sizes)}, {step.op}, does not fit the values that it is given")


def measure(program: Program, inputs: int, shapes: Sequence[Shape]) -> tuple[int, int]:
    """The width of its result, and roughly how many operations one row takes."""
    sizes, work = [Size(None, inputs)], 0
    for step in program:
        sizes.append(size := size_after(step, sizes, shapes))
        work += size.width * (sizes[step.of[0]].width if step.op == "matmul" else 1)
        if size.width > WIDEST:
            raise ValueError(f"a step may give {WIDEST:,} values at most")
    if sizes[-1].rows is not None:
        raise ValueError("a program's result must depend on its input")
    return sizes[-1].width, work


def function_of(ops: Ops, step: Step) -> Function:
    half = ops.constant(0.5)
    own: dict[str, Callable[[], Function]] = {
        "columns": lambda: ops.columns(step.at),
        "concat": lambda: lambda *parts: ops.concat(list(parts)),
        "argmax": lambda: lambda x: ops.to_float(ops.pick(x, None)),
        "gt": lambda: lambda a, b: ops.to_float(a > b),
        "where": lambda: lambda flags, a, b: ops.where(flags > half, a, b),
    }
    if step.op in own:
        return own[step.op]()
    return getattr(ops, step.op, None) or getattr(operator, step.op)


def compiled(ops: Ops, program: Program, tensors: Tensors) -> Function:
    """f(x). Tensor n is `tensors["tn"]`."""
    start: list[Any] = [tensors[f"t{s.at[0]}"] if s.op == "tensor" else None for s in program]
    work = [(i, function_of(ops, s), s.of) for i, s in enumerate(program, 1) if s.op != "tensor"]

    def run(x: Value) -> Value:
        values = [x, *start]
        for i, function, of in work:
            values[i] = function(*[values[j] for j in of])
        return values[-1]

    return run
