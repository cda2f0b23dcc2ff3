"""A cart whose velocity follows its command with a lag, and options that drive it."""

import gymnasium as gym
import numpy as np
import torch
from tiny import make_options, select, wrap

SPEEDS = np.array([0.1, 0.05, 0.1])  # Ahead, left and turning, in a step.
COMMANDS = np.array(
    [(0, 0, 0), (1, 0, 0), (-0.5, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]
)
LAG = 3


class Cart(gym.Env):
    """`trip` is the start and the goal, or else they are random. `extras` size the entries."""

    dt, lag = 0.1, LAG

    def __init__(self, length=120, trip=None, origin=(0, 0), noise=0.002, **extras):
        sizes = {"velocity": 3, "achieved_goal": 2, "desired_goal": 2, "heading": 1} | extras
        self._sizes = {key: size for key, size in sizes.items() if size}
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, (n,), float) for key, n in self._sizes.items()}
        )
        self.action_space = gym.spaces.Box(-1, 1, (3,))
        self._length, self._trip, self._origin, self._noise = length, trip, origin, noise
        self.steps = self.resets = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        points = self.np_random.uniform(-1.5, 1.5, (2, 2)) if self._trip is None else self._trip
        self.place, self.goal = np.add(points, self._origin, dtype=float)
        self.heading, self.wanted = self.np_random.uniform(-np.pi, np.pi, 2)
        self._velocity, self._time, self.resets = np.zeros(3), 0, self.resets + 1
        return self._observe(), {}

    def _observe(self):
        values = {
            "velocity": self._velocity,
            "achieved_goal": self.place,
            "desired_goal": self.goal,
        }
        for key, angle in (("heading", self.heading), ("desired_heading", self.wanted)):
            values[key] = [np.cos(angle), np.sin(angle)] if self._sizes.get(key) == 2 else [angle]
        values |= self._sensed()
        return {key: np.array(values[key]) for key in self._sizes}

    def _sensed(self):
        return {}

    def step(self, action):
        self._velocity += (SPEEDS * action - self._velocity) / (1 + self.lag)
        ahead, left, turn = self._velocity + self.np_random.normal(0, self._noise, 3)
        way = complex(ahead, left) * np.exp(1j * (self.heading + turn / 2))
        self.place = np.add(self.place, (way.real, way.imag))
        self.heading += turn
        self._time, self.steps = self._time + 1, self.steps + 1
        there = np.linalg.norm(self.goal - self.place) < 0.2
        if "desired_heading" in self._sizes:
            there &= np.cos(self.wanted - self.heading) > np.cos(0.2)
        return (
            self._observe(),
            float(there),
            False,
            self._time == self._length,
            {"is_success": there},
        )


class Posts(Cart):
    """A trip of 6 m past posts, which rays from its centre show. Touching one ends the episode."""

    RADIUS, BODY = 0.4, 0.3

    def __init__(self, rays, count=3, length=250, fatal=True):
        super().__init__(length, [(0, 0), (6, 0)], ranges=len(rays))
        self.rays, self._count, self._fatal = np.array(rays), count, fatal

    def reset(self, *, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self._posts = rng.uniform((1.5, -1.5), (4.5, 1.5), (self._count, 2)) @ (1, 1j)
        self._trip = [(0, 0), (6 + rng.random(), rng.uniform(-1, 1))]
        return super().reset(seed=seed)

    def _sensed(self):
        seen = (self._posts - self.place @ (1, 1j)) / np.exp(1j * (self.heading + self.rays))[
            :, None
        ]
        inside = self.RADIUS**2 - seen.imag**2
        hits = np.where((inside > 0) & (seen.real > 0), seen.real - np.sqrt(abs(inside)), 9)
        return {"ranges": hits.min(1, initial=4).clip(0)}

    def step(self, action):
        before = np.linalg.norm(self.goal - self.place)
        obs, _, _, truncated, _ = super().step(action)
        distance = np.linalg.norm(self.goal - self.place)
        gaps = abs(self._posts - self.place @ (1, 1j)) - self.RADIUS - self.BODY
        won, hit = distance < 0.3, self._fatal and (gaps < 0).any()
        return (
            obs,
            before - distance + 5 * won - 5 * hit,
            won or hit,
            truncated,
            {"is_success": won},
        )


def drives(env):
    """An option for each of COMMANDS, under a uniform high-level policy."""
    read = select("velocity")
    options = make_options(
        env, count=len(COMMANDS), scale=0, sub_policy=read, termination=read, high_level=read
    )
    options.model.sub_policy.bias_0[:] = torch.tensor(np.arctanh(0.9999 * COMMANDS))
    options.model.log_std.fill_(-5)
    return wrap(options.model, options.config.robot)
