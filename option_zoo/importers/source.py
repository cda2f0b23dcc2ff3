"""What the importer needs to know of a policy, whatever library it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function
from option_zoo.runtime.spec.postures import Posture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.spaces import Field


@dataclass(frozen=True)
class Source:
    """`trace(tracer, x)` records its outputs, and `run(rows)` has the source itself give them.

    The rows are the steps of one episode. A source with `state` finds so many values at the end of
    x, and adds their next values to its outputs. `inputs` are what it reads if the user does not
    say, and `normalizer` is the one that it was trained under. `origin` is for the card.

    `rest` is its neutral action, if it states one. `sensors` and `postures` say what the values
    at some places of the environment's observation mean, and which of them it is for. `robot`
    is the environment's, with what the source knows of it besides.
    """

    origin: str
    trace: Function
    run: Callable[[Array], Array]
    state: int = 0
    inputs: Sequence[Any] | None = None
    normalizer: Any = None
    credit: str | None = None
    license: str | None = None
    sha256: str | None = None
    rest: tuple[float, ...] = ()
    robot: Robot | None = None
    sensors: Sequence[tuple[Field, Sensor]] = ()
    postures: Sequence[tuple[str, Field, Posture]] | None = None
