"""`Ops` in NumPy. A robot acts on one row, where the number of calls is all that costs."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from operator import methodcaller
from typing import Any, NamedTuple, Self

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value

_ZERO, _HALF = np.array(0, np.float32), np.array(0.5, np.float32)  # Faster than Python's floats.
_ones = lru_cache(16)(partial(np.ones, dtype=np.float32))
_column = lru_cache(None)(lambda index: np.broadcast_to(index, (1, 1)))


class NumpyOps:
    traced = False
    abs, cos, exp, sin, sqrt, tanh = np.abs, np.cos, np.exp, np.sin, np.sqrt, np.tanh
    log, maximum, minimum = np.log, np.maximum, np.minimum
    where, matmul = staticmethod(np.where), staticmethod(np.ndarray.dot)

    def constant(self, numbers: Any) -> Array:
        values = np.array(numbers, np.float32, order="C")
        return values[None] if values.ndim == 1 else values

    def erf(self, x: Array) -> Array:
        from scipy.special import erf

        return erf(x)

    def relu(self, x: Array) -> Array:
        return np.maximum(x, _ZERO)

    def sigmoid(self, x: Array) -> Array:
        return np.tanh(x * _HALF) * _HALF + _HALF

    def to_float(self, x: Array) -> Array:
        return x.astype(np.float32)

    def concat(self, parts: list[Array]) -> Array:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def sum(self, x: Array) -> Array:
        return np.add.reduce(x, 1, keepdims=True)

    def standardise(self, x: Array) -> Array:
        share = _ones(x.shape[1]) / x.shape[1]
        x = x - x.dot(share)[:, None]
        return x / np.sqrt((x * x).dot(share) + 1e-5)[:, None]

    def softmax(self, x: Array) -> Array:
        if len(x) == 1:  # The same, without the reductions, which take longest.
            odds = np.exp(x - x.item(x.argmax()))
            return odds / odds.dot(_ones(x.size))
        odds = np.exp(x - x.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def pick(self, logits: Array, uniform: Any) -> Array:
        if uniform is None:
            return logits.argmax(1)[:, None]
        if len(logits) == 1:
            row = (logits - logits.item(logits.argmax())).tolist()[0]
            *sums, total = accumulate(map(math.exp, row))
            draw = uniform if isinstance(uniform, float) else uniform.item()
            return _column(bisect_right(sums, draw * total))
        # With the few categories first, each reduction below is a handful of long, fast loops.
        logits = np.ascontiguousarray(logits.T)
        cumulative = np.exp(logits - logits.max(0)).cumsum(0)
        return (cumulative[:-1] <= uniform.T * cumulative[-1]).sum(0)[:, None]

    def columns(self, indices: Sequence[int]) -> Function:
        return methodcaller("take", np.array(indices, np.intp), 1)

    def per_copy(self, make: Callable[[Tensors], Function], stacked: Tensors) -> Function:
        count = len(next(iter(stacked.values())))
        shares = ({k: np.atleast_2d(v[c]) for k, v in stacked.items()} for c in range(count))
        return self.one_of(list(map(make, shares)))

    def one_of(self, copies: Sequence[Function]) -> Function:
        count = len(copies)

        def run(x: Array, copy: Array) -> Array:
            if len(x) == 1 or count == 1:
                return copies[copy.item(0)](x)
            order, ends = copy.argsort(None, "stable"), np.bincount(copy.ravel()).cumsum().tolist()
            x, spans = x.take(order, 0), enumerate(pairwise([0, *ends]))
            outputs = np.concatenate([copies[c](x[a:b]) for c, (a, b) in spans if a < b])
            return outputs.take(order.argsort(), 0)

        return run

    def look_up(self, table: Array) -> Function:
        return lambda row, copy: table[copy.ravel(), row.ravel()]


NUMPY: Any = NumpyOps()


class Sampled(NamedTuple):
    """`Noise` that is drawn as it is needed."""

    rng: np.random.Generator

    def flip(self, ops: Ops, logit: Array) -> Array:
        return logit > self.rng.logistic(size=None if len(logit) == 1 else logit.shape)

    def uniform(self, like: Array) -> Array | float:
        return self.rng.random(None if len(like) == 1 else (len(like), 1))

    def normal(self, like: Array) -> Array:
        return self.rng.standard_normal(like.shape, np.float32)

    def at(self, rows: Array) -> Self:
        return self


class Given(NamedTuple):
    """`Noise` that was drawn beforehand, as a controller's is."""

    values: Value

    def flip(self, ops: Ops, logit: Value) -> Value:
        return self.values < ops.sigmoid(logit)

    def uniform(self, like: Value) -> Value:
        return self.values

    def normal(self, like: Value) -> Value:
        return self.values

    def at(self, rows: Array) -> "Given":
        return Given(self.values[rows])
