"""Whether a log is this policy's, whether these options made it, and whether it is new."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.tables import Table
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.weights import options_id

LEAST_AGREEMENT, LEAST_ROWS, MOST_ROWS = 0.6, 100, 20_000


class Identified(Protocol):
    """What a log is compared with: a policy."""

    @property
    def config(self) -> Config: ...
    @property
    def hierarchy(self) -> Hierarchy: ...
    @property
    def id(self) -> str: ...


def check_names(table: Table, policy: Identified, as_sampled: bool) -> bool:
    """Returns whether the log names these options, or this policy. A damaged cell names nothing."""
    found: Counter[str] = Counter()
    for text, count in table.ids.items():
        found.update(dict.fromkeys(re.findall(r"\b[op]-[0-9a-f]{12}\b", text), count))
    named = {x for x, count in found.items() if count > min(2, sum(table.ids.values()) / 2)}
    options, own = options_id(policy.hierarchy), policy.id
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


def check_actions(label: str, episodes: Episodes, policy: Identified) -> None:
    """Refuse actions that these options would not have taken, even scaled or rate-limited."""
    rows = np.flatnonzero(~episodes.first)
    rows = rows[:: 1 + len(rows) // MOST_ROWS]
    if len(rows) < LEAST_ROWS:
        return
    seen, options, head = (
        episodes.observations[rows],
        episodes.options[rows],
        policy.config.architecture.action,
    )
    if head.choices:
        odds = NUMPY.softmax(policy.hierarchy.network(NUMPY, "sub_policy")(seen, options))
        taken = odds[np.arange(len(rows)), episodes.actions[rows] - head.origin]
        agreement = taken.mean() / np.square(odds).sum(1).mean()
    else:
        actor = Actor(policy.hierarchy, None)
        wanted = actor.for_env(actor.act(seen, options)).reshape(len(rows), -1)
        spread = np.exp(policy.hierarchy.tensors["log_std"])[options] * abs(
            np.diff(head.from_unit(np.array([[0], [1]])), axis=0)
        )
        agreement = _agreement(wanted, episodes.actions[rows], episodes.actions[rows - 1], spread)
    if agreement < LEAST_AGREEMENT:
        raise OptionZooError(
            f"The actions in {label} are not those of the options of {policy.config.name}@v"
            f"{policy.config.version}. Load the checkpoint that ran, and check the columns' order."
        )


def _agreement(wanted: Array, taken: Array, before: Array, spread: Array) -> float:
    """The correlation of the two, as a share of what sampling would leave, in a typical actuator.

    An actuator that mostly moves at a rate limit tells nothing.
    """
    shares = []
    for mean, action, last, noise in zip(wanted.T, taken.T, before.T, spread.T, strict=True):
        change = abs(action - last)
        limited = (change > 0.999 * np.quantile(change, 0.95)).mean() > 0.3
        if not limited and mean.std() > 0.2 * noise.mean() + 1e-9:
            expected = mean.std() / np.hypot(mean.std(), noise.mean())
            shares.append(abs(_correlation(mean, action)) / expected)
    return float(np.median(shares)) if shares else 1.0


def _correlation(a: Array, b: Array) -> float:
    """Of their ranks, which a few wild values hardly change."""
    a, b = (np.unique(x, return_inverse=True)[1] for x in (a, b))
    return float(np.corrcoef(a, b)[0, 1]) if a.any() and b.any() else 0.0


def seen_before(columns: Sequence[Array], known: Mapping[str, int]) -> tuple[int, str]:
    """How many of its first rows were a `known` log, and the key by which to know this one.

    A log that has grown since it was read thus counts only for its new rows.
    """
    count, rows, hashed, done = len(columns[0]), 0, hashlib.sha256(), 0
    for stop in sorted({*(each for each in known.values() if each < count), count}):
        for start in range(done, stop, 50_000):
            block = np.column_stack([x[start : min(start + 50_000, stop)] for x in columns])
            hashed.update(np.nan_to_num(block.astype(np.float32) + 0).tobytes())
        key, done = hashed.hexdigest()[:16], stop
        rows = stop if key in known else rows
    return rows, key
