"""What our vector environments share: seeding, time limits and Gymnasium's autoreset modes.

Training uses a registered vector entry point if it has the attribute `task_keywords`: the keywords
in which the members of one batch may differ, which it takes as `tasks`, with a mapping for each.
If that is empty, it gets the keywords of one task for all. It also takes `autoreset_mode`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from option_zoo.base import Array, OptionZooError


def tasks_per_env(
    num_envs: int, shared: Mapping[str, Any], tasks: Sequence[Mapping[str, Any]] | None
) -> list[dict[str, Any]]:
    """The keyword arguments of each environment: `shared`, overlaid with its entry in `tasks`."""
    if tasks is not None and len(tasks) != num_envs:
        raise OptionZooError(f"tasks needs one entry for each of {num_envs} environments.")
    return [{**shared, **task} for task in tasks or [{}] * num_envs]


class BatchedEnv(VectorEnv[Any, Any, Any]):
    """Steps all of its environments in one call. Subclasses give the three `_` methods."""

    def __init__(
        self,
        num_envs: int,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        max_episode_steps: int,
        autoreset_mode: AutoresetMode | str,
        render_mode: str | None,
    ) -> None:
        self.num_envs = num_envs
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self.max_episode_steps = max_episode_steps
        self.render_mode = render_mode
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self._mode}
        self._seeds: list[Any] = [None] * num_envs
        self._elapsed = np.zeros(num_envs, np.int64)
        self._ended, self.diverged = np.zeros((2, num_envs), bool)

    def _restart(self, envs: Array) -> None:
        """Put the environments with these indices in a starting state."""
        raise NotImplementedError

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        """Step them all. Returns rewards, terminated flags and infos, and may set `diverged`."""
        raise NotImplementedError

    def _observe(self) -> Array:
        raise NotImplementedError

    def _rng(self, env: int) -> np.random.Generator:
        """The random stream of one environment, made only when it is needed."""
        self._seeds[env] = np.random.default_rng(self._seeds[env])
        return self._seeds[env]

    def _start_episodes(self, mask: Array) -> None:
        self._restart(np.flatnonzero(mask))
        self._elapsed[mask] = 0

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        if seed is not None:
            for env in np.flatnonzero(mask):
                self._seeds[env] = seed[env] if isinstance(seed, Sequence) else seed + env
        self._start_episodes(mask)
        self._ended[mask] = False
        return self._observe(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        rewards, terminated, infos = self._advance(np.asarray(actions))
        self._elapsed += 1
        truncated = (self._elapsed >= self.max_episode_steps) | self.diverged
        if self._mode is AutoresetMode.NEXT_STEP and self._ended.any():
            self._start_episodes(self._ended)
            for values in (rewards, terminated, truncated, *infos.values()):
                values[self._ended] = 0
        self._ended = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and self._ended.any():
            final = np.full(self.num_envs, None)
            for env, observation in enumerate(iterate(self.observation_space, self._observe())):
                final[env] = observation if self._ended[env] else None
            ended = self._ended.copy()
            infos = {**infos, "final_obs": final, "final_info": infos}
            infos |= {"_final_obs": ended, "_final_info": ended}
            self._start_episodes(ended)
        return self._observe(), rewards, terminated, truncated, infos
