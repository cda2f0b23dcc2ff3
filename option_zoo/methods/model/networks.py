"""One small network, for a quantity that has no short formula."""

from collections.abc import Callable

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.perceptrons import Perceptrons, Trace, layer_shapes

BATCH, CLIP = 128, 6.0
HELD_OUT, BLOCK = 5, 25  # One block of so many steps in every so many.


def held_out(count: int) -> Array:
    """Flags for the steps on which a fit is checked."""
    return np.arange(count) // BLOCK % HELD_OUT == HELD_OUT - 1


class Network:
    """Inputs and outputs are [values, N]. It standardises the inputs as they are in `sample`."""

    def __init__(
        self, sample: Array, outputs: int, width: int, decay: float, rng: np.random.Generator
    ) -> None:
        shapes = layer_shapes(1, len(sample), width, outputs)
        flat = np.zeros(sum(int(np.prod(shape)) for shape in shapes), np.float32)
        self.core = Perceptrons(flat, shapes, decay)
        self.core.randomise(rng)
        self.mean, self.scale = np.zeros((2, len(sample), 1), np.float32)
        self.standardise(sample)

    def standardise(self, sample: Array) -> None:
        """Inputs that have not varied so far are muted, and get a scale as soon as they do."""
        spread = np.maximum(sample.std(1), np.ptp(sample, axis=1) / 8)
        new = (self.scale[:, 0] == 0) & (spread > 1e-5 * abs(sample).max(1))
        self.mean[new, 0], self.scale[new, 0] = sample[new].mean(1), 1 / spread[new]

    def prepared(self, x: Array) -> Array:
        rows = np.ones((len(x) + 1, x.shape[1]), np.float32)
        np.multiply(x - self.mean, self.scale, out=rows[:-1])
        return np.clip(rows, -CLIP, CLIP, out=rows)

    def outputs(self, prepared: Array) -> Array:
        """In parts that fit in the processor's cache."""
        parts = np.array_split(prepared, 1 + prepared.shape[1] // 1024, 1)
        return np.hstack([self.core.layers[-1][0] @ self.core.last_hidden(x)[0] for x in parts])

    def __call__(self, x: Array) -> Array:
        return self.outputs(self.prepared(x))

    def descend(
        self, prepared: Array, slope: Callable[[Array], Array], rate: float, lasso: float = 0.0
    ) -> None:
        """One step. `slope(outputs)` is the gradient of each column's loss."""
        trace: Trace = []
        outputs = self.core.layers[-1][0] @ self.core.last_hidden(prepared, trace)[0]
        self.core.propagate(trace, (slope(outputs) / prepared.shape[1]).astype(np.float32)[None])
        self.core.descend(rate, lasso)

    def fit(
        self,
        x: Array,
        slope: Callable[[Array, Array], Array],
        rows: Array,
        rare: Array,
        updates: int,
        lasso: float,
        rng: np.random.Generator,
    ) -> None:
        """On these `rows`, where `slope(outputs, rows)` is as for `descend`.

        Those that are flagged `rare` fill a quarter of each batch, and count for less.
        """
        self.standardise(x)
        odds = np.full(len(rows), 1 / len(rows))
        if rare[rows].any():
            odds = 0.75 * odds + 0.25 * rare[rows] / rare[rows].sum()
        batches = rng.choice(len(rows), (updates, BATCH), p=odds)
        for rate, batch in zip(np.linspace(1e-2, 1e-3, updates).tolist(), batches, strict=True):
            own, weights = rows[batch], 1 / (odds[batch] * len(rows))

            def weighted(outputs: Array, own: Array = own, weights: Array = weights) -> Array:
                return weights * slope(outputs, own)

            self.descend(self.prepared(x[:, own]), weighted, rate, lasso)
