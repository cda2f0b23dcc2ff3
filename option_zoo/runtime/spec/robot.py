"""What is recorded of a robot: its period, names, mass and wrappers."""

import math
from typing import Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from option_zoo.base import Schema


class Robot(Schema):
    """`wrappers` are those that may change observations or actions, outermost first.

    `dt` is the period inside them, and each action lasts `action_repeats` such periods.
    """

    dt: PositiveFloat | None = None
    action_repeats: PositiveInt = 1
    actuators: tuple[str, ...] = ()
    joints: tuple[str, ...] = ()
    mass: float | None = None
    wrappers: tuple[str, ...] = ()
    wrappers_still_updating: tuple[str, ...] = ()
    # The gains of the position servos whose targets the actions are.
    kp: tuple[float, ...] = ()
    kd: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _gains_fit(self) -> Self:
        if not len(self.kp) == len(self.kd) or len(self.kp) not in (0, len(self.actuators)):
            raise ValueError("kp and kd need a gain for each actuator")
        return self

    @property
    def control_period(self) -> float | None:
        return self.dt and round(self.dt * self.action_repeats, 9)

    def filled_from(self, known: "Robot") -> "Robot":
        """What an environment does not tell is taken to be as before."""
        return self.replace(
            dt=self.dt or known.dt,
            action_repeats=known.action_repeats if self.wrappers == known.wrappers else 1,
            actuators=known.actuators if _unnamed(self.actuators) else self.actuators,
            kp=self.kp or known.kp * (len(known.kp) == len(self.actuators)),
            kd=self.kd or known.kd * (len(known.kd) == len(self.actuators)),
        )


def _unnamed(names: tuple[str, ...]) -> bool:
    return names == tuple(f"action_{i}" for i in range(len(names)))


def same_body(trained: Robot, found: Robot) -> bool:
    """Whether it could be the same robot, perhaps carrying a load, for all that the two tell."""
    return not (trained.mass and found.mass) or 0.2 < found.mass / trained.mass < 5


def differences(trained: Robot, found: Robot) -> list[str]:
    """How `found` differs from `trained`, in what both of them tell."""
    notes = []
    for name, unit in (("control_period", "s"), ("mass", "kg")):
        old, new = getattr(trained, name), getattr(found, name)
        if old and new and not math.isclose(old, new, rel_tol=0.01):
            notes.append(f"its {name.replace('_', ' ')} is {new:g} {unit}, not {old:g} {unit}")
    for name in ("actuators", "joints", "kp", "kd"):
        old, new = getattr(trained, name), getattr(found, name)
        if name == "joints" and set(old) == set(new) and trained.kp:
            continue  # Such a robot is read in the order of its servos.
        if old != new and not _unnamed(old) and not _unnamed(new):
            notes.append(f"its {name} are {list(new)}, not {list(old)}")
    if found.wrappers != trained.wrappers:
        notes.append(
            f"its wrappers that may change observations or actions are {list(found.wrappers)}, "
            f"not {list(trained.wrappers)}"
        )
    return notes
