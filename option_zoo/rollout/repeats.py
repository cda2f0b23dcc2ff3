"""Finding out whether wrappers repeat actions, by watching their `step` for a while."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from option_zoo.rollout.introspection import AnyEnv, layers_of, may_change_signals


@dataclass
class _Calls:
    outer: int = 0
    inner: int = 0

    @property
    def repeats(self) -> int:
        """Rounded up, since the end of an episode can cut a repeat short."""
        return max(1, math.ceil(self.inner / max(self.outer, 1) - 0.05))


@contextmanager
def counting_repeats(env: AnyEnv) -> Iterator[_Calls]:
    """Count the core's steps for each step through the wrappers, which `dt` cannot know."""
    layers, calls = list(layers_of(env)), _Calls()
    outermost = next(filter(may_change_signals, layers), None)
    watched = {} if outermost is None else {"outer": outermost, "inner": layers[-1]}
    own_steps = {name: vars(layer).get("step") for name, layer in watched.items()}

    def counted(name: str, step: Any) -> Any:
        def call(action: Any) -> Any:
            setattr(calls, name, getattr(calls, name) + 1)
            return step(action)

        return call

    for name, layer in watched.items():
        layer.step = counted(name, layer.step)
    try:
        yield calls
    finally:
        for name, layer in watched.items():
            del layer.step
            if own_steps[name] is not None:
                layer.step = own_steps[name]
