"""`Ops` that record a `Program`. Constants stay NumPy arrays, and are worked out at once."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from itertools import accumulate
from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.program import (
    MOST_STEPS,
    UNARY,
    WIDEST,
    Program,
    Size,
    Step,
    function_of,
    size_after,
)
from option_zoo.runtime.spec.ops import Function, Value, by_cases
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT

_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "truediv": 1}


def _operator(op: str, reflected: bool = False) -> Any:
    return lambda a, b: a.tracer.step(op, *((b, a) if reflected else (a, b)))


class Traced:
    """A value that depends on the input."""

    __array_ufunc__ = None
    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = __and__ = __rand__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", True)
    __gt__, __lt__ = _operator("gt"), _operator("gt", True)
    __or__ = __ror__ = _operator("maximum")

    def __init__(self, tracer: "Tracer", number: int) -> None:
        self.tracer, self.number, self.width = tracer, number, tracer.sizes[number].width

    def __ge__(self, other: Value) -> Value:
        return 1 - (self < other)

    def __le__(self, other: Value) -> Value:
        return 1 - (self > other)

    def __eq__(self, other: Value) -> Value:
        return 1 - (self.tracer.step("abs", self - other) > 0)


class Tensors(dict[str, Array]):
    """Those of some programs. Equal tensors are kept once."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}

    def number_of(self, tensor: Array) -> int:
        number = self._numbers.setdefault(
            (tensor.shape, sha256(tensor.data).digest()), len(self._numbers)
        )
        self.setdefault(f"t{number}", tensor)
        return number


class Tracer:
    """If it is `limited`, it records no more than a stored program may hold."""

    traced = True

    def __init__(self, width: int, limited: bool = True) -> None:
        self._limited = limited
        self.sizes = [Size(None, width)]
        self._steps: dict[Step, int] = {}
        self._order: list[Step] = []
        self._tensors = Tensors()
        self._shapes: list[tuple[int, int]] = []
        self.input = Traced(self, 0)
        for op in (*UNARY, "sum", "maximum", "minimum", "matmul"):
            setattr(self, op, partial(self.step, op))

    def step(self, op: Any, *values: Value, at: Sequence[int] = ()) -> Value:
        if not any(isinstance(each, Traced) for each in values):
            return function_of(NUMPY, Step(op=op, at=tuple(at)))(*values)
        if op in _IDENTITIES and isinstance(x := values[0], Traced):
            other = values[1]
            fits = not isinstance(other, Traced) and np.size(other) in (1, x.width)
            if fits and np.all(np.equal(other, _IDENTITIES[op])):
                return x
        of = [(x if isinstance(x, Traced) else self._keep(x)).number for x in values]
        return self._add(Step.model_construct(op=op, of=tuple(of), at=tuple(at)))

    def _add(self, step: Step) -> Traced:
        if step not in self._steps:
            size = size_after(step, self.sizes, self._shapes)
            many = max(len(self.sizes), len(step.of)) >= MOST_STEPS
            if self._limited and (many or size.width > WIDEST):
                raise ValueError(f"the limits are {MOST_STEPS:,} steps of {WIDEST:,} values")
            self._steps[step] = len(self.sizes)
            self.sizes.append(size)
            self._order.append(step)
        return Traced(self, self._steps[step])

    def _keep(self, numbers: Any) -> Traced:
        """An infinite limit becomes the largest float, since stored tensors are finite."""
        tensor = np.atleast_2d(np.clip(np.asarray(numbers, float), -LARGEST_FLOAT, LARGEST_FLOAT))
        if np.isnan(tensor).any() or not tensor.size:
            raise ValueError("a constant is empty or NaN")
        number = self._tensors.number_of(np.ascontiguousarray(tensor, np.float32))
        if number == len(self._shapes):
            self._shapes.append(tensor.shape)
        return self._add(Step(op="tensor", at=(number,)))

    def is_whole(self, value: Traced) -> bool:
        """Whether it is an index or a flag."""
        return bool(value.number) and self._order[value.number - 1].op in ("argmax", "gt")

    def in_every_row(self, value: Value) -> Traced:
        if isinstance(value, Traced):
            return value
        never = self.columns([0])(self.input) > LARGEST_FLOAT
        return self.step("where", never, 0, np.reshape(value, (1, -1)))

    def constant(self, numbers: Any) -> Array:
        return NUMPY.constant(numbers)

    def to_float(self, x: Value) -> Value:
        return x if isinstance(x, Traced) else np.asarray(x, np.float32)

    def where(self, flags: Value, then: Value, otherwise: Value) -> Value:
        if isinstance(flags, bool):
            return then if flags else otherwise
        return self.step("where", flags, then, otherwise)

    def concat(self, parts: list[Value]) -> Value:
        rows = list(map(self.in_every_row, parts))
        return rows[0] if len(rows) == 1 else self.step("concat", *rows)

    def columns(self, indices: Sequence[int]) -> Function:
        at = list(map(int, indices))
        return lambda x: self._taken(x, at)

    def _taken(self, x: Value, at: list[int]) -> Value:
        """Columns that all come from one earlier value are taken from that."""
        while isinstance(x, Traced) and x.number:
            step = self._order[x.number - 1]
            if step.op == "columns":
                x, at = Traced(self, step.of[0]), [step.at[i] for i in at]
                continue
            if step.op != "concat":
                break
            starts = [0, *accumulate(self.sizes[i].width for i in step.of)]
            part = bisect_right(starts, min(at, default=0)) - 1
            if not at or part >= len(step.of) or max(at) >= starts[part + 1]:
                break
            x, at = Traced(self, step.of[part]), [i - starts[part] for i in at]
        return x if at == list(range(getattr(x, "width", 0))) else self.step("columns", x, at=at)

    def standardise(self, x: Traced, epsilon: float = 1e-5) -> Value:
        x = x - self.step("sum", x) / x.width
        return x / self.step("sqrt", self.step("sum", x * x) / x.width + epsilon)

    def pick(self, logits: Value, uniform: None) -> Value:
        return self.step("argmax", logits)

    def one_of(self, functions: Sequence[Function]) -> Function:
        cases = by_cases(self, functions)  # type: ignore[arg-type]
        return lambda x, copy: functions[copy](x) if isinstance(copy, int) else cases(x, copy)

    def per_copy(self, make: Function, stacked: Mapping[str, Array]) -> Function:
        count = len(next(iter(stacked.values())))
        return self.one_of([make({k: v[c] for k, v in stacked.items()}) for c in range(count)])

    def look_up(self, table: Array) -> Function:
        """By products with one-hots."""
        copies, rows, outputs = table.shape

        def run(row: Value, copy: Value) -> Value:
            hot = self.step("maximum", row, 0) == self.constant(np.arange(rows))
            if not isinstance(copy, Traced):
                return self.step("matmul", hot, table[int(np.ravel(copy)[0])])
            every = self.step("matmul", hot, table.transpose(1, 0, 2).reshape(rows, -1))
            own = every * (copy == self.constant(np.arange(copies).repeat(outputs)))
            return self.step("matmul", own, np.tile(np.eye(outputs), (copies, 1)))

        return run

    def finish(self, result: Value, number_of: Callable[[Array], int]) -> Program:
        """The steps that `result` needs. `number_of` stores a tensor."""
        needed = {self.in_every_row(result).number}
        for step, number in reversed(self._steps.items()):
            needed.update(step.of if number in needed else ())
        place, program = {0: 0}, []
        for step, number in self._steps.items():
            if number in needed:
                at = (
                    (number_of(self._tensors[f"t{step.at[0]}"]),)
                    if step.op == "tensor"
                    else step.at
                )
                program.append(
                    step.model_copy(update={"of": tuple(place[i] for i in step.of), "at": at})
                )
                place[number] = len(program)
        return tuple(program)
