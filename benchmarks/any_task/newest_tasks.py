"""Three tasks that were written after the method 'model' was fixed. Never tune on these."""

from typing import ClassVar

import numpy as np
from tasks import DT, AntTask, length


class Intercept(AntTask):
    """Catch a ball that rolls at 1.2 m/s. Within 1 m it pays 2, and another is thrown.

    The ant senses the ball from where it is, and its velocity. Pays a tenth of the metres gained.
    """

    steps = 300
    extras: ClassVar = {"ball": 2, "ball_velocity": 2}

    def begin(self, rng):
        self.ball, self.velocity = self.xy + self.around(3, 6), self.around(1.2, 1.2)

    def judge(self, before):
        earlier = length(self.ball - before)
        self.ball = self.ball + DT * self.velocity
        distance = length(self.ball - self.xy)
        if distance < 1:
            self.begin(self.np_random)
        return 0.1 * (earlier - distance) + 2 * (distance < 1), False

    def sense(self):
        return {"ball": self.ball - self.xy, "ball_velocity": self.velocity.copy()}


class Shifts(AntTask):
    """Be at work until the clock shows 0.5, and then at home. Pays minus the metres from there."""

    extras: ClassVar = {"work": 2, "home": 2, "clock": 1}

    def begin(self, rng):
        self.work, self.home, self.clock = self.around(2, 5), self.around(2, 5), 0.0

    def judge(self, before):
        self.clock += 1 / self.steps
        return -length((self.work if self.clock < 0.5 else self.home) - self.xy), False

    def sense(self):
        return {"work": self.work.copy(), "home": self.home.copy(), "clock": np.array([self.clock])}


class Tether(AntTask):
    """Graze as far east of a stake as a rope allows, whose length is given.

    Pays the metres east of the stake, less three times those by which the rope is stretched.
    """

    extras: ClassVar = {"stake": 2, "rope": 1}

    def begin(self, rng):
        self.stake, self.rope = self.around(0, 2), rng.uniform(2, 6)

    def judge(self, before):
        gap = self.xy - self.stake
        return gap[0] - 3 * max(length(gap) - self.rope, 0), False

    def sense(self):
        return {"stake": self.stake.copy(), "rope": np.array([self.rope])}
