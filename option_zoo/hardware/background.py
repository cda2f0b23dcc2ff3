"""Writing in another thread, since a slow disk or terminal must not hold up the loop."""

import queue
import threading
from collections.abc import Callable
from typing import Any, Self


class Background:
    """After a `failure`, it writes nothing more."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self.failure: OSError | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._lines.put(None)
        self._thread.join()

    def put(self, line: str) -> None:
        if self.failure is None:
            self._lines.put(line)

    def _work(self) -> None:
        try:
            while (line := self._lines.get()) is not None:
                self._write(line)
        except OSError as error:
            self.failure = error
