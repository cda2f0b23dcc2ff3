"""Tensors of any shape, on a tracer that knows only rows.

A tensor that depends on the input is a row with an array of places in it. So reshaping, slicing and
the like are NumPy's own, applied to the places. A constant is a plain array.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.program import WIDEST
from option_zoo.runtime.spec.ops import Function, Value
from option_zoo.runtime.tracing import Traced


class Shaped(NamedTuple):
    row: Traced
    places: Array

    @classmethod
    def of(cls, row: Traced, shape: Any) -> "Shaped":
        places = np.arange(math.prod(shape)) if row.width > 1 else np.zeros(shape, int)
        return cls(row, places.reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    @property
    def size(self) -> int:
        return self.places.size

    @property
    def ndim(self) -> int:
        return self.places.ndim


def small(shape: Any) -> tuple[int, ...]:
    """Checks a shape that a file asks for, before anything of that size is made."""
    sizes = tuple(map(int, shape))
    if math.prod(max(abs(each), 1) for each in sizes) > WIDEST:
        raise ValueError(f"it makes more than {WIDEST:,} values")
    return sizes


def constant(x: Any) -> Array:
    if isinstance(x, Shaped):
        raise ValueError("a shape, an index or a weight depends on the observation")
    return np.asarray(x)


def as_row(x: Any, shape: Any = None) -> Value:
    """Broadcast to `shape`, unless it is one number."""
    shape = x.shape if shape is None or x.size == 1 else shape
    if not isinstance(x, Shaped):
        return np.broadcast_to(x, shape).reshape(1, -1)
    return x.row.tracer.columns(np.broadcast_to(x.places, small(shape)).ravel().tolist())(x.row)


def elementwise(function: Function, *operands: Any) -> Any:
    operands = tuple(x if isinstance(x, Shaped) else np.asarray(x) for x in operands)
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    if math.prod(shape) > max(each.size for each in operands):
        small(shape)
    if not any(isinstance(each, Shaped) for each in operands):
        return np.asarray(function(*operands))
    return Shaped.of(function(*(as_row(each, shape) for each in operands)), shape)


def rearranged(function: Function, *operands: Any) -> Any:
    """`function` only moves values about."""
    traced = [each for each in operands if isinstance(each, Shaped)]
    if not traced:
        return np.asarray(function(*operands))
    if len(operands) == 1:
        return Shaped(traced[0].row, np.asarray(function(traced[0].places)))
    starts = np.cumsum([0, *(each.size for each in operands)])
    places = (
        a + np.arange(x.size).reshape(x.shape) for a, x in zip(starts, operands, strict=False)
    )
    row = traced[0].row.tracer.concat([as_row(each) for each in operands if each.size])
    return Shaped(row, function(*places))


def along(function: Function, x: Any, axes: Any) -> Any:
    """`function` of a row, on each run of values along `axes`. It gives as many, or one."""
    if not isinstance(x, Shaped):
        raise ValueError("it is applied to a constant")
    axes = sorted(np.lib.array_utils.normalize_axis_tuple(axes, x.ndim))
    ends = range(-len(axes), 0)
    moved = np.moveaxis(x.places, axes, ends)
    runs = moved.reshape(-1, math.prod(x.shape[axis] for axis in axes))
    row = x.row.tracer.concat([function(as_row(Shaped(x.row, run))) for run in runs])
    each = row.width // len(runs)
    tail = moved.shape[-len(axes) :] if each == runs.shape[1] else (1,) * (len(axes) - 1) + (each,)
    places = np.arange(row.width).reshape(moved.shape[: -len(axes)] + tail)
    return Shaped(row, np.moveaxis(places, ends, axes))
