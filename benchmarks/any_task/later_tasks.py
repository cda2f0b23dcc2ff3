"""Six more tasks. Of these, only `Lamps` was used in development. Never tune on the others."""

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


class Lamps(AntTask):
    """Go to whichever of three lamps is lit, which is given by its number. Then another lights up.

    Pays 2 on coming within 1 m of it, and a tenth of the metres gained.
    """

    steps = 300
    extras: ClassVar = {"lamps": 6, "lit": 1}

    def begin(self, rng):
        self.lamps, self.lit = np.array([self.around(2, 5) for _ in range(3)]), rng.integers(3)

    def judge(self, before):
        lamp = self.lamps[self.lit]
        distance = length(lamp - self.xy)
        if distance < 1:
            self.lit = (self.lit + self.np_random.integers(1, 3)) % 3
        return 0.1 * (length(lamp - before) - distance) + 2 * (distance < 1), False

    def sense(self):
        return {"lamps": self.lamps.flatten(), "lit": np.array([float(self.lit)])}


class Guard(AntTask):
    """Stay halfway between a gate and an intruder, who circles it at 0.8 m/s and 5 m.

    The ant senses both from where it is. Pays minus the metres from that place.
    """

    extras: ClassVar = {"gate": 2, "intruder": 2}

    def begin(self, rng):
        self.gate, self.angle = self.around(0, 3), rng.uniform(0, 2 * np.pi)
        self.spin = rng.choice((-1, 1)) * 0.8 / 5

    def intruder(self):
        return self.gate + 5 * np.array([np.cos(self.angle), np.sin(self.angle)])

    def judge(self, before):
        self.angle += DT * self.spin
        return -length((self.gate + self.intruder()) / 2 - self.xy), False

    def sense(self):
        return {"gate": self.gate - self.xy, "intruder": self.intruder() - self.xy}


class Pond(AntTask):
    """Reach a goal 7 to 9 m away, past a round pond whose middle and radius are given.

    Pays the metres gained, less 0.2 for each step in the water. Arriving (1 m) pays 5 and ends it.
    """

    extras: ClassVar = {"pond": 2, "radius": 1}

    def begin(self, rng):
        self.goal = self.around(7, 9)
        self.pond, self.radius = self.goal / 2 + self.around(0, 0.7), rng.uniform(1.2, 2)

    def judge(self, before):
        distance, wet = length(self.goal - self.xy), length(self.pond - self.xy) < self.radius
        arrived = distance < 1
        return length(self.goal - before) - distance - 0.2 * wet + 5 * arrived, arrived

    def sense(self):
        return {"pond": self.pond.copy(), "radius": np.array([self.radius])}
