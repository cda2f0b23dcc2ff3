"""All that the file can read of the world: the driver's fields, the pose, and ranges."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from option_zoo.base import Array
from option_zoo.hardware.driver import Body, Reading
from option_zoo.hardware.geometry import FARTHEST, yawed
from option_zoo.hardware.odometry import Odometry
from option_zoo.hardware.wiring import Targets

OLDEST = 0.5  # Seconds, for outside odometry and for scans.


@dataclass
class Feed:
    """An outside source. `receive` gives its newest value once, and None if there is none."""

    name: str
    receive: Callable[[], Array | None]
    value: Array
    _received: float = -math.inf

    def poll(self, now: float) -> bool:
        value = self.receive()
        if value is None or not (abs(value) < FARTHEST).all():
            return False
        self.value, self._received = value, now
        return True

    def is_stale(self, now: float) -> bool:
        return now - self._received > OLDEST


class Senses:
    """The pose is that of `poses`, or else the driver's `position` and `heading`, or the legs'.

    The legs also bridge the time between two of `poses`.
    """

    def __init__(self, body: Body, poses: Feed | None = None, ranges: Feed | None = None) -> None:
        self._poses, self._ranges = poses, ranges
        self._has_legs = body.legs is not None
        self.odometry = Odometry(body.legs)
        self.fields: dict[str, Array] = {}
        self.stale: str | None = None

    @property
    def pose(self) -> Array:
        return self.odometry.pose

    def update(self, now: float, reading: Reading, targets: Targets | None) -> None:
        """`targets` are the servos', if the robot is on its feet."""
        self.fields = fields = dict(reading.fields)
        if "orientation" in fields:
            torques = None if targets is None else _torques(targets, fields)
            self.odometry.advance(now, fields, torques)
        if self._poses and self._poses.poll(now):
            self.odometry.place(self._poses.value)
        if self._poses or (self._has_legs and "position" not in fields):
            fields["position"], fields["heading"] = self.pose[:2].copy(), self.pose[2:].copy()
            if "orientation" in fields:
                fields["orientation"] = yawed(fields["orientation"], self.odometry.yaw_offset)
        elif "position" in fields:
            self.odometry.place(np.append(fields["position"][:2], fields.get("heading", 0)))
        if "position" in fields:
            fields.setdefault("achieved_goal", fields["position"][:2])
        if self._ranges:
            self._ranges.poll(now)
            fields["ranges"] = self._ranges.value
        feeds = (each for each in (self._poses, self._ranges) if each)
        self.stale = next((each.name for each in feeds if each.is_stale(now)), None)


def _torques(targets: Targets, fields: Mapping[str, Array]) -> Array:
    errors = targets.angles - fields.get("joint_angles", targets.angles)
    return targets.kp * errors - targets.kd * fields.get("joint_velocities", 0)
