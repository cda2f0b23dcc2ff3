"""One source as a program, which is run beside the source before it is accepted."""

from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.source import Source
from option_zoo.importers.tracing import Tracer
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.program import Program, compiled
from option_zoo.runtime.spec.parts import Head

TOLERANCE, ROWS = 1e-4, 48
CERTAIN = 30.0  # The logits by which the action of a source that gives only its index leads.


class Tensors(dict[str, Array]):
    """Equal tensors are kept once."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}

    def number_of(self, tensor: Array) -> int:
        number = self._numbers.setdefault((tensor.shape, tensor.tobytes()), len(self._numbers))
        self[f"t{number}"] = tensor
        return number


def convert(
    source: Source, width: int, scales: Array | None, action: Head, tensors: Tensors
) -> Program:
    """`scales` are the mean, std and limit of the `width` values that it reads."""
    ops: Any = Tracer(width + source.state)
    x = _normalised(ops, ops.columns(range(width))(ops.input), scales)
    if source.state:
        x = ops.concat([x, ops.columns(range(width, ops.input.width))(ops.input)])
    outputs = source.trace(ops, x)
    if action.choices and outputs.width == 1:
        outputs = -CERTAIN * ops.abs(outputs - np.arange(action.choices))
    if (given := outputs.width - source.state) != action.size:
        raise OptionZooError(f"{source.origin} gives {given} values, but the actions are {action}.")
    return ops.finish(outputs, tensors.number_of)


def _normalised(ops: Any, x: Any, scales: Array | None) -> Any:
    if scales is None:
        return x
    mean, std, limit = scales
    return ops.minimum(ops.maximum((x - mean) / std, -limit), limit)


def verify(
    source: Source,
    program: Program,
    tensors: Tensors,
    typical: Array,
    scales: Array | None,
    action: Head,
) -> None:
    """Each row of `typical` is a possible input, or NaN where nothing is known.

    Rounding can break a near tie between choices, so a source that makes them has three tries.
    """
    run = compiled(NUMPY, program, tensors)
    for seed in range(3 if source.state or action.choices else 1):
        rng = np.random.default_rng(seed)
        rows = rng.standard_normal(typical.shape) * rng.choice((0.1, 1, 3), (len(typical), 1))
        rows = rows if scales is None else scales[0] + scales[1] * rows
        rows = np.where(np.isnan(typical), rows, typical).astype(np.float32)
        theirs = source.run(_normalised(NUMPY, rows, scales))
        state, ours = np.zeros((1, source.state), np.float32), []
        for row in rows:
            outputs, state = np.split(run(np.hstack([row[None], state])), [action.size], 1)
            ours.append(outputs[0])
        found = np.array(ours)
        if not (np.isfinite(theirs).all() and np.isfinite(found).all()):
            raise OptionZooError(f"{source.origin} gives actions that are not finite.")
        if action.choices and theirs.shape[1] == 1:
            found = found.argmax(1)[:, None]
        error = np.inf
        if found.shape == theirs.shape:
            error = (abs(found - theirs) / abs(theirs).max(1, keepdims=True).clip(1)).max()
        if error <= TOLERANCE:
            return
    raise OptionZooError(
        f"our copy of {source.origin} differs from it by {error:.2g}, so it was not accepted. It "
        "may be random, branch on its input, or need more than float32."
    )
