"""What the simulation and the tasks need to know of a legged robot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco

from option_zoo.base import Array

Box = tuple[float, float, float]  # A wall's centre, and half of its width.


class Scenery(NamedTuple):
    """What stands on the floor. The robot's body can touch `walls`, and its feet `pavements`."""

    walls: Sequence[Box] = ()
    pavements: int = 0
    posts: Sequence[float] = ()  # Their radii.


@dataclass(frozen=True)
class LeggedRobot:
    """`build(scenery)` gives a model whose first body floats, with a servo for each action.

    `feet` names sphere geoms and `knees` bodies, in right and left pairs. `pose` and
    `rated_speeds` are in the servos' order, and so is `mirror`, which gives for each joint the
    one that it swaps with, counting from 1, negative if the sign flips. A gait has `stride` steps,
    in which the feet lift at the phases `footfall`. `reference(aims, phases)` is an open-loop gait,
    and `righting(up, angles)` a rough way to get up. Seen from above, the robot is a capsule, whose
    half-length and radius are `outline`.
    """

    build: Callable[[Scenery], mujoco.MjModel]
    period: float
    feet: tuple[str, ...]
    knees: tuple[str, ...]
    pose: Array
    height: float
    outline: tuple[float, float]
    rated_speeds: Array
    mirror: tuple[int, ...]
    stride: int
    footfall: Array
    reference: Callable[[Array, Array], Array]
    righting: Callable[[Array, Array], Array]
