"""LayerNorm MLPs side by side, and their gradient steps.

They are so small that torch would spend three quarters of each step outside the arithmetic, so the
gradient is written out here. A test checks it against torch's.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from option_zoo.base import Array

Trace = list[tuple[Array, ...]]


def layer_shapes(members: int, inputs: int, width: int, outputs: int) -> list[tuple[int, ...]]:
    """A layer's last column is its bias."""
    return [(members, b, a + 1) for a, b in pairwise([inputs, width, width, outputs])]


class Perceptrons:
    """`layers` are views of `flat`, which learning changes. Batches lie along the last axis.

    Hidden layers are kept centred over their outputs, which is half of LayerNorm's work.
    `decay` is AdamW's.
    """

    def __init__(self, flat: Array, shapes: Sequence[tuple[int, ...]], decay: float) -> None:
        self.flat, (self._gradient, self._mean, self._square) = flat, np.zeros((3, len(flat)), "f")
        ends = np.cumsum([np.prod(shape) for shape in shapes])[:-1]
        self.layers, self.gradients = (
            list(map(np.reshape, np.split(each, ends), shapes)) for each in (flat, self._gradient)
        )
        self._decay, self._steps = decay, 0
        self._share = np.full((1, shapes[0][1]), 1 / shapes[0][1], np.float32)

    def randomise(self, rng: np.random.Generator) -> None:
        for layer, gain in zip(self.layers, (1, 1, 0.1), strict=True):
            layer[:] = rng.uniform(-gain, gain, layer.shape) / layer.shape[2] ** 0.5
        self.centre(self.layers)

    def centre(self, layers: Sequence[Array]) -> None:
        for each in layers[:-1]:
            each -= self._share @ each

    def last_hidden(self, x: Array, trace: Trace | None = None) -> Array:
        """[members, width + 1, N] from [inputs + 1, N]. The last row of each is ones."""
        for layer in self.layers[:-1]:
            z = layer @ x
            z *= (gain := 1 / np.sqrt(self._share @ (z * z) + np.float32(1e-5)))
            if trace is not None:
                trace.append((x, z, gain))
            x = np.ones((len(z), z.shape[1] + 1, z.shape[2]), np.float32)
            np.maximum(z, 0, out=x[:, :-1])
        if trace is not None:
            trace.append((x,))
        return x

    def propagate(self, trace: Trace, back: Array) -> None:
        """Fill `gradients`, given the loss's gradient in the outputs, [members, outputs, N]."""
        for i, (before, *norm) in reversed(list(enumerate(trace))):
            if norm:
                z, gain = norm
                back = self.layers[i + 1][..., :-1].swapaxes(1, 2) @ back
                back *= z > 0
                z *= self._share @ (back * z)
                back -= z
                back *= gain
            np.matmul(back, before.swapaxes(-1, -2), out=self.gradients[i])
        self.centre(self.gradients)

    def descend(self, rate: float, lasso: Array | float) -> None:
        """A step of AdamW, then of a group lasso, which mutes the inputs that do not matter."""
        self._steps += 1
        self._mean += 0.1 * (self._gradient + 1e-20 - self._mean)  # Denormals are very slow.
        self._square += 1e-3 * (self._gradient * self._gradient + 1e-20 - self._square)
        size = rate * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self.flat *= 1 - rate * self._decay
        self.flat -= size * self._mean / (np.sqrt(self._square) + 1e-9)
        self.centre(self.layers)
        first = self.layers[0]
        sizes = np.sqrt(self._share @ (first * first) + 1e-20)
        kept = np.where(sizes > 1e-8, np.maximum(1 - lasso * rate / sizes, 0.5), 1)
        kept[..., -1] = 1
        first *= kept
