"""The TOML file that describes skills to `option-zoo import`."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt, field_validator

from option_zoo.base import Schema, parse
from option_zoo.base.paths import user_path
from option_zoo.importers.skill import LAST_OUTPUT, Clock, Input, Marker, Skill
from option_zoo.rollout.fields import typed_place
from option_zoo.runtime.spec.postures import Posture
from option_zoo.storage.parsing import read_toml

Numbers = float | tuple[float, ...]


class Normalizer(Schema):
    mean: Numbers
    std: Numbers


class TypedClock(Schema):
    clock: float


Plain = str | Numbers | TypedClock
Ends = tuple[Numbers, Numbers]


class TypedInput(Schema):
    """`Input`'s arguments."""

    value: Plain
    scale: Numbers = 1
    offset: Numbers = 0
    clip: Ends | None = None
    history: PositiveInt | None = None
    indices: tuple[int, ...] | None = None


class Described(Schema):
    """`Skill`'s arguments.

    An input is "KEY", "0:3", "KEY[0:3]", constants, a word such as "GRAVITY", `{ clock = 0.8 }`, or
    a table of `Input`'s arguments.
    """

    source: str
    description: str | None = None
    inputs: tuple[Plain | TypedInput, ...] | None = None
    command: str | Numbers | None = None
    command_ranges: tuple[tuple[float, float], ...] | None = None
    joints: tuple[str, ...] | None = None
    history: PositiveInt = 1
    history_order: str | None = None
    history_start: str | None = None
    normalizer: Normalizer | None = None
    action_scale: Numbers | None = None
    action_offset: Numbers | None = None
    action_clip: Ends | None = None
    credit: str | None = None
    license: str | None = None

    @field_validator("inputs", mode="before")
    @classmethod
    def _tables_first(cls, inputs: Any) -> Any:
        """So that a mistake in a table is named, and not every kind of input that it is not."""
        return [_table(each) for each in inputs] if isinstance(inputs, list) else inputs


def _table(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return (TypedClock if "clock" in given else TypedInput).model_validate(given)


class Description(Schema):
    """A skill may be only its file's name. `shared` has the keys that all the skills have alike."""

    name: str | None = None
    description: str = ""
    env: str | None = None
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    duration: PositiveInt | None = None
    control_period: float | None = None
    postures: dict[str, Posture] | None = None
    shared: dict[str, Any] = Field(default_factory=dict)
    skills: dict[str, Described] = Field(min_length=1)

    @field_validator("skills", mode="before")
    @classmethod
    def _with_shared(cls, skills: Any, info: Any) -> Any:
        if not isinstance(skills, dict):
            return skills
        shared = info.data.get("shared", {})
        return {
            k: shared | (v if isinstance(v, dict) else {"source": v}) for k, v in skills.items()
        }


def read_description(path: Path) -> tuple[Description, dict[str, Skill]]:
    """Files are found beside it."""
    description, skills = parse(Description, read_toml(path), str(path)), {}
    for name, each in description.skills.items():
        own: dict[str, Any] = {
            "source": _beside(path, each.source),
            "description": each.description and _beside(path, each.description),
            "command": typed_place(each.command) if isinstance(each.command, str) else each.command,
            "inputs": None if each.inputs is None else list(map(_input, each.inputs)),
            "normalizer": each.normalizer and (each.normalizer.mean, each.normalizer.std),
        }
        skills[name] = Skill(**dict(each) | own)
    return description, skills


def _beside(path: Path, name: str) -> Path:
    return path.parent / user_path(name.replace("\\", "/"))


def _input(given: Any) -> Any:
    match given:
        case TypedInput():
            return Input(**dict(given) | {"value": _input(given.value)})
        case TypedClock():
            return Clock(given.clock)
        case str() if given.strip().upper() == LAST_OUTPUT.name:
            return LAST_OUTPUT
        case str():  # Only in capitals, since "gravity" and "command" are usual keys.
            return Marker.__members__.get(given.strip()) or typed_place(given.strip())
    return given
