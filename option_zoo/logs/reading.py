"""Turning the new rows of a robot's logs into episodes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import OptionZooError, warn
from option_zoo.logs.cutting import Reward, Steps
from option_zoo.logs.damage import Damage
from option_zoo.logs.header import Names
from option_zoo.logs.identity import check_names, new_rows
from option_zoo.logs.kinematics import check_kinematics
from option_zoo.logs.replay import check_actions
from option_zoo.logs.tables import Table
from option_zoo.rollout.episodes import Episodes, join, with_recall
from option_zoo.storage.weights import Weighted


class Logs(NamedTuple):
    """`steps` holds unbroken stretches of so many `episodes`, or is None if no log was new.

    `known` gives the rows of every log that has been read, by a hash.
    """

    steps: Episodes | None
    episodes: int
    known: dict[str, int]


def read_logs(
    sources: Any,
    policy: Weighted,
    as_sampled: bool = False,
    columns: Mapping[Any, str] | None = None,
    reward: Reward | None = None,
) -> Logs:
    """With `as_sampled`, they must be this very policy's, and say when it decided."""
    from option_zoo.logs.sources import tables  # Its parsers are slow to import.

    if reward is not None and not callable(reward):
        raise OptionZooError(f"reward must be a function of (now, after), not {reward!r:.60}.")
    names = Names(policy.config, columns, as_sampled, reward is not None)
    reader = _Reader(policy, names, as_sampled, reward)
    with np.errstate(all="ignore"):  # A damaged cell may hold anything.
        for table in tables(sources, names, reader.left_out):
            reader.read(table)
    return reader.finish()


class _Reader:
    def __init__(
        self, policy: Weighted, names: Names, as_sampled: bool, reward: Reward | None
    ) -> None:
        self._policy, self._names = policy, names
        self._as_sampled, self._reward = as_sampled, reward
        self._known = dict(policy.config.logs)
        self._batches: list[Episodes] = []
        self._count = 0
        self._dropped: Counter[str] = Counter()
        self._breaks: Counter[str] = Counter()
        self._repeated: list[str] = []
        self.left_out: list[str] = []

    def read(self, table: Table) -> None:
        policy, names = self._policy, self._names
        layout = policy.config.architecture
        named = check_names(table, policy, self._as_sampled)
        damage = Damage(table, names, layout)
        check_actions(table, damage, names, policy, named)
        if not policy.config.robot.wrappers:  # Which may have scaled a field.
            check_kinematics(table, damage, names)
        damage.refuse_a_ruin()

        found = None
        if (~damage.bad & ~damage.fault & ~damage.final).any():
            steps = Steps(table, damage, names, self._reward)
            rewards = np.zeros(len(table))
            rewards[steps.rows] = steps.rewards
            new = new_rows(table, table.columns.get("reward", rewards), self._known)
            if not new.all():
                self._repeated.append(table.label)
            if not new.any():
                return
            found = steps.episodes(new, layout, self._as_sampled)
        self._dropped += damage.dropped
        self._breaks += damage.breaks
        if found is None:
            self.left_out.append(f"{table.label} holds no steps, or nothing but faults.")
        else:
            self._batches.append(with_recall(found[0], policy.hierarchy))
            self._count += found[1]

    def finish(self) -> Logs:
        if not self._batches and not self._repeated:
            raise OptionZooError(" ".join(self.left_out))
        notes = _counted("Dropped {:,} damaged row", self._dropped)
        notes += _counted("Left out {:,} break", self._breaks)
        if self._repeated:
            some, rest = ", ".join(self._repeated[:3]), len(self._repeated) - 3
            more = f" and {rest:,} more" if rest > 0 else ""
            notes.append(f"Skipped what had been learned from before, in {some}{more}.")
        if notes or self.left_out:
            warn(" ".join(notes + self.left_out))
        batches = self._batches
        if any(each.infos for each in batches):
            batches = [replace(x, infos=x.infos or [{}] * len(x.rewards)) for x in batches]
        return Logs(join(batches) if batches else None, self._count, self._known)


def _counted(text: str, causes: Counter[str]) -> list[str]:
    if not (total := causes.total()):
        return []
    kinds = [f"{count:,} {cause}" for cause, count in causes.most_common(4)]
    if len(causes) > 4:
        kinds.append(f"and {len(causes) - 4} more kinds")
    return [f"{text.format(total)}{'s' * (total != 1)} ({'; '.join(kinds)})."]
