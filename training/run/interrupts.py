"""SIGINT and SIGTERM during training: stop as soon as no finished update would be lost."""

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
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not None:  # Else it could not be put back.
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
