"""How far leg odometry drifts, in the loop itself."""

import numpy as np
from bodies import NoisyGo2

from option_zoo.base.interrupts import Interrupts
from option_zoo.hardware import open_file
from option_zoo.hardware.link import Link
from option_zoo.hardware.loop import Loop
from option_zoo.hardware.operator import Operator
from option_zoo.hardware.orders import Orders
from option_zoo.hardware.pace import Lockstep
from option_zoo.hardware.pilot import Pilot
from option_zoo.hardware.senses import Senses
from option_zoo.hardware.watchdog import NoWatchdog
from option_zoo.hardware.wiring import Wiring

STRIDE = 24  # Steps. The path is measured once a stride, so that swaying adds nothing to it.


class Wander(Orders):
    """Each of `options` is held for 0.2 to 3 s, at random. `track` has both kinds of place."""

    def __init__(self, contract, robot, options, rng):
        super().__init__(contract)
        self._robot, self._options, self._rng = robot, options, rng
        self._until, self.track = 0, []

    def update(self, now, pose):
        super().update(now, pose)
        self.track.append([self._robot.data.qpos[:2].copy(), pose[:2].copy()])
        if now >= self._until:
            self.allowed = {self._rng.choice(self._options)}
            self._until = now + self._rng.uniform(0.2, 3)


def drift(path, seed, friction, seconds, options, xml=None):
    """The last error, as a share of the distance walked, and that distance."""
    file, robot = open_file(path), NoisyGo2(seed, friction, xml)
    wiring = Wiring(file.metadata, robot.body)
    orders = Wander(file.metadata, robot, options, np.random.default_rng([seed, 1]))
    link = Link(robot, Lockstep(wiring.period), NoWatchdog(), Interrupts())
    parts = Pilot(file, wiring), wiring.rest, Senses(robot.body), orders, Operator()
    loop = Loop(link, *parts, say=lambda text: None, seconds=seconds)
    loop.check()
    loop.run()
    true, estimated = np.swapaxes(orders.track - np.array(orders.track[0]), 0, 1)
    walked = np.linalg.norm(np.diff(true[::STRIDE], axis=0), axis=1).sum()
    return np.linalg.norm(estimated[-1] - true[-1]) / walked, walked
