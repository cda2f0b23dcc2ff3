"""A new high-level policy, from the `fields` and `bounds` that a user gives."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, parse, suggest
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.features import Rbf, Select, grids
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.parts import Chooser
from option_zoo.runtime.spec.spaces import Field, ObservationSpec

Fields = Sequence[str] | Mapping[str, slice | str | tuple[str, slice]]
Bounds = tuple[Any, Any] | Mapping[str, tuple[Any, Any]]

# Points on each axis of a new grid of bumps, by its number of axes. Beyond these, it is linear.
_GRID = {1: 7, 2: 7, 3: 7, 4: 4, 5: 3}


def new_high_level(
    fitted: Architecture,
    old: Architecture,
    chosen: dict[str, Field],
    bounds: Bounds | None,
    ranged: bool,
) -> tuple[Architecture, Array | None]:
    """Also returns the range [2, F] that a linear policy's normaliser should map to ±1.

    Without `ranged` the method will replace the network, so it needs no bounds.
    """
    if not chosen and old.high_level.tabular:
        raise OptionZooError("bounds do not apply: this high-level policy is a table.")
    chosen = chosen or {x: place_of(x, x, fitted.observation) for x in old.high_level.fields}
    observation = parse(
        ObservationSpec,
        {"entries": fitted.observation.entries, "fields": fitted.observation.fields | chosen},
        "fields",
    )
    names = tuple(chosen)
    bumps = next(iter(grids(old.high_level)), None)
    high_level, span = Mlp(inputs=(Select(fields=names),)), None
    if (bumps is not None and ranged) or bounds is not None:
        span = _span(observation, names, bounds, _known_ranges(old, bumps))
        high_level = high_level.replace(normalize=True)
        if bumps is not None and (axes := span.shape[1]) in _GRID:
            grid = bumps.grid if names == bumps.fields else (_GRID[axes],) * axes
            bumps = bumps.replace(
                fields=names, low=span[0].tolist(), high=span[1].tolist(), grid=grid
            )
            high_level, span = Mlp(inputs=(bumps,), bias=False), None
    fresh = fitted.replace(
        observation=observation, high_level=high_level, chooser=without_state(fitted), experience={}
    )
    return fresh, span


def as_mapping(fields: Fields) -> Mapping[str, Any]:
    if isinstance(fields, Mapping):
        return fields
    if not isinstance(fields, Iterable):
        raise OptionZooError(f"fields must be a list of names, or a mapping, not {fields!r}.")
    return {name: name for name in ([fields] if isinstance(fields, str) else fields)}


def typed_place(text: str) -> Any:
    """From KEY, START:STOP or KEY[START:STOP]."""
    run = re.fullmatch(r"(?:(.*?)\s*\[)?\s*(-?\d{1,9})?\s*:\s*(-?\d{1,9})?\s*\]?", text)
    if run is None:
        return text
    part = slice(*(end and int(end) for end in run.groups()[1:]))
    return (run[1], part) if run[1] else part


def place_of(name: str, place: Any, spec: ObservationSpec) -> Field:
    """Where a user says that a field is."""
    sizes = {entry.key: entry.size for entry in spec.entries}
    known = {key: Field(key=key, stop=size) for key, size in sizes.items() if key} | spec.fields
    match place:
        case str() if place in known:
            return known[place]
        case str():
            raise OptionZooError(f"Unknown field {place!r}. {suggest(place, known)}")
        case (slice() as part) | ("observation", slice() as part):
            return _slice(name, "" if "" in sizes else "observation", part, sizes)
        case (str() | int() as key, slice() as part):
            return _slice(name, str(key), part, sizes)
    raise OptionZooError(f"{name!r} must be a slice, a Dict key or (key, slice), not {place!r}.")


def _slice(name: str, key: str, part: slice, sizes: Mapping[str, int]) -> Field:
    if key not in sizes:
        advice = "It is not a Dict, so give a slice." if "" in sizes else suggest(key, sizes)
        raise OptionZooError(f"The observation has no key {key!r}. {advice}")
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


def without_state(old: Architecture) -> Chooser:
    """The chooser for a new high-level policy: the old one, unless it holds what was learned."""
    return Plain() if old.chooser.stored(old) else old.chooser
