"""From the sound rows of a log to stretches of steps that follow one another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.logs.damage import Damage
from option_zoo.logs.header import Names, place_of
from option_zoo.logs.tables import Table
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.spec.architecture import Architecture

Reward = Callable[[Mapping[str, Array], Mapping[str, Array]], Any]


class _Rows(dict[str, Array]):
    """Some rows, by column [N] or by field [N, size]."""

    def __init__(self, table: Table, names: Names, rows: Array) -> None:
        needed = dict(zip(names.needed, table.values.T, strict=True))
        self._columns = table.others | table.columns | needed
        self._groups = {k: v for k, v in names.groups.items() if set(v) <= self._columns.keys()}
        self._rows = rows
        self.was_read = False

    def __missing__(self, key: str) -> Array:
        self.was_read = True
        known = list(self._columns | self._groups)
        if (place := place_of(str(key), known)) is None:
            advice = suggest(str(key), known)
            raise OptionZooError(f"The reward reads {key!r}, which the log lacks. {advice}")
        if (name := known[place]) not in self._groups:
            return self._columns[name][self._rows].astype(float)
        return np.column_stack([self[column] for column in self._groups[name]])


class Steps:
    """The sound `rows` of a table, each with what it led to.

    A faulted step leaves the controller as it was, so its reward and ending go to the row before.
    """

    def __init__(self, table: Table, damage: Damage, names: Names, reward: Reward | None) -> None:
        self._table, self._damage, self._names = table, damage, names
        self.rows = rows = np.flatnonzero(~damage.bad & ~damage.fault)
        stretch = (damage.bad | damage.cut).cumsum() + damage.episode
        self._linked = np.diff(stretch[rows], append=-1) == 0  # To the next of `rows`.
        self._owners = rows.searchsorted(np.arange(len(table)), "right") - 1
        self._owned = (self._owners >= 0) & (stretch == stretch[rows][self._owners])
        self._ended = self._summed(damage.ends) > 0
        self._terminated = self._summed(damage.terminated) > 0
        self._closed = self._ended | (stretch[rows] == stretch[-1])
        self._final = damage.final[rows]
        if reward is None:
            self.rewards = self._logged()
        else:
            self.rewards = self._computed(reward)

    def _summed(self, values: Array) -> Array:
        return np.bincount(self._owners[self._owned], values[self._owned], len(self.rows))

    def _logged(self) -> Array:
        rewards = self._summed(np.nan_to_num(self._table.columns["reward"], posinf=0, neginf=0))
        # A final row may hold the prize, unless the row before it had already ended the episode.
        before = np.flatnonzero(np.roll(self._final, -1) & self._linked)
        before = before[~self._table.ends[self.rows[before]]]
        rewards[before] += rewards[before + 1]
        return rewards

    def _computed(self, reward: Reward) -> Array:
        """If it reads `after`, a row with nothing after it can only be a final state."""
        steps = np.flatnonzero(~self._final)
        now = _Rows(self._table, self._names, self.rows[steps])
        after = _Rows(self._table, self._names, self.rows[steps + self._linked[steps]])
        values = np.asarray(reward(now, after), float)
        count = len(steps)
        if values.shape not in ((count,), (count, 1)) or np.isfinite(values).mean() < 0.5:
            raise OptionZooError(
                f"reward must give {count} finite numbers, one a step, not {values!r:.80}."
            )
        if after.was_read:
            if (self._terminated & ~self._final).any():
                raise OptionZooError(
                    f"The reward reads `after`, but {self._table.label} has no observation after "
                    "the steps that end the task, so their rewards would be lost. Log the reward, "
                    "or one more row after each episode, with its action and option blank."
                )
            self._final = self._final | ~self._linked
        rewards = np.zeros(len(self.rows))
        rewards[steps] = values.ravel()
        unpaid = ~np.isfinite(rewards) & ~self._final
        self._damage.dropped["whose computed reward is not finite"] += int(unpaid.sum())
        return rewards

    def episodes(
        self, new: Array, layout: Architecture, as_sampled: bool
    ) -> tuple[Episodes, int] | None:
        """The stretches among the table's `new` rows, and how many episodes they are of.

        With `as_sampled`, one that starts in mid-episode waits for a decision.
        """
        table, rows, linked = self._table, self.rows, self._linked
        options = np.nan_to_num(table.values[rows, -1]).astype(np.int64)
        decided = np.diff(options, prepend=-1) != 0
        if "decided" in table.columns:
            decided = table.flag("decided")[rows]
        episode = self._damage.episode[rows]
        opening = np.diff(episode, prepend=-1) > 0

        # The row before a break is only a final state, unless a prize or a penalty would be lost.
        size = abs(np.nan_to_num(self.rewards))
        kept = linked | self._closed | (size > 3 * np.quantile(size, 0.9))
        kept &= new[rows] & ~self._final & np.isfinite(self.rewards)
        if as_sampled:
            first = ~np.roll(kept & linked, 1)
            count = decided.cumsum()
            kept &= count > (count - decided)[first][first.cumsum() - 1]
        if not kept.any():
            return None
        starts = (kept & ~np.roll(kept & linked, 1))[kept]
        stops = np.flatnonzero(kept)[np.roll(starts, -1)]
        finals = stops + linked[stops]  # Else a log has nothing nearer to a final state.
        outcomes = np.where(self._final[finals], finals, stops)

        values = table.values if kept.sum() == len(table) else table.values[rows[kept]]
        episodes = Episodes(
            observations=observations(values, self._names, layout),
            actions=layout.action.recorded(values[:, len(self._names.read) : -1]),
            options=options[kept],
            decided=decided[kept] | starts,
            rewards=self.rewards[kept],
            lengths=np.bincount(starts.cumsum() - 1),
            final_observations=observations(table.values[rows[finals]], self._names, layout),
            ended_by_task=self._terminated[outcomes],
            out_of_budget=~(self._ended[outcomes] & opening[kept][starts]),
            infos=self._infos(kept),
        )
        return episodes, len(np.unique(episode[stops]))

    def _infos(self, kept: Array) -> list[dict[str, bool]]:
        """Steps share two dictionaries, so a million of them take little room."""
        for name in ("is_success", "success"):
            if name in self._table.columns:
                flags = self._summed(self._table.flag(name)) > 0
                flags |= np.roll(flags & self._final, -1) & self._linked
                return np.array([{name: False}, {name: True}])[flags[kept].astype(int)].tolist()
        return []


def observations(values: Array, names: Names, layout: Architecture) -> Array:
    """From rows of a table's `values`. One that no network reads is 0."""
    read = values[:, : len(names.read)]
    if len(names.read) == layout.observation.size:
        return read
    found = np.zeros((len(values), layout.observation.size), np.float32)
    found[:, names.read] = read
    return found
