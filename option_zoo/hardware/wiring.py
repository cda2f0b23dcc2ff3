"""Checking a controller file against a robot, and joining the two by name."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.hardware.contract import Contract, Field
from option_zoo.hardware.driver import Body

PERIODS = (0.001, 0.5)
MASSES = (0.75, 2.0)  # Of the file's robot, as a share of this one's. It may carry a load.
_AXES = {"orientation": "wxyz", "gyro": "xyz"}
_ANGLES = ("heading", "desired_heading")
_UNITS = dict.fromkeys(("joint_angles", *_ANGLES), "rad")
_UNITS |= dict.fromkeys(("gyro", "joint_velocities"), "rad/s")
_UNITS |= dict.fromkeys(("achieved_goal", "desired_goal", "position", "ranges"), "m")


class Targets(NamedTuple):
    """A command for the servos, in the body's order."""

    angles: Array
    kp: Array
    kd: Array


def _misfit(reason: str) -> OptionZooError:
    return OptionZooError(f"The file does not fit this robot: {reason}.")


def _plain(names: Sequence[str]) -> list[str]:
    return [name.removesuffix("_joint") for name in names]


class Wiring:
    """`rest` is the file's neutral action, under its own gains."""

    def __init__(self, contract: Contract, body: Body) -> None:
        self._contract, self._body = contract, body
        if contract.wrappers:
            raise _misfit(f"it needs the work of {', '.join(contract.wrappers)}")
        period = contract.control_period
        if period is None or not PERIODS[0] <= period <= PERIODS[1]:
            raise _misfit(f"its control period is {period or 'unknown'}, not 1 to 500 ms")
        self.period = period
        names = _plain([each.name for each in contract.actuators])
        if sorted(names) != sorted(_plain(body.joints)):
            raise _misfit(f"it drives {', '.join(names)}, not {', '.join(body.joints)}")
        if contract.mass and body.mass and not MASSES[0] < contract.mass / body.mass < MASSES[1]:
            raise _misfit(f"it is for a robot of {contract.mass:.0f} kg, not {body.mass:.0f} kg")
        self._order = [names.index(name) for name in _plain(body.joints)]
        gains = np.nan_to_num([self._each("kp"), self._each("kd")])
        self.rest = Targets(self._each("neutral"), *gains)
        self._check_actuators()
        self._elements: dict[str, list[int] | slice] = {}  # Of the fields that get their values.

    def _each(self, name: str) -> Array:
        """A value that the file does not give is NaN."""
        values = [getattr(each, name) for each in self._contract.actuators]
        return np.array(values, float)[self._order]

    def _check_actuators(self) -> None:
        body, (rest, kp, kd) = self._body, self.rest
        if not body.servos:
            if kp.any():
                raise _misfit("its actions are the targets of servos, and the robot has none")
            return
        if (self._each("scale") != 1).any() or self._each("offset").any():
            raise _misfit("it was exported with action_scale or action_offset, not in radians")
        if not (kp > 0).all():
            raise _misfit("it gives no gains, so its actions may not be joint angles")
        if kp.max() > body.most_gains[0] or not 0 <= kd.min() <= kd.max() <= body.most_gains[1]:
            most = "kp {:g} and kd {:g}".format(*body.most_gains)
            raise _misfit(f"its gains reach kp {kp.max():g} and kd {kd.max():g}, past {most}")
        low, high = np.subtract(body.low, 0.01), np.add(body.high, 0.01)
        outside = (self._each("low") < low) | (self._each("high") > high)
        outside |= ~((low <= rest) & (rest <= high))
        if outside.any():
            raise _misfit(
                f"it takes {body.joints[int(outside.argmax())]} beyond that joint's range"
            )

    def _element_order(self, field: Field) -> list[int] | slice:
        """Where each of the field's elements is among the robot's."""
        units = {field.units} if isinstance(field.units, str) else set(field.units)
        if field.name in _UNITS and not units <= {"", _UNITS[field.name]} and not _cyclic(field):
            raise _misfit(f"it reads {field.name} in {field.units}, not {_UNITS[field.name]}")
        of_joints = field.name in ("joint_angles", "joint_velocities") and self._body.servos
        known = _plain(self._body.joints) if of_joints else list(_AXES.get(field.name, ""))
        if not known:
            return slice(None)
        elements = field.elements or (self._contract.joints if of_joints else known)
        if not elements:
            raise _misfit(
                f"it does not say in which order it reads {field.name}. Make it on a model whose "
                "joints are in the order of its actuators"
            )
        if not set(_plain(elements)) <= set(known):
            wanted = ", ".join(elements)
            raise _misfit(f"it reads {field.name} as {wanted}, not as {', '.join(known)}")
        return [known.index(name) for name in _plain(elements)]

    def join_fields(self, values: Mapping[str, Array]) -> None:
        """One that the file does not read is filled in for the log, or else left at zero."""
        if self._body.servos and len(values.get("joint_angles", ())) != len(self._order):
            raise OptionZooError("The driver's reading needs joint_angles, one for each joint.")
        for field in self._contract.fields:
            try:
                self._join(field, values)
            except OptionZooError:
                self._elements.pop(field.name, None)
                if field.read:
                    raise

    def _join(self, field: Field, values: Mapping[str, Array]) -> None:
        if field.name == "ranges" and "ranges" not in values:
            raise OptionZooError("The file reads ranges. Give --rays and --ray-length.")
        if field.name not in values:
            raise _misfit(f"it reads {field.name}, and the robot gives {', '.join(values)}")
        self._elements[field.name] = self._element_order(field)
        if (size := len(self._values(field, values))) != field.size:
            raise _misfit(f"it reads {field.size} values of {field.name}, not {size}")

    def _values(self, field: Field, values: Mapping[str, Array]) -> Array:
        if field.name not in self._elements:
            return np.zeros(field.size)
        value = np.ravel(values[field.name])[self._elements[field.name]]
        return np.append(np.cos(value), np.sin(value)) if _cyclic(field) else value

    def observation(self, values: Mapping[str, Array]) -> Array:
        parts = [self._values(field, values) for field in self._contract.fields]
        return np.concatenate(parts, dtype=np.float32)[None]

    def targets(self, action: Array) -> Targets:
        angles = np.clip(action[self._order], self._body.low, self._body.high)
        return self.rest._replace(angles=angles)


def _cyclic(field: Field) -> bool:
    """Whether it is an angle that is read as its cosine and sine."""
    return field.name in _ANGLES and field.size == 2
