"""`option_zoo/Go2-v0`: Unitree's quadruped, behind the interface of its low-level control."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.base.paths import Source
from option_zoo.envs.go2 import figures
from option_zoo.envs.go2.model import build
from option_zoo.envs.go2.righting import righting
from option_zoo.envs.go2.trot import FOOTFALL, STRIDE, trot
from option_zoo.envs.legged.gaits import Gaits
from option_zoo.envs.legged.navigation import VARYING, Navigation
from option_zoo.envs.legged.recovery import Recovery
from option_zoo.envs.legged.robot import LeggedRobot
from option_zoo.envs.legged.task import LeggedTask
from option_zoo.envs.single import OneRobot

TASKS = {"goal": Navigation, "gaits": Gaits, "recovery": Recovery}


def go2_batch(
    num_envs: int = 1,
    task: str = "goal",
    physics: str = "exact",
    xml_file: Source | None = None,
    kp: float | Sequence[float] = figures.KP,
    kd: float | Sequence[float] = figures.KD,
    **settings: Any,
) -> LeggedTask:
    if task not in TASKS:
        raise OptionZooError(f"Unknown task {task!r}. {suggest(str(task), TASKS)}")
    stiffness, damping = _gains("kp", kp), _gains("kd", kd)
    robot = LeggedRobot(
        build=partial(build, physics=physics, xml_file=xml_file, kp=stiffness, kd=damping),
        period=figures.PERIOD,
        feet=figures.LEGS,
        knees=tuple(f"{leg}_calf" for leg in figures.LEGS),
        pose=figures.POSE,
        height=0.31,
        outline=(0.19, 0.17),
        rated_speeds=np.tile([joint.speed for joint in figures.JOINTS], 4),
        mirror=figures.MIRROR,
        stride=STRIDE,
        footfall=FOOTFALL,
        reference=trot,
        righting=righting,
    )
    return TASKS[task](robot, num_envs, **settings)


def _gains(name: str, given: Any) -> Array:
    with suppress(TypeError, ValueError):
        gains = np.broadcast_to(np.asarray(given, float), len(figures.POSE))
        if ((gains > 0) & (gains <= 1000)).all():
            return gains
    raise OptionZooError(
        f"{name} must be a gain above 0 and up to 1,000, or one for each of the 12 joints; "
        f"got {given!r:.80}."
    )


def go2(render_mode: str | None = None, **settings: Any) -> OneRobot:
    return OneRobot(go2_batch(autoreset_mode=AutoresetMode.DISABLED, **settings), render_mode)


go2_batch.task_keywords = VARYING  # type: ignore[attr-defined]
go2.metadata = OneRobot.metadata  # type: ignore[attr-defined]
