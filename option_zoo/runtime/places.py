"""A graph of visited places, which shows the high-level policy a waypoint in place of the goal."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from option_zoo.base import Array
from option_zoo.runtime.features import Difference
from option_zoo.runtime.routes import Routes, nearest_point
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Chooser, Layout, Stored, register

MOST_LANDMARKS = 10_000
# Added to the logit of the option that is to free a stalled agent.
ESCAPE = 1e6

Distance = Annotated[float, Field(gt=0, lt=1e9)]


class Landmarks(Chooser):
    """A graph of places. The high-level policy sees where to head next as the field `goal`.

    Distances are in the units of `position`.
    """

    position: str = "achieved_goal"
    goal: str = "desired_goal"
    landmarks: int = Field(1, ge=1, le=MOST_LANDMARKS)
    edges: int = Field(0, ge=0, le=100 * MOST_LANDMARKS)
    spacing: Distance
    lookahead: Distance

    def _columns(self, layout: Layout) -> list[list[int]]:
        return [layout.observation.columns(name) for name in (self.position, self.goal)]

    def _dimensions(self, layout: Layout) -> int:
        """Of its positions. Raises ValueError on a misfit."""
        if not {self.goal, self.position} <= set(layout.high_level.fields):
            raise ValueError(
                f"a graph needs a high level that reads {self.goal} and {self.position}"
            )
        if (size := Difference(fields=(self.goal, self.position)).size(layout)) > 100:
            raise ValueError("a graph's positions may have 100 values at most")
        return size

    def stored(self, layout: Layout) -> dict[str, Stored]:
        def flaw(edges: Array) -> str | None:
            known = ((edges >= 0) & (edges < self.landmarks)).all()
            return None if known else "names a landmark that does not exist"

        size = layout.observation.count(self.position)
        return {
            "points": Stored((self.landmarks, size), trained=False),
            "edges": Stored((self.edges, 2), trained=False, dtype=np.int32, flaw=flaw),
        }

    @property
    def table_entries(self) -> int:
        return self.landmarks**2

    def _routes(self, tensors: Tensors) -> Routes:
        return Routes(tensors["points"], tensors["edges"], self.lookahead)

    def view(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        routes = self._routes(tensors)
        columns, size = self._columns(layout), layout.observation.size + layout.recalled
        order = np.arange(size)
        order[columns[1]] = size + np.arange(len(columns[1]))
        position, goal, reorder = map(ops.columns, (*columns, order.tolist()))
        aim = self._aim(ops, routes, tensors)
        return lambda seen: reorder(ops.concat([seen, aim(position(seen), goal(seen))]))

    def _aim(self, ops: Ops, routes: Routes, tensors: Tensors) -> Function:
        """f(position, goal): what is shown in the goal's place."""
        raise NotImplementedError

    def example(
        self, rng: np.random.Generator, layout: Layout, tensors: Tensors, obs: Array
    ) -> None:
        """Among the landmarks, and for long enough to stall."""
        for columns, stay in zip(self._columns(layout), (len(obs) // 4, 1), strict=True):
            places = rng.choice(tensors["points"], len(obs) // stay)
            obs[:, columns] = rng.normal(places, self.spacing / 2).repeat(stay, 0)

    def route(self, layout: Layout, tensors: Tensors) -> Callable[[Array], Array]:
        routes = self._routes(tensors)
        position, goal = self._columns(layout)
        return lambda obs: routes.path(obs[position], obs[goal])

    def draw(self, axes: Any, layout: Layout, tensors: Tensors, final: Array) -> None:
        if (points := tensors["points"][:, :2]).shape[1] == 2:
            lines = np.pad(
                points[tensors["edges"]], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan
            )
            axes.plot(*lines.reshape(-1, 2).T, color="#CCCCCC", lw=0.5, zorder=1)
            axes.scatter(*points.T, s=3, color="#888888")
            axes.plot(*final[:, self._columns(layout)[1][:2]].T, "k*", zorder=5)


@register
class Places(Landmarks):
    """The places that were visited. See `escaper` for its own three settings."""

    kind: Literal["graph"] = "graph"
    spot_radius: Distance
    patience: int = Field(ge=1, le=10**6)
    escape: int = Field(ge=1, le=10**6)

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"spot": self._dimensions(layout), "decisions": 1, "turn": 1}

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        return {"decisions": (-self.escape, self.patience), "turn": (0, layout.count - 1)}

    def _aim(self, ops: Ops, routes: Routes, tensors: Tensors) -> Function:
        following, waypoint = routes.following(ops), ops.look_up(routes.waypoints[None])

        def aim(position: Value, goal: Value) -> Value:
            ahead = following(*(nearest_point(ops, routes.points, x) for x in (position, goal)))
            return ops.where(ahead < 0, goal, waypoint(ahead, ahead * 0))

        return aim

    def build(self, ops: Ops, layout: Layout) -> Function:
        position, goal = map(ops.columns, self._columns(layout))
        escape = self.escaper(ops, layout.observation.count(self.position), layout.count)

        def choose(seen: Value, logits: Value, state: Value, steer: Function, noise: Any) -> Value:
            forced, state = escape(position(seen), goal(seen), state)
            return ops.pick(steer(logits + forced), noise and noise.uniform(logits)), state

        return choose

    def escaper(self, ops: Ops, size: int, count: int) -> Function:
        """f(position, goal, state): what to add to the logits at a decision, and the new state.

        A gait with no noise can freeze, or hook a leg on a corner. So after `patience` decisions in
        one spot, an option is forced for `escape` decisions: the next one each time. The state is
        the spot, the decisions made there (negative while escaping) and that option.
        """
        parts = [ops.columns(each) for each in (range(size), [size], [size + 1])]
        zero, radius, options, push = map(
            ops.constant, (0, self.spot_radius**2, range(count), ESCAPE)
        )

        def run(position: Value, goal: Value, state: Value) -> Value:
            spot, made, turn = (part(state) for part in parts)
            moved, short = position - spot, position - goal
            left = ops.sum(moved * moved) > radius
            fine = left | (ops.sum(short * short) < radius)
            made, turn = self.counted(ops.where, fine, made, turn, count)
            forced = ops.where((made < zero) & (turn == options), push, zero)
            return forced, ops.concat([ops.where(left, position, spot), made, turn])

        return run

    def counted(self, where: Function, fine: Value, made: Value, turn: Value, count: int) -> Value:
        """The decisions in one spot, and the option to force, after one more decision."""
        made = where(fine & (made >= 0), 0, made + 1)
        stalled, following = made >= self.patience, where(turn + 1 < count, turn + 1, 0)
        return where(stalled, -self.escape, made), where(stalled, following, turn)

    def describe(self) -> list[tuple[str, str, str]]:
        return [("Waypoints", f"graph of {self.landmarks} places", self.goal)]
