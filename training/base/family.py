"""A family of tasks: one way to make an environment, and keyword arguments for each task."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from option_zoo.base import OptionZooError
from option_zoo.base.importing import imported
from option_zoo.envs import make_env
from option_zoo.rollout.introspection import time_limit

Task = Mapping[str, Any]

# Our vector environments, and the keywords in which their members may differ.
_BATCHED = {
    "option_zoo/AntMaze-v0": {"task", "cells", "goal"},
    "option_zoo/AntRoom-v0": {"layout"},
    "option_zoo/Go2-v0": {"distance", "goal_speed"},
    "option_zoo/Taxi-v0": {"task"},
}
_BATCHED_IF_ALIKE = {"option_zoo/FetchBlocks-v0"}


class Family:
    """`env` is a Gymnasium id or `module:function`. Modules may also lie in `beside`, or here."""

    def __init__(self, env: str, shared: Task, beside: Path = Path()) -> None:
        self._name, self._shared, self._beside = env, dict(shared), beside

    def make(self, task: Task, /, **extra: Any) -> gym.Env[Any, Any]:
        """Among Gymnasium ids, a task with an `id` of its own is apart from the shared settings."""
        if "id" in task and ":" not in self._name:
            if not isinstance(task["id"], str) or ":" in task["id"]:
                raise OptionZooError(f"A task's id must be a plain Gymnasium id: {dict(task)}.")
            return make_env(**{**extra, **task})
        factory = _factory(self._name, self._beside)
        try:
            env = factory(**{**self._shared, **extra, **task})
        except TypeError as error:
            raise OptionZooError(f"Cannot make {self._name} with {dict(task)}: {error}") from error
        if not isinstance(env, gym.Env):
            raise OptionZooError(f"{self._name} must return a Gymnasium Env, not {env!r}.")
        return env

    def make_vector(self, tasks: Sequence[Task], /, **extra: Any) -> VectorEnv[Any, Any, Any]:
        """One environment for each task, which resets only when it is told to."""
        mode = AutoresetMode.DISABLED
        keys = {key for task in tasks for key in task}
        if keys <= _BATCHED.get(self._name, set()) and self._name in _BATCHED:
            kwargs = {**self._shared, **extra, "tasks": tasks, "autoreset_mode": mode}
            return gym.make_vec(self._name, len(tasks), **kwargs)
        alike = all(task == tasks[0] for task in tasks)
        if self._name in _BATCHED_IF_ALIKE and alike and "id" not in keys:
            kwargs = {**self._shared, **extra, **tasks[0], "autoreset_mode": mode}
            return gym.make_vec(self._name, len(tasks), **kwargs)
        if ":" not in self._name and alike:
            from option_zoo.envs.fetch import FetchVectorEnv, is_plain_fetch

            env = self.make(tasks[0], **extra)
            if is_plain_fetch(env) and (limit := time_limit(env)):
                return FetchVectorEnv(env, len(tasks), limit, mode)
            env.close()
        return SyncVectorEnv(
            [partial(self.make, task, **extra) for task in tasks], autoreset_mode=mode
        )


def _factory(env: str, beside: Path) -> Callable[..., Any]:
    function = imported(env, beside) if ":" in env else None
    # Gymnasium's own "module:Id" names an id that the module registers.
    return function or partial(make_env, env.rpartition(":")[2])
