"""A second process, which keeps the motors passive once the loop has hung or died.

The loop sends it a byte with each command, and it answers each batch of them with one.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Self

from option_zoo.base import OptionZooError
from option_zoo.hardware.driver import Connection, Driver
from option_zoo.hardware.pace import LONGEST_GAP, LONGEST_TICK
from option_zoo.hardware.priority import WATCHDOG, prioritise
from option_zoo.hardware.robots import find_driver
from option_zoo.hardware.safety import Stop

# Longer than the loop's own limit, so that a loop which wakes after it drives no further.
PATIENCE = LONGEST_GAP + 0.005
AFTER_DEATH = 3.0  # Seconds of damping, in which the robot sinks to the floor.
LONGEST_START, LONGEST_SILENCE = 30.0, 1.0
DRIVING, PASSIVE = b"d", b"p"  # From the loop.
WATCHING, DAMPING = b"w", b"!"  # From the watchdog.


class NoWatchdog:
    """For a simulator in this process, which stops with the loop."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def driving(self) -> None:
        """The motors are about to be driven. Raises `Stop` if they may not be."""

    def passive(self) -> None:
        """They have been made passive."""

    def dismiss(self) -> None:
        """The robot has come to rest."""


class Watchdog(NoWatchdog):
    """It sends the robot nothing unless the loop has, so a refused start disturbs nobody."""

    def __init__(self, robot: str, connection: Connection) -> None:
        self._robot, self._connection = robot, connection
        self._unanswered = 0
        self._told, self._told_at = b"", 0.0
        self._on_duty = self._took_over = False

    def __enter__(self) -> Self:
        if os.name != "posix":
            raise OptionZooError("The watchdog, and so a real robot, needs Linux or macOS.")
        self._line, far_end = socket.socketpair()
        with far_end:
            settings = json.dumps(asdict(self._connection))
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(far_end.fileno()), self._robot, settings],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                start_new_session=True,  # Out of the reach of Ctrl-C and Ctrl-Z.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        ready = select.select([self._line], [], [], LONGEST_START)[0]
        if not ready or self._line.recv(1) != WATCHING:
            self.__exit__()
            raise OptionZooError("The watchdog could not reach the robot, so nothing was started.")
        self._line.setblocking(False)
        return self

    def __exit__(self, *error: Any) -> None:
        """Unless it was dismissed, it damps the motors before it ends."""
        if not self._on_duty:
            self._process.kill()
        self._line.close()
        self._process.wait()

    def driving(self) -> None:
        try:
            self._tell(DRIVING)
        except BlockingIOError:
            raise Stop("the watchdog has hung") from None
        except OSError:
            raise Stop("the watchdog has died") from None
        if self._took_over:
            raise Stop("deadlines were missed, and the watchdog took over")
        if self._unanswered * LONGEST_TICK > LONGEST_SILENCE:
            raise Stop("the watchdog has hung")

    def passive(self) -> None:
        with suppress(OSError):
            self._tell(PASSIVE)

    def _tell(self, message: bytes) -> None:
        self._on_duty = True
        if message == self._told and time.monotonic() < self._told_at + LONGEST_TICK / 2:
            return  # A loop in lockstep could flood the line.
        self._told, self._told_at = message, time.monotonic()
        self._unanswered += 1
        self._line.send(message)
        with suppress(BlockingIOError):
            self._took_over |= DAMPING in self._line.recv(4096)
            self._unanswered = 0

    def dismiss(self) -> None:
        self._on_duty = False


def watch(line: socket.socket, driver: Driver, patience: float | None) -> None:
    line.send(WATCHING)
    last = b""
    while select.select([line], [], [], patience if last == DRIVING else None)[0]:
        if not (heard := _receive(line)):
            break
        last = heard[-1:]
        _answer(line, WATCHING)
    if last:
        _damp(line, driver)


def _damp(line: socket.socket, driver: Driver) -> None:
    """For as long as the loop's process lives, and a little longer."""
    _answer(line, DAMPING)
    alive = time.monotonic()
    while time.monotonic() < alive + AFTER_DEATH:
        with suppress(Exception):  # The next try may get through.
            driver.make_safe()
        if not select.select([line], [], [], 0)[0] or _receive(line):
            alive = time.monotonic()
        time.sleep(LONGEST_TICK)


def _receive(line: socket.socket) -> bytes:
    """Nothing, once the loop has gone."""
    try:
        return line.recv(4096)
    except OSError:
        return b""


def _answer(line: socket.socket, message: bytes) -> None:
    with suppress(OSError):
        line.send(message, socket.MSG_DONTWAIT)


def main(descriptor: str, robot: str, settings: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # A service manager signals every process at once.
    connection = Connection(**json.loads(settings))
    if not connection.lockstep:
        prioritise(WATCHDOG)
    try:
        driver = find_driver(robot)(connection)
    except OptionZooError as error:
        sys.exit(f"The watchdog: {error}")
    # In lockstep the robot waits for a loop that hangs.
    watch(socket.socket(fileno=int(descriptor)), driver, None if connection.lockstep else PATIENCE)


if __name__ == "__main__":
    main(*sys.argv[1:])
