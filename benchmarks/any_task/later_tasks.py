"""Three tasks that were written after the method's settings were fixed. Never tune on these."""

from typing import ClassVar

import numpy as np
from tasks import DT, AntTask, length


class Follow(AntTask):
    """Keep 2 m from a leader that walks a wandering path at 1 m/s. Pays exp(-|distance - 2|)."""

    extras: ClassVar = {"leader": 2}

    def begin(self, rng):
        self.leader, self.course = self.around(2, 4), rng.uniform(0, 2 * np.pi)

    def judge(self, before):
        self.course += self.np_random.normal(0, 0.1)
        self.leader = self.leader + DT * np.array([np.cos(self.course), np.sin(self.course)])
        return np.exp(-abs(length(self.leader - self.xy) - 2)), False

    def sense(self):
        return {"leader": self.leader.copy()}


class Courier(AntTask):
    """Carry parcels from a depot to a customer, who are in new places in every episode.

    Pays the metres gained toward whichever is next, and 3 on coming within 1 m of it.
    """

    steps = 300
    extras: ClassVar = {"depot": 2, "customer": 2, "loaded": 1}

    def begin(self, rng):
        depot = self.around(2, 4)
        self.stops, self.loaded = (depot, depot + self.around(4, 6)), 0

    def judge(self, before):
        stop = self.stops[self.loaded]
        distance = length(stop - self.xy)
        self.loaded ^= int(distance < 1)
        return length(stop - before) - distance + 3 * (distance < 1), False

    def sense(self):
        depot, customer = (stop.copy() for stop in self.stops)
        return {"depot": depot, "customer": customer, "loaded": np.array([float(self.loaded)])}


class Lane(AntTask):
    """Run north in whichever of two lanes, 3 m apart, a signal shows. It changes at random.

    Pays the northward speed, less the metres from the middle of that lane.
    """

    steps = 250
    extras: ClassVar = {"signal": 1}

    def begin(self, rng):
        self.side = rng.choice((-1.0, 1.0))

    def judge(self, before):
        reward = (self.xy[1] - before[1]) / DT - abs(self.xy[0] - 1.5 * self.side)
        self.side *= -1 if self.np_random.random() < 0.015 else 1
        return reward, False

    def sense(self):
        return {"signal": np.array([self.side])}
