"""The folder of a training run: its recipe, log and snapshot."""

import csv
import io
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import tomli_w
import torch
from filelock import FileLock, Timeout
from pydantic import Field, NonNegativeInt
from torch import Tensor

from option_zoo.base import OptionZooError, Schema, parse
from option_zoo.learning.model.hierarchy import as_arrays, as_tensors
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.storage.atomic import check_writable, write_file, writing
from option_zoo.storage.folder import LOG, RECIPE, check_replaceable
from option_zoo.storage.parsing import read_bytes, read_toml
from option_zoo.storage.weights import from_bytes, to_bytes

from .recipe import Recipe, read_recipe

SNAPSHOT_VERSION = 2
# Marks a recipe as ours to replace, where a run failed before its first snapshot.
_STAMP = b"# Written by option-zoo train.\n"


class Position(Schema):
    """How far a run has come: the next update to make, and all that was logged before it."""

    snapshot_version: int = SNAPSHOT_VERSION
    phase: NonNegativeInt = 0
    update: NonNegativeInt = 0
    rule: dict[str, Any] | None = None
    skills: SkillModel | None = Field(None, exclude_if=lambda skills: skills is None)
    initialised_from: str | None = None
    commits: tuple[str, ...] = ()  # Of the code that has worked on it, in order.
    log: tuple[dict[str, str | int | float | None], ...] = ()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint"
        self.baseline = path / "baseline.safetensors"  # In its place, from a flat baseline.
        self._snapshot = path / "snapshot.safetensors"
        self._lock = FileLock(path / ".option-zoo.lock")  # The system frees it if the process dies.
        self._board: Any = None
        self._rows_on_board = 0

    def open(self, recipe: Recipe, resume: bool) -> bool:
        """Claim the folder for this recipe, and say whether its run has finished already."""
        stored = self.path / RECIPE
        check_writable(self.path)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise OptionZooError(
                    f"Another run is writing into {self.path} right now."
                ) from None
        if self._snapshot.exists() or self.checkpoint.exists():
            if not resume:
                raise OptionZooError(
                    f"{self.path} already holds a run. Resume it, or choose another folder."
                )
            check_same_training(read_recipe(stored), recipe, f"resume {self.path}")
        elif theirs := [path for path in (self.path / LOG, self.baseline) if path.exists()]:
            raise OptionZooError(f"{theirs[0]} is in the way. Move it, or choose another folder.")
        elif not stored.exists() or _is_ours(stored):
            write_file(stored, _STAMP + recipe.to_toml())
        elif read_recipe(stored) != recipe:
            raise OptionZooError(f"{stored} is another recipe. Move it, or choose another folder.")
        for index, phase in enumerate(recipe.phases[:-1]):
            check_replaceable(self.after_phase(index, phase.kind), "options")
        return self.checkpoint.exists()

    def after_phase(self, index: int, kind: str) -> Path:
        return self.path / f"after-{index}-{kind}"

    def save(self, position: Position, tensors: Mapping[str, Tensor]) -> None:
        """The position goes into the snapshot as bytes, so that one rename commits both."""
        text = bytearray(json.dumps(position.model_dump()).encode())
        state = {**tensors, "position": torch.frombuffer(text, dtype=torch.uint8)}
        write_file(self._snapshot, to_bytes(as_arrays(state)))
        table = io.StringIO()
        writer = csv.DictWriter(table, list({key: 0 for row in position.log for key in row}))
        writer.writeheader()
        writer.writerows(position.log)
        write_file(self.path / LOG, table.getvalue().encode())
        with writing(self.path / "tensorboard"):
            self._write_board(position)

    def _write_board(self, position: Position) -> None:
        """TensorBoard gets the rows that the snapshot holds, so resuming repeats none."""
        # Its usual writer has a thread, in which a full disk would go unnoticed and hang the run.
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.summary import scalar

        (self.path / "tensorboard").mkdir(exist_ok=True)
        self._board = self._board or EventsWriter(
            str(self.path.absolute() / "tensorboard/events"), f".{len(position.log)}"
        )
        steps = accumulate(int(row["steps"] or 0) for row in position.log)
        for row, total in list(zip(position.log, steps, strict=True))[self._rows_on_board :]:
            for name, value in row.items():
                if isinstance(value, float):
                    summary = scalar(f"{row['phase']}-{row['kind']}/{name}", value)
                    self._board.write_event(
                        Event(wall_time=time.time(), step=total, summary=summary)
                    )
        self._rows_on_board = len(position.log)
        self._board.flush()

    def close(self) -> None:
        self._lock.release()
        if self._board is not None:
            with suppress(OSError):  # `save` has reported it.
                self._board.close()

    def read_snapshot(self) -> bytes | None:
        return read_bytes(self._snapshot) if self._snapshot.exists() else None

    def parse_snapshot(self, content: bytes) -> tuple[Position, dict[str, Tensor]]:
        tensors = as_tensors(from_bytes(content, self._snapshot))
        try:
            data = json.loads(tensors.pop("position").numpy().tobytes())
            newer = data["snapshot_version"] > SNAPSHOT_VERSION
        except (KeyError, TypeError, ValueError, RecursionError):
            raise OptionZooError(f"{self._snapshot} is damaged: it has no position.") from None
        if newer:
            raise OptionZooError(f"{self._snapshot} is from a newer release. Upgrade option-zoo.")
        position = parse(Position, data, str(self._snapshot))
        self._rows_on_board = len(position.log)
        return position, tensors


def _is_ours(path: Path) -> bool:
    """Whether it is a recipe that we wrote, and that nobody has added comments to."""
    data = read_bytes(path)
    return data.startswith(_STAMP) and data == _STAMP + tomli_w.dumps(read_toml(path)).encode()


def check_same_training(old: Recipe, new: Recipe, purpose: str) -> None:
    if changes := _changes(_training_part(old), _training_part(new)):
        raise OptionZooError(f"Cannot {purpose} with another recipe: {'; '.join(changes)}.")


def _training_part(recipe: Recipe) -> dict[str, Any]:
    return recipe.model_dump(mode="json", exclude={"description", "benchmark", "card"})


def _changes(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{key[1:]} was {old!r} and is now {new!r}"]
    return [c for k in old | new for c in _changes(old.get(k), new.get(k), f"{key}.{k}")]
