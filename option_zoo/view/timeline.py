"""Steps as the spans that a timeline draws."""

from typing import Any

import numpy as np

from option_zoo.base import Array

RESOLUTION = 2000  # Gaps of less than this share of the timeline would not show.


def timeline(options: Array, start: int, length: int, **marks: Array) -> dict[str, Any]:
    """Of steps that are numbered from `start`. `marks` are flags. An option of −1 is none."""
    gap = length // RESOLUTION
    used = np.unique(options[options >= 0]).tolist()
    return {
        "start": start,
        "length": length,
        "options": {option: _spans(options == option, start, gap) for option in used},
        "marks": {name: _spans(flags, start, gap) for name, flags in marks.items()},
    }


def _spans(flags: Array, start: int, gap: int) -> list[list[int]]:
    """The first step of each stretch and the one after its last, across gaps of up to `gap`."""
    steps = np.flatnonzero(flags) + start
    breaks = np.flatnonzero(np.diff(steps) > gap + 1)
    firsts, lasts = np.append(steps[:1], steps[breaks + 1]), np.append(steps[breaks], steps[-1:])
    return np.column_stack([firsts, lasts + 1]).tolist()
