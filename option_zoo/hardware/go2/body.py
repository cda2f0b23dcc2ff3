"""The Go2's joints, legs and remote.

The lengths and ranges are those of Unitree's `unitree_mujoco`. The lying pose, the stiffness and
the buttons are those with which its `unitree_rl_lab` starts the robot.
"""

import numpy as np

from option_zoo.hardware.driver import Body
from option_zoo.hardware.odometry import Legs

DAMPING = 3.0  # kd of a passive motor.

_FRONT, _LEFT = np.array([1, 1, -1, -1]), np.array([-1, 1, -1, 1])

GO2 = Body(
    joints=[f"{leg}_{x}" for leg in ("FR", "FL", "RR", "RL") for x in ("hip", "thigh", "calf")],
    low=np.array([-1.0472, -1.5708, -2.7227] * 2 + [-1.0472, -0.5236, -2.7227] * 2),
    high=np.array([1.0472, 3.4907, -0.83776] * 2 + [1.0472, 4.5379, -0.83776] * 2),
    mass=15.2,
    most_gains=(80.0, 5.0),
    # Unitree's kd of 4 to 5 chatters in its own simulator, and the feet then slide.
    standing_gains=(np.tile([60.0, 80.0, 80.0], 4), DAMPING),
    lying=np.tile([0.0, 1.36, -2.65], 4),
    legs=Legs(
        hips=np.column_stack([0.1934 * _FRONT, 0.0465 * _LEFT, np.zeros(4)]),
        offsets=0.0955 * _LEFT,
        thigh=0.213,
        calf=0.213,
        foot_radius=0.022,
    ),
    buttons={"stand": "L2+A", "run": "Start", "stop": "L2+B"},
)
