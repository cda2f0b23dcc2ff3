"""Fixed-length stretches of experience from many environments, for trainers that use a critic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from option_zoo.arrays import Array
from option_zoo.determinism import draw_seeds
from option_zoo.model.actor import Actor
from option_zoo.model.spaces import ObservationSpec
from option_zoo.robot import time_limit
from option_zoo.rollout import LONGEST_UNLIMITED_EPISODE, check_finite


@dataclass(frozen=True)
class Segments:
    """Each environment's steps, end to end, [N, ...]. `previous` is −1 at an episode's start."""

    obs: Tensor
    previous: Tensor
    options: Tensor
    decided: Tensor
    actions: Tensor
    rewards: Tensor
    next_obs: Tensor
    terminated: Tensor
    last: Tensor
    task: Tensor


class Stream:
    """Keeps episodes running across calls to `take`. `returns` are those of the whole episodes."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        spec: ObservationSpec,
        task: Array,
        max_episode_steps: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._env, self._spec, self._task = env, spec, task
        self._limit = max_episode_steps or time_limit(env) or LONGEST_UNLIMITED_EPISODE
        seeds: Any = draw_seeds(rng, env.num_envs)
        self._obs = spec.flatten(env.reset(seed=seeds)[0]).copy()
        self._option = np.full(env.num_envs, -1)
        self._progress = np.zeros((env.num_envs, 1), np.float32)  # Sampling needs no other memory.
        self._time = np.zeros(env.num_envs, np.int64)
        # First episodes end at random times, or all would be at the same stage in every batch.
        self._cut = rng.integers(1, self._limit + 1, env.num_envs)
        self._return = np.zeros(env.num_envs)
        self.returns: list[float] = []

    def take(self, actor: Actor, steps: int, device: torch.device) -> Segments:
        rows = [self._step(actor) for _ in range(steps)]
        rows[-1][-1][:] = True
        columns = [np.stack(column, 1) for column in zip(*rows, strict=True)]
        columns.append(self._task[:, None].repeat(steps, 1))
        return Segments(*(torch.from_numpy(each).flatten(0, 1).to(device) for each in columns))

    def _step(self, actor: Actor) -> tuple[Array, ...]:
        obs, previous, fresh = self._obs, self._option, self._option < 0
        option = previous.clip(0)
        decided = actor.carry_on(obs, self._task, option, self._progress) | fresh
        if fresh.any():
            self._progress[fresh] = 0
            option[fresh] = actor.start(obs[fresh], self._task[fresh], self._progress[fresh])
        action = actor.act(obs, option)
        raw, reward, terminated, truncated, _ = self._env.step(actor.for_env(action))
        self._obs = next_obs = self._spec.flatten(raw).copy()
        self._time += 1
        check_finite(self._spec, next_obs, reward, int(self._time.max()))
        self._return += reward
        whole = terminated | truncated | (self._time >= self._limit)
        done = whole | (self._time >= self._cut)
        self._option = np.where(done, -1, option)
        if done.any():
            self.returns += self._return[whole].tolist()
            self._return[done], self._time[done], self._cut[done] = 0, 0, self._limit
            restarted = self._spec.flatten(self._env.reset(options={"reset_mask": done})[0])
            self._obs = np.where(done[:, None], restarted, next_obs)
        reward = reward.astype(np.float32)
        return obs, previous, option, decided, action, reward, next_obs, terminated, done
