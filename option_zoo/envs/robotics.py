"""Gymnasium-Robotics, registered and made to work with today's MuJoCo."""

import io
from contextlib import redirect_stderr
from enum import IntEnum
from functools import cache
from types import SimpleNamespace

import mujoco
import numpy as np


@cache
def register_robotics() -> None:
    with redirect_stderr(io.StringIO()):  # Its import prints a notice about the Adroit tasks.
        from gymnasium_robotics.utils import mujoco_utils

    # Version 1.4.2 asks `joint_type in (mjJNT_HINGE, mjJNT_SLIDE)` of a NumPy integer, which is
    # false under MuJoCo 4.2. Its helpers then get joint types that compare as plain integers.
    hinge = mujoco.mjtJoint.mjJNT_HINGE
    if np.int32(int(hinge)) not in (hinge,):
        members = {name: int(value) for name, value in mujoco.mjtJoint.__members__.items()}
        joints = IntEnum("mjtJoint", members)  # type: ignore[misc]
        mujoco_utils.mujoco = SimpleNamespace(**{**vars(mujoco), "mjtJoint": joints})
