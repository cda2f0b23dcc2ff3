"""Gymnasium spaces as plain data, and fields: named slices of an observation."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import groupby
from operator import attrgetter, getitem
from typing import Annotated, Any, Self

import gymnasium as gym
import numpy as np
from pydantic import Field as Tagged
from pydantic import NonNegativeInt, PositiveInt, model_validator

from option_zoo.base import Array, OptionZooError, Schema

MOST_VALUES = 1_000_000
MOST_FIELDS = 1_000

LARGEST_FLOAT = float(np.finfo(np.float32).max)
Float32 = Annotated[float, Tagged(ge=-LARGEST_FLOAT, le=LARGEST_FLOAT)]
Int32 = Annotated[int, Tagged(ge=-(2**31), lt=2**31)]


class Field(Schema):
    """Values `start` to `stop` of the Dict entry `key`, or of the observation if `key` is "".

    Networks read them in `order`, counting from `start`, where the joints are listed otherwise.
    """

    key: str = ""
    start: NonNegativeInt = 0
    stop: PositiveInt
    order: tuple[NonNegativeInt, ...] = ()

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        count = len(self.order)
        if count and (count != self.size or sorted(self.order) != list(range(count))):
            raise ValueError(f"order must give each of the field's {self.size} places once")
        return self

    @property
    def size(self) -> int:
        return self.stop - self.start


class Entry(Schema):
    """A Box of this shape or, if `first` is set, a Discrete that is read as one-hot.

    `path` leads to one that lies in a Tuple or a nested Dict. Its key is the path with slashes.
    """

    key: str = ""
    shape: tuple[PositiveInt, ...] = Tagged(max_length=32)
    first: Int32 | None = None
    path: tuple[int | str, ...] = Tagged((), max_length=32)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def label(self) -> str:
        return f"observation[{self.key!r}]" if self.key else "the observation"

    def flatten(self, observation: Any) -> Array:
        """This entry's values, float32, with any batch axes kept."""
        try:
            path = self.path or ((self.key,) if self.key else ())
            values = np.asarray(reduce(getitem, path, observation), np.float32)
        except (KeyError, IndexError, TypeError, ValueError):
            raise OptionZooError(
                f"Expected {self.label} to be {self.size} numbers; got {observation!r:.80}."
            ) from None
        if self.first is not None:
            hot = values[..., None] == np.arange(self.first, self.first + self.size)
            if not hot.any(-1).all():
                last = self.first + self.size - 1
                raise OptionZooError(f"Expected {self.label} in {self.first}..{last}: {values}.")
            return hot.astype(np.float32)
        batch_axes = values.ndim - len(self.shape)
        if values.shape[batch_axes:] != self.shape:
            raise OptionZooError(
                f"Expected {self.label} to have shape {self.shape}, not {values.shape}."
            )
        return values if len(self.shape) == 1 else values.reshape(*values.shape[:batch_axes], -1)


class ObservationSpec(Schema):
    """The entries of an observation, in the order in which they are flattened, and its fields."""

    entries: tuple[Entry, ...] = Tagged(min_length=1, max_length=MOST_FIELDS)
    fields: dict[str, Field] = Tagged(max_length=MOST_FIELDS)

    @model_validator(mode="after")
    def _fields_fit(self) -> Self:
        sizes = {entry.key: entry.size for entry in self.entries}
        if len(sizes) < len(self.entries) or self.size > MOST_VALUES:
            raise ValueError(f"entries need different keys, and {MOST_VALUES:,} values at most")
        for name, field in self.fields.items():
            if field.key not in sizes:
                raise ValueError(f"field {name!r} reads {field.key!r}, not one of {list(sizes)}")
            if not field.start < field.stop <= sizes[field.key]:
                raise ValueError(
                    f"field {name!r} reads values {field.start} to {field.stop} "
                    f"of {sizes[field.key]}"
                )
        return self

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)

    def offset(self, key: str) -> int:
        """Where an entry begins in the flat observation."""
        keys = [entry.key for entry in self.entries]
        return sum(entry.size for entry in self.entries[: keys.index(key)])

    def columns(self, *names: str) -> list[int]:
        """Where the values of these fields lie in the flat observation."""
        runs = [(self.offset(self.fields[name].key), self.fields[name]) for name in names]
        return [offset + f.start + i for offset, f in runs for i in f.order or range(f.size)]

    def count(self, *names: str) -> int:
        """How many values these fields hold."""
        return sum(self.fields[name].size for name in names)

    def partition(self) -> dict[str, range]:
        """The flat observation cut into named runs: by field, and by entry where there is none."""
        owners = []
        for entry in self.entries:
            stacked = len(entry.shape) > 1 and entry.key in self.fields  # The field is the newest.
            owners += [(entry.key or "observation") + "_earlier" * stacked] * entry.size
        for name in reversed(self.fields):  # Where fields overlap, the first one keeps the values.
            for column in self.columns(name):
                owners[column] = name
        runs, start = {}, 0
        for name, group in groupby(owners):
            run = range(start, start + len(list(group)))
            whole = name not in self.fields or list(run) == sorted(self.columns(name))
            runs[name if whole and name not in runs else f"{name}_from_{start}"] = run
            start = run.stop
        return runs

    def groups(self) -> dict[str, Field]:
        """The whole observation as fields: those that it has, and new ones for what they leave."""
        groups = {}
        for name, run in self.partition().items():
            entry = next(e for e in reversed(self.entries) if self.offset(e.key) <= run.start)
            start = run.start - self.offset(entry.key)
            groups[name] = Field(key=entry.key, start=start, stop=start + len(run))
        return groups

    def describe(self, column: int) -> str:
        """Name a column of the flat observation by its field."""
        for name in self.fields:
            if column in self.columns(name):
                return f"field {name!r} (value {column - min(self.columns(name))})"
        entry = next(e for e in reversed(self.entries) if self.offset(e.key) <= column)
        return f"{entry.label} (value {column - self.offset(entry.key)})"

    def flatten(self, observation: Any) -> Array:
        """One observation as [D], or a batch as [N, D]."""
        if len(self.entries) == 1:
            return self.entries[0].flatten(observation)
        return np.concatenate([entry.flatten(observation) for entry in self.entries], axis=-1)

    def row_reader(self) -> Callable[[Any], Array]:
        """f(one observation): a new array [1, D], in few calls where all is as it should be."""
        keys = [entry.key for entry in self.entries]
        shapes = [
            entry.shape if entry.first is None and not entry.path else None
            for entry in self.entries
        ]

        shape_of = attrgetter("shape")

        def read(observation: Any) -> Array:
            try:
                parts = tuple(map(observation.__getitem__, keys)) if keys[0] else (observation,)
                if list(map(shape_of, parts)) == shapes:
                    return np.concatenate(parts, None, dtype=np.float32)[None]
            except (LookupError, TypeError, AttributeError):
                pass  # `flatten` converts it, or says what is wrong.
            return self.flatten(observation)[None].copy()

        return read


def leaves_of(
    space: gym.Space[Any], path: tuple[Any, ...] = ()
) -> Iterator[tuple[str, Entry | None, Any]]:
    """Each part of a space that has no parts: its key, its entry if it can be one, and itself."""
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        parts = (
            space.spaces.items() if isinstance(space.spaces, Mapping) else enumerate(space.spaces)
        )
        for key, part in parts:
            yield from leaves_of(part, (*path, key))
        return
    key, entry = "/".join(map(str, path)), None
    place: Any = {"key": key, "path": () if path == (key,) else path}
    if isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary) and 0 not in space.shape:
        entry = Entry(shape=space.shape, **place)
    elif isinstance(space, gym.spaces.Discrete):
        entry = Entry(shape=(int(space.n),), first=int(space.start), **place)
    yield key, entry, space


def entries_of(space: gym.Space[Any]) -> tuple[Entry, ...]:
    entries = []
    for _, entry, part in leaves_of(space):
        if entry is None:
            raise OptionZooError(
                "Observations must be a Box, a Discrete, a MultiBinary, or Dicts and Tuples of "
                f"those, not {part}. Wrap the environment in gymnasium.wrappers.FlattenObservation."
            )
        entries.append(entry)
    return tuple(entries)
