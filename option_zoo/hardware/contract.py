"""The part of a controller's metadata that a robot needs, read with no library.

`export/metadata.py` defines every key.
"""

import dataclasses
import json
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from option_zoo.base import OptionZooError

CONTRACT_VERSION = 1
PLAIN_TEXT = ("checkpoint", "checkpoint_sha256", "policy_id", "log_id", "noise")

T = TypeVar("T")


def decode(properties: Mapping[str, str], keys: Container[str], source: str) -> dict[str, Any]:
    """The values of those keys. Other tools may have added entries of their own."""
    if "contract_version" not in properties:
        raise OptionZooError(f"{source} is an ONNX file, but not an option-zoo controller.")
    try:
        newer = json.loads(properties["contract_version"]) > CONTRACT_VERSION
        data = {
            key: value if key in PLAIN_TEXT else json.loads(value)
            for key, value in properties.items()
            if key in keys
        }
    except (ValueError, TypeError) as error:
        raise OptionZooError(f"The metadata of {source} is damaged: {error}.") from None
    if newer:
        raise OptionZooError(f"{source} follows a newer contract. Upgrade option-zoo.")
    return data


@dataclass(frozen=True)
class Field:
    name: str
    size: int
    read: bool
    elements: list[str] = dataclasses.field(default_factory=list)
    units: str | list[str] = ""


@dataclass(frozen=True)
class Actuator:
    name: str
    low: float | None
    high: float | None
    scale: float
    offset: float
    neutral: float
    kp: float | None = None
    kd: float | None = None


@dataclass(frozen=True)
class Posture:
    options: list[str]
    tilt: list[float] | None = None
    last_resort: bool = False


@dataclass(frozen=True)
class Command:
    field: str
    low: list[float | None]
    high: list[float | None]


@dataclass(frozen=True)
class Scan:
    rays: list[float]
    length: float
    clearance: float


@dataclass(frozen=True)
class Contract:
    policy_id: str
    control_period: float | None
    fields: list[Field]
    actuators: list[Actuator]
    option_names: list[str]
    postures: dict[str, Posture]
    commands: dict[str, Command]
    state_size: int
    option_mask: bool
    noise: str
    uniform_noise: int
    normal_noise: int
    wrappers: list[str]
    log_columns: list[str]
    mass: float | None
    joints: list[str]  # The environment's actuators, unless its joints are in another order.
    log_id: str = ""
    scan: Scan | None = None

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], source: str) -> "Contract":
        data = decode(properties, {*_keys(cls), "simulation"}, source)
        try:
            robot = data["simulation"]["robot"]
            driven = robot.get("driven") or []
            alike = [x for x in robot.get("joints") or driven if x in driven] == driven
            data["mass"], data["joints"] = robot.get("mass"), robot["actuators"] if alike else []
            data["fields"] = [_make(Field, each) for each in data["fields"]]
            data["actuators"] = [_make(Actuator, each) for each in data["actuators"]]
            for key, kind in (("postures", Posture), ("commands", Command)):
                data[key] = {name: _make(kind, each) for name, each in data.get(key, {}).items()}
            data["scan"] = data.get("scan") and _make(Scan, data["scan"])
            return _make(cls, data)
        except (AttributeError, KeyError, TypeError) as error:
            raise OptionZooError(f"The metadata of {source} is damaged: {error}.") from None

    def reads(self, name: str) -> bool:
        return any(each.read and each.name == name for each in self.fields)


def _keys(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]


def _make(kind: type[T], data: Mapping[str, Any]) -> T:
    return kind(**{key: data[key] for key in _keys(kind) if key in data})
