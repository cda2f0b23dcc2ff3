"""An environment whose actions are whole options, for any learner or planner to choose."""

from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.base import OptionZooError
from option_zoo.base.process import usual_arithmetic
from option_zoo.base.seeds import evaluation_generator
from option_zoo.rollout.collector import Rollout
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.hierarchy import Hierarchy


class OptionEnv(gym.Wrapper[Any, Any, Any, Any]):
    """One step runs an option until it ends or the episode does, and sums its rewards.

    `info` is the last inner step's, with `option_length` and `option_rewards` added. Where
    options have postures of their own, `action_mask` flags those that can run next, and another
    takes the place of one that cannot.
    """

    def __init__(self, env: gym.Env[Any, Any], hierarchy: Hierarchy, deterministic: bool) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(hierarchy.architecture.count)
        self._hierarchy, self._deterministic = hierarchy, deterministic
        self._actor = Actor(hierarchy, None if deterministic else np.random.default_rng())
        self._run: Rollout | None = None
        for name in ("compute_reward", "compute_terminated", "compute_truncated"):
            if env.has_wrapper_attr(name):
                setattr(self, name, env.get_wrapper_attr(name))

    @property
    def spec(self) -> None:  # type: ignore[override]
        """The inner id would make the inner environment, and its time limit counts inner steps."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None and not self._deterministic:
            self._actor = Actor(self._hierarchy, evaluation_generator(seed))
        self._run = Rollout(self.env, self._actor, [seed], np.zeros(1, int), options)
        return self._run.simulator.raw, self._info(self._run)

    def _info(self, run: Rollout) -> dict[str, Any]:
        if self._actor.admit is None:
            return run.simulator.info
        return {
            **run.simulator.info,
            "action_mask": self._actor.suited(run.seen)[0].astype(np.int8),
        }

    @usual_arithmetic()
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if (run := self._run) is None:
            raise OptionZooError("Call reset before step.")
        if np.size(action) != 1 or action not in range(self._actor.option_count):
            raise OptionZooError(
                f"Expected an option, 0 to {self._actor.option_count - 1}, not {action!r}."
            )
        actor, run.option, rewards = self._actor, np.ravel(action).astype(int), []
        while True:
            ended = run.advance(actor, run.live)[0]
            rewards.append(run.rewards[0])
            run.rows.clear()
            if ended or actor.ends(run.seen, run.option, run.memory)[0]:
                last = run.simulator
                info = {
                    **self._info(run),
                    "option_length": len(rewards),
                    "option_rewards": tuple(rewards),
                }
                return last.raw, sum(rewards), last.flags[0], last.flags[1], info
