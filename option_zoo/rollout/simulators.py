"""An `Env` and a `VectorEnv` behind the same calls, on flat and finite observations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.agent import Agent
from option_zoo.spec.spaces import ObservationSpec

_NO, _YES = np.zeros(1, bool), np.ones(1, bool)


def refuse_non_finite(spec: ObservationSpec, obs: Array, rewards: Any, step: int) -> None:
    """Refuse non-finite observations [N, D] or rewards. `step` counts from 1; 0 is the reset."""
    if not np.isfinite(obs).all():
        row, column = np.argwhere(~np.isfinite(obs))[0]
        what = f"{obs[row, column]} in {spec.describe(column)}"
    elif not np.isfinite(rewards).all():
        what = f"a reward of {np.extract(~np.isfinite(rewards), rewards)[0]}"
    else:
        return
    raise OptionZooError(
        f"The environment returned {what} {f'at step {step}' if step else 'at the reset'} of an "
        "episode. Expected finite values: check it for a simulation that has blown up."
    )


class One:
    """`raw`, `flags` and `info` are the latest, as the environment gave them."""

    def __init__(self, env: gym.Env[Any, Any], agent: Agent) -> None:
        self._env, self._spec, self._dtype = env, agent.observation, env.action_space.dtype
        self._flatten = self._spec.row_reader()

    def reset(self, seeds: Sequence[Any], options: dict[str, Any] | None = None) -> Array:
        self.raw, self.info = self._env.reset(seed=seeds[0], options=options)
        return self._flatten(self.raw)

    def step(self, actions: Array, live: Array, time: int) -> tuple[Any, ...]:
        """Observations, rewards, flags for terminated and for ended, and the info."""
        sent = actions[0] if actions.dtype == self._dtype else actions[0].astype(self._dtype)
        self.raw, reward, terminated, truncated, self.info = self._env.step(sent)
        obs, reward = self._flatten(self.raw), float(reward)
        if not math.isfinite(
            obs.item(obs.argmax()) - obs.item(obs.argmin()) + reward
        ):  # The fastest test.
            refuse_non_finite(self._spec, obs, reward, time)
        self.flags = terminated, truncated
        ended = _YES if terminated or truncated else _NO
        return obs, (reward,), _YES if terminated else _NO, ended, self.info.copy()

    def infos(self, infos: Sequence[Any], times: Array, envs: Array) -> Sequence[Any]:
        return infos


class Many:
    """Environments with no episode to run get the neutral action."""

    def __init__(self, env: VectorEnv[Any, Any, Any], agent: Agent) -> None:
        self._env, self._spec = env, agent.observation
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        idle = np.tile(agent.action.neutral(), (env.num_envs, 1)).reshape(-1, *agent.action.shape)
        self._sent = idle.astype(env.single_action_space.dtype)
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Sequence[int], options: None = None) -> Array:
        spare = range(seeds[-1] + 1, seeds[-1] + 1 + self._env.num_envs - len(seeds))
        every: Any = [*seeds, *spare]
        return self._spec.flatten(self._env.reset(seed=every)[0])[: len(seeds)].copy()

    def restart(self, envs: Array) -> Array:
        """Reset those that are flagged. Only for environments that do not reset themselves."""
        self._ended = self._ended & ~envs
        return self._spec.flatten(self._env.reset(options={"reset_mask": envs})[0])

    def step(self, actions: Array, live: Array, time: int) -> tuple[Any, ...]:
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            self.restart(self._ended)
        self._sent[live] = actions
        raw, rewards, terminated, truncated, info = self._env.step(self._sent.copy())
        self._ended = terminated | truncated
        obs, rewards, ended = (
            self._spec.flatten(raw).take(live, 0),
            rewards[live],
            self._ended[live],
        )
        if self._mode is AutoresetMode.SAME_STEP:
            for row in np.flatnonzero(ended):
                obs[row] = self._spec.flatten(info["final_obs"][live[row]])
        refuse_non_finite(self._spec, obs, rewards, time)
        return obs, rewards.tolist(), terminated[live], ended, info

    def infos(self, infos: Sequence[Any], times: Array, envs: Array) -> Sequence[Any]:
        return _VectorInfos(infos, times, envs)


class _VectorInfos(Sequence[Mapping[str, Any]]):
    """Each step's own `info`, cut from the vector environment's only when it is asked for."""

    def __init__(self, infos: Sequence[dict[str, Any]], times: Array, envs: Array) -> None:
        self._infos, self._times, self._envs = infos, times, envs

    def __len__(self) -> int:
        return len(self._times)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        info = _unbatch(self._infos[self._times[index]], self._envs[index])
        return info.get("final_info", info)


def _unbatch(infos: Mapping[str, Any], env: int) -> dict[str, Any]:
    return {
        key: _unbatch(value, env) if isinstance(value, dict) else value[env]
        for key, value in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][env])
    }
