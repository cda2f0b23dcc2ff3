"""Quaternions, w first, and poses on the floor: x, y and heading."""

import math

import numpy as np

from option_zoo.base import Array

FARTHEST = 1e5  # Metres. The zoo's controllers fault on a place beyond it.


def rotation(quaternion: Array) -> Array:
    """The matrix from the body's frame to the world's. Its last row is the way up."""
    w, x, y, z = (quaternion / np.linalg.norm(quaternion)).tolist()
    return 2 * np.array(
        [
            [w * w + x * x - 0.5, x * y - w * z, x * z + w * y],
            [x * y + w * z, w * w + y * y - 0.5, y * z - w * x],
            [x * z - w * y, y * z + w * x, w * w + z * z - 0.5],
        ]
    )


def tilt_of(quaternion: Array) -> float:
    w, x, y, z = quaternion.tolist()
    return 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))


def heading_of(quaternion: Array) -> float:
    w, x, y, z = quaternion.tolist()
    return math.atan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)


def yawed(quaternion: Array, angle: float) -> Array:
    """After a turn about the world's z."""
    w, x, y, z = quaternion.tolist()
    cos, sin = math.cos(angle / 2), math.sin(angle / 2)
    return np.array([cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w])


def turned(vector: Array, angle: float) -> Array:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1]])


def wrapped(angle: float) -> float:
    return math.remainder(angle, math.tau)
