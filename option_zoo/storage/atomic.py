"""Writes that happen whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from option_zoo.base import OptionZooError


def check_writable(folder: Path) -> None:
    """Find out before long work, and not after it, that its result has nowhere to go."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    if not nearest.is_dir():
        raise OptionZooError(f"Cannot write into {folder}: {nearest} is a file. Name a folder.")
    if not os.access(nearest, os.W_OK):
        raise OptionZooError(f"Cannot write into {folder}: {nearest} is read-only.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Say which write failed, and why."""
    try:
        yield
    except OSError as error:
        raise OptionZooError(
            f"Cannot write {path}: {error.strerror or error}. What was there is unchanged."
        ) from error


def clear_leftovers(folder: Path) -> None:
    """Remove what killed writers had staged. Only for a folder in which nobody else is writing."""
    for path in folder.glob(f".*.{'[0-9a-f]' * 8}.tmp"):
        _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """An unused name beside `path`, cleared afterwards."""
    staged = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield staged
        finally:
            _remove(staged)


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, data: bytes) -> None:
    path = path.resolve()
    with _staging(path) as staged:
        _write(staged, data)
        staged.replace(path)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make `folder` hold these files and no others."""
    folder = folder.resolve()
    with _staging(folder) as staged:
        staged.mkdir()
        for name, data in files.items():
            _write(staged / name, data)
        if folder == Path.cwd():  # Replacing it would leave the user in a deleted folder.
            for path in folder.iterdir():
                if path.name not in files:
                    path.unlink()
            for name in files:
                (staged / name).replace(folder / name)
            return
        # A folder cannot replace another in one call, so the old one steps aside first.
        old = staged.with_suffix(".old")
        try:
            if folder.exists():
                folder.rename(old)
            staged.rename(folder)
        finally:
            if old.exists():
                shutil.rmtree(old) if folder.exists() else old.rename(folder)
