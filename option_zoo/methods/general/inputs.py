"""Choosing what the method reads, from the observations that it has seen."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError, Schema
from option_zoo.methods.general.windows import rarely_paid
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import HEADING, KEYS
from option_zoo.runtime.geometry import MOST_PICKED, Geometry, Vector
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.parts import AnyNetwork
from option_zoo.runtime.spec.spaces import Entry, Field

SHORT = 4  # Options that read no longer entry than this are taken to have no body.
LONGEST_LIST = 18  # An entry of up to so many values may be a list of vectors.
MOST_PAIRED, MOST_VECTORS = 8, 60


class Inputs(NamedTuple):
    feature: Geometry
    fields: dict[str, Field]
    of_body: Array  # Flags for the feature's `values`.


class Withheld(Schema):
    """The network that a stored state belongs to, where the policy itself has another."""

    entries: tuple[Entry, ...]
    fields: dict[str, Field]
    network: AnyNetwork


def encoded(layout: Architecture, fields: dict[str, Field]) -> Array:
    """A `Withheld` as the bytes of its JSON, since a state holds only numbers."""
    record = Withheld(entries=layout.observation.entries, fields=fields, network=layout.high_level)
    return np.frombuffer(record.model_dump_json().encode(), np.uint8).copy()


def decoded(numbers: Array) -> Withheld:
    return Withheld.model_validate_json(numbers.astype(np.uint8).tobytes())


def choose_inputs(
    layout: Architecture, episodes: Episodes, hold: int, only: Sequence[str]
) -> Inputs:
    """All of the task's values, and those of the body that change slowly, such as its velocity.

    `only` names the fields to choose among, if not all.
    """
    spec = layout.observation
    seen = episodes.observations[:, : spec.size].astype(np.float64)
    groups = {name: spec.fields[name] for name in only} or spec.groups()
    spec = spec.replace(fields=spec.fields | groups)
    read = {spec.fields[name].key for name in layout.option_fields}
    sizes = {entry.key: entry.size for entry in spec.entries}
    own, slow = spec.columns(*layout.option_fields), _slow(seen, episodes.time, hold)
    flags: Any = np.isin(seen, (0, 1)).all(0)
    kept, body, large = {}, {}, any(sizes[key] > SHORT for key in read)
    for name, field in groups.items():
        columns = np.array(spec.columns(name))
        # Beside a large body, short entries such as a gyro belong to it too. A place does not.
        place_like = field.key in KEYS or (sizes[field.key] < SHORT and slow[columns].all())
        gait = np.isin(columns, own).any() and large and not place_like
        unread_tail = field.key in read and field.size > LONGEST_LIST
        one_hot = flags[columns].all() and (seen[:, columns].sum(1) == 1).all()
        body[name] = bool(gait or unread_tail) and not (only or one_hot)
        if len(columns := columns[slow[columns]] if body[name] else columns):
            kept[name] = columns
    if not kept:  # Nothing but a body, in which all is quick.
        kept = {name: np.array(spec.columns(name)) for name in layout.option_fields}
    order = spec.columns(*kept)
    x, place = seen[:, order], {column: i for i, column in enumerate(order)}
    places = {name: [place[column] for column in columns] for name, columns in kept.items()}
    if sum(map(len, places.values())) > MOST_PICKED:
        raise OptionZooError(
            f"The method 'general' reads {MOST_PICKED:,} values at most, and this observation has "
            f"{spec.size:,}. Pass fields= to say which matter."
        )
    heading = next(
        (p for n, p in places.items() if n.split("/")[-1] == HEADING and len(p) <= 2), []
    )
    whole, listed = [], []
    for name, at in places.items():
        gait = body.get(name, True) and name in layout.option_fields
        if gait or at == heading or flags[kept[name]].all() or np.ptp(kept[name]) >= len(at):
            continue
        if len(at) in (2, 3):
            whole.append(at)
        elif len(at) <= LONGEST_LIST:
            listed += [(chunk, groups[name].key in read or name in KEYS) for chunk in _chunks(at)]
    paired = (whole + [chunk for chunk, positions in listed if positions])[:MOST_PAIRED]
    pairs = [(a, b) for a, b in combinations(paired, 2) if len(a) == len(b)]
    vectors = []
    for of, minus in [(at, []) for at in whole + [chunk for chunk, _ in listed]] + pairs:
        values = x[:, of] - (x[:, minus] if minus else 0)
        if values.std(0).any():
            scale = 0.25 * np.sqrt(np.square(values).sum(1).mean())
            vectors.append(Vector(of=of, minus=minus, scale=scale))
    vectors = _landmarks(x, whole, episodes.rewards) + vectors
    feature = Geometry(
        fields=tuple(kept),
        values=[i for at in places.values() for i in at],
        vectors=vectors[:MOST_VECTORS],
        heading=heading,
    )
    of_body = np.repeat([body.get(name, False) for name in kept], list(map(len, kept.values())))
    return Inputs(feature, {name: spec.fields[name] for name in kept}, of_body)


def _landmarks(x: Array, vectors: Sequence[list[int]], rewards: Array) -> list[Vector]:
    """Where a rare reward was paid, for each vector by which that was a small place."""
    paid, found = rarely_paid(rewards), []
    for at in vectors if paid.any() else ():
        near, spread = (np.sqrt(each.var(0).sum()) for each in (x[paid][:, at], x[:, at]))
        if near < 0.25 * spread:
            found.append(Vector(of=at, point=x[paid][:, at].mean(0).tolist(), scale=0.25 * spread))
    return found


def _slow(seen: Array, time: Array, hold: int) -> Array:
    """The columns that vary, and whose autocorrelation stays above a half during a hold."""
    lags = [lag for lag in range(1, hold + 1) if lag <= time.max()]
    jumps = [np.square(seen[lag:] - seen[:-lag])[time[lag:] >= lag].mean(0) for lag in lags]
    return np.max([0 * seen[0], *jumps], 0) < seen.var(0) * (np.ptp(seen, axis=0) > 0)


def _chunks(places: list[int]) -> list[list[int]]:
    """Each way to read them as a list of vectors."""
    sizes = (size for size in (2, 3) if len(places) % size == 0)
    return [places[i : i + size] for size in sizes for i in range(0, len(places), size)]
