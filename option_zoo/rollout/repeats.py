"""The control period, which wrappers lengthen when they repeat actions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.rollout.introspection import AnyEnv, layers_of, may_change_signals
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.robot import Robot


def agreed_repeats(trained: Robot, found: Robot, accepted: float | None) -> int:
    """How many periods of the environment an action lasts. `accepted` is the user's period."""
    period = found.control_period
    if found.dt is None:
        if accepted is not None:
            return 1
        period = trained.dt and trained.dt * found.action_repeats
    wanted = trained.control_period if accepted is None else accepted
    if not (period and wanted) or _same(period, wanted):
        return found.action_repeats
    # Some wrappers repeat in ways that only a real episode shows, and `with_repeats` sees those.
    repeats = round(wanted / (dt := period / found.action_repeats))
    known = accepted is not None or found.wrappers == trained.wrappers
    if found.wrappers and known and _same(repeats * dt, wanted):
        return repeats
    raise OptionZooError(_other_period(period, wanted))


def with_repeats(config: Config, repeats: int) -> Config:
    """After episodes in which actions were counted to last so many steps."""
    check_repeats(config.name, config.robot, repeats)
    if repeats == config.robot.action_repeats:
        return config
    return config.replace(robot=config.robot.replace(action_repeats=repeats))


def check_repeats(name: str, robot: Robot, repeats: int) -> None:
    """Refuse a count that gives another period than the one that was agreed for `robot`."""
    if robot.dt and repeats != robot.action_repeats:
        problem = _other_period(robot.dt * repeats, robot.dt * robot.action_repeats)
        raise OptionZooError(f"{name} does not fit this environment: {problem}")


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=0.01)


def _other_period(found: float, wanted: float) -> str:
    return (
        f"its control period is {found:g} s, not {wanted:g} s, and options move differently at "
        f"another rate. Step it every {wanted:g} s or, to run them at its rate all the same, pass "
        f"control_period={found:g} (--control-period)."
    )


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
