"""An `Env` and a `VectorEnv` behind the same calls, on flat and finite observations."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.agent import Agent
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.spec.spaces import ObservationSpec

_NO, _YES = np.zeros(1, bool), np.ones(1, bool)


def width_of(env: AnyEnv) -> int:
    """The episodes that it runs at once."""
    return env.num_envs if isinstance(env, VectorEnv) else 1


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


def _checked(call: str, result: Any) -> Any:
    """What the environment returned, if that is what Gymnasium's interface asks for."""
    parts = (
        "observation, reward, terminated, truncated, info"
        if call == "step"
        else "observation, info"
    )
    plain = isinstance(result, tuple | list)
    if (
        plain
        and len(result) == parts.count(",") + 1
        and isinstance(result[-1], Mapping | list | None)
    ):
        return result
    found = f"{len(result)} values" if plain else f"one {type(result).__name__}"
    raise OptionZooError(
        f"The environment's {call} must return ({parts}), where info is a dict, but it returned "
        f"{found}. Change it, or wrap an environment for the old Gym with the package shimmy."
    )


def _number(reward: Any) -> float:
    if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
        raise OptionZooError(
            f"The environment's step must give one number as the reward, not {reward!r:.60}."
        )
    return float(np.asarray(reward).item())


def _conversion(space: Any) -> Callable[[Array], Array] | None:
    """From our actions to the space's own type, within limits that float32 may not hold exactly."""
    if space.dtype == np.float32:
        return None
    if not hasattr(space, "low"):
        return lambda actions: actions.astype(space.dtype, copy=False)
    low, high = space.low, space.high
    return lambda actions: np.minimum(np.maximum(actions.astype(space.dtype), low), high)


class One:
    """`raw`, `flags` and `info` are the latest, as the environment gave them."""

    def __init__(self, env: gym.Env[Any, Any], agent: Agent) -> None:
        self._env, self._spec, self._convert = env, agent.observation, _conversion(env.action_space)
        self._flatten = self._spec.row_reader()

    def reset(self, seeds: Sequence[Any], options: dict[str, Any] | None = None) -> Array:
        try:
            result = self._env.reset(seed=seeds[0], options=options)
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            raise OptionZooError(
                f"The environment's reset must take seed= and options=, as in Gymnasium: {error}."
            ) from error
        self.raw, info = _checked("reset", result)
        self.info = dict(info or {})
        return self._flatten(self.raw)

    def step(self, actions: Array, live: Array, time: int) -> tuple[Any, ...]:
        """Observations, rewards, flags for terminated and for ended, and the info."""
        result = self._env.step((self._convert(actions) if self._convert else actions)[0])
        if type(result) is not tuple or len(result) != 5:
            _checked("step", result)
        self.raw, reward, terminated, truncated, info = result
        obs, self.info = self._flatten(self.raw), dict(info or ())
        reward = float(reward) if isinstance(reward, float | int) else _number(reward)
        if not math.isfinite(
            obs.item(obs.argmax()) - obs.item(obs.argmin()) + reward
        ):  # The fastest test.
            refuse_non_finite(self._spec, obs, reward, time)
        self.flags = terminated, truncated
        ended = _YES if terminated or truncated else _NO
        return obs, (reward,), _YES if terminated else _NO, ended, self.info

    def infos(self, infos: Sequence[Any], times: Array, envs: Array) -> Sequence[Any]:
        return infos


class Many:
    """Environments with no episode to run get the neutral action."""

    def __init__(self, env: VectorEnv[Any, Any, Any], agent: Agent) -> None:
        self._env, self._spec = env, agent.observation
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        idle = np.tile(agent.action.neutral(), (env.num_envs, 1)).reshape(-1, *agent.action.shape)
        self._sent, self._convert = idle, _conversion(env.single_action_space) or np.asarray
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Sequence[int], options: None = None) -> Array:
        spare = range(seeds[-1] + 1, seeds[-1] + 1 + self._env.num_envs - len(seeds))
        every: Any = [*seeds, *spare]
        try:
            result = self._env.reset(seed=every)
        except (gym.error.Error, TypeError):  # Some take one seed for all, as CartPole's does.
            result = self._env.reset(seed=seeds[0])
        return self._spec.flatten(_checked("reset", result)[0])[: len(seeds)].copy()

    def restart(self, envs: Array) -> Array:
        """Reset those that are flagged. Only for environments that do not reset themselves."""
        self._ended = self._ended & ~envs
        return self._spec.flatten(self._env.reset(options={"reset_mask": envs})[0])

    def step(self, actions: Array, live: Array, time: int) -> tuple[Any, ...]:
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            self.restart(self._ended)
        self._sent[live] = actions
        result = self._env.step(self._convert(self._sent.copy()))
        raw, rewards, terminated, truncated, info = _checked("step", result)
        rewards, terminated, truncated = map(np.ravel, (rewards, terminated, truncated))
        self._ended = terminated | truncated
        obs, rewards, ended = (
            self._spec.flatten(raw).take(live, 0),
            rewards[live],
            self._ended[live],
        )
        if self._mode is AutoresetMode.SAME_STEP:
            for row in np.flatnonzero(ended):
                obs[row] = self._spec.flatten(_unbatch(info, live[row])["final_obs"])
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


def _unbatch(infos: Any, env: int) -> dict[str, Any]:
    if not isinstance(infos, Mapping):  # A list, as DictInfoToList gives.
        return infos[env] if infos else {}
    return {
        key: _unbatch(value, env) if isinstance(value, dict) else value[env]
        for key, value in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][env])
    }
