"""The readings on which a robot goes passive."""

import math

import numpy as np

from option_zoo.base import OptionZooError
from option_zoo.hardware.driver import Body, Reading
from option_zoo.hardware.geometry import tilt_of

MOST_TILT = math.radians(45)
# Unitree gives no limits for the Go2. For the G1 it stops at 85 °C and at 20%.
HOTTEST, LEAST_BATTERY = 80.0, 20.0
PAST_THE_STOPS = 0.5  # Radians. No joint gets so far, so its encoder is wrong.
FASTEST = 100.0  # Radians a second, of the body or a joint.


class Stop(OptionZooError):
    """The motors must go passive. The message says why."""


class Fallen(Stop):
    """A file with an option for it may get up again."""


def check_reading(reading: Reading, body: Body) -> None:
    if reading.pressed and "stop" in reading.pressed:
        raise Stop("the remote's stop was pressed")
    fields = reading.fields
    for name, values in fields.items():
        if not np.isfinite(values).all():
            raise Stop(f"the sensors' {name} is not finite")
    if "orientation" in fields and abs(np.linalg.norm(fields["orientation"]) - 1) > 0.1:
        raise Stop("the sensors' orientation is not a unit quaternion")
    for name in ("gyro", "joint_velocities"):
        if name in fields and np.abs(fields[name]).max() > FASTEST:
            raise Stop(f"the sensors' {name} is impossibly fast")
    if body.servos:
        angles = fields["joint_angles"]
        beyond = np.maximum(np.subtract(body.low, angles), np.subtract(angles, body.high))
        if beyond[worst := int(beyond.argmax())] > PAST_THE_STOPS:
            joint = body.joints[worst]
            raise Stop(f"the sensors put {joint} at {angles[worst]:.2f} rad, outside its range")
    if reading.temperature is not None and not reading.temperature < HOTTEST:
        raise Stop(f"a motor is hot, at {reading.temperature:.0f} °C")
    if reading.battery is not None and not reading.battery >= LEAST_BATTERY:
        raise Stop(f"the battery is low, at {reading.battery:.0f}%")


def tilt(reading: Reading) -> float:
    return tilt_of(reading.fields["orientation"]) if "orientation" in reading.fields else 0.0


def check_upright(reading: Reading) -> None:
    if tilt(reading) > MOST_TILT:
        raise Fallen(f"the body tilted past {math.degrees(MOST_TILT):.0f}°")
