"""Whose word starts the robot: a remote's buttons, the keyboard, or nobody's with `--yes`."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from option_zoo.hardware.driver import Reading, Word
from option_zoo.hardware.safety import Stop

REMOTE_SILENCE = 3.0  # Seconds, as in Unitree's SDK.
TYPED_AHEAD = 0.2  # A key that arrives so soon after a question did not answer it.


class Operator:
    """This one agrees at once to whatever it is asked. `heard` is all that was said since."""

    def __init__(self) -> None:
        self.heard: set[Word] = set()
        self.remote_lost = False
        self._remote_heard: float | None = None

    def key(self, word: Word) -> str | None:
        """What to press."""
        return None

    def ask(self, word: Word) -> None:
        self.heard = {word}

    def offer(self, word: Word) -> None:
        """As `ask`, for a word that the loop does not wait for."""
        self.heard = set()

    def listen(self, now: float, reading: Reading) -> None:
        if reading.pressed is not None:
            self._remote_heard = now
        if self._remote_heard is not None:
            self.remote_lost = now - self._remote_heard > REMOTE_SILENCE


class Remote(Operator):
    """A button counts when it goes down, so one that is held or stuck says nothing."""

    def __init__(self, buttons: Mapping[Word, str]) -> None:
        super().__init__()
        self._buttons = buttons
        self._held: frozenset[Word] = frozenset(buttons)

    def key(self, word: Word) -> str:
        return self._buttons[word]

    def ask(self, word: Word) -> None:
        self.offer(word)

    def listen(self, now: float, reading: Reading) -> None:
        super().listen(now, reading)
        pressed = reading.pressed or frozenset()
        self.heard |= pressed - self._held
        self._held = pressed


class Keyboard(Operator):
    """Enter says the word that was last asked for."""

    def __init__(self, descriptor: int = 0) -> None:
        super().__init__()
        self._word: Word = "stand"
        self._asked, self._pressed = float("inf"), 0.0
        self._needed = False
        self._reader = threading.Thread(target=self._read, args=[descriptor], daemon=True)
        self._reader.start()

    def _read(self, descriptor: int) -> None:
        with suppress(OSError):
            while typed := os.read(descriptor, 1024):
                if b"\n" in typed:
                    self._pressed = time.monotonic()

    def key(self, word: Word) -> str:
        return "Enter"

    def ask(self, word: Word) -> None:
        self.offer(word)
        self._needed = True

    def offer(self, word: Word) -> None:
        super().offer(word)
        self._word, self._asked, self._needed = word, time.monotonic(), False

    def listen(self, now: float, reading: Reading) -> None:
        super().listen(now, reading)
        if self._pressed > self._asked + TYPED_AHEAD:
            self.heard.add(self._word)
        elif self._needed and not self._reader.is_alive():
            raise Stop("the input is closed, so nobody can confirm. In simulation, pass --yes")
