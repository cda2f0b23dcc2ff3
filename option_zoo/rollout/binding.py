"""Fitting a model to an environment's spaces, or saying why it does not fit."""

import json
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.base import OptionZooError, warn
from option_zoo.envs.introspection import AnyEnv, describe_robot, spaces_of
from option_zoo.rollout.fields import Bounds, Fields, new_high_level, without_state
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.hierarchy import Hierarchy, prefixed
from option_zoo.spec.architecture import Architecture
from option_zoo.spec.config import Config, EnvRecord
from option_zoo.spec.robot import differences
from option_zoo.spec.spaces import Entry, Field, ObservationSpec, entries_of
from option_zoo.storage.zoo import bundled_configs


def bind(
    config: Config,
    hierarchy: Hierarchy,
    env: AnyEnv,
    fields: Fields | None = None,
    bounds: Bounds | None = None,
) -> tuple[Config, Hierarchy]:
    """The same options on `env`'s spaces. New `fields` or `bounds` reset the high-level policy."""
    old = config.architecture
    architecture = fit(config.name, old, env, keep_high_level=fields is None)
    tensors = hierarchy.tensors
    if fields is not None or bounds is not None:
        architecture, span = new_high_level(architecture, old, fields, bounds)
        if (architecture.high_level, architecture.chooser) != (old.high_level, old.chooser):
            tensors = hierarchy.option_tensors()
        if span is not None:
            low, high = span.astype(np.float32)
            scales = {"mean": (low + high) / 2, "std": (high - low) / 2}
            tensors = hierarchy.option_tensors() | prefixed("high_level", scales)
    bound = Hierarchy.new(architecture, tensors)

    robot = describe_robot(env).filled_from(config.robot)
    notes = differences(config.robot, robot)
    if architecture.action != old.action:
        notes.append(f"its actions are {architecture.action}, not {old.action}, so ours are mapped")
    if notes:
        warn(f"This may not be the robot that {config.name} was made for: {'; '.join(notes)}.")
    return config.replace(architecture=architecture, robot=robot, env=_record(env)), bound


def _record(env: AnyEnv) -> EnvRecord | None:
    """How the environment was made, if plain data can say so. Learning never sees this."""
    spec = env.unwrapped.spec
    if spec is not None and isinstance(env, gym.Env):
        with suppress(TypeError, ValueError):
            kwargs = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
            return EnvRecord(id=spec.id, kwargs=json.loads(json.dumps(kwargs, allow_nan=False)))
    return None


def fit(name: str, old: Architecture, env: AnyEnv, keep_high_level: bool = True) -> Architecture:
    """`old` on the spaces of `env`. The error names a checkpoint that fits, if the zoo has one."""
    spaces = spaces_of(env)
    try:
        return _fit(old, *spaces, keep_high_level)
    except OptionZooError as error:
        fitting = []
        for other, config in bundled_configs().items():
            with suppress(OptionZooError):
                _fit(config.architecture, *spaces, True)
                fitting.append(repr(other))
        advice = f"Try {' or '.join(fitting)}." if fitting else "No checkpoint in the zoo fits it."
        raise OptionZooError(f"{name} does not fit this environment: {error} {advice}") from None


def _fit(old: Architecture, observations: Any, actions: Any, keep_high_level: bool) -> Architecture:
    action, entries = action_of(actions), {each.key: each for each in entries_of(observations)}
    problems = []
    if not action.stands_for(old.action):
        problems.append(f"expected the actions {old.action}, found {action}")
    needed = old.read_fields if keep_high_level else old.option_fields
    fields: dict[str, Field] = {}
    for entry in old.observation.entries:
        # A plain observation and a Dict's "observation" entry stand for each other.
        alias = {"": "observation", "observation": ""}.get(entry.key, entry.key)
        found = entries.get(entry.key) or entries.get(alias)
        own = {name: f for name, f in old.observation.fields.items() if f.key == entry.key}
        # A user who names fields knows the layout, and may have added values at the end.
        if found and (
            found.size == entry.size or (found.size > entry.size and not keep_high_level)
        ):
            fields |= {name: field.replace(key=found.key) for name, field in own.items()}
        elif own.keys() & needed:
            problems.append(_misfit(entry, found, list(entries)))
    if problems:
        raise OptionZooError("; ".join(problems) + ".")
    return old.replace(
        observation=ObservationSpec(entries=tuple(entries.values()), fields=fields),
        action=action,
        high_level=old.high_level if keep_high_level else old.sub_policy,  # To be replaced.
        chooser=old.chooser if keep_high_level else without_state(old),
        experience=old.experience if keep_high_level else {},
    )


def _misfit(expected: Entry, found: Entry | None, keys: list[str]) -> str:
    if found is None:
        present = "no Dict" if keys == [""] else f"only the keys {keys}"
        return f"expected {expected.label} with {expected.size} values, found {present}"
    return f"expected {found.label} to have {expected.size} values, found {found.size}"
