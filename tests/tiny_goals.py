"""Tiny goal tasks, and options and recipes for them."""

import gymnasium as gym
import numpy as np
import torch
from tiny import make_options, select, wrap


class Point(gym.Env):
    """A point that earns 0 near its goal and −1 elsewhere. Random moves hardly ever get there."""

    def __init__(self, size=3, radius=0.15, length=16, gain=0.2, ends=False):
        box = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, box))
        self.action_space = gym.spaces.Box(-1, 1, (size,))
        self._radius, self._length, self._gain, self._ends = radius, length, gain, ends

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > self._radius)

    def _observe(self):
        return {"observation": self._x, "achieved_goal": self._x, "desired_goal": self._goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        direction = self.np_random.standard_normal(self.action_space.shape)
        self._goal = 1.4 * direction / np.linalg.norm(direction)
        self._x, self._time = np.zeros_like(direction), 0
        return self._observe(), {}

    def step(self, action):
        self._x, self._time = self._x + self._gain * np.asarray(action), self._time + 1
        reward = float(self.compute_reward(self._x, self._goal, {}))
        info = {"is_success": reward == 0, "time": self._time}
        return self._observe(), reward, self._ends and reward == 0, self._time == self._length, info


class Line(Point):
    """The same in one dimension, with the actions left, stay and right."""

    def __init__(self):
        super().__init__(size=1, length=15)
        self._box, self.action_space = self.action_space, gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        discrete, self.action_space = self.action_space, self._box
        result = super().reset(seed=seed)
        self.action_space = discrete
        return result


def compass(env, steps=2):
    """Options that push one way along one axis each, under a uniform high-level policy."""
    size = env.action_space.shape[0]
    gap = {"kind": "difference", "fields": ["desired_goal", "achieved_goal"]}
    options = make_options(
        env,
        count=2 * size,
        scale=0,
        sub_policy=select("observation"),
        termination={"kind": "fixed", "steps": steps},
        high_level={"kind": "mlp", "inputs": [gap]},
    )
    options.model.sub_policy.bias_0[:] = 3 * torch.cat([torch.eye(size), -torch.eye(size)])
    options.model.log_std.fill_(-3)
    return wrap(options.model, options.config.robot)


POINT_RECIPE = """\
name = "point"

[tasks]
env = "tiny_goals:Point"

[model]
options = 2
initial_std = 0.5
termination = { kind = "mlp", inputs = [{ kind = "select", fields = ["observation"] }] }
high_level = { kind = "mlp", inputs = [{ kind = "select", fields = ["desired_goal"] }] }

[model.sub_policy]
kind = "mlp"
normalize = true
inputs = [{ kind = "difference", fields = ["desired_goal", "achieved_goal"] }]

[adaptation]
method = "general"

[[phases]]
kind = "moc"
updates = 14
episodes_per_update = 20
learning_rate = 0.02
discount = 0.8
critic_width = 16
"""

REPLAY_PHASE = {
    "kind": "moc_replay",
    "updates": 12,
    "episodes_per_update": 10,
    "random_updates": 2,
    "rounds": 20,
    "batch_size": 64,
    "critic_width": 32,
    "learning_rate": 0.01,
    "target_rate": 0.3,
    "discount": 0.8,
    "capacity": 1200,
}
