"""Reconciling the robot that options were made for with the one in an environment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import OptionZooError, warn
from option_zoo.rollout.joints import follow_fields
from option_zoo.rollout.limits import CHOICES, fit_head, wiring_of
from option_zoo.rollout.names import bare, match_motors
from option_zoo.rollout.repeats import agreed_repeats
from option_zoo.rollout.robots import Found
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.parts import Head
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.spaces import ObservationSpec


@dataclass(frozen=True)
class Accepted:
    """The differences that a user has asked for: see `Options.adapt`."""

    control_period: float | None = None
    action_limits: str | None = None

    def __post_init__(self) -> None:
        period = self.control_period
        number = isinstance(period, Real) and not isinstance(period, bool)
        if period is not None and not (number and 0 < period < math.inf):
            raise OptionZooError(f"control_period must be a number of seconds, not {period!r}.")
        if self.action_limits not in (None, *CHOICES):
            raise OptionZooError(
                f"action_limits must be 'clip' or 'rescale', not {self.action_limits!r}."
            )


class Setup(NamedTuple):
    """A robot, with the spaces through which options observe and drive it."""

    robot: Robot
    observation: ObservationSpec
    action: Head


def fit(
    trained: Setup,
    elements: Mapping[str, Sequence[str]],
    found: Found,
    observation: ObservationSpec,
    action: Head,
    accepted: Accepted,
) -> Setup:
    """`observation` and `action` are the environment's. Errors go on from "does not fit: "."""
    known = trained.robot
    repeats = agreed_repeats(known, found.robot, accepted.control_period)
    source = match_motors(known, found)
    head = fit_head(known, trained.action, found, action, source, accepted.action_limits)
    listed = known.driven or known.actuators
    motors = [listed[i] for i in wiring_of(trained.action).target.argsort()]
    followed = follow_fields(known, trained.observation, elements, motors, found, observation)

    def carried(values: Sequence[Any]) -> list[Any]:
        return [values[i] for i in source] if values else []

    # What an environment does not tell is as before, unless a wrapper hides which motor is which.
    robot, drive = found.robot, found.drive
    shuffled = drive is None or (drive.target != np.arange(len(source))).any()
    hidden = shuffled and robot.wrappers != known.wrappers
    if not robot.named:
        lost = hidden or (found.core.named and not known.driven)
        robot = robot if lost else robot.replace(actuators=known.actuators, driven=known.driven)
    if not robot.kp and not (hidden and len(set(zip(known.kp, known.kd, strict=True))) > 1):
        robot = robot.replace(kp=carried(known.kp), kd=carried(known.kd))
    if known.rest and not (robot.rest or hidden):
        rest = trained.action.to_own(NUMPY)(np.array([known.rest]))
        robot = robot.replace(rest=head.from_own(NUMPY)(rest)[0].tolist())
    gears = carried(known.gears)
    if robot.gears and not gears:
        gears = (wiring_of(head).scale * robot.gears).tolist()
    robot = robot.replace(
        dt=robot.dt or accepted.control_period or known.dt,
        action_repeats=repeats,
        joints=followed.joints or known.joints,
        changed_fields=followed.changed,
        gears=gears,
    )
    return Setup(robot, followed.observation, head)


def warn_of_differences(
    name: str, before: Setup, robot: Robot, found: Found, read: Sequence[str]
) -> None:
    """Those that may be meant, as a load or a model of noise is. The options read `read`."""
    notes, trained = [], before.robot
    ours, theirs = ({bare(x) for x in each.joints} - {""} for each in (trained, robot))
    driven = {bare(x) for x in trained.driven or trained.actuators}
    if theirs and (absent := (ours & driven or ours) - theirs):
        notes.append(f"it has no joint {', '.join(sorted(absent))}")
    # With other joints, the mass is that of other objects too.
    weighed = ours == theirs and trained.mass and robot.mass
    if weighed and not math.isclose(trained.mass or 0, robot.mass or 0, rel_tol=0.01):
        notes.append(f"its mass is {robot.mass:g} kg, not {trained.mass:g} kg")
    for gain in ("kp", "kd"):
        old, new = (sorted(getattr(each, gain)) for each in (trained, robot))
        if old and new and not np.allclose(old, new, rtol=0.01):
            notes.append(f"its {gain} are {list(getattr(robot, gain))}, not {old}")
    added = [(x, passage) for x, passage in found.passages if x not in trained.wrappers]
    if distorting := [x for x, passage in added if passage.distorts]:
        notes.append(f"{', '.join(distorting)} changes the actions")
    changed = [x for x in read if x in robot.changed_fields]
    if changed and (changing := [x for x, passage in added if passage.sources]):
        notes.append(f"{', '.join(changing)} changes {', '.join(changed)}, which the options read")
    lacking = [x for x in trained.wrappers if x not in dict(found.passages)]
    undone = before.action is not before.action.own and not trained.changed_fields
    if lacking and not undone:
        notes.append(f"it is not wrapped in {', '.join(lacking)}")
    if notes:
        warn(f"This may not be the robot that {name} was made for: {'; '.join(notes)}.")
