"""Stable-Baselines3 on the same tasks and steps, with the library's defaults where not stated."""

from functools import partial

import gymnasium as gym
from scoring import CHECKPOINT, make, mean_return
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback

import option_zoo


class Budget(BaseCallback):
    """Counts the ant's steps, of which an option takes several."""

    def __init__(self, steps):
        super().__init__()
        self._left = steps

    def _on_step(self):
        self._left -= self.locals["infos"][0].get("option_length", 1)
        return self._left > 0


def baseline(name, task, steps, seed, episodes):
    """PPO and DQN choose options. SAC has none, and takes one gradient step in four."""
    env = make(task)
    if name != "sac":
        env = option_zoo.load(CHECKPOINT).as_env(env, deterministic=True)
    kind = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    learners = {"ppo": PPO, "dqn": partial(DQN, buffer_size=steps)}
    learners["sac"] = partial(SAC, buffer_size=steps, train_freq=4)
    model = learners[name](kind, env, seed=seed, device="cpu")
    model.learn(steps, Budget(steps))
    return mean_return(partial(model.predict, deterministic=True), env, episodes=episodes)
