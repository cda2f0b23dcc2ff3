"""Finding the rows of a log that cannot be trusted, and the breaks in its recording."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from option_zoo.base import Array
from option_zoo.logs.header import POSITIONS, Names
from option_zoo.runtime.spec.architecture import Architecture

JUMP = 6  # A position has jumped if it moved so many times as far as in nine steps of ten.
BURST = 10  # A glitch lasts so many rows at most.
LATE = 1.75  # Periods.


class Damage:
    """`bad` rows are to be dropped, and no step may lead into one that is `cut` from the last.

    `causes` counts each kind of damage. Rows with a `fault` are not steps, so they are not judged.
    """

    def __init__(self, columns: Mapping[str, Array], names: Names, layout: Architecture) -> None:
        self._columns, count = columns, len(columns["option"])
        self.causes: Counter[str] = Counter()
        self.bad, self.cut = np.zeros((2, count), bool)
        self.fault, self.terminated, truncated = map(
            self._flag, ("fault", "terminated", "truncated")
        )
        self.ends = self.terminated | truncated
        self.episode = self.ends.cumsum() - self.ends
        self._check_cells(names, layout)
        if "time" in columns:
            self._check_time(columns["time"])
        for name, group in names.groups.items():
            if name in POSITIONS and all(each in columns for each in group):
                self._check_position(name, np.column_stack([columns[each] for each in group]))
        for name in (names.observed[i] for i in names.read):
            self._check_outliers(name, 10, self._sound())
        if "reward" in columns:  # An episode may well end with a prize.
            self._check_outliers("reward", 50, self._sound(~self.ends))
        if "decided" in columns:
            rows = self._sound()
            changed = np.diff(columns["option"][rows]) != 0
            lacking = (changed | (np.diff(self.episode[rows]) > 0)) & (
                columns["decided"][rows[1:]] == 0
            )
            self._break(rows, lacking, "where the option changed with no decision")

    def _flag(self, name: str) -> Array:
        return self._columns.get(name, np.zeros(len(self.bad))) == 1

    def _sound(self, among: Array | bool = True) -> Array:
        return np.flatnonzero(~self.bad & ~self.fault & among)

    def _drop(self, rows: Array, cause: str) -> None:
        before = self.bad.sum()
        self.bad[rows] = True
        self.bad &= ~self.fault
        self.causes[f"in which {cause}"] += int(self.bad.sum() - before)

    def _break(self, rows: Array, flags: Array, cause: str) -> None:
        """`flags` are for the steps between `rows`. One that is known already is not counted."""
        known = np.diff((self.bad | self.cut).cumsum()[rows]) > 0
        self.cut[rows[1:][flags]] = True
        self.causes[f"break {cause}"] += int((flags & ~known).sum())

    def _check_cells(self, names: Names, layout: Architecture) -> None:
        columns = self._columns
        for name in (x for x in (*names.needed, "reward") if x in columns):
            self._drop(~(abs(columns[name]) < 3e38), f"{name} is not a finite number")
        for name in (x for x in ("decided", "fault", "terminated", "truncated") if x in columns):
            self._drop(~np.isin(columns[name], (0, 1)), f"{name} is not 0 or 1")
        self._drop(
            ~np.isin(columns["option"], range(layout.count)),
            f"option is not 0 to {layout.count - 1}",
        )
        actions = np.column_stack([columns[name] for name in names.actions])
        self._drop(layout.action.impossible(actions), f"the action is not one of {layout.action}")
        for name, sensor in names.sensors.items():
            if set(group := names.groups[name]) <= set(names.needed):
                values = np.column_stack([columns[each] for each in group])
                self._drop(sensor.impossible(values), f"{name} is impossible")

    def _check_time(self, time: Array) -> None:
        """Its unit does not matter. A clock that is too coarse to show the period shows nothing."""
        rows = np.flatnonzero(np.isfinite(time))
        gaps, skipped = np.diff(time[rows]), np.diff(rows)
        if len(gaps) and (period := np.median(gaps)) > 0:
            self._drop(rows[1:][gaps == 0], "the time is repeated")
            odd = (gaps < 0) | (gaps > (skipped - 1 + LATE) * period)
            self._break(rows, odd & (np.diff(self.episode[rows]) == 0), "in time")

    def _check_position(self, name: str, places: Array) -> None:
        """A jump that soon comes back is a glitch. Any other shows that rows are missing."""
        rows = self._sound()
        joined = np.diff(self.episode[rows]) == 0
        moves = np.linalg.norm(np.diff(places[rows], axis=0), axis=1) / np.diff(rows)
        if joined.sum() < 20:
            return
        usual, fast = np.quantile(moves[joined], (0.9, 0.96))
        if not usual > fast / JUMP:  # It mostly lies still, like a block, so any move is a jump.
            return
        most = JUMP * usual
        jumps = np.flatnonzero(joined & (moves > most))
        for out, back in pairwise(jumps):
            gap = np.linalg.norm(places[rows[back + 1]] - places[rows[out]])
            if (
                back - out <= BURST
                and gap < most * (back + 1 - out) / 2
                and not self.bad[rows[out]]
            ):
                self._drop(rows[out + 1 : back + 1], f"{name} is a glitch")
        self._break(rows, joined & (moves > most), f"where {name} jumps")

    def _check_outliers(self, name: str, widths: float, rows: Array) -> None:
        """Brief values far outside the usual range, in a column that varies all the time."""
        if len(rows) < 50:
            return
        values = self._columns[name][rows]
        low, high = np.quantile(values[:: 1 + len(rows) // 50_000], (0.02, 0.98))
        if np.count_nonzero(np.diff(values)) > len(rows) / 2:
            margin = max(widths * (high - low), 1.0)
            self._drop(
                rows[(values < low - margin) | (values > high + margin)], f"{name} is a glitch"
            )
