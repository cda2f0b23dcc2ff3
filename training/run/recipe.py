"""Recipes: TOML files that say what to train, on which tasks, and how to score it."""

import copy
import math
import os
from collections.abc import Iterator, Mapping
from operator import not_
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    model_validator,
)

from option_zoo.base import OptionZooError, Schema, parse, suggest
from option_zoo.base.paths import user_path
from option_zoo.envs import outside_reach
from option_zoo.rollout.introspection import AnyEnv, spaces_of
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.spec import spaces
from option_zoo.runtime.spec.architecture import MOST_OPTIONS, Architecture
from option_zoo.runtime.spec.config import NAME_PATTERN, Adaptation, EnvRecord
from option_zoo.runtime.spec.parts import AnyNetwork, AnyTermination
from option_zoo.runtime.spec.postures import Posture, RateLimit
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.storage.card import CardText
from option_zoo.storage.folder import CONFIG
from option_zoo.storage.parsing import read_toml

from ..base.family import Family
from ..base.symmetry import Turn
from ..base.trainer import Phase
from .imported import around

RECIPES = Path(__file__).parents[1] / "recipes"

AnyPhase = Annotated[SerializeAsAny[Phase], Phase.kinds.validator]
TaskList = tuple[dict[str, Any], ...]


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(each)) for key, each in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


class Tasks(Schema):
    env: str
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    max_episode_steps: PositiveInt | None = None
    train: TaskList = Field(({},), min_length=1)
    validation: TaskList = ()
    test: TaskList = ()
    default: EnvRecord | None = None

    @model_validator(mode="after")
    def _held_out(self) -> Self:
        seen = set(map(_hashable, self.train + self.validation))
        for task in self.test:
            if _hashable(task) in seen:
                raise ValueError(f"the test task {task} is also a training or validation task")
        return self


class Model(Schema):
    options: int = Field(ge=1, le=MOST_OPTIONS)
    option_names: tuple[str, ...] = ()
    actuator_names: tuple[str, ...] = ()
    fields: dict[str, spaces.Field] = Field(default_factory=dict)
    sub_policy: AnyNetwork
    termination: AnyTermination
    high_level: AnyNetwork
    rate_limits: dict[str, RateLimit] = Field({}, exclude_if=not_)
    blend: bool = False
    symmetry: Turn | None = None
    initial_std: PositiveFloat = 1.0
    initial_termination: float = Field(0.5, gt=0, lt=1)
    initial_lean: NonNegativeFloat = Field(0, exclude_if=not_)

    @model_validator(mode="after")
    def _one_name_each(self) -> Self:
        if self.option_names and len(self.option_names) != self.options:
            raise ValueError(f"option_names must give {self.options} names")
        return self

    def architecture(
        self, env: AnyEnv, postures: Mapping[str, Posture] | None = None
    ) -> Architecture:
        """With no `fields`, each Dict entry is a field, or the whole is one named "observation"."""
        observation, action = spaces_of(env)
        entries = spaces.entries_of(observation)
        whole = {e.key or "observation": spaces.Field(key=e.key, stop=e.size) for e in entries}
        layout = {
            "observation": {"entries": entries, "fields": self.fields or whole},
            "blend": self.blend,
            "postures": postures,
            "rate_limits": self.rate_limits,
            "action": self.sub_policy.driving(action_of(action)),
            "option_names": self.option_names or [f"option_{i}" for i in range(self.options)],
            **{name: getattr(self, name) for name in ("sub_policy", "termination", "high_level")},
        }
        return parse(Architecture, layout, "The recipe's [model]")


class Benchmark(Schema):
    """`groups` names the lists of tasks to score; by default, the training and test tasks."""

    episodes: tuple[NonNegativeInt, ...] = ()
    evaluation_episodes: PositiveInt = 100
    discount: float = Field(1.0, gt=0, le=1)
    deterministic: bool = False
    groups: dict[str, TaskList] = Field(default_factory=dict)
    unit: Literal["episodes", "steps"] = "episodes"
    budgets: dict[str, tuple[NonNegativeInt, ...]] = Field(default_factory=dict)
    compare: bool = False
    envs: int = Field(1, ge=1, le=1000)
    evaluation_kwargs: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _budgets_have_groups(self) -> Self:
        known = {"train", "validation", "test", *self.groups}
        for name in self.budgets.keys() - known:
            raise ValueError(f"budgets names the unknown group {name!r}. {suggest(name, known)}")
        return self


class Recipe(Schema):
    name: str = Field(pattern=NAME_PATTERN)
    version: PositiveInt = 1
    description: str = ""
    seed: NonNegativeInt = 0
    tasks: Tasks
    model: Model | None = None
    sensors: dict[str, Sensor] = Field({}, exclude_if=not_)
    postures: dict[str, Posture] | None = Field(None, exclude_if=lambda postures: postures is None)
    adaptation: Adaptation = Adaptation()
    phases: tuple[AnyPhase, ...] = Field(min_length=1)
    benchmark: Benchmark = Benchmark()
    card: CardText = CardText()

    @model_validator(mode="after")
    def _phases_fit(self) -> Self:
        count = len(self.tasks.train)
        if not all(phase.trains_options for phase in self.phases):
            if self.model is not None or len(self.phases) > 1:
                raise ValueError("ppo and rl2 have no options: give them one phase and no [model]")
        elif self.model is None:
            raise ValueError("model: Field required")
        for index, phase in enumerate(self.phases):
            if max(phase.tasks, default=0) >= count:
                raise ValueError(f"phases.{index}.tasks counts from 0 among {count} training tasks")
            if phase.comes_last and index + 1 < len(self.phases):
                raise ValueError(f"phases.{index}: {phase.kind} must be the last phase")
        return self

    def family(self, folder: Path, allow_import: bool) -> Family:
        """`folder` holds the recipe. If it is a checkpoint's, it may have come from anyone."""
        tasks = self.tasks
        keywords = [tasks.env_kwargs, tasks.train, tasks.validation, tasks.test]
        keywords += [*self.benchmark.groups.values(), *(each.env_kwargs for each in self.phases)]
        keywords.append(self.benchmark.evaluation_kwargs)
        reach = outside_reach(tasks.env, keywords)
        if reach and (folder / CONFIG).exists() and not allow_import:
            raise OptionZooError(
                f"This checkpoint's recipe would {reach}. If you trust it, pass --allow-import "
                "(allow_import=True)."
            )
        return Family(self.tasks.env, self.tasks.env_kwargs, folder)

    def to_toml(self) -> bytes:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True)).encode()


def _bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}


def find_recipe(source: str | os.PathLike[str]) -> Path:
    """A file, or the name of a bundled recipe."""
    bundled = _bundled()
    if isinstance(source, str) and source in bundled:
        return bundled[source]
    path = user_path(source)
    if not path.is_file():
        raise OptionZooError(
            f"{str(source)!r} is neither a file nor a bundled recipe. {suggest(path.stem, bundled)}"
        )
    return path


def read_recipe(
    path: Path, overrides: Mapping[str, Any] | None = None, start: Architecture | None = None
) -> Recipe:
    """`overrides` replace values by dotted key, as in {"phases.0.updates": 10}.

    `start` is that of the checkpoint from which training starts, if there is one.
    """
    data = read_toml(path)
    if isinstance(name := data.get("tasks"), str):
        if name not in (bundled := _bundled()):
            raise OptionZooError(
                f"The tasks of {path} must be a table, or the name of a bundled recipe. "
                f"{suggest(name, bundled)}"
            )
        data["tasks"] = read_recipe(bundled[name]).tasks.model_dump(mode="json", exclude_none=True)
    for key, value in (overrides or {}).items():
        _override(data, key, copy.deepcopy(value))  # A later key may reach inside it.
    if start is not None and start.sub_policy.frozen:
        data["model"] = around(start, data.get("model", {}))
    recipe = parse(Recipe, data, f"The recipe {path}")
    for key, value in _leaves(recipe.model_dump(exclude_none=True)):
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            raise OptionZooError(
                f"The recipe {path} cannot be used. {key[1:]} is {value}, which a checkpoint "
                "cannot store. Give a finite number, or leave it out."
            )
    return recipe


def _leaves(data: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict | list | tuple):
        for name, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(value, f"{key}.{name}")
    else:
        yield key, data


def _override(data: Any, key: str, value: Any) -> None:
    *parents, last = (int(part) if part.isdigit() else part for part in key.split("."))
    try:
        for part in parents:
            data = data.setdefault(part, {}) if isinstance(data, dict) else data[part]
        data[last] = value
    except (IndexError, TypeError):
        raise OptionZooError(
            f"Cannot set {key!r}: the recipe has no such place. Lists count from 0, as in "
            "phases.0.updates=10."
        ) from None
