"""A given map, which shows the high-level policy the way round its walls in place of the goal."""

from typing import Any, Literal

import numpy as np
import scipy  # It loads each of its parts at their first use.
from pydantic import Field

from option_zoo.base import Array
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.places import Distance, Landmarks
from option_zoo.runtime.routes import Routes, nearest_point, toward
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Layout, Stored, register
from option_zoo.runtime.spec.skills import Signed

LONGEST_SIDE = 4000  # Cells.


@register
class FloorMap(Landmarks):
    """The way along a graph of free places is shown as a goal that is `reach` away, so that the
    robot does not stop at it. The tensor `open` flags the cells of a grid in which a goal may lie.
    Its first cell is at `origin`, and the others follow along x and y.

    The robot stops at the nearest landmark to a goal that lies elsewhere, and stays where it is if
    no way leads to that landmark.
    """

    kind: Literal["map"] = "map"
    reach: Distance
    origin: tuple[Signed, Signed]
    cell: Distance
    columns: int = Field(ge=1, le=LONGEST_SIDE)
    rows: int = Field(ge=1, le=LONGEST_SIDE)

    def slots(self, layout: Layout) -> dict[str, int]:
        if self._dimensions(layout) != 2:
            raise ValueError("a map needs positions in a plane")
        return {}

    def stored(self, layout: Layout) -> dict[str, Stored]:
        grid = Stored((self.columns, self.rows), trained=False, dtype=np.int32)
        return super().stored(layout) | {"open": grid}

    def _aim(self, ops: Ops, routes: Routes, tensors: Tensors) -> Function:
        parts = scipy.sparse.csgraph.connected_components(routes.lengths)[1].astype(np.int32)
        part, landmark, waypoint = (
            _by_row(ops, each) for each in (parts[:, None], routes.points, routes.waypoints)
        )
        following, is_open = routes.following(ops), self._is_open(ops, tensors["open"])

        def aim(position: Value, goal: Value) -> Value:
            here, there = (nearest_point(ops, routes.points, x) for x in (position, goal))
            ahead = following(here, there)
            onward = toward(ops, position, waypoint(ahead), self.reach)
            shown = ops.where(ahead < 0, ops.where(is_open(goal), goal, landmark(there)), onward)
            return ops.where(part(here) == part(there), shown, position)

        return aim

    def _is_open(self, ops: Ops, grid: Array) -> Function:
        """The cells at the grid's edge stand for all that lies beyond them."""
        look_up, x, y = ops.look_up(grid[..., None]), ops.columns([0]), ops.columns([1])
        xs, ys = (
            ops.constant(start + self.cell * np.arange(count))
            for start, count in zip(self.origin, grid.shape, strict=True)
        )

        def is_open(point: Value) -> Value:
            column, row = (
                ops.pick(ops.abs(value(point) - centres) * -1, None)
                for value, centres in ((x, xs), (y, ys))
            )
            return look_up(row, column) > 0

        return is_open

    def build(self, ops: Ops, layout: Layout) -> Function:
        return Plain().build(ops, layout)

    def draw(self, axes: Any, layout: Layout, tensors: Tensors, final: Array) -> None:
        super().draw(axes, layout, tensors, final)
        xs, ys = (
            x + self.cell * np.arange(n)
            for x, n in zip(self.origin, tensors["open"].shape, strict=True)
        )
        axes.contour(xs, ys, tensors["open"].T, [0.5], colors="#444444", linewidths=0.8)

    def describe(self) -> list[tuple[str, str, str]]:
        return [("Waypoints", f"map of {self.landmarks} places", self.goal)]


def _by_row(ops: Ops, table: Array) -> Function:
    look_up = ops.look_up(table[None])
    return lambda row: look_up(row, row * 0)
