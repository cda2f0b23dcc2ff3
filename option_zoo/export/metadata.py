"""What a controller file says about itself: enough to wire it up without reading our code."""

import json
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from option_zoo.base import Array, Schema, parse
from option_zoo.hardware.contract import CONTRACT_VERSION, PLAIN_TEXT, decode
from option_zoo.runtime.spec.config import EnvRecord
from option_zoo.runtime.spec.parts import AnyHead
from option_zoo.runtime.spec.postures import Posture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Scan, Sensor
from option_zoo.runtime.spec.spaces import ObservationSpec

USUAL_PERIOD = 0.02  # Seconds, for speeds in a controller whose period is not known.


class Slot(Sensor):
    """A run of the `obs` input. It begins at `source` in the environment's flat observation."""

    name: str
    offset: NonNegativeInt
    size: PositiveInt
    read: bool
    source: NonNegativeInt


class Actuator(Schema):
    """One value of the `action` output: `offset + scale ×` the environment's action `source`."""

    name: str
    low: float | None
    high: float | None
    scale: float
    offset: float
    neutral: float
    max_change: float | None
    on_fault: float | Literal["hold"]
    source: NonNegativeInt
    # The gains of the position servo whose target it is, if it is one.
    kp: float | None = None
    kd: float | None = None
    # The most that a servo's target moves in a step during a fault.
    gentle_change: float | None = None


class Command(Schema):
    """An option reads its command from `field`, and is for this range. None is not known."""

    field: str
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]


class Simulation(Schema):
    """What `option-zoo evaluate` needs to drive an environment with the file."""

    observation: ObservationSpec
    action: AnyHead
    robot: Robot
    env: EnvRecord | None


class Metadata(Schema):
    contract_version: int = CONTRACT_VERSION
    checkpoint: str
    checkpoint_version: PositiveInt
    checkpoint_sha256: str
    policy_id: str
    log_id: str = ""  # For a log's column `policy`. It names the options too.
    control_period: float | None
    fields: tuple[Slot, ...]
    actuators: tuple[Actuator, ...]
    option_names: tuple[str, ...]
    postures: dict[str, Posture] = {}  # noqa: RUF012
    commands: dict[str, Command] = {}  # noqa: RUF012
    scan: Scan | None = None
    state_size: PositiveInt
    option_mask: bool
    noise: Literal["none", "options", "all"]
    uniform_noise: NonNegativeInt
    normal_noise: NonNegativeInt
    wrappers: tuple[str, ...]
    log_columns: tuple[str, ...]
    user: dict[str, Any]
    simulation: Simulation

    @property
    def source_columns(self) -> list[int]:
        """For each value of `obs`, its place in the environment's flat observation."""
        return [slot.source + i for slot in self.fields for i in range(slot.size)]

    @property
    def eases(self) -> bool:
        """Whether outputs move gently into and out of a fault."""
        return any(each.gentle_change for each in self.actuators)

    def per_actuator(self, name: str, missing: float = np.nan) -> Array:
        values = (getattr(actuator, name) for actuator in self.actuators)
        return np.array([missing if value in (None, "hold") else value for value in values])

    def to_properties(self) -> dict[str, str]:
        """One ONNX metadata entry a key. Text is plain, and everything else is JSON."""
        data = self.model_dump(mode="json")
        return {
            key: value if key in PLAIN_TEXT else json.dumps(value) for key, value in data.items()
        }

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], source: str) -> "Metadata":
        data = decode(properties, cls.model_fields, source)
        return parse(cls, data, f"The metadata of {source}")
