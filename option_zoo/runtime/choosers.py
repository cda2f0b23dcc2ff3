"""How logits become the next option."""

from typing import Any, Literal

import numpy as np

from option_zoo.runtime.spec.ops import Function, Ops, Value
from option_zoo.runtime.spec.parts import Chooser, Layout, register

# Breaks ties between blended options toward the lowest index, whatever the rounding.
TIE_BREAK = 1e-4


@register
class Plain(Chooser):
    """Sample an option, or take the likeliest."""

    kind: Literal["plain"] = "plain"

    def build(self, ops: Ops, layout: Layout) -> Function:
        def choose(seen: Value, logits: Value, state: Value, steer: Function, noise: Any) -> Value:
            return ops.pick(steer(logits), noise and noise.uniform(logits)), state

        return choose


@register
class Blend(Chooser):
    """Deterministic choices keep to μ's proportions.

    It adds μ up, picks the option that is owed most and takes 1 off.
    """

    kind: Literal["blend"] = "blend"

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"owed": layout.count}

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        return {"owed": (-layout.count, layout.count)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        index = np.arange(layout.count)
        options, ties, never = map(ops.constant, (index, TIE_BREAK * index, -np.inf))

        def choose(seen: Value, logits: Value, owed: Value, steer: Function, noise: Any) -> Value:
            logits = steer(logits)
            if noise is not None:
                return ops.pick(logits, noise.uniform(logits)), owed
            due = owed + ops.softmax(logits)
            chosen = ops.pick(ops.where(logits > never, due - ties, never), None)
            return chosen, due - ops.to_float(chosen == options)

        return choose
