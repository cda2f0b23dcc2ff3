"""`config.json`: all there is to know about a checkpoint or a saved policy, bar its weights."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from option_zoo.base import Schema
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.skills import SkillModel

FORMAT_VERSION = 5  # Every folder is written in this one. All the earlier ones are read.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"


class Adaptation(Schema):
    """What `adapt` does by default. The method itself checks `settings`.

    `others` has the settings with which other methods run, when they are asked for by name.
    """

    method: str = "natural_gradient"
    episodes: NonNegativeInt = 60
    settings: dict[str, Any] = Field(default_factory=dict)
    others: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _read_hindsight(cls, data: Any) -> Any:
        """Formats 2 to 4 may name the method "hindsight", whose work "general" does."""
        if not isinstance(data, dict) or not isinstance(others := data.get("others", {}), dict):
            return data
        others = {name: each for name, each in others.items() if name != "hindsight"}
        if data.get("method") == "hindsight":
            data = data | {"method": "general", "settings": others.pop("general", {})}
        return data | {"others": others}


class PhaseRecord(Schema):
    kind: str
    steps: NonNegativeInt
    seconds: float


class SourceRecord(Schema):
    """Where an imported option came from. `reads` says what each slice of its input is."""

    option: str
    origin: str
    sha256: str | None = None
    credit: str | None = None
    license: str | None = None
    reads: tuple[str, ...] = ()


class Provenance(Schema):
    """How the options were trained."""

    algorithm: str
    env: str
    seed: NonNegativeInt
    steps: NonNegativeInt
    phases: tuple[PhaseRecord, ...] = ()
    initialised_from: str | None = None
    commit: str | None = None
    libraries: dict[str, str] = Field(default_factory=dict)
    sources: tuple[SourceRecord, ...] = ()

    @property
    def license(self) -> str | None:
        """That of its sources, if all of them state one."""
        names = [each.license for each in self.sources]
        return " and ".join(dict.fromkeys(filter(None, names))) if names and all(names) else None


class EnvRecord(Schema):
    """Arguments for `make_env`, which commands use when they are given none.

    `wrappers` are those that set its task. Some may have been added after it was made.
    """

    id: str
    kwargs: dict[str, Any] = Field(default_factory=dict)
    wrappers: tuple[str, ...] = ()


class HistoryRow(Schema):
    """Totals after one update, and how its batch's finished episodes went.

    `policy_return` is that of the policy itself, where a method that explores paused to measure it.
    """

    episodes: NonNegativeInt
    steps: NonNegativeInt
    surplus_steps: NonNegativeInt
    mean_return: float | None
    success_rate: float | None = None
    policy_return: float | None = Field(None, exclude_if=lambda value: value is None)


class Config(Schema):
    format_version: int = FORMAT_VERSION
    kind: Literal["options", "policy"] = "options"
    name: str = Field(pattern=NAME_PATTERN)
    version: PositiveInt
    description: str = ""
    architecture: Architecture
    robot: Robot
    sensors: dict[str, Sensor] = Field(default_factory=dict)  # By field.
    skills: SkillModel | None = None
    env: EnvRecord | None = None
    adaptation: Adaptation
    provenance: Provenance
    weights_sha256: str = ""
    # For a policy: the weights that it started from, and its updates since.
    checkpoint_sha256: str | None = None
    history: tuple[HistoryRow, ...] = ()
    # The rows of each log that it has learned from, by a hash of them.
    logs: dict[str, PositiveInt] = Field(default_factory=dict)
    # That of the last update, where it is not the checkpoint's own.
    method: str | None = None

    @field_validator("method")
    @classmethod
    def _read_hindsight(cls, name: str | None) -> str | None:
        return "general" if name == "hindsight" else name

    @model_validator(mode="after")
    def _one_name_an_actuator(self) -> Self:
        count, names = self.architecture.action.width, self.robot.actuators
        if not len(set(names)) == len(names) == count:
            raise ValueError(f"the actions need {count} different actuator names, not {names}")
        return self

    @model_validator(mode="after")
    def _skills_fit(self) -> Self:
        if self.skills and len(self.skills.moves) != self.architecture.count:
            raise ValueError("the skill model needs a row for each option")
        return self
