"""Whether a log names this policy, and whether it is new."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.tables import Table
from option_zoo.storage.weights import Weighted, options_id, policy_id


def check_names(table: Table, policy: Weighted, as_sampled: bool) -> bool:
    """Returns whether the log names these options, or this policy. A damaged cell names nothing."""
    found: Counter[str] = Counter()
    for text, count in table.ids.items():
        found.update(dict.fromkeys(re.findall(r"\b[op]-[0-9a-f]{12}\b", text.lower()), count))
    named = {x for x, count in found.items() if count > min(2, table.ids.total() / 2)}
    options, own = options_id(policy.hierarchy), policy_id(policy.hierarchy)
    for other in sorted(x for x in named - {options} if x[0] == "o"):
        raise OptionZooError(
            f"{table.label} was logged with other options ({other}), not with those of "
            f"{policy.config.name}@v{policy.config.version} ({options}). Load those that ran."
        )
    if as_sampled and table.ids and {x for x in named if x[0] == "p"} != {own}:
        raise OptionZooError(
            f"{table.label} was logged by another policy, not by {own}. The method learns only "
            "from the policy that it updates: export this one and log new episodes."
        )
    return bool(named & {options, own})


def new_rows(table: Table, rewards: Array, known: dict[str, int]) -> Array:
    """Flags for the rows that are not `known`. Each of the table's files is then added to those.

    A log is known by a hash of its steps, a dash and a hash of their rewards and endings, which
    give its number of rows. One that has grown since it was read counts only for its new rows.
    """
    new = np.ones(len(table), bool)
    outcomes = np.stack([rewards, table.flag("terminated"), table.ends], axis=1, dtype=np.float32)
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(table.file)) + 1, len(table)]):
        count = int(stop - start - table.torn[stop - 1])  # That row may yet be finished.
        known_steps = {key.partition("-")[0] for key in known}
        stops = sorted({each for each in (*known.values(), count) if 0 < each <= count})
        steps = dict(_hashes(table.values[start:stop], stops))
        results = dict(_hashes(outcomes[start:stop], sorted({*stops, *(n - 1 for n in stops)})))
        for n in stops:
            # The outcome of the last step is not settled until its episode has ended.
            keys = [f"{steps[n]}-{results[n - 1]}", f"{steps[n]}-{results[n]}"]
            if known.keys() & {steps[n], *keys}:
                new[start : stop if n == count else start + n] = False
            elif steps[n] in known_steps:
                raise OptionZooError(
                    f"The steps of {table.label} were learned from before, with other rewards or "
                    "endings. That cannot be undone: load the policy as it was before that "
                    "update, and give it only the corrected log."
                )
            elif n == count:
                known[keys[int(outcomes[start + n - 1, -1])]] = n
    return new


def _hashes(values: Array, stops: list[int]) -> Iterator[tuple[int, str]]:
    """Of the rows up to each stop."""
    hashed = hashlib.sha256()
    for done, stop in pairwise([0, *stops]):
        for start in range(done, stop, 5000):
            block = values[start : min(start + 5000, stop)] + 0  # That turns −0 into 0.
            finite = block if np.isfinite(block).all() else np.nan_to_num(block)
            hashed.update(finite.tobytes())
        yield stop, hashed.hexdigest()[:16]
