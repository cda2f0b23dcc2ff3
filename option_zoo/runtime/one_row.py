"""Running a program on one row, where the number of NumPy calls is all that costs.

Every value is a list of places in one buffer, so taking columns and joining them cost nothing. A
step reads a view of the buffer or, if its places are scattered, gathers them first.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.program import Program, Size, Step, function_of, size_after
from option_zoo.runtime.spec.ops import Function, Tensors

_UFUNCS: dict[str, Any] = {
    x: getattr(np, x) for x in ("abs", "cos", "exp", "log", "sin", "sqrt", "tanh")
}
_UFUNCS |= {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_UFUNCS |= {"gt": np.greater}


def on_one_row(program: Program, tensors: Tensors, width: int) -> Callable[..., Array]:
    """f(*parts): the result [1, N] for the row that they make. It is for one thread at a time."""
    shapes = [tensors[f"t{i}"].shape for i in range(len(tensors))]
    sizes = [Size(None, width)]
    for step in program:
        sizes.append(size_after(step, sizes, shapes))
    layout = _Layout(width + sum(each.width for each in sizes if each.rows in (None, 1)), width)
    values: list[Any] = [np.arange(width)]
    for step, size in zip(program, sizes[1:], strict=True):
        given = [values[i] for i in step.of]
        if step.op == "tensor":
            tensor = tensors[f"t{step.at[0]}"]
            values.append(layout.constant(tensor[0]) if len(tensor) == 1 else tensor)
        else:
            values.append(layout.result(step, given, size.width))
    row, calls, result = layout.buffer[None, :width], layout.calls, values[-1][None]
    concatenate, take = np.concatenate, layout.buffer.take

    def run(*parts: Array) -> Array:
        concatenate(parts, 1, row)
        for call in calls:
            call()
        return take(result)

    return run


class _Layout:
    """The `buffer`, and the `calls` that fill it in."""

    def __init__(self, size: int, used: int) -> None:
        self.buffer, self._known = np.zeros(size, np.float32), np.zeros(size, bool)
        self.calls: list[Callable[[], Any]] = []
        self._used = used

    def _claim(self, width: int) -> Array:
        self._used += width
        return np.arange(self._used - width, self._used)

    def constant(self, values: Array) -> Array:
        places = self._claim(len(values))
        self.buffer[places], self._known[places] = values, True
        return places

    def _view(self, places: Array) -> Array:
        if self._known[places].all():
            return self.buffer[places]
        if (np.diff(places) == 1).all():
            return self.buffer[places[0] : places[-1] + 1]
        gathered = np.zeros(len(places), np.float32)
        self.calls.append(partial(self.buffer.take, places, None, gathered, "clip"))
        return gathered

    def result(self, step: Step, given: list[Array], width: int) -> Array:
        """Its places."""
        if step.op == "columns":
            return given[0][list(step.at)]
        if step.op == "concat":
            return np.concatenate(given)
        if step.op == "where" and self._known[given[0]].all():
            return np.where(self.buffer[given[0]] > 0.5, *given[1:])
        places = self._claim(width)
        out = self.buffer[places[0] : places[-1] + 1]
        if step.op == "matmul":
            matrix = given[1] if given[1].ndim == 2 else self.buffer[given[1]][None]
            self.calls.append(partial(self._view(given[0]).dot, matrix, out))
        else:
            # NumPy is quickest on operands of one shape.
            spread = (x.repeat(width) if len(x) == 1 and self._known[x] else x for x in given)
            self.calls += _calls(step, list(map(self._view, spread)), out)
        return places


def _calls(step: Step, operands: list[Array], out: Array) -> Iterator[Callable[[], Any]]:
    if step.op in _UFUNCS:
        yield partial(_UFUNCS[step.op], *operands, out)
    elif step.op in ("maximum", "minimum"):
        yield partial(getattr(np, step.op), *operands, out=out)
    elif step.op == "relu":
        yield partial(np.maximum, *operands, np.zeros_like(out), out=out)
    elif step.op == "sigmoid":
        half = np.full_like(out, 0.5)
        yield partial(np.multiply, *operands, half, out)
        yield partial(np.tanh, out, out)
        yield partial(np.multiply, out, half, out)
        yield partial(np.add, out, half, out)
    elif step.op == "where":
        yield partial(_assign, out, np.where, operands)
    else:
        yield partial(_assign, out[None], function_of(NUMPY, step), [x[None] for x in operands])


def _assign(out: Array, function: Function, operands: list[Array]) -> None:
    out[...] = function(*operands)
