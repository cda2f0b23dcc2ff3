"""Which of a bag's commands begin a step of the controller."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.bags.series import Series, nearest, usual_gap
from option_zoo.logs.header import Names

PAUSE = 1.5  # Periods.


class Clock(NamedTuple):
    """The first command of each step."""

    commands: Series
    period: float

    def against(self, series: Series) -> tuple[Array, Array]:
        """The times of its messages and of the steps, on one clock."""
        return series.on_clock_of(self.commands, self.period), self.commands.times

    @property
    def pauses(self) -> Array:
        """The steps after which the commands stop."""
        return np.diff(self.commands.times, append=np.inf) > PAUSE * self.period

    def has(self, series: Series, after: float, within: float) -> Array:
        """The steps that have one of its messages about so many periods after their command."""
        times, steps = self.against(series.in_order())
        due = steps + after * self.period
        return abs(times[nearest(times, due)] - due) < within * self.period


def clock_of(series: Mapping[str, Series], names: Names, label: str) -> Clock:
    """A command that repeats the one before is a new step only once a period has passed."""
    commands = series[names.actions[0]].in_order()
    commands = commands.at(commands.changes | (np.diff(commands.times, prepend=-np.inf) > 0))
    if len(commands) < 2:
        return Clock(commands, names.period or 1.0)
    gap = usual_gap(commands.times)
    period = max(names.period or 0, _period_of_decisions(series)) or gap
    markers = {name: series[name] for name in ("decided", "option", "reward") if name in series}
    changing = commands.changes.mean()

    resent = gap < period / PAUSE or (changing < 0.9 and abs(gap / changing / period - 1) < 0.05)
    between_changes = max(gap / changing, usual_gap(commands.times[commands.changes]))
    if resent and between_changes < period / PAUSE:
        if not any(abs(len(each) / len(commands) - 1) < 0.1 for each in markers.values()):
            raise OptionZooError(
                f"{label} has a different command every {between_changes:.3g} s, but the "
                f"controller acts every {period:g} s. Record its actions on a topic of their own."
            )
        resent = False  # A simulation ran faster than real time.
    if resent:
        clock = Clock(commands.at(_first_of_each_step(commands, period, gap)), period)
    else:
        close = np.diff(commands.times, prepend=-np.inf) < gap / 4
        copies = close & ~commands.changes & (commands.changes[~close].mean() > 0.9)
        clock = Clock(commands.at(~copies), gap)
    return _without_rests(clock, markers)


def _period_of_decisions(series: Mapping[str, Series]) -> float:
    """That of `decided` if it is published at every step, whatever its value; or else 0."""
    decided = series.get("decided")
    if decided is None or np.mean(~decided.changes & (decided.values == 0)) < 0.25:
        return 0
    return usual_gap(decided.times)


def _first_of_each_step(commands: Series, period: float, gap: float) -> Array:
    times, changes = commands.times, commands.changes
    next_change = np.append(times[changes], np.inf)[changes.cumsum()]
    first = changes.copy()
    due = -np.inf
    for i, time in enumerate(times.tolist()):
        if changes[i]:
            due = time + period
        elif time > due - gap / 2 and next_change[i] - time > period / 2:
            first[i] = True
            due = period + (due if time < due + period / 2 else time)
    return first


def _without_rests(clock: Clock, markers: Mapping[str, Series]) -> Clock:
    """A robot may go on sending the last command after the controller has stopped.

    A topic that is published at every step shows where it ran.
    """
    changes = clock.commands.changes
    for name, marker in markers.items():
        marked = clock.has(marker, after=0.5 * (name == "reward"), within=0.55)
        steady = 1 / PAUSE < usual_gap(marker.times) / clock.period < PAUSE
        if steady and marked[changes].mean() > 0.9:
            return Clock(clock.commands.at(marked | changes), clock.period)
    return clock
