"""Working out where a robot's rays point, from what they have met."""

from itertools import product
from typing import NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.runtime.surroundings import FULL_LENGTH, even_fan

LEAST_HITS, MOST_HITS, PROBED = 300, 20_000, 2000
SPANS = np.radians([30, 60, 90, 120, 150, 180, 225, 270, 315])  # Of the fans to start from.
MOST_FREE = 24  # More rays than these are taken to be evenly spaced.
TOLERANCES = 1.0, 0.5, 0.25, 0.12  # In strides: how far apart two rays' points may be, and agree.


class Hits(NamedTuple):
    """For each reading that met something: its ray, its origin, and its end if that ray pointed
    ahead, less the origin. Points are complex numbers, and each episode has a floor of its own.
    """

    ray: Array
    origin: Array
    way: Array

    @classmethod
    def of(cls, ranges: Array, places: Array, facing: Array, reach: float) -> "Hits":
        met = (ranges < FULL_LENGTH * ranges.max()) & (ranges < 2 * reach)
        step, ray = np.nonzero(met)
        kept = np.random.default_rng(0).permutation(len(ray))[:MOST_HITS]
        step, ray = step[kept], ray[kept]
        return cls(ray, places[step], ranges[step, ray] * facing[step])

    def points(self, angles: Array, rows: Array | slice) -> Array:
        ends = self.origin[rows] + self.way[rows] * np.exp(1j * angles[self.ray[rows]])
        return np.column_stack([ends.real, ends.imag])


def ray_angles(hits: Hits, count: int, stride: float) -> Array | None:
    """Those at which the rays best agree on where things are. None if they have met too little.

    Wrong angles smear each surface out as the robot moves and turns.
    """
    if len(hits.ray) < LEAST_HITS or count == 1:
        return even_fan(1) if count == 1 else None
    fan, spans = np.linspace(-0.5, 0.5, count), np.r_[SPANS, 2 * np.pi * (1 - 1 / count)]
    starts = [sign * span * fan for sign, span in product((1, -1), spans)]
    starts += [sign * spans[-1] * (fan + 0.5) + turn for sign in (1, -1) for turn in (0, np.pi)]
    starts.sort(key=lambda angles: _discord(hits, angles, TOLERANCES[0] * stride))
    found = [_refined(hits, angles, stride) for angles in starts[:3]]
    best = min(found, key=lambda angles: _discord(hits, angles, TOLERANCES[-1] * stride))
    return np.angle(np.exp(1j * best))


def _gaps(tree: "scipy.spatial.KDTree", points: Array, tolerance: float) -> Array:
    return np.minimum(tree.query(points, distance_upper_bound=tolerance)[0], tolerance)


def _discord(hits: Hits, angles: Array, tolerance: float) -> float:
    """The mean distance from the points of some rays to those of the rays between them."""
    odd = hits.ray * min(len(angles), 8) // len(angles) % 2 == 1
    others, own = np.flatnonzero(~odd)[: 2 * PROBED], np.flatnonzero(odd)[:PROBED]
    if not (len(others) and len(own)):
        return tolerance
    tree = scipy.spatial.KDTree(hits.points(angles, others))
    return float(_gaps(tree, hits.points(angles, own), tolerance).mean())


def _refined(hits: Hits, angles: Array, stride: float) -> Array:
    """By turning and spreading the whole fan, and then moving one ray at a time, ever less."""
    count = len(angles)
    for number, tolerance in enumerate(np.multiply(TOLERANCES, stride)):
        steps = np.array([0, *np.outer(np.arange(1, 7), (1, -1)).ravel()]) * 0.1 / 2**number
        for change in np.ones(count), np.linspace(-1, 1, count):
            tried = angles + steps[:9, None] * change
            angles = min(tried, key=lambda each, t=tolerance: _discord(hits, each, t))  # type: ignore[misc]
        for ray in range(count) if count <= MOST_FREE else ():
            own, others = np.flatnonzero(hits.ray == ray)[:300], np.flatnonzero(hits.ray != ray)
            if len(own) and len(others):
                tree = scipy.spatial.KDTree(hits.points(angles, others[: 4 * PROBED]))
                gaps = [_gaps(tree, hits.points(angles + x, own), tolerance).mean() for x in steps]
                angles = angles + steps[np.argmin(gaps)] * (np.arange(count) == ray)
    return angles
