"""Finding a checkpoint's fields, one by one, in another observation."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.spaces import Entry, Field, entries_of, leaves_of


def usable_entries(space: gym.Space[Any], read: set[str]) -> tuple[tuple[Entry, ...], list[str]]:
    """The entries, and what is left out: images that no network reads, and what is not numbers."""
    leaves = list(leaves_of(space))
    kept = tuple(e for key, e, part in leaves if e and (key in read or not _is_image(part)))
    if not kept:
        return entries_of(space), []
    return kept, [f"{key!r} ({part!s:.60})" for key, entry, part in leaves if entry not in kept]


def _is_image(space: Any) -> bool:
    shape = space.shape or ()
    pixels = len(shape) >= 2 and min(sorted(shape)[-2:]) >= 8
    large = len(shape) > 2 or math.prod(shape) >= 1024
    return pixels and (space.dtype == np.uint8 or large)


def locate_fields(old: Architecture, entries: Sequence[Entry], longer: bool) -> dict[str, Field]:
    """Those that can be found. With `longer`, any entry may have more values at its end."""
    found, by_key = {}, {entry.key: entry for entry in entries}
    for entry in old.observation.entries:
        own = {name: f for name, f in old.observation.fields.items() if f.key == entry.key}
        if not own:
            continue
        # Where the options leave an entry's end unread, like contact forces, any length will do.
        read = max(
            (own[name].stop for name in old.option_fields if name in own), default=entry.size
        )
        if (new := counterpart(entry, entries, read)) is None:
            continue
        if new.shape[1:] == entry.shape and entry.first is None:  # Stacked frames: the newest.
            shift = new.size - entry.size
        elif new.size == entry.size or (
            len(new.shape) == 1 and (read < entry.size or (longer and new.size > entry.size))
        ):
            shift = 0
        else:
            continue
        for name, field in own.items():
            if field.stop <= (
                new.size if longer or new.size == entry.size or shift else min(read, new.size)
            ):
                found[name] = Field(key=new.key, start=field.start + shift, stop=field.stop + shift)
    for name, field in old.observation.fields.items():
        if name not in found and name in by_key and by_key[name].size == field.size:
            found[name] = Field(key=name, stop=field.size)
    return found


def counterpart(entry: Entry, entries: Sequence[Entry], read: int = 0) -> Entry | None:
    """The entry of the same key; or the only one of that name within a Dict; or, since a Tuple's
    parts have no names, its only part of that size. A plain observation is named "observation".
    """
    name = entry.key.split("/")[-1] or "observation"
    for alike in (
        [e for e in entries if e.key == entry.key],
        [e for e in entries if (e.key.split("/")[-1] or "observation") == name],
        [
            e
            for e in entries
            if name == "observation"
            and e.key.split("/")[-1].isdigit()
            and e.size in (entry.size, read)
        ],
    ):
        if len(alike) == 1:
            return alike[0]
    return None
