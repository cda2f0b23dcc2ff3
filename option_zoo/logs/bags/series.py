"""The messages for one column, and when each was true."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import grey_opening

from option_zoo.base import Array
from option_zoo.logs.bags.messages import Message

LATEST = 0.25  # Seconds. Stamps that are further behind their messages are of another clock.
PROMPT = 51  # One message in so many is taken to have been received at once.


@dataclass(frozen=True)
class Series:
    """`times` are the header stamps if it is `stamped`, or else as `received`, in seconds."""

    received: Array
    times: Array
    stamped: bool
    values: Array
    whole: Array  # [N, any], all that the same messages hold for us

    def __len__(self) -> int:
        return len(self.values)

    def at(self, rows: Array) -> "Series":
        return Series(
            self.received[rows], self.times[rows], self.stamped, self.values[rows], self.whole[rows]
        )

    @property
    def changes(self) -> Array:
        """The messages that differ from the one before."""
        return np.append(True, (self.whole[1:] != self.whole[:-1]).any(1))

    def unstamped(self) -> "Series":
        return replace(self, times=self.received, stamped=False)

    @cached_property
    def arrivals(self) -> Array:
        """When each would have been received, had none been held up on its way."""
        if not self.stamped or len(self) < 3:
            return np.maximum.accumulate(self.received)
        delays = self.received - self.times
        drift = self.rate - 1
        trend = self.times * drift * (abs(drift) > 0.02)
        held = delays - trend - grey_opening(delays - trend, size=PROMPT)
        held = held * (held < LATEST) + np.median(held) / 2  # Even the promptest waited a little.
        return np.maximum.accumulate(self.received - held)

    @cached_property
    def rate(self) -> float:
        """The recorder's seconds in one of the stamps', which may be those of a simulation."""
        apart = max(1, min(PROMPT, len(self) // 2))
        own = np.median(self.times[apart:] - self.times[:-apart]) if len(self) > 1 else 0
        return float(np.median(self.received[apart:] - self.received[:-apart]) / own) if own else 1

    def in_order(self) -> "Series":
        return self.at(self.times.argsort(kind="stable"))

    def on_clock_of(self, commands: "Series", period: float) -> Array:
        """Its stamps if they are of the same clock, or else its arrivals on that clock."""
        delays = self.received - self.times
        theirs = np.interp(self.received, commands.arrivals, commands.received - commands.times)
        behind = np.median(delays - theirs)
        earliest = -LATEST if commands.stamped and np.quantile(delays, 0.1) >= 0 else -period / 20
        if (self.stamped and earliest <= behind < LATEST) or not (self.stamped or commands.stamped):
            return self.times
        beyond = self.arrivals - self.arrivals.clip(commands.arrivals[0], commands.arrivals[-1])
        return np.interp(self.arrivals, commands.arrivals, commands.times) + beyond / commands.rate


def by_column(messages: Iterable[Message], origin: int) -> dict[str, Series]:
    """In the order in which they were received, and with times from `origin`."""
    kinds: dict[tuple[str, ...], list[Message]] = {}
    for message in messages:
        kinds.setdefault(message.columns, []).append(message)
    parts: dict[str, list[tuple[Array, ...]]] = {}
    for columns, alike in kinds.items():
        received = np.array([each.received for each in alike])
        stamps = np.array([each.stamp for each in alike])
        whole = np.array([each.values for each in alike])
        for name, values in zip(columns, whole.T, strict=True):
            parts.setdefault(name, []).append((received, stamps, values, whole))
    return {name: _merged(each, origin) for name, each in parts.items()}


def _merged(parts: list[tuple[Array, ...]], origin: int) -> Series:
    received, stamps, values = (np.concatenate([part[i] for part in parts]) for i in range(3))
    whole = parts[0][3] if len(parts) == 1 else values[:, None]
    order = received.argsort(kind="stable")
    received, stamps = received[order], stamps[order]
    # Stamps that are left unset, stand still or start again cannot order anything.
    stamped = stamps[1:].all() and stamps[-1] > stamps[0] and np.diff(stamps).min() > -LATEST * 1e9
    if stamped and not stamps[0] and stamps[1] > LATEST * 1e9:
        stamps[0] = stamps[1] - (received[1] - received[0])
    times = (stamps if stamped else received) - origin
    return Series(
        (received - origin) / 1e9, times / 1e9, bool(stamped), values[order], whole[order]
    )


def usual_gap(times: Array) -> float:
    gaps = np.diff(np.unique(times))
    return float(np.median(gaps)) if len(gaps) else np.inf


def nearest(times: Array, others: Array) -> Array:
    """For each of `others`, the place of the nearest of the sorted `times`."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, others)
