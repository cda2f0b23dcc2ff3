"""Tasks for a point under `tiny_goals.compass` options, which no method but 'general' suits."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict
from tiny import make_options, wrap
from tiny_goals import Point, compass

PLANE = Box(-np.inf, np.inf, (2,), np.float64)


class Chase(gym.Env):
    """Pays the distance gained on a mark, in units of `scale` and with `offset` added."""

    action_space = Box(-1, 1, (2,))

    def __init__(self, scale=1.0, offset=0.0, unit=1.0):
        self.observation_space = Dict(observation=PLANE, mark=PLANE, place=PLANE)
        self._scale, self._offset, self._unit, self.steps = scale, offset, unit, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._x, self._mark = self.np_random.uniform(-1, 1, (2, 2))
        self._time = 0
        return self._observe(), {}

    def _observe(self):
        seen = {"mark": self._mark * self._unit, "place": self._x * self._unit}
        return {"observation": np.zeros(2), **seen}

    def _move(self, action):
        return 0.1 * action

    def step(self, action):
        before = np.linalg.norm(self._mark - self._x)
        self._x, self._time, self.steps = (
            self._x + self._move(action),
            self._time + 1,
            self.steps + 1,
        )
        gain = before - np.linalg.norm(self._mark - self._x)
        return self._observe(), gain * self._scale + self._offset, False, self._time == 24, {}


class Turned(Chase):
    """The same for a body that faces anywhere, and whose actions are in its own frame."""

    def __init__(self):
        super().__init__()
        self.observation_space["heading"] = Box(-np.pi, np.pi, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self._heading = np.random.default_rng(seed).uniform(-np.pi, np.pi)
        return super().reset(seed=seed + 1)

    def _observe(self):
        return super()._observe() | {"heading": np.array([self._heading])}

    def _move(self, action):
        move = complex(*action) * 0.1 * np.exp(1j * self._heading)
        return np.array([move.real, move.imag])


class Pace(Turned):
    """Pays for going the way that the mark drifts, which no single observation shows."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._angle = self.np_random.uniform(-np.pi, np.pi)
        self._x, self._mark = self.np_random.uniform(-20, 20, (2, 2))
        return self._observe(), {}

    def step(self, action):
        self._angle += self.np_random.normal(0, 0.05)
        course = np.array([np.cos(self._angle), np.sin(self._angle)])
        before, self._mark = self._x, self._mark + 0.1 * course
        obs, _, *rest = super().step(action)
        return obs, (self._x - before) @ course, *rest


def blind_compass():
    """The compass under a uniform choice, which knows nothing of a task's entries."""
    env = Chase()
    env.observation_space = Dict(observation=PLANE)
    options = make_options(env, count=4, scale=0, termination={"kind": "fixed", "steps": 2})
    options.model.sub_policy.bias_0[:] = compass(Point(size=2)).model.sub_policy.bias_0
    options.model.log_std.fill_(-3)
    return wrap(options.model, options.config.robot)


def gained(policy, env=None):
    """The distance gained in an episode. It is about 1.05 to begin with."""
    return policy.evaluate(env or Chase(), episodes=20, deterministic=True).mean_return
