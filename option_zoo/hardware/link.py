"""The only way from the loop to the motors. Every command and reading passes its checks."""

from contextlib import suppress
from signal import Signals

import numpy as np

from option_zoo.base.interrupts import Interrupts
from option_zoo.hardware.driver import Driver, Reading
from option_zoo.hardware.pace import Pace
from option_zoo.hardware.safety import Stop, check_reading
from option_zoo.hardware.watchdog import NoWatchdog
from option_zoo.hardware.wiring import Targets

SINKING = 2.0  # Seconds of damping at the end, in which the robot comes to rest.


class Link:
    """`targets` are the last that were sent, or None if the motors are passive."""

    reading: Reading

    def __init__(
        self, driver: Driver, pace: Pace, watchdog: NoWatchdog, interrupts: Interrupts
    ) -> None:
        self._driver, self._watchdog, self._interrupts = driver, watchdog, interrupts
        self.pace, self.body = pace, driver.body
        self.targets: Targets | None = None

    def read(self) -> None:
        self.reading = self._driver.read()
        if self._interrupts.received:
            raise Stop(f"it received {Signals(self._interrupts.received).name}")
        check_reading(self.reading, self.body)
        self.pace.check_fresh(self.reading)

    def send(self, targets: Targets | None) -> None:
        """Returns at the next tick."""
        if targets is None:
            self._driver.make_safe()
            self._watchdog.passive()
        else:
            if not np.isfinite(targets).all():
                raise Stop("a command for the motors is not finite")
            self.pace.check_in_time()
            self._watchdog.driving()
            self._driver.send(*targets)
        self.targets = targets
        self.pace.wait()

    def come_to_rest(self) -> None:
        """Damp the motors, whatever the sensors say. If that fails, the watchdog goes on to."""
        until = self.pace.now + SINKING
        answering = True
        while self.pace.now < until:
            self.send(None)
            if answering:  # A simulator in lockstep takes one command for each reading.
                answering = False
                with suppress(Exception):
                    self._driver.read()
                    answering = True
        self._watchdog.dismiss()
