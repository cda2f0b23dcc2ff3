"""How a user says what a policy reads, and what its outputs mean."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any


class Marker(Enum):
    COMMAND = "COMMAND"
    GRAVITY = "GRAVITY"
    LAST_OUTPUT = "LAST_OUTPUT"

    def __repr__(self) -> str:
        return self.name


COMMAND, GRAVITY, LAST_OUTPUT = Marker


@dataclass(frozen=True)
class Clock:
    """The sine and cosine of a phase that starts at 0, and goes round in `period` seconds."""

    period: float


@dataclass(frozen=True, eq=False)
class Input:
    """One of a skill's inputs, as (value − offset) × scale.

    Args:
        value: Anything else that a skill's `inputs` may hold.
        scale: One number, or one for each value.
        offset: Likewise.
        clip: `(low, high)` of the result.
        history: How many frames of it are read, if that is not the skill's `history`.
        indices: Those of its values that are read, if not all. The scale and the offset are theirs.
    """

    value: Any
    scale: Any = 1
    offset: Any = 0
    _: KW_ONLY
    clip: tuple[Any, Any] | None = None
    history: int | None = None
    indices: Sequence[int] | None = None


@dataclass(frozen=True, eq=False)
class Skill:
    """A policy for `from_policies`, with what it needs around it.

    What is left out here is taken from the `description`, or else from the file's own metadata.

    Args:
        source: An ONNX file, a Stable-Baselines3 model, a torch module, or a policy of ours.
        description: The path of Unitree's `deploy.yaml` for it.
        inputs: What it reads, end to end: Dict keys, slices, `(key, slice)` pairs, tuples of
            constants, `GRAVITY`, `COMMAND`, `LAST_OUTPUT`, a `Clock`, or an `Input` around one of
            those. By default, the whole flat observation.
        command: What it reads as `COMMAND`: constants, or the field that holds them.
        command_ranges: `(low, high)` for each value of the command.
        joints: The environment's actuators, in the policy's order. That is the order of its
            outputs, of `joint_angles` and `joint_velocities`, and of their scales and offsets.
        history: How many frames of its inputs it reads, oldest first.
        history_order: "term" if each input's frames lie together, or "frame" if each frame's
            inputs do. It is required where that makes a difference.
        history_start: What stands for the frames before an episode: its "first", or "zeros".
        normalizer: A `VecNormalize` or `(mean, std)`, for one frame or for all of them. By default,
            the `VecNormalize` that a Stable-Baselines3 model is attached to.
        action_scale: The action is `action_offset + action_scale × output`.
        action_offset: See `action_scale`.
        action_clip: `(low, high)` of the action. `LAST_OUTPUT` is not clipped.
        credit: Who made it, for the card.
        license: Its licence, for the card.
    """

    source: Any
    _: KW_ONLY
    description: Any = None
    inputs: Sequence[Any] | None = None
    command: Any = None
    command_ranges: Any = None
    joints: Sequence[str] | None = None
    history: int = 1
    history_order: str | None = None
    history_start: str | None = None
    normalizer: Any = None
    action_scale: Any = None
    action_offset: Any = None
    action_clip: tuple[Any, Any] | None = None
    credit: str | None = None
    license: str | None = None


@dataclass(frozen=True)
class SingleOption:
    """What `Options.option` returns."""

    options: Any
    name: str
