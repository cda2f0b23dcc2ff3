"""What a log's times say: the order of its rows, which are doubled, and where some are missing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.header import Names
from option_zoo.logs.tables import Table

CATCH_UP = 8  # A late row is no gap if the clock is back in step within so many rows.
MOST_BREAKS = 0.02  # Of the rows. A log with more, and whose time goes back, is out of order.


def filled(values: Array) -> Array:
    """With the last finite value in place of any other, or at the start the first."""
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    return values[np.maximum.accumulate(np.where(known, np.arange(len(values)), known.argmax()))]


def in_order(table: Table, names: Names) -> Table:
    """Its rows as they happened, each once."""
    if "time" in table.columns and np.isnan(table.columns["time"]).all():
        del table.columns["time"]
    order = _order(table, names)
    if (np.diff(order) != 1).any():
        table = table.take(order)
    if "time" not in table.columns:
        return table
    tied = np.flatnonzero(np.diff(table.columns["time"]) == 0)
    doubled = tied[_alike(table, tied, tied + 1)]
    # On a clock that gives different steps one time, two like rows may be two steps.
    fine = len(tied) - len(doubled) < len(table) / 20 and len(tied) < 0.9 * (len(table) - 1)
    if fine and len(doubled):
        table = table.take(np.delete(np.arange(len(table)), doubled + 1))
    _check_rate(table, names)
    return table


def _alike(table: Table, these: Array, those: Array) -> Array:
    values = table.values
    alike = ((values[these] == values[those]) | np.isnan(values[these] + values[those])).all(1)
    for column in table.columns.values():
        alike &= column[these] == column[those]
    return alike


def _order(table: Table, names: Names) -> Array:
    """Sorting alone would shuffle together the runs of a clock that starts again."""
    rows = np.arange(len(table))
    number = filled(table.columns.get("episode", np.zeros(len(table))))
    if np.count_nonzero(np.diff(number)) > len(table) / 2:  # They were logged side by side.
        rows = number.argsort(kind="stable")
    if "time" not in table.columns:
        return rows
    written = min(_Order(table, rows), _Order(table, rows[::-1]), key=lambda each: each.setbacks)
    if not (written.gaps < 0).any():
        return written.rows

    def sorted_within(spans: Array) -> _Order:
        return _Order(table, written.rows[np.lexsort((written.time, spans))])

    orders = [sorted_within(np.zeros(len(rows))), sorted_within(number[written.rows])]
    if written.setbacks and not (each := sorted_within(written.episode)).breaks(names):
        orders.append(each)
    orders = [each for each in orders if each.settles_ties(written)]
    period = written.period
    if written.setbacks > np.count_nonzero(written.gaps) / 4:  # They were shuffled.
        orders = [each for each in orders if each.is_one_run(names)]
        period = orders[0].period if orders else period
    best, copies = written, written.setbacks > 0  # A logger may write its last rows again.
    for each in orders:
        if each.unsteadiness(period, copies) < best.unsteadiness(period, copies) - 0.5:
            best = each

    # A clock that mostly stands still cannot show what is out of place.
    coarse = np.mean(best.gaps == 0) > 0.5
    recurring = np.count_nonzero(np.diff(number[best.rows])) >= len(np.unique(number))
    broken = written.setbacks and best.breaks(names) > max(3, MOST_BREAKS * len(rows))
    if broken or (coarse and (best.setbacks or recurring)):
        raise OptionZooError(
            f"The rows of {table.label} are out of order, and their times repeat or overlap, so "
            "they cannot be sorted. Keep the order in which they were logged, or log a time that "
            "rises at every row."
        )
    return best.rows


class _Order:
    """How the clock runs if a table's `rows` happened in this order.

    `setbacks` counts the times that it goes back within an episode.
    """

    def __init__(self, table: Table, rows: Array) -> None:
        self._table, self.rows = table, rows
        self.time = filled(table.columns["time"])[rows]
        self.gaps = np.diff(self.time)
        ends = table.ends[rows][:-1]
        if "episode" in table.columns:
            ends |= np.diff(filled(table.columns["episode"])[rows]) != 0
        self.episode = np.append(0, ends.cumsum())
        self.setbacks = int(np.sum((self.gaps < 0) & ~ends))

    @property
    def period(self) -> float:
        return float(np.median(self.gaps[self.gaps > 0])) if (self.gaps > 0).any() else 1.0

    def unsteadiness(self, period: float, copies: bool) -> float:
        """About how many steps are not one period long, apart from any `copies` of a row."""
        gaps = self.gaps[(self.gaps != 0) | (np.diff(self.episode) > 0)] if copies else self.gaps
        return float(abs(gaps / period - 1).clip(max=1).sum())

    def breaks(self, names: Names) -> int:
        return int(gaps_before(self.time, self.episode, names.period).sum())

    def settles_ties(self, written: "_Order") -> bool:
        """Whether the rows that share a time are copies, or were neighbours as `written`."""
        table, rows = self._table, self.rows
        timed = np.flatnonzero(np.isfinite(table.columns["time"][rows]))
        tied = timed[1:][(np.diff(self.time[timed]) == 0) & (np.diff(self.episode[timed]) == 0)]
        place = written.rows.argsort()
        apart = place[rows[tied]] - place[rows[tied - 1]] != 1
        return not (apart & ~_alike(table, rows[tied], rows[tied - 1])).any()

    def is_one_run(self, names: Names) -> bool:
        """Whether every sound row has a time, and these are a control period apart or more."""
        if (np.isnan(self._table.columns["time"]) & ~self._table.torn).any():
            return False
        return not names.period or _in_seconds(self.period, names.period) > 0.7 * names.period


def _in_seconds(gap: float, period: float) -> float:
    """In whichever of s, ms, µs and ns brings it nearest to the period."""
    return gap / 1000 ** np.round(np.log(gap / period) / np.log(1000))


def _check_rate(table: Table, names: Names) -> None:
    gaps = np.diff(table.columns["time"])
    if not names.period or not (gaps > 0).any() or (gap := np.median(gaps[gaps > 0])) == 1:
        return
    rows_a_step = names.period / _in_seconds(gap, names.period)
    if rows_a_step < 1.5:
        return
    changes = np.flatnonzero(np.diff(table.values[:, len(names.read) :], axis=0).any(1))
    if len(changes) > 10 and abs(np.median(np.diff(changes)) / rows_a_step - 1) < 0.25:
        raise OptionZooError(
            f"{table.label} has {rows_a_step:.3g} rows in each control period of {names.period:g} "
            "s, which repeat one action. Log one row for each call of the controller."
        )


def gaps_before(time: Array, episode: Array, control_period: float | None) -> Array:
    """The rows [N] before which the clock goes back, or runs on for longer than a step.

    Its unit does not matter, and nor do its jitter and its resolution.
    """
    found = np.zeros(len(time), bool)
    rows = np.flatnonzero(np.isfinite(time))
    steps = np.diff(rows)
    gaps = np.diff(time[rows]) / steps
    within = np.diff(episode[rows]) == 0
    found[rows[1:]] = within & (gaps < 0)
    judged = within & (gaps >= 0)
    if not len(ticks := gaps[judged & (gaps > 0)]):
        return found
    longest, middle = np.quantile(ticks, (0.95, 0.5), method="lower")
    steady = np.mean(abs(gaps[judged] / middle - 1) < 0.02) > 0.5
    if (
        steady
        and control_period
        and abs(_in_seconds(middle, control_period) / control_period - 1) < 0.01
    ):
        longest = middle  # However many long steps there are, the clock did not make them.
    period = gaps[judged & (gaps <= 1.5 * longest)].mean()
    lag = np.concatenate([[0], np.cumsum(np.where(judged, gaps - period, 0) * steps)])
    late = np.flatnonzero(judged & (gaps * steps > (steps - 1) * period + longest + 0.6 * period))
    windows = sliding_window_view(np.pad(lag, CATCH_UP - 1, "edge"), CATCH_UP)
    lasting = windows[late + CATCH_UP].min(1) - windows[late].max(1) > 0.5 * period
    found[rows[late[lasting] + 1]] = True
    return found


def continues(before: Table, after: Table) -> bool:
    """Whether a logger went on to a new file in mid-episode."""
    if "time" not in before.columns or before.ends[-1] or len(before) < 2:
        return False
    if (before.columns.keys(), before.others.keys()) != (after.columns.keys(), after.others.keys()):
        return False
    time = filled(before.columns["time"][-100:])
    usual = np.quantile(np.diff(time), 0.99, method="lower")
    return bool(0 <= after.columns["time"][0] - time[-1] <= 2 * usual)
