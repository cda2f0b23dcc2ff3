"""A policy after an update, with the record of it."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from option_zoo.adapt.outcomes import Outcome, mean_return, success_rate
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Learner
from option_zoo.methods.update import Update
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.config import HistoryRow

P = TypeVar("P", bound=PolicyView)


def next_row(
    policy: PolicyView, episodes: int, steps: int, surplus_steps: int, finished: list[Outcome]
) -> HistoryRow:
    """The policy's totals so far, with those of one more batch. `steps` includes the surplus."""
    before = dict(policy.config.history[-1]) if policy.config.history else {}
    return HistoryRow(
        episodes=before.get("episodes", 0) + episodes,
        steps=before.get("steps", 0) + steps,
        surplus_steps=before.get("surplus_steps", 0) + surplus_steps,
        mean_return=mean_return(finished),
        success_rate=success_rate(finished),
    )


def with_weights(policy: P, hierarchy: Hierarchy, learner: Learner, *rows: HistoryRow) -> P:
    config, name = policy.config, learner.traits.name
    config = config.replace(
        architecture=hierarchy.architecture,
        history=(*config.history, *rows),
        method=None if name == config.adaptation.method else name,
    )
    return type(policy)(config, hierarchy)


def withheld(start: Hierarchy, new: Hierarchy, spare: Mapping[str, Any]) -> Hierarchy:
    """The starting policy, with all that the learner needs to go on from where it got to."""
    state = start.part("experience") | new.part("experience") | dict(spare)
    return Update(start.part("high_level"), state).applied(start)


def unchanged(start: Hierarchy, new: Hierarchy) -> bool:
    """Whether the high-level policy is the same, whatever experience has been stored with it."""
    old, now = (x.part("high_level") | x.part(x.architecture.chooser.kind) for x in (start, new))
    return old.keys() == now.keys() and all(np.array_equal(old[k], now[k]) for k in old)
