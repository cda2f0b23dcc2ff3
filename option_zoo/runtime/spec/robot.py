"""What is recorded of a robot: its period, names, mass and wrappers."""

from typing import Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from option_zoo.base import Schema
from option_zoo.runtime.spec.spaces import Float32

PER_ACTUATOR = ("driven", "gears", "kp", "kd", "rest")


class Robot(Schema):
    """`wrappers` are those that change observations or actions, outermost first.

    `dt` is the period inside them, and each action lasts `action_repeats` such periods. The lists
    of `PER_ACTUATOR` are in the order of `actuators`, or are empty where that is not known.
    """

    dt: PositiveFloat | None = None
    action_repeats: PositiveInt = 1
    actuators: tuple[str, ...] = ()
    joints: tuple[str, ...] = ()
    mass: float | None = None
    wrappers: tuple[str, ...] = ()
    wrappers_still_updating: tuple[str, ...] = ()
    changed_fields: tuple[str, ...] = ()  # Those to which wrappers give another meaning.
    driven: tuple[str, ...] = ()  # The joint that each actuator moves.
    gears: tuple[Float32, ...] = ()  # The torque for one unit of the options' own action.
    # The gains of the position servos whose targets the actions are, and the targets at rest.
    kp: tuple[float, ...] = ()
    kd: tuple[float, ...] = ()
    rest: tuple[Float32, ...] = ()

    @model_validator(mode="after")
    def _lists_fit(self) -> Self:
        for name in PER_ACTUATOR:
            if len(getattr(self, name)) not in (0, len(self.actuators)):
                raise ValueError(f"{name} needs a value for each actuator")
        if len(self.kp) != len(self.kd):
            raise ValueError("kp and kd need a gain for each actuator")
        return self

    @property
    def control_period(self) -> float | None:
        return self.dt and round(self.dt * self.action_repeats, 9)

    @property
    def gains_alike(self) -> bool:
        return len(set(zip(self.kp, self.kd, strict=True))) <= 1

    @property
    def named(self) -> bool:
        return self.actuators != unnamed(len(self.actuators))


def unnamed(count: int) -> tuple[str, ...]:
    """What actuators are called when their names are not known."""
    return tuple(f"action_{i}" for i in range(count))


def same_body(trained: Robot, found: Robot) -> bool:
    """Whether it could be the same robot, perhaps carrying a load, for all that the two tell."""
    return not (trained.mass and found.mass) or 0.2 < found.mass / trained.mass < 5
