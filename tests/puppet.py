"""A Go2 with no physics, whose joints go where they are told."""

import time

import numpy as np

from option_zoo.hardware import Driver, Reading
from option_zoo.hardware.go2.body import DAMPING, GO2


def rolled(degrees):
    half = np.radians(degrees) / 2
    return np.array([np.cos(half), np.sin(half), 0, 0])


class Puppet(Driver):
    """`script(puppet)` runs before each reading. `sent` has each command's targets, kp and kd."""

    body = GO2

    def __init__(self, script=lambda puppet: None):
        self.script, self.sent, self.obeys = script, [], True
        self.extras = {"pressed": frozenset()}
        self.fields = {
            "orientation": rolled(0),
            "gyro": np.zeros(3),
            "joint_angles": np.array(GO2.lying),
            "joint_velocities": np.zeros(12),
        }

    @property
    def now(self):
        return len(self.sent) * 0.005

    @property
    def kp(self):
        return self.sent[-1][1, 0] if self.sent else 0

    def read(self):
        self.script(self)
        return Reading(time.monotonic(), dict(self.fields), **self.extras)

    def send(self, targets, kp, kd):
        self.sent.append(np.array([targets, kp, kd]))
        if kp.any() and self.obeys:
            self.fields["joint_angles"] = np.array(targets)

    def make_safe(self):
        self.send(np.zeros(12), np.zeros(12), np.full(12, DAMPING))
