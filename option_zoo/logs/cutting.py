"""From the sound rows of a log to stretches of steps that follow one another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.logs.damage import Damage
from option_zoo.logs.header import Names
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.spec.architecture import Architecture

Reward = Callable[[Mapping[str, Array], Mapping[str, Array]], Any]


class _Rows(dict[str, Array]):
    """Some rows, by column [N] or by field [N, size]."""

    def __init__(self, columns: Mapping[str, Array], names: Names, rows: Array) -> None:
        self._columns, self._groups, self._rows = columns, names.groups, rows

    def __missing__(self, key: str) -> Array:
        name = str(key).lower()
        if name in self._groups and all(each in self._columns for each in self._groups[name]):
            return np.column_stack([self[each] for each in self._groups[name]])
        if name not in self._columns:
            advice = suggest(name, [*self._groups, *self._columns])
            raise OptionZooError(f"The reward reads {key!r}, which the log lacks. {advice}")
        return self._columns[name][self._rows].astype(float)


def _computed(reward: Reward, now: _Rows, after: _Rows, count: int) -> Array:
    values = np.asarray(reward(now, after), float)
    if values.shape not in ((count,), (count, 1)) or not np.isfinite(values).all():
        raise OptionZooError(
            f"reward must give {count} finite numbers, one a step, not {values!r:.80}."
        )
    return values.ravel()


def cut(
    columns: Mapping[str, Array],
    damage: Damage,
    names: Names,
    layout: Architecture,
    reward: Reward | None,
    as_sampled: bool,
) -> tuple[Episodes, Array] | None:
    """The stretches, and the number of the episode that each is of. None if there are none.

    A stretch that stops short of its episode's end keeps its last row only as the final state.
    With `as_sampled`, one that starts in mid-episode waits for a decision.
    """
    rows = np.flatnonzero(~damage.bad & ~damage.fault)
    if not len(rows):
        return None
    broken = (damage.bad | damage.cut).cumsum()[rows]
    fresh = np.diff(damage.episode[rows], prepend=-1) > 0
    first = fresh | (np.diff(broken, prepend=-1) > 0)
    options = columns["option"][rows].astype(np.int64)
    decided = (
        columns["decided"][rows] == 1 if "decided" in columns else np.diff(options, prepend=-1) != 0
    )
    stretch, last = first.cumsum() - 1, np.roll(first, -1)
    # A faulted step leaves the controller as it was. Its reward and ending go to the step before.
    owner = rows.searchsorted(np.arange(len(damage.bad)), "right") - 1
    theirs = (owner >= 0) & ~damage.bad & (damage.episode == damage.episode[rows][owner])
    theirs &= (damage.bad | damage.cut).cumsum() == broken[owner]
    flags = damage.ends, damage.terminated
    ended, terminated = (np.bincount(owner[theirs], x[theirs], len(rows)) > 0 for x in flags)
    interrupted = last & ~ended & (broken < (damage.bad | damage.cut).sum())
    kept = ~interrupted
    if as_sampled:
        count = decided.cumsum()
        kept &= count > (count - decided)[first][stretch]
    if not kept.any():
        return None
    following = np.arange(len(rows)) + ~last  # A log has nothing nearer to a final state.
    if reward is None:
        paid = np.nan_to_num(columns["reward"][theirs], posinf=0, neginf=0)
        rewards = np.bincount(owner[theirs], paid, len(rows))[kept]
    else:
        now, after = (_Rows(columns, names, rows[x]) for x in (kept, following[kept]))
        rewards = _computed(reward, now, after, int(kept.sum()))
    starts = np.diff(stretch[kept], prepend=-1) > 0
    stops = np.flatnonzero(kept)[np.roll(starts, -1)]

    def gathered(group: list[str], places: list[int], size: int, at: Array) -> Array:
        values = np.zeros((len(at), size), np.float32)
        for name, place in zip(group, places, strict=True):
            values[:, place] = columns[name][at]
        return values

    observed = [names.observed[i] for i in names.read], names.read, layout.observation.size
    width = len(names.actions)
    episodes = Episodes(
        observations=gathered(*observed, rows[kept]),
        actions=layout.action.recorded(gathered(names.actions, [*range(width)], width, rows[kept])),
        options=options[kept],
        decided=decided[kept] | starts,
        rewards=rewards,
        lengths=np.bincount(starts.cumsum() - 1),
        final_observations=gathered(*observed, rows[following[stops]]),
        ended_by_task=terminated[stops],
        out_of_budget=~(ended[stops] & fresh[kept][starts]),
    )
    return episodes, damage.episode[rows[stops]]
