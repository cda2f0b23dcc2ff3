"""The Go2's published figures, in SI units.

Lengths, inertias, joint ranges and collision shapes are those of Unitree's `unitree_mujoco`
(BSD-3-Clause). Rated torques and speeds are from its URDF. The gains, the period and the standing
pose are those of `unitree_rl_lab`. Links are given for the front left leg.
"""

from typing import NamedTuple

import numpy as np


class Link(NamedTuple):
    """`inertia` is along the axes that the quaternion `axes` gives."""

    place: tuple[float, ...]
    mass: float
    centre: tuple[float, ...]
    axes: tuple[float, ...]
    inertia: tuple[float, ...]


class Joint(NamedTuple):
    name: str
    axis: tuple[int, ...]
    front: tuple[float, float]  # Its range.
    rear: tuple[float, float]
    torque: float
    speed: float


PERIOD, KP, KD = 0.02, 25.0, 0.5
ARMATURE, DAMPING, JOINT_FRICTION = 0.01, 0.1, 0.2
LEGS = ("FR", "FL", "RR", "RL")
FRONT, LEFT = np.array([1, 1, -1, -1]), np.array([-1, 1, -1, 1])
POSE = np.array([-0.1, 0.8, -1.5, 0.1, 0.8, -1.5, -0.1, 1.0, -1.5, 0.1, 1.0, -1.5])
MIRROR = (-4, 5, 6, -1, 2, 3, -10, 11, 12, -7, 8, 9)
BONE, FOOT = 0.213, 0.022  # The length of a thigh or a calf, and a foot's radius.
TRUNK_BOX, HEAD, HEAD_RADIUS = (0.1881, 0.04675, 0.057), (0.285, 0, 0), 0.05
CHIN, CHIN_RADIUS = (0.293, 0, -0.06), 0.047

JOINTS = (
    Joint("hip", (1, 0, 0), (-1.0472, 1.0472), (-1.0472, 1.0472), 23.7, 30.1),
    Joint("thigh", (0, 1, 0), (-1.5708, 3.4907), (-0.5236, 4.5379), 23.7, 30.1),
    Joint("calf", (0, 1, 0), (-2.7227, -0.83776), (-2.7227, -0.83776), 45.43, 15.7),
)
TRUNK = Link(
    (0, 0, 0.35),
    6.921,
    (0.02111, 0, -0.00537),
    (-0.00054, 0.71344, -0.00174, 0.70072),
    (0.10703, 0.09808, 0.02445),
)
HIP = Link(
    (0.1934, 0.0465, 0),
    0.678,
    (-0.0054, 0.00194, -0.0001),
    (0.49701, 0.49925, 0.50546, 0.49824),
    (0.000884, 0.000596, 0.00048),
)
THIGH = Link(
    (0, 0.0955, 0),
    1.152,
    (-0.00374, -0.0223, -0.0327),
    (0.82953, 0.08476, -0.02006, 0.55162),
    (0.00595, 0.005841, 0.000879),
)
CALF = Link(
    (0, 0, -BONE),
    0.2414,
    (0.0063, -0.00062, -0.14142),
    (0.71067, 0.00154, -0.0045, 0.70351),
    (0.00149, 0.001464, 0.000053),
)
