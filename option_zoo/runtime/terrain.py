"""A learned map, which shows the high-level policy the cheapest way in place of the goal."""

from typing import Any, Literal

from option_zoo.base import Array
from option_zoo.runtime.places import Distance, Places
from option_zoo.runtime.routes import Routes, nearest_point, toward
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Layout, Stored, register


@register
class Terrain(Places):
    """Each landmark has a cost for a unit of distance, which is 1 on open floor. The way is shown
    as a goal that is `reach` away, so that the robot does not stop at it.
    """

    kind: Literal["terrain"] = "terrain"  # type: ignore[assignment]
    reach: Distance

    def stored(self, layout: Layout) -> dict[str, Stored]:
        def flaw(costs: Array) -> str | None:
            return None if (costs >= 1).all() else "has a cost below 1"

        costs = Stored((self.landmarks,), 1.0, trained=False, flaw=flaw)
        return super().stored(layout) | {"costs": costs}

    def _routes(self, tensors: Tensors) -> Routes:
        return Routes(tensors["points"], tensors["edges"], self.lookahead, tensors["costs"])

    def _aim(self, ops: Ops, routes: Routes, tensors: Tensors) -> Function:
        following, landmark = routes.following(ops), ops.look_up(routes.points[None])

        def aim(position: Value, goal: Value) -> Value:
            ahead = following(*(nearest_point(ops, routes.points, x) for x in (position, goal)))
            onward = toward(ops, position, landmark(ahead, ahead * 0), self.reach)
            return ops.where(ahead < 0, goal, onward)

        return aim

    def draw(self, axes: Any, layout: Layout, tensors: Tensors, final: Array) -> None:
        points, costs = tensors["points"], tensors["costs"]
        axes.scatter(*points.T, c=costs**0.5, s=12, marker="s", cmap="Greys", zorder=1)
        axes.plot(*final[:, self._columns(layout)[1]].T, "k*", zorder=5)

    def describe(self) -> list[tuple[str, str, str]]:
        return [("Waypoints", f"learned map of {self.landmarks} places", self.goal)]
