"""When commands go out, and whether they were in time."""

import math
import time
from collections import deque

from option_zoo.base import OptionZooError
from option_zoo.hardware.driver import Reading
from option_zoo.hardware.safety import Stop

LONGEST_TICK, LOCKSTEP_TICK = 0.004, 0.005  # Seconds from one command to the next.
LONGEST_GAP = 0.04  # The zoo's gaits were trained for no longer a delay.
OLDEST_READING = 0.1


class Pace:
    """Time is counted in ticks. One command goes out in each, and a control step takes several."""

    def __init__(self, period: float, ticks_a_step: int) -> None:
        self.period, self.tick = period, period / ticks_a_step
        self._ticks_a_step = ticks_a_step
        self._count = self._commands = 0

    @property
    def now(self) -> float:
        return self._count * self.tick

    @property
    def steps(self) -> int:
        return self._count // self._ticks_a_step

    def start(self) -> None:
        self._began, self._cpu = time.monotonic(), time.process_time()

    def check_fresh(self, reading: Reading) -> None:
        """Raises `Stop` if it is stale."""

    def check_in_time(self) -> None:
        """Raises `Stop` if a command that went out now would be too late to be safe."""

    def wait(self) -> None:
        """A command has gone out. Returns when the next is to be worked out."""
        self._count += 1
        self._commands += 1

    def report(self) -> str:
        seconds = max(time.monotonic() - self._began, 1e-9)
        share = (time.process_time() - self._cpu) / seconds
        rate = self._commands / max(self.now, self.tick)
        return (
            f"Timing: {self._commands:,} commands in {self.now:.1f} s, at {rate:.1f} Hz. "
            f"{self._lateness(seconds)} The loop used {share:.0%} of a core."
        )

    def _lateness(self, seconds: float) -> str:
        return f"The robot waited for each, so none was late. That took {seconds:.1f} s."


class Lockstep(Pace):
    """For a simulator that moves on by one tick at each command. `paced` keeps it to real time."""

    def __init__(self, period: float, paced: bool = False) -> None:
        ticks = max(1, round(period / LOCKSTEP_TICK))
        if not math.isclose(ticks * LOCKSTEP_TICK, period, rel_tol=1e-6):
            raise OptionZooError(
                f"A simulator in lockstep moves by 5 ms, which does not divide the file's control "
                f"period of {period:g} s."
            )
        super().__init__(period, ticks)
        self._paced, self._due = paced, 0.0

    def wait(self) -> None:
        super().wait()
        if self._paced:
            now = time.monotonic()
            self._due = max(self._due + self.tick, now - LONGEST_GAP)
            time.sleep(max(0, self._due - now))


class RealTime(Pace):
    """A tick's deadline is its end. Ticks that have passed are skipped, and count as missed."""

    def __init__(self, period: float) -> None:
        super().__init__(period, math.ceil(period / LONGEST_TICK - 1e-6))
        self._missed, self._longest = 0, 0.0
        self._recent: deque[int] = deque(maxlen=round(0.5 / self.tick))  # The last ones missed.

    def start(self) -> None:
        super().start()
        self._sent = self._began

    def check_fresh(self, reading: Reading) -> None:
        age = time.monotonic() - reading.time
        if not abs(age) <= OLDEST_READING:
            raise Stop(f"the sensors are stale, by {1000 * age:.0f} ms")

    def check_in_time(self) -> None:
        if (gap := time.monotonic() - self._sent) > LONGEST_GAP:
            raise Stop(f"deadlines were missed, for {1000 * gap:.0f} ms")
        full = len(self._recent) == self._recent.maxlen
        if full and (self._count - self._recent[0]) * self.tick < 1:
            raise Stop("half of the last second's deadlines were missed")

    def wait(self) -> None:
        now = time.monotonic()
        self._longest = max(self._longest, now - self._sent)
        self._sent = now
        missed = max(0, int((now - self._began) / self.tick) - self._count)
        self._recent.extend(range(self._count, self._count + missed))
        self._missed += missed
        self._commands += 1
        self._count += max(missed, 1)
        time.sleep(max(0, self._began + self.now - time.monotonic()))

    def _lateness(self, seconds: float) -> str:
        share = self._missed / max(self._count, 1)
        return (
            f"{self._missed:,} of {self._count:,} deadlines were missed ({share:.3%}), and the "
            f"longest gap was {1000 * self._longest:.1f} ms."
        )
