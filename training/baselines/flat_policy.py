"""A policy with no options, for PPO and RL², and how it acts in the shared rollout."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from torch import Tensor, nn
from torch.distributions import Distribution

from option_zoo.base import Array
from option_zoo.learning.critic import Critic
from option_zoo.learning.model.ops import ops_like
from option_zoo.learning.normalisers import Moments
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.ops import NUMPY, Sampled
from option_zoo.runtime.spec.ops import Function
from option_zoo.runtime.spec.spaces import ObservationSpec, entries_of


def _spec(space: gym.Space[Any]) -> ObservationSpec:
    return ObservationSpec(entries=entries_of(space), fields={})


class Feedback(VectorWrapper):
    """Adds the last action, its reward and whether it ended an episode to each observation.

    They outlast a reset, since a reward that comes at the end must be seen in the next episode.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._spec, self._action = (
            _spec(env.single_observation_space),
            action_of(env.single_action_space),
        )
        self._last = np.zeros((env.num_envs, self._action.size + 2), np.float32)
        self._running = np.ones(env.num_envs, bool)
        size = self._spec.size + self._last.shape[1]
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (size,))
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        if options is None:  # Not the reset that merely keeps a finished environment going.
            self._running[:], self._last[:, -1] = True, 1
        return np.hstack([self._spec.flatten(obs), self._last]), info

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        new = np.column_stack([self._action.as_vector(actions, scaled=False), rewards, 0 * rewards])
        self._last[self._running] = new[self._running]
        self._running &= ~(terminated | truncated)
        return (
            np.hstack([self._spec.flatten(obs), self._last]),
            rewards,
            terminated,
            truncated,
            info,
        )


class FlatPolicy(nn.Module):
    """Two perceptrons, for actions and values. With `memory`, both also read a GRU's state."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], width: int, memory: int, std: float, seed: int
    ) -> None:
        super().__init__()
        self.observation = _spec(env.single_observation_space)
        self.action, self.memory = action_of(env.single_action_space), memory
        size = self.observation.size
        self.inputs = Moments(size, 10**6)
        self.log_std = nn.Parameter(torch.full([self.action.size], math.log(std)))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.cell = nn.GRUCell(size, memory) if memory else None
            self.actor = _perceptron(size + memory, width, self.action.size)
            start = list(_perceptron(size + memory, width, 1))[::2]
        self.critic = Critic((size + memory, width, width, 1), "tanh")
        layer: Any
        for weight, bias, layer in zip(self.critic.weights, self.critic.biases, start, strict=True):
            weight.data, bias.data = layer.weight.data.T.contiguous(), layer.bias.data

    def normalised(self, obs: Tensor) -> Tensor:
        mean, std = self.inputs.get(0.1)
        return ((obs - mean) / std).clamp(-5, 5)

    def remember(self, x: Tensor, state: Tensor) -> Tensor:
        """The state after each of the normalised inputs [T, N, D], from `state` [N, H]."""
        if self.cell is None:
            return x[..., :0]
        return torch.stack([state := self.cell(each, state) for each in x])

    def distribution(self, seen: Tensor) -> Distribution:
        """Over actions that count from 0, or that span ±1 where they are bounded."""
        return self.action.unit().distribution(ops_like(seen), self.actor(seen), self.log_std)


def _perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(width, outputs)
    last.weight.data *= 0.1
    last.bias.data.zero_()
    return nn.Sequential(
        nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), last
    )


class FlatAgent:
    """`rollout.Agent` for one vector environment. Each member's `state` lasts from run to run."""

    option_count, recalled, remember, admit = 1, 0, None, None

    def __init__(self, policy: FlatPolicy, collector: Collector, rng: np.random.Generator) -> None:
        assert isinstance(collector.env, VectorEnv)
        self.observation, self.action = policy.observation, policy.action
        self._policy, self._collector, self._rng = policy, collector, rng
        self._mean, self._std = (each.numpy() for each in policy.inputs.get(0.1))
        self._unit, limit = self.action.unit(), self.action.limiter()
        self._sample = self._unit.build(NUMPY, {"log_std": policy.log_std.detach().numpy()[None]})
        self.for_env: Function = lambda actions: limit(self.action.from_unit(actions))
        self.state = torch.zeros(collector.env.num_envs, policy.memory)

    @torch.no_grad()
    def run(self, seeds: Sequence[int]) -> Episodes:
        """One episode in each environment."""
        return self._collector.collect(self, seeds, np.arange(len(seeds)))

    def memory(self, rows: int) -> Array:
        return np.zeros((rows, 0), np.float32)

    def start(self, obs: Array, task: Array, memory: Array) -> Array:
        self._running = task
        return np.zeros(len(obs), np.int64)

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        self._running = task
        return np.zeros(len(obs), bool)

    def act(self, obs: Array, option: Array) -> Array:
        seen = torch.from_numpy(((obs - self._mean) / self._std).clip(-5, 5))
        if self._policy.cell is not None:
            self.state[self._running] = state = self._policy.cell(seen, self.state[self._running])
            seen = torch.cat([seen, state], 1)
        outputs = self._policy.actor(seen).numpy()
        return self._unit.recorded(self._sample(outputs, option, Sampled(self._rng)))
