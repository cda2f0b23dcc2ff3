"""The array operations over which every part is written, once.

`runtime` implements them in NumPy, `model` in torch and `export` as an ONNX graph. A value has a
row for each episode, so a number is a column [N, 1]. Values take + − * /, comparisons, & and |.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

Value = Any
Function = Callable[..., Value]
Tensors = Mapping[str, Value]


class Ops(Protocol):
    traced: bool  # Values stand for a graph's nodes, so Python cannot look at them.
    abs: Function
    cos: Function
    erf: Function
    exp: Function
    log: Function
    relu: Function
    sigmoid: Function
    sin: Function
    sqrt: Function
    tanh: Function
    to_float: Function  # Of flags.
    where: Function  # (flags, then, otherwise)
    maximum: Function  # Of two values.
    minimum: Function
    matmul: Function
    # Along the last axis, which they keep.
    concat: Function  # Of a list.
    softmax: Function
    standardise: Function  # To a mean of 0 and a variance of 1: layer normalisation.
    sum: Function
    pick: Function  # (logits, uniform): the category of a draw; for None, the first likeliest

    def constant(self, numbers: Any) -> Value:
        """Numbers as a float value. Make it once, outside the function that uses it."""

    def columns(self, indices: Sequence[int]) -> Function:
        """The function that takes these columns. Its result must not be changed in place."""

    def per_copy(self, make: Callable[[Tensors], Function], stacked: Tensors) -> Function:
        """f(x, copy), which gives each row to `make(its copy's share of the stacked tensors)`."""

    def one_of(self, functions: Sequence[Function]) -> Function:
        """f(x, copy), which gives each row to `functions[its copy]`."""

    def look_up(self, table: Value) -> Function:
        """f(row, copy), which gives table[copy, row] of a table [copies, rows, outputs]."""


class Noise(Protocol):
    """Random draws: a uniform column, normal values in the shape of `like`, or coin flips."""

    def flip(self, ops: Ops, logit: Value) -> Value: ...

    def uniform(self, like: Value) -> Value: ...

    def normal(self, like: Value) -> Value: ...


def by_cases(ops: Ops, functions: Sequence[Function]) -> Function:
    """`one_of` for a graph, which has no branches: all of them run."""

    def run(x: Value, copy: Value) -> Value:
        result = functions[0](x)
        for number, each in enumerate(functions[1:], 1):
            if (own := each(x)) is not result:
                result = ops.where(copy == number, own, result)
        return result

    return run


def one_of_shared(
    ops: Ops, feeds: Sequence[Function], middles: Sequence[Function], ends: Sequence[Function]
) -> Function:
    """`one_of` the chains `end(middle(x, feed(x)))`, of which several may have the same middle.

    A graph runs every middle, but only once, on what the active copy feeds it.
    """
    chains = zip(feeds, middles, ends, strict=True)
    alone = ops.one_of([lambda x, a=a, b=b, c=c: c(b(x, a(x))) for a, b, c in chains])

    def together(x: Value, copy: Value) -> Value:
        if isinstance(copy, int):
            return alone(x, copy)
        given: dict[Function, Value] = {}
        for number, (feed, middle) in enumerate(zip(feeds, middles, strict=True)):
            own, other = feed(x), given.get(middle)
            given[middle] = own if other is None else ops.where(copy == number, own, other)
        results = {middle: middle(x, value) for middle, value in given.items()}
        pairs = zip(middles, ends, strict=True)
        return ops.one_of([lambda x, b=b, c=c: c(results[b]) for b, c in pairs])(x, copy)

    return together if ops.traced else alone
