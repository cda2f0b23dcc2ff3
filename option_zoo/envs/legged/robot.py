"""What the simulation and the tasks need to know of a legged robot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco

from option_zoo.base import Array

Box = tuple[float, float, float]  # A wall's centre, and half of its width.


@dataclass(frozen=True)
class LeggedRobot:
    """`build(walls)` gives a model whose first body floats, with a position servo for each action.

    `feet` names sphere geoms and `knees` bodies, in right and left pairs. `pose` and
    `rated_speeds` are in the servos' order, and so is `mirror`, which gives for each joint the
    one that it swaps with, counting from 1, negative if the sign flips. A gait has `stride` steps,
    in which the feet lift at the phases `footfall`. `reference(aims, phases)` is an open-loop gait.
    """

    build: Callable[[Sequence[Box]], mujoco.MjModel]
    period: float
    feet: tuple[str, ...]
    knees: tuple[str, ...]
    pose: Array
    height: float
    rated_speeds: Array
    mirror: tuple[int, ...]
    stride: int
    footfall: Array
    reference: Callable[[Array, Array], Array]
