"""The TOML file that describes skills to `option-zoo import`."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt, field_validator

from option_zoo.base import Schema, parse
from option_zoo.base.paths import user_path
from option_zoo.importers.skill import LAST_OUTPUT, Skill
from option_zoo.rollout.fields import typed_place
from option_zoo.runtime.spec.postures import Posture
from option_zoo.storage.parsing import read_toml

Numbers = float | tuple[float, ...]


class Normalizer(Schema):
    mean: Numbers
    std: Numbers


class Described(Schema):
    """`Skill`'s arguments. An input is "KEY", "0:3", "KEY[0:3]", "LAST_OUTPUT" or constants."""

    source: str
    inputs: tuple[str | Numbers, ...] | None = None
    history: PositiveInt = 1
    normalizer: Normalizer | None = None
    action_scale: Numbers = 1
    action_offset: Numbers = 0
    credit: str | None = None
    license: str | None = None


class Description(Schema):
    """A skill may be only its file's name. `shared` has the keys that all the skills have alike."""

    name: str | None = None
    description: str = ""
    env: str | None = None
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    duration: PositiveInt | None = None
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
            "source": path.parent / user_path(each.source.replace("\\", "/")),
            "inputs": None if each.inputs is None else list(map(_input, each.inputs)),
            "normalizer": each.normalizer and (each.normalizer.mean, each.normalizer.std),
        }
        skills[name] = Skill(**dict(each) | own)
    return description, skills


def _input(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return LAST_OUTPUT if given.strip().upper() == LAST_OUTPUT.name else typed_place(given.strip())
