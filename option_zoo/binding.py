"""Fitting a model to an environment's spaces, or saying why it does not fit."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from option_zoo.arrays import Array
from option_zoo.errors import OptionZooError, suggest, warn
from option_zoo.model.config import Architecture, Mlp, Rbf, Select, Table
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.spaces import BoxAction, Entry, Field, ObservationSpec, action_of, entries_of
from option_zoo.robot import AnyEnv, describe_robot, differences, spaces_of
from option_zoo.schema import parse
from option_zoo.storage.config import Config, EnvRecord
from option_zoo.storage.folder import read_config
from option_zoo.storage.zoo import bundled, locate

Fields = Sequence[str] | Mapping[str, slice | str | tuple[str, slice]]
Bounds = tuple[Any, Any] | Mapping[str, tuple[Any, Any]]

# Points on each axis of a new grid of bumps, by its number of axes. Beyond these, it is linear.
_GRID = {1: 7, 2: 7, 3: 7, 4: 4, 5: 3}


def bind(
    config: Config,
    model: OptionsModel,
    env: AnyEnv,
    fields: Fields | None = None,
    bounds: Bounds | None = None,
) -> tuple[Config, OptionsModel]:
    """The same options on `env`'s spaces. New `fields` or `bounds` reset the high-level policy."""
    old = config.architecture
    architecture = fit(config.name, old, env, keep_high_level=fields is None)
    state, span = dict(model.state_dict()), None
    if fields is not None or bounds is not None:
        architecture, span = _new_high_level(architecture, old, fields, bounds)
    bound = OptionsModel(architecture).requires_grad_(False)
    if (architecture.high_level, architecture.graph) != (
        old.high_level,
        old.graph,
    ) or span is not None:
        state = bound.state_dict() | model.option_tensors()
    state = {name: state[name] for name in bound.state_dict()}
    if span is not None:
        low, high = torch.tensor(span, dtype=torch.float32)
        state |= {"high_level.mean": (low + high) / 2, "high_level.std": (high - low) / 2}
    bound.load_state_dict(state)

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
        for other in bundled():
            with suppress(OptionZooError):
                _fit(read_config(locate(other)).architecture, *spaces, True)
                fitting.append(repr(other))
        advice = f"Try {' or '.join(fitting)}." if fitting else "No checkpoint in the zoo fits it."
        raise OptionZooError(f"{name} does not fit this environment: {error} {advice}") from None


def _fit(old: Architecture, observations: Any, actions: Any, keep_high_level: bool) -> Architecture:
    action, entries = action_of(actions), {each.key: each for each in entries_of(observations)}
    problems = []
    if (action.kind, action.size) != (old.action.kind, old.action.size) or (
        isinstance(action, BoxAction)
        and isinstance(old.action, BoxAction)
        and (action.bounded() != old.action.bounded()).any()
    ):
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
        graph=old.graph if keep_high_level else None,
        experience=old.experience if keep_high_level else {},
    )


def _misfit(expected: Entry, found: Entry | None, keys: list[str]) -> str:
    if found is None:
        present = "no Dict" if keys == [""] else f"only the keys {keys}"
        return f"expected {expected.label} with {expected.size} values, found {present}"
    return f"expected {found.label} to have {expected.size} values, found {found.size}"


def _new_high_level(
    fitted: Architecture, old: Architecture, fields: Fields | None, bounds: Bounds | None
) -> tuple[Architecture, Array | None]:
    """Also returns the range [2, F] that a linear policy's normaliser should map to ±1."""
    if fields is None and isinstance(old.high_level, Table):
        raise OptionZooError("bounds do not apply: this high-level policy is a table.")
    chosen = _chosen_fields(fitted, old.high_level.fields if fields is None else fields)
    observation = parse(
        ObservationSpec,
        {"entries": fitted.observation.entries, "fields": fitted.observation.fields | chosen},
        "fields",
    )
    names = tuple(chosen)
    bumps = next((each for each in old.high_level.inputs if isinstance(each, Rbf)), None)
    high_level, span = Mlp(inputs=(Select(fields=names),)), None
    if bumps is not None or bounds is not None:
        span = _span(observation, names, bounds, _known_ranges(old, bumps))
        high_level = high_level.replace(normalize=True)
        if bumps is not None and (axes := span.shape[1]) in _GRID:
            grid = bumps.grid if names == bumps.fields else (_GRID[axes],) * axes
            bumps = bumps.replace(
                fields=names, low=span[0].tolist(), high=span[1].tolist(), grid=grid
            )
            high_level, span = Mlp(inputs=(bumps,), bias=False), None
    fresh = fitted.replace(
        observation=observation, high_level=high_level, graph=None, experience={}
    )
    return fresh, span


def _chosen_fields(fitted: Architecture, fields: Fields) -> dict[str, Field]:
    sizes = {entry.key: entry.size for entry in fitted.observation.entries}
    known = {key: Field(key=key, stop=size) for key, size in sizes.items() if key}
    known |= fitted.observation.fields
    if not isinstance(fields, Mapping):
        fields = {name: name for name in ([fields] if isinstance(fields, str) else fields)}
    chosen = {}
    for name, place in fields.items():
        match place:
            case str() if place in known:
                chosen[name] = known[place]
            case str():
                raise OptionZooError(f"Unknown field {place!r}. {suggest(place, known)}")
            case slice():
                chosen[name] = _slice(name, "" if "" in sizes else "observation", place, sizes)
            case (str() as key, slice() as part):
                chosen[name] = _slice(name, key, part, sizes)
            case _:
                raise OptionZooError(
                    f"{name!r} must be a slice, a Dict key or (key, slice), not {place!r}."
                )
        if name in fitted.option_fields and chosen[name] != known[name]:
            raise OptionZooError(f"The options read {name!r} as it is. Give yours another name.")
    if not chosen:
        raise OptionZooError("fields must name at least one field.")
    return chosen


def _slice(name: str, key: str, part: slice, sizes: Mapping[str, int]) -> Field:
    if key not in sizes:
        raise OptionZooError(f"The observation has no key {key!r}. {suggest(key, sizes)}")
    start, stop, stride = part.indices(sizes[key])
    if stride != 1 or start >= stop or (part.stop or 0) > sizes[key]:
        raise OptionZooError(
            f"The field {name!r} must be a run within {sizes[key]} values: {part}."
        )
    return Field(key=key, start=start, stop=stop)


def _known_ranges(old: Architecture, bumps: Rbf | None) -> dict[str, Any]:
    if bumps is None:
        return {}
    ends = np.cumsum([old.observation.fields[name].size for name in bumps.fields])
    parts = np.split(np.array([bumps.low, bumps.high]), ends[:-1], axis=1)
    return dict(zip(bumps.fields, parts, strict=True))


def _span(
    observation: ObservationSpec, names: Sequence[str], bounds: Bounds | None, known: dict[str, Any]
) -> Array:
    """The low and high of every value of these fields, [2, F]."""
    if bounds is not None and not isinstance(bounds, Mapping):
        return _pair(bounds, len(observation.columns(*names)), "bounds")
    for name in (bounds or {}).keys() - set(names):
        raise OptionZooError(
            f"The high-level policy does not read {name!r}. {suggest(name, names)}"
        )
    ranges = {**known, **(bounds or {})}
    for name in set(names) - ranges.keys():
        raise OptionZooError(
            f"The range of {name!r} is unknown. Pass bounds={{{name!r}: (low, high)}}."
        )
    pairs = [_pair(ranges[n], observation.fields[n].size, f"bounds[{n!r}]") for n in names]
    return np.concatenate(pairs, axis=1)


def _pair(pair: Any, size: int, label: str) -> Array:
    with suppress(TypeError, ValueError):
        low, high = span = np.array([np.broadcast_to(end, size) for end in pair], float)
        if np.isfinite(span).all() and (low < high).all():
            return span
    raise OptionZooError(
        f"{label} must be (low, high), each {size} finite values or one, with low below high; "
        f"got {pair!r}."
    )
