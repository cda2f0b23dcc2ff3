"""What the importer needs to know of a policy, whatever library it came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from option_zoo.base import Array, OptionZooError
from option_zoo.runtime.spec.ops import Function
from option_zoo.runtime.spec.postures import Posture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.spaces import Field

# What NumPy and the tracer raise on a graph that does not fit together.
MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


class Computation(NamedTuple):
    """`trace(tracer, x)` records its outputs, and `run(rows)` has the source itself give them.

    The rows are the steps of one episode, in float64, and the result has the source's precision.
    One with `state` finds so many values at the end of x, and adds their next ones to its outputs.
    """

    trace: Function
    run: Callable[[Array], Array]
    state: int = 0


@dataclass(frozen=True)
class Source:
    """`reading(width)` is what it computes from so many values. `origin` is for the card.

    `defaults` are arguments of `Skill`, for where neither the user nor a description gives them.
    `metadata` and `input_names` are those of its file.

    `rest` is its neutral action, if it states one. `sensors` and `postures` say what the values
    at some places of the environment's observation mean, and which of them it is for. `robot`
    is the environment's, with what the source knows of it besides.
    """

    origin: str
    reading: Callable[[int], Computation]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    input_names: Sequence[str] = ()
    sha256: str | None = None
    rest: tuple[float, ...] = ()
    robot: Robot | None = None
    sensors: Sequence[tuple[Field, Sensor]] = ()
    postures: Sequence[tuple[str, Mapping[str, Field], Posture]] | None = None


def check_width(label: str, wanted: int, given: int, names: str = "") -> None:
    if wanted != given:
        raise OptionZooError(
            f"{label} reads {wanted} values{names}, but is given {given}. Say what it reads with "
            "inputs and history."
        )
