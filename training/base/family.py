"""A family of tasks: one way to make an environment, and keyword arguments for each task."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from option_zoo.base import OptionZooError
from option_zoo.base.importing import imported
from option_zoo.envs import make_env
from option_zoo.rollout.introspection import time_limit

Task = Mapping[str, Any]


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
        if (keywords := self._batch_keywords(tasks)) is not None:
            keywords = {**self._shared, **extra, **keywords, "autoreset_mode": mode}
            return gym.make_vec(self._name, len(tasks), **keywords)
        if ":" not in self._name and _alike(tasks):
            # Gymnasium-Robotics registers no vector form of Fetch, so we bring our own.
            from option_zoo.envs.fetch import FetchVectorEnv, is_plain_fetch

            env = self.make(tasks[0], **extra)
            if is_plain_fetch(env) and (limit := time_limit(env)):
                return FetchVectorEnv(env, len(tasks), limit, mode)
            env.close()
        return SyncVectorEnv(
            [partial(self.make, task, **extra) for task in tasks], autoreset_mode=mode
        )

    def _batch_keywords(self, tasks: Sequence[Task]) -> Task | None:
        """What gives these tasks to the registered vector entry point. None if it cannot take them.

        An entry point offers itself by `task_keywords`: see `option_zoo.envs.batched`.
        """
        allowed = getattr(_vector_entry_point(self._name, self._beside), "task_keywords", None)
        used = {key for task in tasks for key in task}
        if allowed is None or "id" in used:
            return None
        if allowed:
            return {"tasks": tasks} if used <= set(allowed) else None
        return tasks[0] if _alike(tasks) else None


def _alike(tasks: Sequence[Task]) -> bool:
    return all(task == tasks[0] for task in tasks)


def _vector_entry_point(env: str, beside: Path) -> Callable[..., Any] | None:
    if ":" in env and imported(env, beside) is not None:
        return None  # A function of the user's, and not an id that their module registers.
    spec = gym.registry.get(env.rpartition(":")[2])
    entry_point = spec.vector_entry_point if spec else None
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _factory(env: str, beside: Path) -> Callable[..., Any]:
    function = imported(env, beside) if ":" in env else None
    # Gymnasium's own "module:Id" names an id that the module registers.
    return function or partial(make_env, env.rpartition(":")[2])
