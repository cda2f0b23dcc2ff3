"""A pendulum whose motor is too weak to lift it, and the two halves of getting it upright."""

import gymnasium as gym
import numpy as np


class Pendulum(gym.Wrapper):
    """`job` is one of three.

    "swing" pays for having a little more energy than it takes to reach the top.
    "hold" starts near the top, and pays until the pendulum has fallen.
    "both" starts at the bottom, and pays 1 for each step within 0.2 rad of the top.
    """

    def __init__(self, env, job):
        super().__init__(env)
        self._job = job

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        spread = {"swing": (np.pi, 4), "hold": (0.3, 0.8), "both": (0.3, 0.3)}[self._job]
        angle, speed = self.np_random.uniform(-1, 1, 2) * spread
        angle += np.pi * (self._job == "both")
        self.unwrapped.state = np.array([angle, speed])
        return np.float32([np.cos(angle), np.sin(angle), speed]), {}

    def step(self, action):
        obs, _, _, truncated, info = self.env.step(action)
        angle, speed = abs(np.arctan2(obs[1], obs[0])), obs[2]
        energy = speed**2 / (3 * self.unwrapped.g) + obs[0]  # 1 when at rest at the top.
        pay = {"swing": -0.1 * abs(energy - 1.05), "hold": 0.1 - 0.1 * angle, "both": angle < 0.2}
        return obs, float(pay[self._job]), self._job == "hold" and angle > 0.8, truncated, info


def make(job="both", g=10.0):
    return Pendulum(gym.make("Pendulum-v1", g=g), job)
