"""The rows of a log that cannot be used, and the breaks in it, by what the log itself states."""

from collections import Counter

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.header import FLAGS, Names
from option_zoo.logs.tables import Table
from option_zoo.logs.timeline import filled, gaps_before
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT

_PIECE = 10_000  # Rows, which fit in a cache.


class Damage:
    """Flags for each row. No value is judged by how unusual it is.

    A `bad` row is dropped. `unreadable` are the bad ones that are not merely out of range.
    No step leads into a row that is `cut` from the one before. A `fault` is not a step, and nor is
    a `final` row, which holds only the observation after an episode's last step.
    `dropped` and `breaks` count the causes.
    """

    def __init__(self, table: Table, names: Names, layout: Architecture) -> None:
        self._table = table
        self.dropped: Counter[str] = Counter()
        self.breaks: Counter[str] = Counter()
        self.bad = np.zeros(len(table), bool)
        self.cut = np.zeros(len(table), bool)
        self.fault = table.flag("fault") & ~table.torn
        self._find_episodes(len(names.read))
        self._check_cells(names, layout)
        self.unreadable = self.bad.copy()
        self._check_ranges(names)
        self._find_breaks(names)

    def _find_episodes(self, observed: int) -> None:
        table = self._table
        self.ends, self.terminated = table.ends, table.flag("terminated")
        if "episode" in table.columns:  # A logger may count on before it writes the last row.
            self.ends[:-1] |= (np.diff(filled(table.columns["episode"])) != 0) & ~self.ends[1:]
        self.final = np.zeros(len(table), bool)
        rows = np.flatnonzero(np.isnan(table.values[:, -1]) & ~table.torn & ~self.fault)
        rows = rows[(rows > 0) & (self.ends[rows] | self.ends[rows - 1])]
        blank = np.isnan(table.values[rows])
        rows = rows[blank[:, observed:].all(1) & ~blank[:, :observed].any(1)]
        self.final[rows] = True
        for flags in (self.ends, self.terminated):
            flags[rows] |= flags[rows - 1]
            flags[rows - 1] = False
        self.episode = self.ends.cumsum() - self.ends

    def _drop(self, rows: Array, cause: str) -> None:
        rows = rows & ~self.bad & ~self.fault
        self.bad |= rows
        self.dropped += Counter({cause: int(rows.sum())})

    def _check_cells(self, names: Names, layout: Architecture) -> None:
        table, steps = self._table, ~self.final
        self._drop(table.torn, "with more or fewer cells than the header")
        finite = np.isfinite(table.values)
        for place in np.flatnonzero(~finite.all(0)):
            cause = f"in which {names.needed[place]} is not a finite number"
            self._drop(steps & ~finite[:, place], cause)
        if "reward" in table.columns:
            paid = abs(table.columns["reward"]) <= LARGEST_FLOAT
            self._drop(steps & ~paid, "in which reward is not a finite number")
        for name in (name for name in FLAGS[:4] if name in table.columns):
            flags = table.columns[name]
            self._drop((flags != 0) & (flags != 1), f"in which {name} is not 0 or 1")
        known = np.isin(table.values[:, -1], range(layout.count))
        self._drop(steps & ~known, f"in which option is not 0 to {layout.count - 1}")
        impossible = layout.action.impossible(table.values[:, len(names.read) : -1])
        self._drop(steps & impossible, f"in which the action is not one of {layout.action}")

    def _check_ranges(self, names: Names) -> None:
        spans = {name: span for name in names.sensors if (span := names.span(name))}
        impossible = {name: np.zeros_like(self.bad) for name in spans}
        for start in range(0, len(self.bad), _PIECE):
            rows = slice(start, start + _PIECE)
            values = np.asfortranarray(self._table.values[rows])
            for name, span in spans.items():
                impossible[name][rows] = names.sensors[name].impossible(values[:, span])
        for name, rows_outside in impossible.items():
            stated = names.sensors[name].describe()
            self._drop(rows_outside, f"in which {name} is impossible ({stated})")

    def _break(self, rows: Array, cause: str) -> None:
        """One that adds nothing to a dropped row, or to an episode's end, is not counted."""
        rows = rows & ~self.cut & ~np.roll(self.ends, 1)
        rows[0] = False
        self.cut |= rows
        self.breaks += Counter({cause: int((rows & ~self.bad & ~np.roll(self.bad, 1)).sum())})

    def _find_breaks(self, names: Names) -> None:
        table = self._table
        columns = table.columns
        undecided = columns["decided"] == 0 if "decided" in columns else np.zeros_like(self.bad)
        if "time" in columns:
            self._break(gaps_before(columns["time"], self.episode, names.period), "in time")
        else:
            self._break(table.reopened & ~undecided, "where the header is repeated")

        rows = np.flatnonzero(~self.bad & ~self.fault & ~self.final)
        following = np.diff((self.bad | self.cut).cumsum()[rows] + self.episode[rows]) == 0
        changes = rows[1:][following & (np.diff(table.values[rows, -1]) != 0)]
        unexplained = np.zeros_like(self.bad)
        unexplained[changes] = undecided[changes]
        if unexplained.sum() > max(3, len(changes) / 10):
            raise OptionZooError(
                f"In {table.label} the option often changes on rows where decided is 0. Log every "
                "step, and that output of the controller as it is. If the rows are out of order, "
                "or of several robots, log time and episode too."
            )
        self._break(unexplained, "where the option changed with no decision")

    def refuse_a_ruin(self) -> None:
        """Damage to most rows is a mistake in the logging, and not dirt."""
        if self.bad.mean() > 0.5 and len(self.bad) > 3:
            cause, count = self.dropped.most_common(1)[0]
            raise OptionZooError(
                f"Most of {self._table.label} is unusable: it has {count:,} rows {cause}."
            )
