"""Ctrl-C, SIGTERM and SIGHUP: stop by an exception, as soon as nothing would be lost."""

import signal
import threading
from types import FrameType
from typing import Any, NoReturn, Self


class Interrupts:
    """While `deferred`, a first signal is only noted in `received`. A second always stops."""

    def __init__(self) -> None:
        self.deferred, self.received = False, 0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")):
                # One that `nohup` ignores stays ignored, and None could not be put back.
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received or not self.deferred:
            stop(number)
        self.received = number


def stop(number: int) -> NoReturn:
    raise KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
