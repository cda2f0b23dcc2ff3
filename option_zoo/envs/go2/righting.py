"""A rough way to get up, from a few key poses. Training starts by cloning it."""

import numpy as np

from option_zoo.base import Array
from option_zoo.envs.go2.figures import MIRROR, POSE

LEAD = 0.6  # The farthest that a target runs ahead of its joint, in radians.
PREFERENCE = 0.3  # Flat on its back it always rolls the same way, or it could wait for ever.
TUCKED = np.tile([0, 1.3, -2.6], 4)
RISEN = POSE + np.tile([0, 0, 0.15], 4)  # The servos sag to the standing pose.
# A right leg and a left one, at each of these rolls on the way over the right side. A search by the
# cross-entropy method found them.
ROLLS = np.radians([25, 70, 125, 180])
KEYS = np.tile(
    [
        [0.5, 2.8, -2.5, -0.5, 1.3, -2.3],
        [-0.2, 3.1, -2.3, 1.0, 3.2, -1.7],
        [0.2, 0.5, -1.5, 0.8, 3.3, -1.6],
    ],
    2,
)


def righting(up: Array, angles: Array) -> Array:
    """Joint targets [N, 12], from the world's up in the body's frame. It rolls, tucks and rises."""
    roll = abs(np.arctan2(up[:, 1], up[:, 2]))
    shares = np.column_stack([np.interp(roll, ROLLS, row) for row in np.eye(len(ROLLS))])
    rolling = shares[:, 1:] @ KEYS
    mirrored = rolling[:, np.abs(MIRROR) - 1] * np.sign(MIRROR)
    astray = abs(angles - (POSE + TUCKED) / 2).reshape(-1, 4, 3)[..., :2].max((1, 2))
    upright = TUCKED + np.interp(astray, (0.5, 0.9), (1, 0))[:, None] * (RISEN - TUCKED)
    wanted = (
        np.where(up[:, 1:2] > -PREFERENCE * shares[:, -1:], rolling, mirrored)
        + shares[:, :1] * upright
    )
    return angles + (wanted - angles).clip(-LEAD, LEAD)
