"""Shortest paths on a graph of places."""

from functools import cached_property

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Ops, Value


def squared_distances(points: Array, position: Array) -> Array:
    return np.square(points.T - position[:, None], order="C").sum(0)


def toward(ops: Ops, start: Value, point: Value, reach: float) -> Value:
    """The place that lies `reach` from the start, in the point's direction."""
    way = point - start
    return start + way * reach / (ops.sqrt(ops.sum(way * way)) + 1e-9)


def nearest_point(ops: Ops, points: Array, x: Value) -> Value:
    """The index of the nearest of `points` to each row of x."""
    gaps = [ops.columns([axis])(x) - ops.constant(each) for axis, each in enumerate(points.T)]
    return ops.pick(sum((gap * gap for gap in gaps), ops.constant(0)) * -1, None)


class Routes:
    """Shortest paths among `points` [L, G], along undirected `edges` [E, 2].

    With `costs` [L], a length counts as many times as the mean cost of its ends.
    """

    def __init__(
        self, points: Array, edges: Array, lookahead: float, costs: Array | None = None
    ) -> None:
        self.points, self._lookahead = points, lookahead
        starts, ends = np.concatenate([edges, edges[:, ::-1]], dtype=np.int32).T
        lengths = np.linalg.norm(points[starts] - points[ends], axis=1) + 1e-9
        if costs is not None:
            lengths *= (costs[starts] + costs[ends]) / 2
        self.lengths = scipy.sparse.csr_array((lengths, (starts, ends)), (len(points),) * 2)
        self._rows: dict[int, tuple[Array, Array]] = {}

    @cached_property
    def waypoints(self) -> Array:
        """The mean of a landmark and its neighbours lies a little away from any wall."""
        lengths = self.lengths
        linked = type(lengths)(
            (np.ones_like(lengths.data), lengths.indices, lengths.indptr), lengths.shape
        )
        total, count = self.points + linked @ self.points, 1 + np.diff(lengths.indptr)[:, None]
        return (total / count).astype(np.float32)

    def nearest(self, position: Array) -> int:
        return int(squared_distances(self.points, position).argmin())

    def _towards(self, aim: int) -> tuple[Array, Array]:
        distance, following = scipy.sparse.csgraph.dijkstra(
            self.lengths, indices=aim, return_predecessors=True
        )
        ahead, going = following.clip(-1), np.flatnonzero(following >= 0)
        while len(going):
            further = following[ahead[going]]
            near = (further >= 0) & (distance[going] - distance[further.clip(0)] <= self._lookahead)
            going = going[near]
            ahead[going] = further[near]
        return np.where(ahead == aim, -1, ahead).astype(np.int16), distance

    def table(self) -> Array:
        """[aim, landmark]: the last landmark within `lookahead` on the way, or at least the next.

        It is −1, for "head straight for the goal", where that is the aim or there is no way.
        """
        return np.stack([self._towards(aim)[0] for aim in range(len(self.points))])

    def following(self, ops: Ops) -> Function:
        """f(landmark, aim): their entry of `table`. Only an export works out the whole of it."""
        if ops.traced:
            return ops.look_up(self.table()[..., None].astype(np.int32))  # TensorRT has no int16.
        return lambda here, aim: np.array(
            [self._row(a)[0][[h]] for h, a in zip(here.flat, aim.flat, strict=True)], np.intp
        ).reshape(-1, 1)

    def _row(self, aim: int) -> tuple[Array, Array]:
        if aim not in self._rows:
            if len(self._rows) >= 256:
                self._rows.clear()
            self._rows[aim] = self._towards(aim)
        return self._rows[aim]

    def waypoint(self, position: Array, goal: Array) -> tuple[Array, float]:
        """Where to head, and the length of the way from the nearest landmark to the goal's."""
        here = self.nearest(position)
        ahead, distance = (each[here] for each in self._row(self.nearest(goal)))
        return goal if ahead < 0 else self.waypoints[ahead], distance

    def path(self, position: Array, goal: Array) -> Array:
        """The position, each waypoint in turn, and the goal's landmark. Empty if no way leads."""
        here, aim = self.nearest(position), self.nearest(goal)
        ahead, distance = self._row(aim)
        if not np.isfinite(distance[here]):
            return self.points[:0]
        points = [position]
        while (here := ahead[here]) >= 0:
            points.append(self.waypoints[here])
        return np.array([*points, self.points[aim]])
