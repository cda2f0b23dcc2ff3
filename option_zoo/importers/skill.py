"""How a user says what a policy reads, and what its outputs mean."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any


class Marker(Enum):
    LAST_OUTPUT = "LAST_OUTPUT"

    def __repr__(self) -> str:
        return self.name


LAST_OUTPUT = Marker.LAST_OUTPUT


@dataclass(frozen=True, eq=False)
class Skill:
    """A policy for `from_policies`, with what it needs around it.

    Args:
        source: An ONNX file, a Stable-Baselines3 model, a torch module, or a policy of ours.
        inputs: What it reads, end to end: Dict keys, slices, `(key, slice)` pairs, tuples of
            constants, and `LAST_OUTPUT`. By default, the whole flat observation.
        history: How many frames of those it reads, oldest first. An episode's first frame stands
            in for those before it.
        normalizer: A `VecNormalize` or `(mean, std)`, for one frame or for all of them. By default,
            the `VecNormalize` that a Stable-Baselines3 model is attached to.
        action_scale: The action is `action_offset + action_scale × output`.
        action_offset: See `action_scale`.
        credit: Who made it, for the card.
        license: Its licence, for the card.
    """

    source: Any
    _: KW_ONLY
    inputs: Sequence[Any] | None = None
    history: int = 1
    normalizer: Any = None
    action_scale: Any = 1
    action_offset: Any = 0
    credit: str | None = None
    license: str | None = None


@dataclass(frozen=True)
class SingleOption:
    """What `Options.option` returns."""

    options: Any
    name: str
