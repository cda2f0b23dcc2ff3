"""Tasks for the cart, each with another sort of entry."""

import gymnasium as gym
import numpy as np
from tiny_carts import Cart


class Errand(gym.Wrapper):
    """`entries` size what `sense` adds. `judge` gives a step's reward, and whether it ends."""

    entries = {}  # noqa: RUF012

    def __init__(self, **settings):
        super().__init__(Cart(**settings))
        own = {key: gym.spaces.Box(-np.inf, np.inf, (n,), float) for key, n in self.entries.items()}
        self.observation_space = gym.spaces.Dict(self.env.observation_space.spaces | own)
        self.cart = self.env

    def reset(self, **arguments):
        self.env.reset(**arguments)
        self.begin(self.np_random)
        return self.cart._observe() | self.sense(), {}

    def step(self, action):
        before = self.cart.place
        *_, truncated, _ = self.env.step(action)
        reward, ended = self.judge(before, self.cart.place)
        return self.cart._observe() | self.sense(), float(reward), bool(ended), truncated, {}

    def begin(self, rng):
        pass

    def sense(self):
        return {}


def far(a, b):
    return np.linalg.norm(np.subtract(a, b))


class Tour(Errand):
    """Pays the way gained, and 1 at the goal, which then jumps. The third goal is the last."""

    def begin(self, rng):
        self.reached = 0

    def judge(self, before, after):
        goal = self.cart.goal
        if there := far(after, goal) < 0.25:
            self.reached += 1
            if self.reached < 3:
                self.cart.goal = goal + self.np_random.choice([-1.0, 1.0], 2)
        return far(before, goal) - far(after, goal) + there, self.reached == 3


class Stray(Errand):
    """Pays the way gained. Its third episode starts far from the others, and ends at once."""

    def begin(self, rng):
        if self.cart.resets == 3:
            self.cart.place, self.cart.goal = np.array([(5, 0), (5.5, 0.3)])

    def judge(self, before, after):
        return far(before, self.cart.goal) - far(after, self.cart.goal), self.cart.resets == 3


class Moat(Errand):
    """Pays the way gained. A ditch between the start and the goal ends the episode."""

    def __init__(self):
        super().__init__(trip=[(-1, 0), (1, 0)], length=100)

    def judge(self, before, after):
        fell, there = abs(after[0]) < 0.25 and abs(after[1]) < 0.6, far(after, (1, 0)) < 0.25
        return far(before, (1, 0)) - far(after, (1, 0)) - 2 * fell + 3 * there, fell or there


class Wall(Errand):
    """A goal environment, with a wall that lies between every start and goal."""

    def __init__(self):
        super().__init__(length=200)

    def begin(self, rng):
        side = rng.choice([-1, 1])
        self.cart.place, self.cart.goal = rng.normal([(side, 0), (-side, 0)], 0.15)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.25) * 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return self.compute_reward(achieved_goal, desired_goal, info) > 0

    def judge(self, before, after):
        if abs(after[0]) < 0.3 and abs(after[1]) < 1:
            self.cart.place = after = before
        return (there := self.compute_reward(after, self.cart.goal, {})), there


class Shepherd(Errand):
    """Pays for being near one of two things, as a flag says. One drifts, and one is given in the
    body's frame. A gauge counts the time.
    """

    entries = {"sheep": 2, "gate": 2, "flag": 1, "clock": 1}  # noqa: RUF012

    def __init__(self):
        super().__init__(desired_goal=0, length=60)

    def begin(self, rng):
        self.sheep, self.gate = rng.uniform(-1, 1, (2, 2))
        self.drift, self.flag, self.time = rng.normal(0, 0.01, 2), rng.integers(2), 0

    def judge(self, before, after):
        reward = -far(after, (self.sheep + self.drift, self.gate)[self.flag])
        self.sheep, self.time = self.sheep + self.drift, self.time + 1
        self.flag ^= self.np_random.random() < 0.01
        return reward, False

    def sense(self):
        gate = complex(*(self.gate - self.cart.place)) * np.exp(-1j * self.cart.heading)
        values = self.sheep, [gate.real, gate.imag], [self.flag], [self.time / 60]
        return {key: np.array(x, float) for key, x in zip(self.entries, values, strict=True)}


class Round(Errand):
    """Pays the way gained to one of three stops, and 1 there. `say(number)` shows which is next."""

    def __init__(self, say):
        self.entries, self._say = {"stops": 6, "next": len(say(0))}, say
        super().__init__(desired_goal=0, length=100)

    def begin(self, rng):
        corners = np.exp(1j * (rng.uniform(0, 7) + 2 * np.arange(3)))
        self.stops, self.next = np.c_[corners.real, corners.imag], rng.integers(3)

    def judge(self, before, after):
        stop = self.stops[self.next]
        self.next = (self.next + (there := far(after, stop) < 0.25)) % 3
        return far(before, stop) - far(after, stop) + there, False

    def sense(self):
        return {"stops": self.stops.ravel(), "next": np.array(self._say(self.next), float)}


class Noisy(Tour):
    """With an entry of noise, on which the reward depends if it `matters`."""

    entries = {"hum": 3}  # noqa: RUF012

    def __init__(self, matters):
        super().__init__()
        self._matters, self.hum = matters, np.zeros(3)

    def judge(self, before, after):
        reward, ended = super().judge(before, after)
        self.hum = self.np_random.normal(0, 1, 3)
        return reward + self._matters * self.hum[0], ended

    def sense(self):
        return {"hum": self.hum}
