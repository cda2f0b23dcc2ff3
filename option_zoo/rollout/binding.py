"""Fitting a model to an environment's spaces, or saying why it does not fit."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from option_zoo.base import OptionZooError, parse, warn
from option_zoo.rollout.fields import (
    Bounds,
    Fields,
    as_mapping,
    new_high_level,
    place_of,
    without_state,
)
from option_zoo.rollout.fitting import Accepted, Trained, fit
from option_zoo.rollout.introspection import AnyEnv, origin_of, spaces_of, task_wrappers
from option_zoo.rollout.locating import counterpart, locate_fields, usable_entries
from option_zoo.rollout.robots import examine
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.hierarchy import Hierarchy, prefixed
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import Config, EnvRecord
from option_zoo.runtime.spec.parts import Head
from option_zoo.runtime.spec.robot import Robot, same_body
from option_zoo.runtime.spec.spaces import Field, ObservationSpec
from option_zoo.storage.zoo import bundled_configs, postures_of, robot_of, sensors_of


class Bound(NamedTuple):
    """`chosen` are the fields that the user named for the high-level policy. `lacking` are those of
    the old one that the environment does not offer: it is then replaced by a uniform choice.
    """

    config: Config
    hierarchy: Hierarchy
    chosen: tuple[str, ...]
    lacking: tuple[str, ...]


def bind(
    config: Config,
    hierarchy: Hierarchy,
    env: AnyEnv,
    fields: Fields | None = None,
    bounds: Bounds | None = None,
    *,
    options_only: bool = False,
    ranged: bool = True,
    accepted: Accepted | None = None,
) -> Bound:
    """The same options on `env`'s spaces. New `fields` or `bounds` reset the high-level policy.

    With `options_only`, the environment need not offer what the high-level policy reads.
    """
    old, tensors = config.architecture, hierarchy.tensors
    observations, actions = spaces_of(env)
    trained, postures = robot_of(config), postures_of(config)
    found = examine(env)
    needed = old.option_fields if options_only else old.read_fields
    needed += tuple(name for each in postures.values() for name in each.fields)
    try:
        spec, chosen, left_out = _observed(
            old, observations, {} if fields is None else as_mapping(fields), fields is not None
        )
        _check_fit(old, spec, space := action_of(actions), needed)
        if fields is None and not same_body(trained, found.robot):
            _check_lengths(old, spec)
    except _Misfit as error:
        raise OptionZooError(
            f"{config.name} does not fit this environment: {error} {_others(env, found.robot)}"
        ) from None
    elements = {name: sensor.elements for name, sensor in sensors_of(config).items()}
    before = Trained(config.name, trained, old.observation, old.action, old.option_fields, elements)
    robot, spec, action = fit(before, found, spec, space, accepted or Accepted())
    # A field that is named where it already is keeps its joints' order.
    chosen = {k: _in_order(field, spec.fields.get(k)) for k, field in chosen.items()}
    lacking = () if chosen else tuple(x for x in old.high_level.fields if x not in spec.fields)
    fitted: dict[str, Any] = {"observation": spec, "action": action, "postures": postures}
    if chosen or lacking:
        uniform = Mlp(inputs=old.sub_policy.inputs[:1])
        fitted |= {"high_level": uniform, "chooser": without_state(old), "experience": {}}
    architecture, span = old.replace(**fitted), None
    if chosen or bounds is not None:
        architecture, span = new_high_level(architecture, old, chosen, bounds, ranged)
    if lacking or (architecture.high_level, architecture.chooser) != (old.high_level, old.chooser):
        tensors = hierarchy.option_tensors()
    if span is not None:
        low, high = span.astype(np.float32)
        scales = {"mean": (low + high) / 2, "std": (high - low) / 2}
        tensors = hierarchy.option_tensors() | prefixed("high_level", scales)

    if left_out and spec.entries != old.observation.entries:
        warn(f"The policy reads no images or text, so it leaves out {', '.join(left_out)}.")
    config = config.replace(architecture=architecture, robot=robot, env=record_of(env))
    return Bound(config, Hierarchy.new(architecture, tensors), tuple(chosen), lacking)


def _in_order(field: Field, known: Field | None) -> Field:
    return known if known is not None and known.replace(order=()) == field else field


class _Misfit(OptionZooError):
    pass


def _observed(
    old: Architecture, space: Any, given: Mapping[str, Any], named: bool
) -> tuple[ObservationSpec, dict[str, Field], list[str]]:
    """The observation with the old fields in it, the user's own fields, and what is left out."""
    if named and not given:
        raise OptionZooError("fields must name at least one field.")
    entries, left_out = usable_entries(
        space, {old.observation.fields[x].key for x in old.read_fields}
    )
    # A user who names fields knows the layout, and may have added values at the end.
    spec = parse(
        ObservationSpec,
        {"entries": entries, "fields": locate_fields(old, entries, named)},
        "The observation",
    )
    moved: dict[str, Field] = {}
    chosen = {}
    for name, place in given.items():
        field, own = place_of(name, place, spec), old.observation.fields.get(name)
        whole = {
            k: f for k, f in old.observation.fields.items() if (f.key or "observation") == name
        }
        if own is None and whole and not whole.keys() & spec.fields:  # Where a whole entry is.
            moved |= {
                k: Field(key=field.key, start=field.start + f.start, stop=field.start + f.stop)
                for k, f in whole.items()
                if f.stop <= field.size
            }
        elif (
            own is None
            or field == spec.fields.get(name)
            or (name not in old.option_fields and name in spec.fields)
        ):
            chosen[name] = field
        elif field.size == own.size:
            moved[name] = field
        elif name in old.option_fields:
            raise OptionZooError(
                f"The options read {own.size} values as {name!r}, not {field.size}. If yours is "
                "something else, give it another name."
            )
        else:
            chosen[name] = field
    if moved:  # Then naming the checkpoint's other fields too only says where they are.
        moved |= {
            name: chosen.pop(name)
            for name in list(chosen)
            if name in old.observation.fields
            and chosen[name].size == old.observation.fields[name].size
        }
    return spec.replace(fields=spec.fields | moved), chosen, left_out


def _check_fit(
    old: Architecture, spec: ObservationSpec, action: Head, needed: Sequence[str]
) -> None:
    drivable = old.sub_policy.driving(action).stands_for(old.action.own)
    problems = [] if drivable else [f"expected the actions {old.action}, found {action}"]
    absent = {name: old.observation.fields[name] for name in needed if name not in spec.fields}
    keys = [entry.key for entry in spec.entries]
    for entry in (e for e in old.observation.entries if e.key in {f.key for f in absent.values()}):
        if (found := counterpart(entry, spec.entries)) is not None:
            problems.append(
                f"expected {found.label} to have {entry.size} values, found {found.size}"
            )
        else:
            present = "no Dict" if keys == [""] else f"only the keys {keys}"
            problems.append(f"expected {entry.label} with {entry.size} values, found {present}")
    advice = ""
    if absent and not absent.keys() & old.option_fields:
        advice = " Only the high-level policy reads that, so adapt to this environment first."
    elif absent and drivable:
        (name, field), *_ = absent.items()
        place = f"slice({field.start}, {field.stop})"
        example = (
            place if keys == [""] else f"({max(spec.entries, key=lambda e: e.size).key!r}, {place})"
        )
        advice = (
            f" If it holds {', '.join(absent)}, say where, as in fields={{{name!r}: {example}}}."
        )
    if problems:
        raise _Misfit(f"{'; '.join(problems)}.{advice}")


def _check_lengths(old: Architecture, spec: ObservationSpec) -> None:
    """Another length may be the same body with fewer sensors, but not if the body differs too."""
    before, now = ({entry.key: entry for entry in x.entries} for x in (old.observation, spec))
    for name in old.option_fields:
        was, found = before[old.observation.fields[name].key], now[spec.fields[name].key]
        if found.size != was.size and found.shape[1:] != was.shape:
            raise _Misfit(
                f"expected {found.label} to have {was.size} values, found {found.size}, and the "
                "robot's mass is far off too. If the values are there, say where with fields=."
            )


def _others(env: AnyEnv, robot: Robot) -> str:
    """Advice on the checkpoints in the zoo whose options do fit."""
    fitting, (observations, actions) = [], spaces_of(env)
    for name, config in bundled_configs().items():
        with suppress(OptionZooError):
            layout = config.architecture
            spec = _observed(layout, observations, {}, False)[0]
            _check_fit(layout, spec, action_of(actions), layout.option_fields)
            if not same_body(config.robot, robot):
                _check_lengths(layout, spec)
            fitting.append(repr(name))
    train = "No checkpoint in the zoo fits it as it is: `option-zoo recipe` starts you on your own."
    return f"Try {' or '.join(fitting)}." if fitting else train


def record_of(env: AnyEnv) -> EnvRecord | None:
    """How the environment was made, if plain data can say so. Learning never sees this."""
    if not isinstance(env, gym.Env) or (origin := origin_of(env)) is None:
        return None
    kwargs = {key: value for key, value in origin[1].items() if key != "render_mode"}
    with suppress(TypeError, ValueError, AttributeError):
        text = json.dumps(kwargs, allow_nan=False, default=_as_json)
        return EnvRecord(id=origin[0], kwargs=json.loads(text), wrappers=task_wrappers(env))
    return None


def _as_json(value: Any) -> Any:
    """Of paths, and of NumPy's arrays and numbers."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()
