"""`option_zoo/Go2-v0`: Unitree's quadruped, behind the interface of its low-level control."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import OptionZooError, suggest
from option_zoo.base.paths import Source
from option_zoo.envs.go2 import figures
from option_zoo.envs.go2.model import build
from option_zoo.envs.go2.trot import FOOTFALL, STRIDE, trot
from option_zoo.envs.legged.gaits import Gaits
from option_zoo.envs.legged.navigation import Navigation
from option_zoo.envs.legged.robot import LeggedRobot
from option_zoo.envs.legged.task import LeggedTask
from option_zoo.envs.single import OneRobot

TASKS = {"goal": Navigation, "gaits": Gaits}


def go2_batch(
    num_envs: int = 1,
    task: str = "goal",
    physics: str = "exact",
    xml_file: Source | None = None,
    **settings: Any,
) -> LeggedTask:
    if task not in TASKS:
        raise OptionZooError(f"Unknown task {task!r}. {suggest(str(task), TASKS)}")
    robot = LeggedRobot(
        build=partial(build, physics=physics, xml_file=xml_file),
        period=figures.PERIOD,
        feet=figures.LEGS,
        knees=tuple(f"{leg}_calf" for leg in figures.LEGS),
        pose=figures.POSE,
        height=0.31,
        rated_speeds=np.tile([joint.speed for joint in figures.JOINTS], 4),
        mirror=(-4, 5, 6, -1, 2, 3, -10, 11, 12, -7, 8, 9),
        stride=STRIDE,
        footfall=FOOTFALL,
        reference=trot,
    )
    return TASKS[task](robot, num_envs, **settings)


def go2(render_mode: str | None = None, **settings: Any) -> OneRobot:
    return OneRobot(go2_batch(autoreset_mode=AutoresetMode.DISABLED, **settings), render_mode)


go2_batch.task_keywords = ("distance", "goal_speed")  # type: ignore[attr-defined]
go2.metadata = OneRobot.metadata  # type: ignore[attr-defined]
