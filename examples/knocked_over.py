"""Film the Go2 as it is pushed over on its way to a goal, gets up and goes on."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import option_zoo
from option_zoo.pictures.video import play


class Shoved(gym.Wrapper):
    def reset(self, **arguments):
        self.steps = 0
        return super().reset(**arguments)

    def step(self, action):
        self.steps += 1
        obs, *rest = super().step(action)
        if 120 <= self.steps < 126:  # To its left, on a floor that grips.
            (heading,) = obs["heading"]
            self.unwrapped.push(1.2 * np.array([-np.sin(heading), np.cos(heading)]))
        return obs, *rest


settings = {"distance": 5, "falls_end": False, "conditions": {"friction": 1.2}}
env = Shoved(option_zoo.make_env("option_zoo/Go2-v0", render_mode="rgb_array", **settings))
policy = option_zoo.load("go2-famp-11opt").plan(env)
out = Path(sys.argv[1] if sys.argv[1:] else "go2.gif")
print(play(policy, env, out, deterministic=True, width=220).summary())
