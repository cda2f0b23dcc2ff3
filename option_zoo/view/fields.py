"""The parts of an observation that the page draws or prints."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from option_zoo.base import Array
from option_zoo.base.errors import printable
from option_zoo.planning.roles import columns_of
from option_zoo.runtime.spec.spaces import ObservationSpec

MOST_RUNS, MOST_VALUES = 40, 16  # That are printed.


class Places(NamedTuple):
    """Columns of the flat observation. There are none where it holds no such point."""

    position: list[int]
    goal: list[int]

    @classmethod
    def of(cls, spec: ObservationSpec) -> Self:
        position = columns_of(spec, "achieved_goal", 2, 3) or columns_of(spec, "position", 2, 3)
        return cls(position, columns_of(spec, "desired_goal", 2, 3))


def points(rows: Array) -> list[list[float]]:
    """The finite ones as x, y and z, if they are points in a plane or in space."""
    if rows.shape[1] not in (2, 3):
        return []
    rows = rows[np.isfinite(rows).all(1)].astype(float)
    return np.hstack([rows, np.zeros((len(rows), 3 - rows.shape[1]))]).round(3).tolist()


def as_text(obs: Array, runs: Mapping[str, range]) -> list[tuple[str, str]]:
    """Each run's name and its values."""
    rows = []
    for name, run in list(runs.items())[:MOST_RUNS]:
        values = obs[run.start : run.stop]
        text = " ".join(f"{x:z.2f}" for x in values[:MOST_VALUES].tolist())
        if len(values) > MOST_VALUES:
            one_hot = np.count_nonzero(values) == 1 == values.sum()
            text = f"number {values.argmax()} of {len(values)}" if one_hot else f"{text} …"
        rows.append((printable(name), text))
    return rows
