"""An environment whose actions are whole options, for any learner or planner to choose."""

from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.arrays import Array
from option_zoo.determinism import evaluation_generator
from option_zoo.errors import OptionZooError
from option_zoo.model.actor import Actor
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.rollout import check_finite


class OptionEnv(gym.Wrapper[Any, Any, Any, Any]):
    """One step runs an option until it ends or the episode does, and sums its rewards.

    `info` is the last inner step's, with `option_length` and `option_rewards` added.
    """

    def __init__(self, env: gym.Env[Any, Any], model: OptionsModel, deterministic: bool) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(model.count)
        self._model, self._deterministic = model, deterministic
        self._actor = Actor(model, None if deterministic else np.random.default_rng())
        self._obs: Array | None = None
        for name in ("compute_reward", "compute_terminated", "compute_truncated"):
            if env.has_wrapper_attr(name):
                setattr(self, name, env.get_wrapper_attr(name))

    @property
    def spec(self) -> None:  # type: ignore[override]
        """The inner id would make the inner environment, and its time limit counts inner steps."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        raw, info = self.env.reset(seed=seed, options=options)
        if seed is not None and not self._deterministic:
            self._actor = Actor(self._model, evaluation_generator(seed))
        self._memory, self._time = self._actor.memory(1), 0
        self._see(raw, 0.0)
        return raw, info

    def _see(self, raw: Any, reward: float) -> Array:
        self._obs = self._actor.observation.flatten(raw)[None]
        check_finite(self._actor.observation, self._obs, reward, self._time)
        return self._obs

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._obs is None:
            raise OptionZooError("Call reset before step.")
        if np.size(action) != 1 or action not in range(self._model.count):
            raise OptionZooError(
                f"Expected an option, 0 to {self._model.count - 1}, not {action!r}."
            )
        actor, obs, option, rewards = self._actor, self._obs, np.ravel(action).astype(int), []
        as_action: Any = np.dtype(self.env.action_space.dtype).type
        while True:
            sent = as_action(actor.for_env(actor.act(obs, option))[0])
            raw, reward, terminated, truncated, info = self.env.step(sent)
            rewards.append(float(reward))
            self._time += 1
            obs = self._see(raw, rewards[-1])
            if terminated or truncated or actor.ends(obs, option, self._memory)[0]:
                info = {**info, "option_length": len(rewards), "option_rewards": tuple(rewards)}
                return raw, sum(rewards), terminated, truncated, info
