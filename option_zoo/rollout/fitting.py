"""Reconciling the robot that options were made for with the one in an environment."""

import math
from collections.abc import Iterator, Mapping, Sequence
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


class Trained(NamedTuple):
    """What options were made for. They `read` some fields, whose values `elements` may name."""

    name: str
    robot: Robot
    observation: ObservationSpec
    action: Head
    read: Sequence[str]
    elements: Mapping[str, Sequence[str]]


class Setup(NamedTuple):
    """A robot, with the spaces through which options observe and drive it."""

    robot: Robot
    observation: ObservationSpec
    action: Head


def fit(
    trained: Trained, found: Found, observation: ObservationSpec, action: Head, accepted: Accepted
) -> Setup:
    """`observation` and `action` are the environment's."""
    known = trained.robot
    listed = known.driven or known.actuators
    motors = [listed[i] for i in wiring_of(trained.action).target.argsort()]
    try:
        repeats = agreed_repeats(known, found.robot, accepted.control_period)
        source = match_motors(known, found)
        head = fit_head(known, trained.action, found, action, source, accepted.action_limits)
        followed = follow_fields(
            known, trained.observation, trained.elements, motors, found, observation
        )
    except OptionZooError as error:
        raise OptionZooError(f"{trained.name} does not fit this environment: {error}") from None
    robot = _completed(trained, found, head, source)
    torques = (wiring_of(head).scale * robot.gears).tolist() if robot.gears else []
    gears = _taken(known.gears, source)
    robot = robot.replace(
        dt=robot.dt or accepted.control_period or known.dt,
        action_repeats=repeats,
        joints=followed.joints or known.joints,
        changed_fields=followed.changed,
        gears=(torques or gears) if accepted.action_limits else (gears or torques),
    )
    if notes := [*_other_body(known, robot, torques), *_other_wrappers(trained, robot, found)]:
        warn(f"This may not be the robot that {trained.name} was made for: {'; '.join(notes)}.")
    return Setup(robot, followed.observation, head)


def _taken(values: Sequence[Any], source: Sequence[int]) -> list[Any]:
    return [values[i] for i in source] if values else []


def _completed(trained: Trained, found: Found, head: Head, source: Sequence[int]) -> Robot:
    """What an environment does not tell is as before, unless wrappers hide which motor is which."""
    known, robot, drive = trained.robot, found.robot, found.drive
    shuffled = drive is None or (drive.target != np.arange(len(source))).any()
    hidden = shuffled and robot.wrappers != known.wrappers
    if not (robot.named or hidden or (found.core.named and not known.driven)):
        robot = robot.replace(actuators=known.actuators, driven=known.driven)
    if not robot.kp and (known.gains_alike or not hidden):
        robot = robot.replace(kp=_taken(known.kp, source), kd=_taken(known.kd, source))
    if known.rest and not (robot.rest or hidden):
        rest = trained.action.to_own(NUMPY)(np.array([known.rest]))
        robot = robot.replace(rest=head.from_own(NUMPY)(rest)[0].tolist())
    return robot


def _other_body(known: Robot, robot: Robot, torques: Sequence[float]) -> Iterator[str]:
    """Differences that may be meant, as a load or a worn motor is."""
    old_joints, joints = ({bare(x) for x in each.joints} - {""} for each in (known, robot))
    driven = {bare(x) for x in known.driven or known.actuators}
    if joints and (absent := (old_joints & driven or old_joints) - joints):
        yield f"it has no joint {', '.join(sorted(absent))}"
    # With other joints, the mass is that of other objects too.
    weighed = old_joints == joints and known.mass and robot.mass
    if weighed and not math.isclose(known.mass or 0, robot.mass or 0, rel_tol=0.01):
        yield f"its mass is {robot.mass:g} kg, not {known.mass:g} kg"
    for name, old, new in (
        ("kp", known.kp, robot.kp),
        ("kd", known.kd, robot.kd),
        ("gears", robot.gears, torques),
    ):
        if old and new and not np.allclose(sorted(old), sorted(new), rtol=0.01):
            yield f"its {name} are {list(new)}, not {list(old)}"


def _other_wrappers(trained: Trained, robot: Robot, found: Found) -> Iterator[str]:
    """Differences that may be meant, as a model of noise or delay is."""
    known = trained.robot
    added = [(name, passage) for name, passage in found.passages if name not in known.wrappers]
    if distorting := [name for name, passage in added if passage.distorts]:
        yield f"{', '.join(distorting)} changes the actions"
    changed = [field for field in trained.read if field in robot.changed_fields]
    if changed and (changing := [name for name, passage in added if passage.sources]):
        yield f"{', '.join(changing)} changes {', '.join(changed)}, which the options read"
    lacking = [name for name in known.wrappers if name not in dict(found.passages)]
    undone = trained.action is not trained.action.own and not known.changed_fields
    if lacking and not undone:
        yield f"it is not wrapped in {', '.join(lacking)}"
