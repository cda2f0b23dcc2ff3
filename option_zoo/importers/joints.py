"""A policy's own order of joints, in the environment's actions and observations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.rollout.joints import listing
from option_zoo.rollout.names import bare
from option_zoo.rollout.robots import Found
from option_zoo.runtime.spec.spaces import Field

JOINT_FIELDS = ("joint_angles", "joint_velocities")


class JointOrder(NamedTuple):
    """The policy's joint i is action `actuators[i]`. Unless that is `stated`, nothing is moved."""

    found: Found
    actuators: Array
    stated: bool

    @classmethod
    def of(cls, names: Any, found: Found) -> "JointOrder":
        robot = found.robot
        if names is None:
            return cls(found, np.arange(len(robot.actuators)), False)
        listed = isinstance(names, Sequence | np.ndarray) and not isinstance(names, str)
        if not (listed and all(isinstance(each, str) for each in names)):
            raise OptionZooError(f"its joints must be a list of names, not {names!r:.80}.")
        names = list(map(str, names))
        for listed_as in (robot.actuators, robot.driven):
            if order := _among(names, listed_as):
                return cls(found, np.array(order), True)
        if not robot.named:
            raise OptionZooError(
                "its joints are named, but the environment's actuators are not. Set "
                "env.actuator_names, in the order of the actions."
            )
        known = set(map(bare, robot.actuators + robot.driven))
        for name in (each for each in names if bare(each) not in known):
            advice = suggest(name, robot.actuators)
            raise OptionZooError(f"no actuator drives its joint {name!r:.60}. {advice}")
        raise OptionZooError(
            f"its joints must each be another of {list(robot.actuators)}, but are {names}."
        )

    @property
    def total(self) -> int:
        """Of the environment's actuators. The policy may drive only some."""
        return len(self.found.robot.actuators)

    def in_actions(self, values: Any, others: Any = 0) -> Array:
        """Values for the policy's joints, [..., joints], in the order of the actions."""
        values = np.asarray(values)
        placed = np.full((*values.shape[:-1], self.total), others, float)
        placed[..., self.actuators] = values
        return placed

    def rest_of_others(self) -> Array:
        """An action whose values are right for the actuators that the policy does not drive."""
        robot = self.found.robot
        if len(self.actuators) < self.total and not robot.rest:
            raise OptionZooError(
                f"it drives {len(self.actuators)} of the {self.total} actuators, and no rest pose "
                "is known for the others. Set env.rest_action."
            )
        return np.array(robot.rest or 0)

    def observed(self, field: Field) -> list[int]:
        """The action that moves each of the field's joints."""
        robot, count = self.found.robot, self.total
        if field.size != count:
            raise OptionZooError(
                f"{field.key!r} has {field.size} values, not one for each of the {count} actuators."
            )
        if not robot.named:
            return list(range(count))
        joints = self.found.stated_joints or robot.joints
        by_joint = len(set(robot.driven) & set(joints)) == count
        names = robot.driven if by_joint else robot.actuators
        modelled = set(map(bare, names)) <= set(map(bare, joints))
        return listing(self.found, field, names, modelled, True) or list(range(count))

    def places_in(self, field: Field) -> Array:
        """Where the field holds each of the policy's joints."""
        return np.argsort(self.observed(field))[self.actuators]


def _among(names: Sequence[str], actuators: Sequence[str]) -> list[int] | None:
    """Where each name is, if each has a place of its own."""
    for key in (str, bare):
        known, wanted = list(map(key, actuators)), list(map(key, names))
        if len(set(wanted)) == len(wanted) and all(known.count(each) == 1 for each in wanted):
            return list(map(known.index, wanted))
    return None
