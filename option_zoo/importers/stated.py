"""What the files that are published with a policy say of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.joints import JointOrder
from option_zoo.importers.skill import COMMAND, GRAVITY, LAST_OUTPUT, Input
from option_zoo.rollout.repeats import agreed_repeats
from option_zoo.runtime.spec.robot import Robot

# The names that Isaac Lab, mjlab and Unitree give to what we can supply.
TERMS: dict[str, Any] = {
    "base_ang_vel": "gyro",
    "projected_gravity": GRAVITY,
    "joint_pos": "joint_angles",
    "joint_pos_rel": "joint_angles",
    "joint_vel": "joint_velocities",
    "joint_vel_rel": "joint_velocities",
    "actions": LAST_OUTPUT,
    "last_action": LAST_OUTPUT,
    "command": COMMAND,
    "velocity_commands": COMMAND,
    "keyboard_velocity_commands": COMMAND,
}


@dataclass(frozen=True)
class Stated:
    """`arguments` are those of `Skill`. The gains are in the policy's order of joints."""

    label: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    kp: tuple[float, ...] = ()
    kd: tuple[float, ...] = ()
    period: float | None = None
    command_ranges: Any = None

    def fitted(self, robot: Robot, joints: JointOrder, accepted: float | None) -> Robot:
        """The robot, with what this tells of it besides. Refuses one that it is not for."""
        if self.period is not None:
            repeats = agreed_repeats(Robot(dt=self.period), robot, accepted)
            robot = robot.replace(dt=robot.dt or accepted or self.period, action_repeats=repeats)
        if not (self.kp and self.kd):
            return robot
        if robot.gears:
            raise OptionZooError(
                f"{self.label} says that it gives the targets of position servos, but the "
                "environment's actions are torques."
            )
        count = len(joints.actuators)
        if not len(self.kp) == len(self.kd) == count:
            raise OptionZooError(f"{self.label} must give gains for {count} joints.")
        if not robot.kp:
            kp, kd = joints.in_actions([self.kp, self.kd]).tolist()
            return robot.replace(kp=kp, kd=kd) if count == joints.total else robot
        for name, own, found in (
            ("stiffness (kp)", self.kp, robot.kp),
            ("damping (kd)", self.kd, robot.kd),
        ):
            stated = joints.in_actions(own, found)
            # Unitree rounds gains to one decimal.
            same = np.isclose(found, stated, rtol=0.01) | np.isclose(np.round(found, 1), stated)
            for i in np.flatnonzero(~same):
                raise OptionZooError(
                    f"{self.label} gives {robot.actuators[i]} a {name} of {stated[i]:g}, but the "
                    f"environment's is {found[i]:g}. Give its servos the policy's gains."
                )
        return robot


def supplied(
    label: str, names: Collection[str], known: Mapping[str, Any], keys: Collection[str]
) -> list[Any]:
    """What stands for each term: what is `known` by its name, or else the key of that name."""
    values, lacking = [], []
    for name in names:
        value = known.get(name, name)
        needed = "orientation" if value is GRAVITY else value
        if isinstance(needed, str) and needed not in keys:
            value = name
            if name not in keys or (name.startswith("joint_") and name in known):
                lacking.append(name if needed == name else f"{name} (from {needed!r})")
        values.append(value)
    if lacking:
        raise OptionZooError(
            f"{label} says that it reads {', '.join(lacking):.400}, which we cannot supply. "
            "Observe each under that key, or say what it reads with inputs."
        )
    return values


def clipped_first(term: Input, clip: Any) -> Input:
    """With limits that hold before its scale."""
    if clip is None:
        return term
    if np.shape(clip) != (2,):
        raise OptionZooError(f"the clip of a term must be (low, high), not {clip!r:.80}.")
    scale = np.ravel(term.scale)
    ends: Array = np.where(scale, np.multiply.outer(clip, np.where(scale, scale, 1)), 0)
    return replace(term, clip=(ends.min(0), ends.max(0)))
