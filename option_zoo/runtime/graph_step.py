"""The call-and-return step without branches, for operations that record a graph."""

from option_zoo.runtime.hierarchy import Parts
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.ops import Noise, Ops, Value


def decide(
    ops: Ops,
    parts: Parts,
    layout: Architecture,
    seen: Value,
    state: Value,
    noise: tuple[Noise | None, ...] = (None, None),
    mask: Value = None,
) -> tuple[Value, Value, list[Value]]:
    """Whether an option is chosen now, the active one, and the state up to the features' slots."""
    previous, stop = ops.columns([0])(state) - 1, layout.state_size - layout.recalled
    ends, progress = parts.ends(seen, previous, ops.columns([1])(state), noise[0])
    fresh = previous < 0
    offered = None if mask is None else mask > 0.5
    offered = offered if parts.allowed is None else parts.allowed(seen, offered)
    if offered is not None:
        active = previous == ops.constant(range(layout.count))
        fresh |= ops.sum(ops.to_float(active & offered)) < 0.5

    def allowed(logits: Value) -> Value:
        return logits if offered is None else ops.where(offered, logits, float("-inf"))

    decided, before = ends | fresh, ops.columns(range(2, stop))(state) if stop > 2 else None
    chosen, after = parts.choose(seen, parts.logits(seen, 0), before, allowed, noise[1])
    option = ops.where(decided, chosen, previous)
    kept = [] if before is None else [ops.where(decided, after, before)]
    return decided, option, [option + 1, ops.where(fresh, 0, progress), *kept]
