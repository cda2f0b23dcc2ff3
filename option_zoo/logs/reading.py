"""Finding a robot's logs, and turning those that are new into episodes."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import OptionZooError, warn
from option_zoo.base.paths import is_litter, user_path
from option_zoo.logs.bags import is_bag, read_bag
from option_zoo.logs.cutting import Reward, cut
from option_zoo.logs.damage import Damage
from option_zoo.logs.header import Names
from option_zoo.logs.identity import Identified, check_actions, check_names, seen_before
from option_zoo.logs.tables import Table, read_csv, read_frame
from option_zoo.rollout.episodes import Episodes, join, with_recall

_TEXT = re.compile(r"\.(csv|tsv)(\.gz|\.zst)?$", re.IGNORECASE)


class Logs(NamedTuple):
    """`steps` holds unbroken stretches of so many `episodes`, or is None if no log was new.

    `known` gives the rows of every log that has been read, by a hash.
    """

    steps: Episodes | None
    episodes: int
    known: dict[str, int]


def read_logs(
    sources: Any,
    policy: Identified,
    as_sampled: bool = False,
    columns: Mapping[Any, str] | None = None,
    reward: Reward | None = None,
) -> Logs:
    """With `as_sampled`, they must be this very policy's, and say when it decided."""
    if reward is not None and not callable(reward):
        raise OptionZooError(f"reward must be a function of (now, after), not {reward!r:.60}.")
    names, layout = Names(policy.config, columns), policy.config.architecture
    known, batches, count = dict(policy.config.logs), [], 0
    causes: Counter[str] = Counter()
    repeated, empty = [], []
    for table in _tables(sources, names, reward is not None):
        _require(table, names, as_sampled, reward is not None)
        if not len(table.columns.get("option", ())):
            empty.append(table.label)
            continue
        named = check_names(table, policy, as_sampled)
        with np.errstate(all="ignore"):
            old, key = seen_before([table.columns[name] for name in names.needed], known)
            known[key] = len(table.columns["option"])
            repeated += [table.label] * bool(old)
            own = {k: v[old:] for k, v in table.columns.items() if not (reward and k == "reward")}
            if not len(own["option"]):
                continue
            damage = Damage(own, names, layout)
        _refuse_a_ruin(table.label, damage)
        causes += damage.causes + Counter({"that are not text": table.unreadable})
        if (found := cut(own, damage, names, layout, reward, as_sampled)) is None:
            empty.append(table.label)
            continue
        batches.append(with_recall(found[0], policy.hierarchy))
        count += len(np.unique(found[1]))
        if not named:
            check_actions(table.label, batches[-1], policy)
    if not batches and not repeated:
        raise OptionZooError(f"{', '.join(empty)} holds no steps, or nothing but faults.")
    _report(causes, repeated, empty)
    return Logs(join(batches) if batches else None, count, known)


def _tables(sources: Any, names: Names, everything: bool) -> Iterator[Table]:
    listed = isinstance(sources, Sequence) and not isinstance(sources, str) and len(sources) > 0
    done = set()
    for number, source in enumerate(sources if listed else [sources]):
        if hasattr(source, "columns"):
            yield read_frame(source, f"DataFrame {number}", names, everything)
            continue
        if not isinstance(source, str | os.PathLike):
            raise OptionZooError(
                f"Expected Episodes, DataFrames or the paths of logs, not {source!r:.60}."
            )
        for path in (each for each in _paths(user_path(source)) if each.resolve() not in done):
            done.add(path.resolve())
            yield read_bag(path, names) if is_bag(path) else read_csv(path, names, everything)


def _paths(path: Path) -> list[Path]:
    if is_bag(path) or not path.is_dir():
        return [path]
    inside = (each for each in sorted(path.iterdir()) if not is_litter(each.name))
    if not (found := [each for each in inside if is_bag(each) or _TEXT.search(each.name)]):
        raise OptionZooError(f"{path} holds no .csv files, and no ROS bags.")
    return found


def _require(table: Table, names: Names, as_sampled: bool, computed: bool) -> None:
    needed = names.needed + ["reward"] * (not computed) + ["decided"] * as_sampled
    absent = [name for name in needed if name not in table.columns]
    if not table.columns.keys() & {"terminated", "truncated", "time"}:
        absent += ["terminated", "truncated"]
    if absent and table.columns:
        if not table.columns.keys() & names.known.keys():
            raise OptionZooError(
                f"{table.label} lacks the columns of a log. It must be UTF-8 text with a header "
                "row. The controller's log_columns has our names, and columns= maps yours to them."
            )
        more = f" and {len(absent) - 6} more" if len(absent) > 6 else ""
        advice = " Or compute the reward with reward=." * ("reward" in absent)
        raise OptionZooError(
            f"{table.label} lacks the columns {', '.join(absent[:6])}{more}. The controller's "
            f"log_columns has our names, and columns= maps yours onto them.{advice}"
        )


def _refuse_a_ruin(label: str, damage: Damage) -> None:
    """Damage to most rows is a mistake in the logging, and not dirt."""
    if damage.bad.mean() > 0.5 and len(damage.bad) > 3:
        cause, count = damage.causes.most_common(1)[0]
        raise OptionZooError(f"Most of {label} is unusable: it has {count:,} rows {cause}.")


def _report(causes: Counter[str], repeated: list[str], empty: list[str]) -> None:
    def listed(items: Sequence[str]) -> str:
        return "; ".join(items[:4]) + (
            f"; and {len(items) - 4} more kinds" if len(items) > 4 else ""
        )

    breaks = {
        k.removeprefix("break "): v for k, v in causes.most_common() if k.startswith("break ")
    }
    rows = {k: v for k, v in causes.most_common() if not k.startswith("break ")}
    parts = []
    for text, found in (("Dropped {} damaged row", rows), ("Left out {} break", breaks)):
        if total := sum(found.values()):
            kinds = listed([f"{count:,} {cause}" for cause, count in found.items()])
            parts.append(f"{text.format(total)}{'s' * (total != 1)} ({kinds}).")
    parts += [f"Skipped what had been learned from before, in {', '.join(repeated)}."] * bool(
        repeated
    )
    parts += [f"There are no steps in {', '.join(empty)}."] * bool(empty)
    if parts:
        warn(" ".join(parts))
