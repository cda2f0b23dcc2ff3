"""The log that `adapt --logs` reads. Each row reaches the system as soon as it is complete."""

import csv
import io
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from option_zoo.base import OptionZooError
from option_zoo.hardware.background import Background
from option_zoo.hardware.contract import Contract
from option_zoo.hardware.pilot import Step

SYNC_INTERVAL = 1.0  # The most seconds of rows that a power cut can take.


class NoLog:
    @property
    def failure(self) -> OSError | None:
        return None

    def add(self, now: float, step: Step) -> None:
        """Its row waits for the next one, or for `end`, to know what it led to."""

    def pay(self, reward: float) -> None:
        """For the last step."""

    def end(self, terminated: bool = False) -> None:
        """The episode, if one is under way."""


class Log(NoLog):
    """It has the column `reward` only if the first step is paid."""

    def __init__(self, path: Path, contract: Contract) -> None:
        self._path, self._contract = path, contract
        self._row: list[Any] | None = None
        self._reward: float | None = None
        self._paid: bool | None = None
        self._synced = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(self._path.open("a", encoding="utf-8", newline=""))
            except OSError as error:
                raise OptionZooError(f"Cannot write {self._path}: {error.strerror}.") from None
            if self._path.stat().st_size:
                raise OptionZooError(
                    f"{self._path} exists, and a log is never overwritten. Name a new file."
                )
            self._writer = stack.enter_context(Background(self._write))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self.end()
        with suppress(OSError):  # It is the writer's failure again.
            self._stack.close()

    @property
    def failure(self) -> OSError | None:
        return self._writer.failure

    def _write(self, line: str) -> None:
        self._file.write(line)
        self._file.flush()
        if time.monotonic() > self._synced + SYNC_INTERVAL and self._path.is_file():
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def add(self, now: float, step: Step) -> None:
        self._finish_row(terminated=False, truncated=False)
        action, _, *status = step.outputs
        values = np.hstack([step.obs, action, *status])[0].tolist()
        name = self._contract.log_id or self._contract.policy_id
        self._row = [f"{now:.4f}", name, *(f"{value:.9g}" for value in values)]

    def pay(self, reward: float) -> None:
        self._reward = reward

    def end(self, terminated: bool = False) -> None:
        self._finish_row(terminated, truncated=not terminated)

    def _finish_row(self, terminated: bool, truncated: bool) -> None:
        row, reward = self._row, self._reward
        self._row = self._reward = None
        if row is None:
            return
        if self._paid is None:
            self._paid = reward is not None
            columns = (x for x in self._contract.log_columns if self._paid or x != "reward")
            self._put(["time", *columns])
        self._put([*row, *[reward or 0] * self._paid, int(terminated), int(truncated)])

    def _put(self, cells: Iterable[Any]) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(cells)
        self._writer.put(line.getvalue())
