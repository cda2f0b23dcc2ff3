"""Duelling networks (Wang et al., 2016), whose last output is the state's value."""

from collections.abc import Sequence

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.perceptrons import Perceptrons, Trace

DECAY = 0.3


class Duelling(Perceptrons):
    def __init__(self, flat: Array, shapes: Sequence[tuple[int, ...]]) -> None:
        super().__init__(flat, shapes, DECAY)
        options = shapes[-1][1] - 1
        self._duel = np.float32(np.c_[np.eye(options) - 1 / options, np.ones(options)])

    def values(self, x: Array, trace: Trace | None = None) -> Array:
        """[members, options, N] from [inputs + 1, N], whose last row is ones."""
        return self._duel @ self.layers[-1] @ self.last_hidden(x, trace)

    def differentiate(self, x: Array, chosen: Array, target: Array) -> None:
        """Fill `gradients`, for the sum of the members' mean Huber losses. `chosen` is one-hot."""
        trace: Trace = []
        error = np.minimum(np.maximum(self.values(x, trace) - target, -1), 1)
        self.propagate(trace, self._duel.T @ (error * (chosen / len(target))))
