"""Learning a number that each step brings, such as its reward."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.formula import Formula, fit_formula
from option_zoo.methods.model.measures import SPEEDS, Columns
from option_zoo.methods.model.networks import Network, held_out

SAMPLE = 2000  # Steps, for a formula.
CLOSE = 0.004  # A fit that leaves this share of the variance is good enough.
CLEARLY = 0.7  # A less simple fit must leave less than this share of the simpler one's error.
LEAST_TO_TEST = 200  # Of fewer steps, none is held out.
WIDTH, DECAY, LASSO = 48, 0.05, 0.1


class Step(NamedTuple):
    """What is known of steps: how things changed, and how they then stood."""

    factors: Columns
    inputs: Columns


class _Short(NamedTuple):
    """A formula, over the factors and the inputs that are flagged."""

    formula: Formula
    factors: Array
    inputs: Array

    def __call__(self, factors: Array, inputs: Array) -> Array:
        return self.formula(factors[self.factors], inputs[self.inputs])


class Quantity:
    """The plainest that will do of: a formula that holds anywhere, one in the place and the robot's
    own move, one in everything, and a network, which weighs each of the first `moves` factors.

    `errors` are those of the steps. It is `relative` if it holds anywhere, and `reads_speed` if it
    may depend on the robot's velocity other than in proportion.
    """

    def __init__(self, moves: int, rng: np.random.Generator) -> None:
        self._moves, self._rng = moves, rng
        self._network: Network | None = None
        self._fit: Callable[[Array, Array], Array]

    def fit(self, step: Step, target: Array, usable: Array, updates: int) -> None:
        rows, (factors, inputs) = np.flatnonzero(usable), (each.values for each in step)
        self._low, self._high = inputs.min(1)[:, None], inputs.max(1)[:, None]
        test = rows[held_out(len(rows))] if len(rows) > LEAST_TO_TEST else rows
        train = np.setdiff1d(rows, test) if len(test) < len(rows) else rows
        enough, sample = CLOSE * target[rows].var() + 1e-12, self._sample(train, target)
        low, high = float(target[rows].min()), float(target[rows].max())
        self._range = 2 * low - high, 2 * high - low
        unhurried = np.arange(len(inputs)) < len(inputs) - SPEEDS
        candidates = [
            (step.factors.relative, step.inputs.relative & unhurried),
            (np.arange(len(factors)) < self._moves, unhurried),
            (np.ones(len(factors), bool), unhurried),
            (np.ones(len(factors), bool), np.ones(len(inputs), bool)),
        ]
        least = np.inf
        for number, (own_factors, own_inputs) in enumerate(candidates):
            known = factors[own_factors][:, sample], inputs[own_inputs][:, sample]
            short = _Short(fit_formula(*known, target[sample]), own_factors, own_inputs)
            error = np.square(short(factors[:, test], inputs[:, test]) - target[test]).mean()
            if error < CLEARLY * least:
                least, self._fit = error, short.__call__
                self.relative, self.reads_speed = number == 0, bool(own_inputs[-1])
            if least <= enough:
                break
        if least > enough and len(test) < len(rows):
            self._train(step, target, train, updates)
            guess = self._by_network(factors[:, test], inputs[:, test])
            if np.square(guess - target[test]).mean() < CLEARLY * least:
                self._fit, self.relative, self.reads_speed = self._by_network, False, False
        self.errors = target - self(step)

    def _sample(self, rows: Array, target: Array) -> Array:
        """A quarter of it is steps whose values are among the most unusual."""
        if len(rows) <= SAMPLE:
            return rows
        rows = self._rng.permutation(rows)
        order = abs(target[rows] - np.median(target[rows])).argsort(kind="stable")
        unusual = self._rng.permutation(order[-max(SAMPLE // 4, len(rows) // 20) :])[: SAMPLE // 4]
        return np.union1d(rows[unusual], rows[: SAMPLE - len(unusual)])

    def _train(self, step: Step, target: Array, rows: Array, updates: int) -> None:
        inputs, factors = step.inputs.values[:-SPEEDS], step.factors.values[: self._moves]
        if self._network is None:
            self._network = Network(inputs, self._moves, WIDTH, DECAY, self._rng)
            self._sizes = np.sqrt(np.square(factors).mean(1, keepdims=True)).clip(1e-9)
            updates *= 3
        self._mean, self._spread = float(target[rows].mean()), float(target[rows].std())
        factors, target = factors / self._sizes, (target - self._mean) / self._spread

        def slope(outputs: Array, own: Array) -> Array:
            return factors[:, own] * ((outputs * factors[:, own]).sum(0) - target[own])

        self._network.fit(inputs, slope, rows, abs(target) > 3, updates, LASSO, self._rng)

    def _by_network(self, factors: Array, inputs: Array) -> Array:
        assert self._network is not None
        weighted = self._network(inputs[:-SPEEDS]) * factors[: self._moves] / self._sizes
        return self._mean + self._spread * weighted.sum(0)

    def __call__(self, step: Step) -> Array:
        """Never far outside the range seen. Unless it holds anywhere, nor are its inputs."""
        factors, inputs = step.factors.values, step.inputs.values
        inputs = inputs if self.relative else inputs.clip(self._low, self._high)
        return self._fit(factors, inputs).clip(*self._range)
