"""How a robot is driven: all that the loop knows of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

from numpy.typing import ArrayLike

from option_zoo.base import Array
from option_zoo.hardware.odometry import Legs

LOOPBACK = ("lo", "lo0")

# What an operator can say. "stand" also tells a standing robot to lie down.
Word = Literal["stand", "run", "stop"]


@dataclass(frozen=True)
class Connection:
    """The flags of `run` that say where the robot is. A driver is made from one."""

    interface: str | None = None
    domain: int = 0
    simulator: bool = False
    lockstep: bool = False


@dataclass(frozen=True)
class Body:
    """What a controller file is checked against. Each value is for all `joints`, or for each.

    Without `servos`, an action is no joint angle, so the loop makes no move of its own.
    """

    joints: Sequence[str]
    low: ArrayLike = -math.inf
    high: ArrayLike = math.inf
    servos: bool = True
    mass: float | None = None
    most_gains: tuple[float, float] = (math.inf, math.inf)  # kp and kd.
    standing_gains: tuple[ArrayLike, ArrayLike] | None = None  # By default, the file's.
    lying: ArrayLike | None = None  # By default, the joint angles with which it starts.
    legs: Legs | None = None  # For odometry.
    buttons: Mapping[Word, str] = field(default_factory=dict)  # Their names, if it has a remote.


@dataclass(frozen=True)
class Reading:
    """Fields by name, in SI units, and the `time.monotonic()` at which they were measured.

    Joints are in the body's order, and `orientation` is a quaternion w x y z.
    """

    time: float
    fields: Mapping[str, Array]
    pressed: frozenset[Word] | None = None  # None while no remote is heard.
    temperature: float | None = None  # Of the hottest motor, in °C.
    battery: float | None = None  # In per cent.


class Driver(Protocol):
    """It is made from a `Connection`, and moves nothing until it is entered.

    It is read once before that, to check the file. The watchdog makes a second one in its own
    process, never enters it, and calls only `make_safe`.
    """

    body: Body

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        return None

    def read(self) -> Reading:
        """The latest, without waiting."""

    def send(self, targets: Array, kp: Array, kd: Array) -> None: ...

    def make_safe(self) -> None:
        """Send one command that leaves the motors passive."""
