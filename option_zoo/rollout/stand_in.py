"""Running a copy of one wrapper over a stand-in, so that the environment itself is left alone."""

import copy
import os
import random
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from option_zoo.base import Array
from option_zoo.rollout.introspection import attribute_of, layers_of, spaces_of

MOST_CALLS = 2_000  # A wrapper may reset or step until it sees what a stand-in never shows.
# Python's audit events for what reaches beyond the process.
_OUTWARD = re.compile(
    r"socket\.(connect|send)|subprocess\.|shutil\.|os\.(system|kill|mkdir|remove|rename|truncate)"
)
_in_trial = ContextVar("in_trial", default=False)


class Trial(NamedTuple):
    """`sent` are the actions that the last step passed inward, and `shown` is its observation.

    Unless the wrapper `finished`, it raised an error on the way. `shown` is then that of its reset,
    or None.
    """

    sent: list[Array]
    shown: Any
    finished: bool


class _StandIn(gym.Env[Any, Any]):
    """It shows `first` at a reset, and `then` at a step. Its other attributes are copies."""

    def __init__(self, real: Any, first: Any, then: Any) -> None:
        self._real, self._first, self._then = real, first, then
        self.observation_space, self.action_space = copy.deepcopy(spaces_of(real))
        self.spec = real.spec
        self.copies: dict[int, Any] = {id(layer): self for layer in layers_of(real)}
        self.sent: list[Array] = []
        self._calls = 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or (value := attribute_of(self._real, name)) is None:
            raise AttributeError(name)
        # A goal task's `compute_reward` and the like change nothing.
        value = value if name.startswith("compute_") else _copy(value, self.copies)
        setattr(self, name, value)
        return value

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        return self._show(self._first), defaultdict(float)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        self.sent.append(np.array(action, float).ravel())
        return self._show(self._then), 0.0, False, False, defaultdict(float)

    def _show(self, observation: Any) -> Any:
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise RuntimeError("The wrapper does not settle.")
        return copy.deepcopy(observation)


def try_wrapper(wrapper: Any, first: Any, then: Any, action: Any, steps: int = 1) -> Trial:
    """Reset a copy of it, and take `action` for `steps` steps."""
    stand_in = _StandIn(wrapper.env, first, then)
    shown, finished = None, False
    # The code is the user's, and may fail in any way on made-up values.
    with _unnoticed(), suppress(Exception):
        inner: Any = stand_in
        if many := isinstance(wrapper, VectorWrapper):
            others = [_StandIn(wrapper.env, first, then) for _ in range(wrapper.num_envs - 1)]
            inner = SyncVectorEnv([lambda each=each: each for each in (stand_in, *others)])
            action = np.stack([action] * wrapper.num_envs)
        twin = _twin(wrapper, stand_in.copies | {id(wrapper.env): inner})

        def one(observation: Any) -> Any:
            return next(iterate(wrapper.observation_space, observation)) if many else observation

        with suppress(Exception):
            shown = one(twin.reset(seed=0)[0])
        for _ in range(steps):
            stand_in.sent.clear()
            shown = one(twin.step(copy.copy(action))[0])
        finished = True
    return Trial(stand_in.sent, shown, finished)


def _twin(wrapper: Any, copies: dict[int, Any]) -> Any:
    twin = copies[id(wrapper)] = object.__new__(type(wrapper))
    for name, value in vars(wrapper).items():
        owner = copies.get(id(getattr(value, "__self__", None)))
        if owner is not None and owner is not twin:  # As in `self._step = env.step`.
            vars(twin)[name] = getattr(owner, value.__name__)
        elif name not in ("step", "reset"):
            vars(twin)[name] = _copy(value, copies)
    return twin


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """What cannot be copied, such as an open file or a connection, becomes an inert object."""
    try:
        return copy.deepcopy(value, dict(copies))
    except Exception:  # Each library has its own way to refuse.
        from unittest.mock import MagicMock

        return MagicMock()


@contextmanager
def _unnoticed() -> Iterator[None]:
    """No warning, file or connection comes of it, and the global generators stay as they were."""
    _guard()
    states, token = (random.getstate(), np.random.get_state()), _in_trial.set(True)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        _in_trial.reset(token)
        random.setstate(states[0])
        np.random.set_state(states[1])


@cache
def _guard() -> None:
    """Keep made-up actions from a robot that a wrapper calls, and from a log that it appends to."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if _in_trial.get():
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or _OUTWARD.match(event):
                raise PermissionError(f"{event} is barred while a wrapper is being tried.")

    sys.addaudithook(audit)
