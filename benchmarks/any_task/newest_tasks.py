"""Three tasks that were written after the method 'model' was fixed. Never tune on these."""

from typing import ClassVar

import numpy as np
from tasks import DT, AntTask, length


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
