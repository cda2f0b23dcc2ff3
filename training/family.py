"""A family of tasks: one way to make an environment, and keyword arguments for each task."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from option_zoo.envs import make_env
from option_zoo.errors import OptionZooError

Task = Mapping[str, Any]


class Family:
    """`env` is a Gymnasium id or `module:function`. Modules may also lie in `beside`, or here."""

    def __init__(self, env: str, shared: Task, beside: Path = Path()) -> None:
        self._name, self._shared, self._beside = env, dict(shared), beside

    def make(self, task: Task, **extra: Any) -> gym.Env[Any, Any]:
        factory = _factory(self._name, self._beside)
        try:
            env = factory(**{**self._shared, **extra, **task})
        except TypeError as error:
            raise OptionZooError(f"Cannot make {self._name} with {dict(task)}: {error}") from error
        if not isinstance(env, gym.Env):
            raise OptionZooError(f"{self._name} must return a Gymnasium Env, not {env!r}.")
        return env

    def make_vector(self, tasks: Sequence[Task], **extra: Any) -> VectorEnv[Any, Any, Any]:
        """One environment for each task, which resets only when it is told to."""
        mode = AutoresetMode.DISABLED
        keys = {key for task in tasks for key in task}
        if self._name.startswith("option_zoo/") and keys <= {"task", "cells", "goal"}:
            kwargs = {**self._shared, **extra, "tasks": tasks, "autoreset_mode": mode}
            return gym.make_vec(self._name, len(tasks), **kwargs)
        return SyncVectorEnv(
            [partial(self.make, task, **extra) for task in tasks], autoreset_mode=mode
        )


def _factory(env: str, beside: Path) -> Callable[..., Any]:
    module_name, colon, name = env.partition(":")
    if not colon:
        return partial(make_env, env)
    # The folders stay on the path: the module may import its neighbours when it is called.
    sys.path += [
        str(f) for f in dict.fromkeys([beside.resolve(), Path.cwd()]) if str(f) not in sys.path
    ]
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise OptionZooError(
            f"Cannot import {module_name!r} for the environment {env!r}: {error}. "
            "Install it, or put it beside the recipe or in the working directory."
        ) from error
    # Gymnasium's own "module:Id" names an id that the module registers.
    return getattr(module, name, None) or partial(make_env, name)
