"""Matching motors and joints by their names."""

import re
from collections.abc import Sequence

from option_zoo.base import OptionZooError
from option_zoo.rollout.robots import Found
from option_zoo.runtime.spec.robot import Robot


def bare(name: str) -> str:
    """Without what models differ in: "go2/FL_hip_joint" is "fl_hip"."""
    return re.sub(r"^.*[/:]|[_-](joint|motor|actuator|servo)$", "", name.lower())


def positions(names: Sequence[str], among: Sequence[str]) -> list[int] | None:
    """Where each of `names` is, if the two are the same names in some order."""
    for key in (str, bare):
        places = {key(name): i for i, name in enumerate(among)}
        wanted = list(map(key, names))
        if len(places) == len(among) == len(names) and set(wanted) == places.keys():
            return [places[name] for name in wanted]
    return None


def order_in(listed: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """The indices of `names` in the order in which `listed` has them, if it has them all."""
    for key in (str, bare):
        wanted = set(map(key, names))
        if found := positions([each for each in listed if key(each) in wanted], names):
            return found
    return None


def match_motors(trained: Robot, found: Found) -> list[int]:
    """For each of the environment's actions, the trained one that drives the same motor.

    Where either side has no names, the order stands.
    """
    robot, in_order = found.robot, list(range(len(trained.actuators)))
    if not trained.named or _named_within_wrappers(trained, found):
        return in_order
    if not robot.named:
        within = positions(found.core.actuators, trained.actuators)
        if within not in (None, in_order) and robot.wrappers != trained.wrappers:
            raise OptionZooError(
                f"its motors are listed as {list(found.core.actuators)}, not "
                f"{list(trained.actuators)}, and which action drives which cannot be followed "
                f"through {', '.join(robot.wrappers)}. {_ADVICE}"
            )
        if not any(robot.driven) or robot.driven == trained.driven:
            return in_order
    # The joint that a motor moves says more than the motor's label.
    for new in (robot.driven, robot.actuators):
        for old in (trained.driven, trained.actuators):
            if source := positions(new, old):
                return source
    shared = set(map(bare, robot.actuators + robot.driven)) & set(map(bare, trained.actuators))
    if not (shared or trained.driven) and trained.joints == robot.joints != ():
        return in_order  # The same model, whose actuators a recipe named.
    motors = robot.actuators if robot.named else robot.driven
    raise OptionZooError(f"its motors are {list(motors)}, not {list(trained.actuators)}. {_ADVICE}")


def _named_within_wrappers(trained: Robot, found: Found) -> bool:
    """Formats 1 to 4 hold the names in the model's order, whatever the wrappers did to it."""
    same_wrappers = set(trained.wrappers) >= set(found.robot.wrappers) != set()
    return same_wrappers and not trained.driven and trained.actuators == found.core.actuators


_ADVICE = (
    "Set env.actuator_names to the options' own names, in the order of the environment's actions."
)
