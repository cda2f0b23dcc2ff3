"""What the graph method knows of a task: where the agent has been."""

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.runtime.places import MOST_LANDMARKS, Places
from option_zoo.runtime.routes import Routes, squared_distances

LOOKAHEAD = 2  # Spacings.
ROOMY, PER_FAILURE = 60, 15  # New landmarks. A maze has 5 for each failure, or fewer.
FAR = 1e8  # With this lookahead, a policy heads straight for every goal.
CLEAR = 20  # It gets that if no more than one straight way in so many was blocked.


class Territory:
    """A position farther than `spacing` from every landmark becomes one."""

    def __init__(self, places: Places, points: Array, edges: Array) -> None:
        self.places, self.points = places, points
        self._edges = {a * MOST_LANDMARKS + b for a, b in edges.tolist()}
        self._failures, self._inherited = points[:0], len(points)
        self.straight_tries = self.blocked_tries = 0

    @property
    def roomy(self) -> bool:
        """Whether walls are so rare that exploring might lead away from the goals for ever."""
        return len(self.points) - self._inherited >= ROOMY + PER_FAILURE * len(self._failures)

    def lookahead(self) -> float:
        """For the policy. On open ground, keeping to the explored ways only makes detours."""
        if not self.straight_tries:
            return self.places.lookahead
        clear = CLEAR * self.blocked_tries <= self.straight_tries
        return FAR if clear else LOOKAHEAD * self.places.spacing

    @property
    def edges(self) -> Array:
        return np.column_stack(
            np.divmod(np.sort(np.fromiter(self._edges, np.int32)), MOST_LANDMARKS)
        )

    def routes(self) -> Routes:
        return Routes(self.points, self.edges, LOOKAHEAD * self.places.spacing)

    def visit(self, position: Array, before: int | None) -> int:
        """The landmark here. It is joined to the one `before`, and to any other within reach."""
        distances = squared_distances(self.points, position)
        near = (distances <= self.places.spacing**2).nonzero()[0].tolist()
        if near or len(self.points) == MOST_LANDMARKS:
            here = int(distances.argmin())
        else:
            here, self.points = len(self.points), np.vstack([self.points, position])
        others = {*near, here if before is None else before} - {here}
        self._edges |= {min(here, other) * MOST_LANDMARKS + max(here, other) for other in others}
        return here

    def touches(self, path: Array) -> bool:
        """Whether it passes any landmark."""
        return bool((scipy.spatial.distance.cdist(path, self.points) <= self.places.spacing).any())

    def failed(self, probe: Array) -> None:
        """Remember a place that could not be reached."""
        self._failures = np.vstack([self._failures, probe])

    def pardon(self, count: int) -> None:
        """Forget the latest failures."""
        self._failures = self._failures[: len(self._failures) - count]

    def frontier(
        self, routes: Routes, here: int, directions: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """A landmark that is not far, and a place beyond it where little has been seen or tried.

        Only landmarks that are near by the graph count as seen. Otherwise two parts of a maze that
        were explored in different episodes would never be joined.
        """
        points, unit = routes.points, self.places.spacing
        travel = scipy.sparse.csgraph.dijkstra(routes.lengths, indices=here) / unit
        order = travel.argsort()[: np.isfinite(travel).sum()]
        starts = np.append(order[:40], rng.permutation(order[40:])[:60])
        probes = points[starts, None] + 3 * unit * directions  # [S, K, G]
        seen = np.isfinite(
            scipy.sparse.csgraph.dijkstra(routes.lengths, indices=starts, limit=10 * unit)
        )
        near = seen.any(0)
        failures = self._failures[squared_distances(self._failures, points[here]).argsort()[:150]]
        gaps = scipy.spatial.distance.cdist(
            probes.reshape(-1, points.shape[1]), np.vstack([points[near], failures]), "sqeuclidean"
        )
        bumps = np.exp(np.minimum(gaps / (2 * (1.4 * unit) ** 2), 80, dtype=np.float32) * -1)
        weights = np.pad(
            seen[:, near].astype(np.float32), [(0, 0), (0, len(failures))], constant_values=2
        )
        density = (bumps.reshape(*probes.shape[:2], -1) @ weights[..., None])[..., 0]
        cost = 4 * np.sqrt(travel[starts, None] + 1) + 10 * density
        best = np.unravel_index(cost.argmin(), cost.shape)
        return points[starts[best[0]]], probes[best]
