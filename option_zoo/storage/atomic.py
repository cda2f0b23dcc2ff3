"""Writes that happen whole or not at all, and that leave every other file alone."""

import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from option_zoo.base import OptionZooError


def check_writable(folder: Path) -> None:
    """Find out before long work, and not after it, that its result has nowhere to go."""
    folder = folder.resolve()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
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


def leftovers(path: Path, ending: str = "*") -> list[Path]:
    """What writers of `path` have put beside it: new contents ("tmp"), and earlier ones ("old")."""
    found = path.parent.glob(f".{glob.escape(path.name[:50])}.{'[0-9a-f]' * 8}.{ending}")
    return [each for each in found if each.suffix in (".tmp", ".old")]


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.{ending}")


def _discard(*paths: Path) -> None:
    """A failure here loses nothing, and the next write tries again."""
    for path in paths:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Our writers take turns in a folder, so that any leftovers there are those of dead ones."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if sys.platform != "win32":  # There, a file that is being written cannot be deleted.
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, data: bytes) -> None:
    path = path.resolve()
    with writing(path), _alone_in(path.parent):
        _discard(*leftovers(path, "tmp"))
        try:
            _write(staged := _beside(path, "tmp"), data)
            staged.replace(path)
        finally:
            _discard(staged)


def write_files(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Put these files in `folder`, in this order. None removes one. A failure undoes them all.

    An existing folder stays where it is, since it may be a mount point or somebody's working
    directory. A killed writer leaves the earlier contents as `leftovers(path, "old")`.
    """
    folder = folder.resolve()
    with writing(folder):
        with _alone_in(folder.parent):
            if new := not folder.exists():
                _create(folder, files)
        if not new:
            with _alone_in(folder):
                _replace({folder / name: data for name, data in files.items()})
        with _alone_in(folder.parent):
            _discard(*leftovers(folder))


def _create(folder: Path, files: Mapping[str, bytes | None]) -> None:
    try:
        (staged := _beside(folder, "tmp")).mkdir()
        for name, data in files.items():
            if data is not None:
                _write(staged / name, data)
        staged.rename(folder)
    finally:
        _discard(staged)


def _replace(files: Mapping[Path, bytes | None]) -> None:
    staged = {path: _beside(path, "tmp") for path, data in files.items() if data is not None}
    kept, touched = {path: _beside(path, "old") for path in files if path.exists()}, []
    try:
        for path, name in staged.items():
            _write(name, files[path] or b"")
        for path, name in kept.items():
            _write(name, path.read_bytes())
        for path in files:
            touched.append(path)
            staged[path].replace(path) if path in staged else path.unlink(missing_ok=True)
    except BaseException:
        for path in reversed(touched):
            kept[path].replace(path) if path in kept else path.unlink(missing_ok=True)
        _discard(*staged.values(), *kept.values())  # Unless undoing has failed too.
        raise
    _discard(*(each for path in files for each in leftovers(path)))
