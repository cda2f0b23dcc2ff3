"""Finding a short formula for a quantity, by forward selection as in MARS (Friedman, 1991).

A term is a factor, alone or times a step or a hinge of one input. Most rewards are a few of these:
the distance gained, or a bonus within some radius. A formula then holds far from the data too.
"""

from typing import NamedTuple

import numpy as np

from option_zoo.base import Array

MOST_TERMS = 12
QUANTILES = np.array([0, 0.03, 0.12, 0.28, 0.5, 0.72, 0.88, 0.97])  # The knots to try first.
NEGLIGIBLE = 3e-4  # A share of the variance that is worth no term.
LEAST_GAIN = 0.03  # The share of what is left that a further term must explain.
PLAINER = 0.8  # A term with a knot counts for this share of what it explains.


class Term(NamedTuple):
    """`side` is 1 or −1 for a hinge that rises above or below the knot, and 0 for a step."""

    factor: int
    input: int | None = None
    knot: float = 0.0
    side: int = 0

    def of(self, factors: Array, inputs: Array) -> Array:
        if self.input is None:
            return factors[self.factor]
        return factors[self.factor] * _shaped(inputs[self.input], self.knot, self.side)


class Formula(NamedTuple):
    terms: tuple[Term, ...]
    weights: Array

    def __call__(self, factors: Array, inputs: Array) -> Array:
        return self.weights @ _design(self.terms, factors, inputs)


def _shaped(x: Array, knots: Array | float, side: int) -> Array:
    return np.maximum(side * (x - knots), 0) if side else (x < knots).astype(np.float32)


def _design(terms: tuple[Term, ...] | list[Term], factors: Array, inputs: Array) -> Array:
    return np.array([term.of(factors, inputs) for term in terms])


def fit_formula(factors: Array, inputs: Array, target: Array) -> Formula:
    """`factors` [B, N] begin with a constant, and `inputs` are [F, N]."""
    search = _Search(factors, inputs, target.astype(float))
    terms, total = [Term(0)], np.square(target - target.mean(), dtype=float).sum()
    left, negligible = total, NEGLIGIBLE * total + 1e-12 * np.square(target).sum()

    def worth_a_term(without: float, with_it: float) -> bool:
        return without - with_it > max((LEAST_GAIN + 15 / len(target)) * without, negligible)

    while len(terms) <= MOST_TERMS and left > negligible:
        longer = [*terms, search.best_after(terms)]
        for i in reversed(range(len(longer))):
            longer[i] = search.refined(longer[i], longer[:i] + longer[i + 1 :])
        if not worth_a_term(left, now := search.error(longer)):
            break
        terms, left = longer, now
    # An early term may have been a makeshift for what later ones now do.
    for term in terms[1:]:
        rest = [each for each in terms if each is not term]
        if not worth_a_term(without := search.error(rest), left):
            terms, left = rest, without
        elif left > negligible:
            other = [*rest, search.refined(search.best_after(rest), rest)]
            if (now := search.error(other)) < left:
                terms, left = other, now
    weights = np.linalg.lstsq(_design(terms, factors, inputs).T.astype(float), target)[0]
    return Formula(tuple(terms), weights.astype(np.float32))


class _Search:
    def __init__(self, factors: Array, inputs: Array, target: Array) -> None:
        self._factors, self._inputs, self._target = factors, inputs, target
        self._ordered = np.sort(inputs, 1)
        knots = self._ordered[:, (QUANTILES * len(target)).astype(int)]
        self._shapes = [Term(0)] + [
            Term(0, i, knot, side)
            for i, own in enumerate(knots)
            for knot in np.unique(own).tolist()
            for side in ((0, 1, -1) if knot > own[0] else (1,))
        ]
        self._values = _design(self._shapes, factors, inputs).T
        self._sizes = np.square(factors) @ np.square(self._values)

    def _basis(self, terms: list[Term]) -> tuple[Array, Array]:
        """Orthonormal rows that span the terms, and what they leave of the target."""
        design = _design(terms, self._factors, self._inputs).astype(float)
        design /= np.linalg.norm(design, axis=1, keepdims=True).clip(1e-30)
        sizes, axes = np.linalg.eigh(design @ design.T)
        basis = (axes[:, sizes > 1e-10] / np.sqrt(sizes[sizes > 1e-10])).T @ design
        return basis, self._target - (basis @ self._target) @ basis

    def error(self, terms: list[Term]) -> float:
        return float(np.square(self._basis(terms)[1]).sum())

    def best_after(self, terms: list[Term]) -> Term:
        rows = np.vstack(self._basis(terms)).astype(np.float32)
        weighted = (rows[:, None] * self._factors).reshape(-1, rows.shape[1])
        gains = _gains(
            (weighted @ self._values).reshape(len(rows), *self._sizes.shape), self._sizes
        )
        gains[:, 1:] *= PLAINER
        factor, shape = np.unravel_index(gains.argmax(), gains.shape)
        return self._shapes[shape]._replace(factor=int(factor))

    def refined(self, term: Term, others: list[Term]) -> Term:
        """With the best knot, sought ever more closely."""
        if term.input is None:
            return term
        rows, ordered = np.vstack(self._basis(others)).astype(np.float32), self._ordered[term.input]
        for reach in (len(ordered) // 8, len(ordered) // 64, len(ordered) // 512):
            near = ordered.searchsorted(term.knot) + np.linspace(-1, 1, 17) * max(reach, 8)
            above = near.astype(int).clip(0, len(ordered) - 1)
            knots = np.r_[term.knot, (ordered[above] + ordered[(above - 1).clip(0)]) / 2]
            shapes = _shaped(self._inputs[term.input], knots[:, None].astype("f"), term.side)
            values = shapes * self._factors[term.factor]
            gains = _gains(rows @ values.T, np.square(values).sum(1))
            term = term._replace(knot=float(knots[gains.argmax()]))
        return term


def _gains(products: Array, sizes: Array) -> Array:
    """What each candidate would explain, from its products with the basis and, last, the rest."""
    new = sizes - np.square(products[:-1]).sum(0)
    return np.square(products[-1]) / (new.clip(0) + 1e-4 * sizes + 1e-30)
