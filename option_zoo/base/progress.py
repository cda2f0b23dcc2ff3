"""Progress bars on stderr that show the current return."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

DELAY = 1.0  # Seconds of work before a bar appears.


class Bar:
    def __init__(self, bar: Any) -> None:
        self._bar = bar

    def advance(self, amount: int, mean_return: float | None) -> None:
        if mean_return is not None:
            self._bar.set_postfix_str(f"return {mean_return:.4g}", refresh=False)
        self._bar.update(amount)

    def show(self, done: int, total: float, unit: str, figures: str | None) -> None:
        """For work whose size or unit may change on the way."""
        self._bar.total, self._bar.unit = int(total), unit
        if figures is not None:
            self._bar.set_postfix_str(figures, refresh=False)
        self._bar.update(done - self._bar.n)


@contextmanager
def progress_bar(title: str, total: int, unit: str, show: bool, done: int = 0) -> Iterator[Bar]:
    """Into a file, it writes every five seconds at most."""
    interval = 0.1 if sys.stderr.isatty() else 5.0
    with tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        disable=not show,
        delay=DELAY,
        mininterval=interval,
    ) as bar:
        yield Bar(bar)
