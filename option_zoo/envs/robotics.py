"""Gymnasium-Robotics, registered and made to work with today's MuJoCo."""

import io
from contextlib import redirect_stderr
from enum import IntEnum
from functools import cache
from types import SimpleNamespace
from typing import Any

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


def overlook_maze(env: Any) -> None:
    """Show an AntMaze whole and from above. Its own camera is left behind by the ant."""
    if not hasattr(core := env.unwrapped, "ant_env"):
        return
    size = max(core.maze.map_length, core.maze.map_width) * core.maze.maze_size_scaling
    renderer, model = core.ant_env.mujoco_renderer, core.ant_env.model
    renderer.camera_id = -1
    view = {"distance": 1.15 * size, "elevation": -90.0, "azimuth": 90.0, "lookat": np.zeros(3)}
    renderer.default_cam_config = view
    # Plain ground shows the ant best, and software renderers spend their time on shadows.
    model.geom("floor").matid, model.geom("floor").rgba = -1, (0.25, 0.3, 0.35, 1)
    model.light_castshadow[:] = 0
