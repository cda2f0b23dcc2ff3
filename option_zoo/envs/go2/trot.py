"""An open-loop trot from the legs' kinematics. Training starts by cloning it."""

import numpy as np

from option_zoo.base import Array
from option_zoo.envs.go2.figures import BONE, FRONT, HIP, KP, LEFT, PERIOD, THIGH

STRIDE = 24  # Steps, of which a foot spends half in the air.
FOOTFALL = np.array([0.5, 0, 0, 0.5])  # Diagonal legs move together.
_HIPS = np.column_stack([FRONT * HIP.place[0], LEFT * HIP.place[1]])
_SIDEWAYS = LEFT * THIGH.place[1]
_WEIGHT = 140.0  # Newtons.


def joint_angles(feet: Array) -> Array:
    """[..., 4, 3], from each foot's place relative to its hip joint."""
    x, y, z = np.moveaxis(feet, -1, 0)
    drop = np.sqrt(y * y + z * z - _SIDEWAYS**2)
    half_bend = np.arccos(np.hypot(x, drop) / (2 * BONE))
    hip = np.arctan2(y, -z) - np.arctan2(_SIDEWAYS, drop)
    return np.stack([hip, np.arctan2(-x, drop) + half_bend, -2 * half_bend], -1)


def trot(aims: Array, phases: Array) -> Array:
    """Joint targets, [N, 12]. They lead by two steps, and allow for the servos' sag under load."""
    moving, cycle = (
        np.any(aims != 0, axis=1, keepdims=True),
        (phases[:, None] + FOOTFALL + 2 / STRIDE) % 1,
    )
    swinging, part = moving & (cycle < 0.5), 2 * cycle % 1
    feet = np.zeros((len(aims), 4, 3)) + np.column_stack(
        [[-0.02] * 4, 1.3 * _SIDEWAYS, [-0.29] * 4]
    )
    around = (_HIPS + feet[..., :2])[..., ::-1] * (-1, 1)
    step = 0.7 * (aims[:, None, :2] + aims[:, None, 2:] * around) * STRIDE * PERIOD / 2
    feet[..., :2] += step * np.where(swinging, -np.cos(np.pi * part) / 2, 0.5 - part)[..., None]
    feet[..., 2] += 0.09 * np.sin(np.pi * part) * swinging
    angles = joint_angles(feet)
    inverse = np.stack([(joint_angles(feet + 1e-6 * x) - angles) / 1e-6 for x in np.eye(3)], -1)
    share = np.where(moving, ~swinging * np.minimum(0.5, 0.25 + np.sin(np.pi * part)), 0.25)
    sag = np.linalg.inv(inverse)[..., 2, :] * (_WEIGHT / KP * share)[..., None]
    return (angles - sag).reshape(len(aims), -1)
