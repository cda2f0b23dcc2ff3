"""Where a moving robot would come to rest, in the world or as seen against its goal."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register
from option_zoo.runtime.spec.skills import Signed, Size

ROLES = "position", "heading", "goal", "goal_heading"
Planar = tuple[Value, Value]  # x and y; or the cosine and the sine of an angle.
Coasts = Annotated[tuple[tuple[Signed, Signed, Signed], ...], Field(min_length=1)]


@register
class RestingPose(Feature):
    """With a `goal`: its distance, its bearing and, with a `goal_heading`, the turn that is left.
    Without one: x, y and any `heading`. Angles are given as by `pseudo_angle`.

    They are those of the pose in which the robot would come to rest. That moves by just an option's
    own step at each decision, whatever came before, so a plan needs no velocity. The state is the
    way to that pose, which approaches each option's row of `coasts` at the rate of `lags`.
    """

    kind: Literal["resting_pose"] = "resting_pose"
    position: str
    heading: str | None = None
    goal: str | None = None
    goal_heading: str | None = None
    coasts: Coasts
    lags: tuple[Size, Size, Size]

    @model_validator(mode="before")
    @classmethod
    def _list_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {"fields": [data[role] for role in ROLES if data.get(role) is not None]}

    def size(self, layout: Layout) -> int:
        count = layout.observation.count
        points, angles = (self.position, self.goal), (self.heading, self.goal_heading)
        if any(x and count(x) != 2 for x in points) or any(x and count(x) > 2 for x in angles):
            raise ValueError(
                "a point needs 2 values, and a heading an angle or its cosine and sine"
            )
        if len(self.coasts) != layout.count or (self.goal_heading and not self.goal):
            raise ValueError("coasts needs a row for each option, and a goal_heading needs a goal")
        return 2 + bool(self.goal_heading if self.goal else self.heading)

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"coast": 3}

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        coast = ops.columns(layout.slots_of(self)["coast"])
        step = coasting(ops, self.coasts, self.lags)
        return lambda seen, action, option: step(coast(seen), option)

    def build(self, ops: Ops, layout: Layout) -> Function:
        position, goal = (point_of(ops, layout, name) for name in (self.position, self.goal))
        heading, wanted = (
            facing_of(ops, layout, name) for name in (self.heading, self.goal_heading)
        )
        ahead, left, turn = (ops.columns([each]) for each in layout.slots_of(self)["coast"])

        def read(seen: Value) -> Value:
            (x, y), facing = position(seen), heading(seen)
            east, north = turned((ahead(seen), left(seen)), facing)
            facing = turned(facing, (ops.cos(turn(seen)), ops.sin(turn(seen))))
            return self.coordinates(ops, (x + east, y + north), facing, goal(seen), wanted(seen))

        return read

    def coordinates(
        self, ops: Ops, position: Planar, facing: Planar, goal: Planar, wanted: Planar
    ) -> Value:
        """Its outputs for a robot at rest. `wanted` is the way in which it is to face."""
        if not self.goal:
            return ops.concat([*position, *([pseudo_angle(ops, facing)] if self.heading else [])])
        back = facing[0], facing[1] * -1
        ahead, left = turned((goal[0] - position[0], goal[1] - position[1]), back)
        turn = [pseudo_angle(ops, turned(wanted, back))] if self.goal_heading else []
        distance = ops.sqrt(ahead * ahead + left * left)
        return ops.concat([distance, pseudo_angle(ops, (ahead, left)), *turn])

    def describe(self) -> str:
        return f"{', '.join(self.fields)}, as they would be at rest"


def coasting(ops: Ops, coasts: Coasts, lags: tuple[float, ...]) -> Function:
    """f(the way to the pose of rest, option): that way after one more step."""
    options, aims = ops.constant(range(len(coasts))), ops.constant(coasts)
    rates = ops.constant(1 / (1 + np.array(lags)))

    def step(coast: Value, option: Value) -> Value:
        return coast + (ops.matmul(ops.to_float(option == options), aims) - coast) * rates

    return step


def pseudo_angle(ops: Ops, direction: Planar) -> Value:
    """Rises from −2 to 2 as the angle goes from −π to π, by 1 a quarter turn. It needs no atan2."""
    x, y = direction
    size = 1 - x / (ops.abs(x) + ops.abs(y) + 1e-20)
    return ops.where(y < 0, size * -1, size)


def turned(vector: Planar, angle: Planar) -> Planar:
    (x, y), (cos, sin) = vector, angle
    return x * cos - y * sin, x * sin + y * cos


def point_of(ops: Ops, layout: Layout, name: str | None) -> Function:
    if name is None:
        return lambda seen: None
    x, y = (ops.columns([each]) for each in layout.observation.columns(name))
    return lambda seen: (x(seen), y(seen))


def facing_of(ops: Ops, layout: Layout, name: str | None) -> Function:
    """f(seen): a heading's cosine and sine. Where there is none, it is along x."""
    if name is None:
        along_x = ops.constant(1), ops.constant(0)
        return lambda seen: along_x
    if layout.observation.count(name) == 2:
        return point_of(ops, layout, name)
    angle = ops.columns(layout.observation.columns(name))
    return lambda seen: (ops.cos(angle(seen)), ops.sin(angle(seen)))
