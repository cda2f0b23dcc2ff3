"""Imagined floors with posts and fences on them. Points are complex numbers."""

import numpy as np

from option_zoo.base import Array

POSTS, FENCES = 9, 3  # At most, on one floor.
# In the reach of the sensor: the length of a trip, a post's radius, and a fence's length.
TRIP, RADIUS, FENCE = (0.4, 3.2), (0.05, 0.3), (0.2, 1.2)
ASIDE = 1.1  # The farthest that anything stands from the straight way.
THINNEST = 0.14  # A post's radius with the clearance. Rays would not find a thinner one.
FREE = 0.05, 0.25  # What is kept clear round the start and the goal, beyond the clearance.
FENCED, CORNERS, BLOCKED = 0.45, 0.5, 0.05  # Shares of floors, of fences, and of goals.
NOWHERE = 1e3


class Clutter:
    """A floor for each row, on which a trip leads from the origin to `goals`."""

    def __init__(self, rows: int, reach: float, clearance: float, rng: np.random.Generator) -> None:
        self._reach, self._clearance, self._rng = reach, clearance, rng
        self.goals = np.zeros(rows, np.complex64)
        self._posts, self._radii = np.zeros((rows, POSTS), "F"), np.zeros((rows, POSTS), "f")
        self._starts, self._ways = np.zeros((2, rows, FENCES), np.complex64)

    def renew(self, rows: Array) -> None:
        rng, reach, count = self._rng, self._reach, len(rows)
        self.goals[rows] = goals = reach * rng.uniform(*TRIP, count)

        def places(each: int) -> Array:
            along, aside = rng.random((count, each)), rng.uniform(-ASIDE, ASIDE, (count, each))
            return (goals[:, None] + 0.3 * reach) * along + 1j * reach * aside

        thinnest = max(RADIUS[0], THINNEST - self._clearance / reach)
        self._posts[rows] = places(POSTS)
        self._radii[rows] = reach * rng.uniform(thinnest, RADIUS[1], (count, POSTS))
        turns = np.exp(2j * np.pi * rng.random((count, FENCES)))
        starts, ways = places(FENCES), reach * rng.uniform(*FENCE, (count, FENCES)) * turns
        joined = rng.random(count) < CORNERS
        starts[joined, 1] = (starts + ways)[joined, 0]
        ways[joined, 1] = 1j * turns[joined, 0] * abs(ways[joined, 1])
        self._starts[rows], self._ways[rows] = starts, ways
        crowding, free = (
            rng.uniform(0.3, 1, (count, 1)),
            self._clearance + reach * rng.uniform(*FREE, (count, 1)),
        )
        unwanted = rng.random((count, POSTS + FENCES)) > crowding
        unwanted[:, POSTS:] |= rng.random((count, 1)) > FENCED
        unwanted |= self._gaps(0 * goals, rows) < free
        unwanted |= (self._gaps(goals, rows) < free) & (rng.random((count, 1)) > BLOCKED)
        self._posts[rows] += NOWHERE * reach * unwanted[:, :POSTS]
        self._starts[rows] += NOWHERE * reach * unwanted[:, POSTS:]

    def _gaps(self, places: Array, rows: Array | slice) -> Array:
        offsets, ways = places[:, None] - self._starts[rows], self._ways[rows]
        to_fences = abs(offsets - ways * (offsets / ways).real.clip(0, 1))
        return np.hstack([abs(places[:, None] - self._posts[rows]) - self._radii[rows], to_fences])

    def gaps(self, places: Array) -> Array:
        """From each row's place to the nearest thing, less the clearance."""
        return self._gaps(places, slice(None)).min(1) - self._clearance

    def ranges(self, places: Array, rays: Array) -> Array:
        """[N, R], along unit `rays` [N, R]. One that meets nothing is infinite."""
        back = rays.conj()
        posts = (self._posts - places[:, None]).T[..., None] * back
        inside = np.square(self._radii.T)[..., None] - np.square(posts.imag)
        to_posts = np.where(
            (inside > 0) & (posts.real > 0), posts.real - np.sqrt(abs(inside)), np.inf
        )
        starts, ways = (x.T[..., None] * back for x in (self._starts - places[:, None], self._ways))
        share = -starts.imag / (ways.imag + 1e-12)
        along = starts.real + share * ways.real
        to_fences = np.where((share >= 0) & (share <= 1) & (along > 0), along, np.inf)
        return np.minimum(to_posts.min(0), to_fences.min(0)).clip(0)
