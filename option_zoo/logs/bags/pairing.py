"""From messages to rows: what belongs to each step of the controller."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.bags.clock import PAUSE, Clock, clock_of
from option_zoo.logs.bags.messages import Message, Place
from option_zoo.logs.bags.series import Series, by_column, nearest, usual_gap
from option_zoo.logs.header import FLAGS, Names
from option_zoo.logs.tables import Table

STALE = 3  # A regular sensor's value lasts so many of its own periods, or of the controller's.

_OUTCOMES = ("terminated", "truncated", "success", "is_success")


def paired(
    found: Mapping[Place, list[Message]], file_starts: Sequence[int], names: Names, label: str
) -> Table | None:
    """None if the controller never ran."""
    for place in found:
        place.check_joints()
    offered = {column for place in found for column in place.columns}
    if not offered & set(names.actions):
        raise OptionZooError(
            f"{label} has no actions. Name their topic, as in columns={{'/cmd': 'action'}}."
        )
    names.require(offered, label)
    every = [message for messages in found.values() for message in messages]
    ids = Counter(each.values for each in every if isinstance(each.values, str))
    series = by_column((x for x in every if not isinstance(x.values, str)), file_starts[0])
    if names.actions[0] not in series:
        return None
    for place in (place for place in found if not found[place]):
        if set(place.columns) & set(names.needed):
            raise OptionZooError(f"No message in {label} holds anything at {place}.")

    clock = clock_of(series, names, label)
    columns = {"time": clock.commands.times}
    rewards, delay = None, 0.0
    if "reward" in series:
        rewards = _outcome(series["reward"], clock)
        delay = _delay(rewards, clock, label)
        columns["reward"] = _rewards(rewards, clock, delay, label)
    elif "reward" in offered:  # It is published only when something is earned.
        columns["reward"] = np.zeros(len(clock.commands))
    for name in offered & set(FLAGS):
        if name not in series:
            columns[name] = np.zeros(len(clock.commands))
        elif name in _OUTCOMES:
            columns[name] = _flags(_outcome(series[name], clock), clock, rewards, delay)
        else:
            columns[name] = _output(series[name], clock, held=False)
    if "episode" in series:
        columns["episode"] = _output(series["episode"], clock, held=True)
    outputs = {name: _output(series[name], clock, held=True) for name in (*names.actions, "option")}
    sensors = {k: v for k, v in series.items() if k not in columns and k not in outputs}
    sensed = {name: _sensed(each, clock, name) for name, each in sensors.items()}
    rows = sensed | outputs | columns
    rows["file"] = np.searchsorted(
        (np.array(file_starts[1:]) - file_starts[0]) / 1e9, clock.commands.received, "right"
    )
    if names.everything:
        rows = _with_final_rows(rows, series, sensors, clock)
    unmarked = np.zeros(len(rows["time"]), bool)
    return Table(
        label=label,
        values=np.stack([rows[name] for name in names.needed], axis=1, dtype=np.float32),
        columns={name: rows[name] for name in columns},
        others={name: rows[name] for name in sensed.keys() - set(names.needed)},
        ids=ids,
        torn=unmarked,
        reopened=unmarked,
        file=rows["file"],
    )


def _sensed(series: Series, clock: Clock, name: str) -> Array:
    """The latest value at each step. A goal may be sent only when it changes."""
    series = series.in_order()
    times, steps = clock.against(series)
    latest = times.searchsorted(steps, "right") - 1
    values = np.where(latest < 0, np.nan, series.values[latest])
    own = usual_gap(times)
    regular = len(times) > 10 and np.quantile(np.diff(times), 0.9) < 3 * max(own, clock.period)
    if regular and not name.startswith("desired_"):
        values[steps - times[latest] > STALE * max(own, clock.period)] = np.nan
    return values


def _output(series: Series, clock: Clock, held: bool) -> Array:
    """What was published along with each command. Else the last value if it is `held`, or 0."""
    series = series.in_order()
    times, steps = clock.against(series)
    near = nearest(times, steps)
    latest = times.searchsorted(steps, "right") - 1
    otherwise = np.where(latest < 0, np.nan, series.values[latest]) if held else 0
    return np.where(abs(times[near] - steps) < clock.period / 2, series.values[near], otherwise)


def _offsets(series: Series, clock: Clock) -> Array | None:
    """From the nearest command, if most of its messages come along with one."""
    times, steps = clock.against(series)
    ticks = np.sort(np.append(steps, steps[clock.pauses] + clock.period))
    offsets = times - ticks[nearest(ticks, times)]
    return offsets if np.mean(abs(offsets) < clock.period / 4) > 0.5 else None


def _outcome(series: Series, clock: Clock) -> Series:
    """A stamp that was copied from a state does not say if that came before the step, or after."""
    offsets = _offsets(series, clock)
    return series.unstamped() if offsets is not None and np.median(offsets) else series.in_order()


def _delay(rewards: Series, clock: Clock, label: str) -> float:
    """How long after a command the rewards begin to be for it, and not for the one before.

    That is in doubt only if they come along with the commands. They are then for the step before
    if they come just ahead of those, or if one more follows the last command of a run.
    """
    if (offsets := _offsets(rewards, clock)) is None:
        return 0.0
    paid, one_later, two_later = (clock.has(rewards, after, within=0.25) for after in range(3))
    ahead = np.mean(offsets < 0)
    if ahead > 0.8 or (clock.pauses & one_later & ~two_later).any():
        return clock.period / 4
    if ahead > 0.2 or (paid.mean() > 0.9 and (one_later & ~paid)[np.roll(clock.pauses, 1)].all()):
        raise OptionZooError(
            f"The rewards in {label} come along with the commands, and may be for their steps or "
            "for those before. Publish each between its own step's command and the next."
        )
    return -clock.period / 4


def _rewards(series: Series, clock: Clock, delay: float, label: str) -> Array:
    """A step with no message earned nothing, unless every step is meant to have one."""
    times, steps = clock.against(series)
    owners = (steps + delay).searchsorted(times, "right") - 1
    owned = owners >= 0
    # A node may go on paying while the controller rests. One late reward is the step's own.
    idle = owned & (times - steps[owners] > PAUSE * clock.period)
    owned &= ~idle | (np.bincount(owners[idle], minlength=len(steps))[owners] < 2)
    owners, values = owners[owned], series.values[owned]
    counts = np.bincount(owners, minlength=len(steps))
    if counts.any() and np.median(counts[counts > 0]) > 1:
        raise OptionZooError(
            f"{label} has {np.median(counts[counts > 0]):g} rewards for each step, which may be "
            "parts or copies. Publish one for each step, or compute them with reward=."
        )
    rewards = np.bincount(owners, values, len(steps)).astype(float)
    if np.mean(counts > 0) <= 0.9:
        return rewards
    if (counts[clock.pauses] > 1).all() and not counts[np.roll(clock.pauses, 1)].any():
        raise OptionZooError(
            f"The rewards in {label} seem to come a step late: the first step has none, and the "
            "last has two. Publish each between its own step's command and the next."
        )
    rewards[counts == 0] = np.nan
    for step in np.flatnonzero(counts > 1):
        own = values[owners.searchsorted(step) :][: counts[step]]
        first = step + 1 - len(own)
        if first >= 0 and not counts[first:step].any():  # They were held up, and came together.
            rewards[first : step + 1] = own
        else:  # A penalty may come beside the usual reward, but a copy counts once.
            rewards[step] = np.unique(own).sum()
    return rewards


def _flags(series: Series, clock: Clock, rewards: Series | None, delay: float) -> Array:
    """Whether it was raised between a step's command and the next, or along with its reward."""
    times, steps = clock.against(series)
    own = _offsets(series, clock)
    theirs = None if rewards is None else _offsets(rewards, clock)
    if own is None or theirs is None or abs(np.median(own) - np.median(theirs)) > clock.period / 20:
        delay = 0.0
    owners = (steps + delay).searchsorted(times[series.values != 0], "right") - 1
    return np.bincount(owners[owners >= 0], minlength=len(steps)).clip(max=1).astype(float)


def _with_final_rows(
    rows: dict[str, Array],
    series: Mapping[str, Series],
    sensors: Mapping[str, Series],
    clock: Clock,
) -> dict[str, Array]:
    """Where the task ended and the commands stopped, what the sensors then said."""
    if "terminated" not in series:
        return rows
    steps = np.flatnonzero((rows["terminated"] == 1) & clock.pauses)
    raised = series["terminated"].received[series["terminated"].values != 0]
    ends = raised[raised.searchsorted(clock.commands.received[steps]).clip(max=len(raised) - 1)]
    final = {name: np.full(len(steps), np.nan) for name in rows}
    final |= {name: np.zeros(len(steps)) for name in FLAGS if name in rows}
    final |= {name: rows[name][steps] for name in ("file", "episode") if name in rows}
    final["time"] = rows["time"][steps] + clock.period
    moved = np.zeros(len(steps), bool)
    for name, each in sensors.items():
        final[name] = each.values[(each.received.searchsorted(ends, "right") - 1).clip(0)]
        moved |= final[name] != rows[name][steps]
    return {name: np.insert(rows[name], steps[moved] + 1, final[name][moved]) for name in rows}
