"""An option's whole step as one program: its features, its action, and the next state."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from option_zoo.base import Array
from option_zoo.runtime.hierarchy import Hierarchy, Parts
from option_zoo.runtime.one_row import on_one_row
from option_zoo.runtime.ops import Given
from option_zoo.runtime.tracing import Tensors, Tracer


class FusedStep:
    """For one episode, under sub-policies that never change. It traces an option at its first use.

    A recurrent network then runs once for its action and its state, in few NumPy calls.
    """

    def __init__(self, hierarchy: Hierarchy) -> None:
        self._hierarchy, self._tensors = hierarchy, Tensors()
        self._idle: dict[tuple[int, int], list[Callable[..., Array]]] = defaultdict(list)

    def __call__(self, option: int, obs: Array, state: Array, *draws: Array) -> Array:
        """The action, not yet within the limits, and then the features' next slots."""
        idle = self._idle[option, len(draws)]  # Threads may share this, so each takes its own.
        try:
            run = idle.pop()
        except IndexError:
            run = self._traced(option, sum(each.shape[1] for each in draws))
        result = run(obs, state, *draws)
        idle.append(run)
        return result

    def _traced(self, option: int, draws: int) -> Callable[..., Array]:
        layout = self._hierarchy.architecture
        size, end = layout.observation.size, layout.observation.size + layout.state_size
        ops: Any = Tracer(end + draws, limited=False)
        parts = Parts(ops, self._hierarchy)
        seen = ops.columns([*range(size), *range(end - layout.recalled, end)])(ops.input)
        noise = Given(ops.columns(range(end, end + draws))(ops.input)) if draws else None
        action = parts.act(parts.sub_policy(seen, option), option, noise)
        action = parts.limit_rate(seen, action, option)
        slots = [parts.remember(seen, action, option)] if parts.remember else []
        tensors = Tensors()
        program = ops.finish(ops.concat([action, *slots]), tensors.number_of)
        shared = {k: self._tensors[f"t{self._tensors.number_of(v)}"] for k, v in tensors.items()}
        return on_one_row(program, shared, end + draws)
