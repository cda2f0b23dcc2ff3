"""The fields of an observation that hold a robot's pose and its goal."""

from typing import NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.goals import HEADING, KEYS
from option_zoo.runtime.spec.spaces import Field, ObservationSpec


class Roles(NamedTuple):
    """The name of the field in each role, or None where nothing plays it."""

    position: str
    heading: str | None
    goal: str | None
    goal_heading: str | None


def with_roles(spec: ObservationSpec) -> tuple[ObservationSpec, Roles]:
    """The observation, with a field for each entry that plays a role."""
    fields = dict(spec.fields)

    def find(*names: str, sizes: tuple[int, ...]) -> str | None:
        for name in names:
            if (field := fields.get(name) or whole_entry(spec, name)) is None:
                continue
            if field.size not in sizes:
                wanted = " or ".join(map(str, sizes))
                raise OptionZooError(
                    f"A skill model is for a robot on a floor, so {name!r} must have {wanted} "
                    f"values, not {field.size}."
                )
            fields[name] = field
            return name
        return None

    if (position := find(KEYS[0], "position", sizes=(2,))) is None:
        known = [*fields, *(entry.key for entry in spec.entries if entry.key not in fields)]
        raise OptionZooError(
            f"The robot's x and y must be observed as {KEYS[0]!r} or 'position', but there is only "
            f"{', '.join(filter(None, known)) or 'an array with no names'}."
        )
    heading, goal = find(HEADING, sizes=(1, 2)), find(KEYS[1], sizes=(2,))
    roles = Roles(position, heading, goal, find("desired_heading", sizes=(1, 2)))
    return spec.replace(fields=fields), roles


def whole_entry(spec: ObservationSpec, key: str) -> Field | None:
    sizes = {entry.key: entry.size for entry in spec.entries if entry.first is None}
    return Field(key=key, stop=sizes[key]) if key in sizes else None


def columns_of(spec: ObservationSpec, name: str, *sizes: int) -> list[int]:
    """Those of a field or an entry, in the environment's order, if it has one of these sizes."""
    field = spec.fields.get(name) or whole_entry(spec, name)
    if field is None or field.size not in sizes:
        return []
    return [spec.offset(field.key) + i for i in range(field.start, field.stop)]


def as_angles(values: Array) -> Array:
    """[N], from headings that are angles [N, 1], or cosines and sines [N, 2]."""
    return values[:, 0] if values.shape[1] == 1 else np.arctan2(values[:, 1], values[:, 0])


def as_heading(angles: Array, size: int) -> Array:
    """The inverse of `as_angles`."""
    parts = [np.angle(np.exp(1j * angles))] if size == 1 else [np.cos(angles), np.sin(angles)]
    return np.column_stack(parts)
