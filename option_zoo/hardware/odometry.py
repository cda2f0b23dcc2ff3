"""Where a quadruped has walked, from its joints and its inertial measurement unit.

A foot that bears weight is taken to roll without slipping, so the body moves by the opposite of
that foot's move under it. The servos' torques tell which feet bear weight.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.hardware.geometry import heading_of, rotation, turned, wrapped

SMOOTHING = 0.1  # Seconds, for the velocity.


@dataclass(frozen=True)
class Legs:
    """Each turns about x at its hip, and then about y at its thigh and its knee.

    With every angle at zero, it hangs straight down. Lengths are in metres.
    """

    hips: Array  # [legs, 3], in the body's frame.
    offsets: Array  # [legs], from the hip to the thigh along y.
    thigh: float
    calf: float
    foot_radius: float

    def feet(self, angles: Array) -> Array:
        """Their centres in the body's frame, from angles [legs, 3]."""
        hip, thigh, knee = angles.T
        ahead = -self.thigh * np.sin(thigh) - self.calf * np.sin(thigh + knee)
        below = self.thigh * np.cos(thigh) + self.calf * np.cos(thigh + knee)
        left = self.offsets * np.cos(hip) + below * np.sin(hip)
        up = self.offsets * np.sin(hip) - below * np.cos(hip)
        return self.hips + np.array([ahead, left, up]).T

    def loads(self, angles: Array, torques: Array) -> Array:
        """The force with which each foot pushes along its leg, by the knee's torque."""
        knee = angles[:, 2]
        length = np.sqrt(self.thigh**2 + self.calf**2 + 2 * self.thigh * self.calf * np.cos(knee))
        lever = self.thigh * self.calf * np.abs(np.sin(knee)) / length
        return torques[:, 2] / np.maximum(lever, 0.01)


class _Sample(NamedTuple):
    time: float
    rotation: Array
    gyro: Array
    angles: Array
    feet: Array
    loads: Array


class Odometry:
    """`pose` is x, y and heading, from zero at the start. `velocity` is forward, left and turning.

    `yaw_offset` turns the frame of the inertial measurement unit into that of the pose.
    """

    def __init__(self, legs: Legs | None) -> None:
        self._legs = legs
        self._last: _Sample | None = None
        self._yaw: float | None = None
        self.pose, self.velocity, self.yaw_offset = np.zeros(3), np.zeros(3), 0.0

    def place(self, pose: Array) -> None:
        """Take another source's word for the present pose, and go on from there."""
        self.pose = np.array(pose, float)
        self.yaw_offset = pose[2] - (self._yaw or 0.0)

    def advance(self, time: float, fields: Mapping[str, Array], torques: Array | None) -> None:
        """With no `torques` the robot is not on its feet, and only its heading is followed."""
        yaw = heading_of(fields["orientation"])
        if self._yaw is None:
            self.yaw_offset = self.pose[2] - yaw
        self._yaw = yaw
        self.pose[2] = wrapped(yaw + self.yaw_offset)
        if self._legs is None or torques is None:
            self._last, self.velocity = None, np.zeros(3)
            return
        angles = fields["joint_angles"].reshape(-1, 3)
        feet, loads = self._legs.feet(angles), self._legs.loads(angles, torques.reshape(-1, 3))
        now = _Sample(time, rotation(fields["orientation"]), fields["gyro"], angles, feet, loads)
        before, self._last = self._last, now
        if before is None:
            return
        move, seconds = _move(before, now, self._legs.foot_radius), now.time - before.time
        self.pose[:2] += turned(move, self.yaw_offset)
        measured = np.append(turned(move, -yaw) / seconds, now.rotation[2] @ now.gyro)
        self.velocity += min(1, seconds / SMOOTHING) * (measured - self.velocity)


def _move(before: _Sample, now: _Sample, radius: float) -> Array:
    """The body's, in the world's frame."""
    body_turn = (before.gyro + now.gyro) / 2 * (now.time - before.time)
    middle = (before.rotation + now.rotation) / 2
    change, hip = now.angles - before.angles, now.angles[:, 0]
    pitch = change[:, 1] + change[:, 2]
    foot_turns = body_turn + np.array([change[:, 0], pitch * np.cos(hip), pitch * np.sin(hip)]).T
    # A swinging leg needs some torque too, and a high power leaves it almost no say.
    weights = np.minimum(before.loads, now.loads).clip(0) ** 4 + 1e-6
    weights /= weights.sum()
    rolled = radius * np.cross(weights @ foot_turns, middle[2])
    swung = np.cross(body_turn, weights @ (before.feet + now.feet) / 2)
    return middle @ (rolled - swung - weights @ (now.feet - before.feet))
