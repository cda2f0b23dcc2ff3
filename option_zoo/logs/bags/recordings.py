"""The files of a recording, read one by one, so that a cut file or bad metadata spoils no other."""

import importlib.util
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from option_zoo.base import OptionZooError
from option_zoo.logs.bags.definitions import define, standard_types
from option_zoo.logs.bags.messages import Message, Place, places_in
from option_zoo.logs.bags.pairing import paired
from option_zoo.logs.header import Names
from option_zoo.logs.tables import Table
from option_zoo.logs.text import zstd

HANDOVER = 10**9  # Nanoseconds. A split recording's next file begins so near to the last one's end.

_COMPRESSED = b"\x28\xb5\x2f\xfd"  # No serialised message of ROS 2 begins like zstd.


class _File(NamedTuple):
    path: Path
    start: int
    end: int
    topics: set[str]


def read_bags(
    paths: Sequence[Path], definitions: Sequence[Path], names: Names, left_out: list[str]
) -> Iterator[Table]:
    """`left_out` gains a sentence for each file that cannot be read."""
    if importlib.util.find_spec("rosbags") is None:
        raise OptionZooError('Reading a ROS bag needs: pip install "option-zoo[ros]".')
    recordings: list[list[_File]] = []
    for path in paths:
        with _skipping(path, left_out), _opened(path) as bag:
            file = _File(path, bag.start_time, bag.end_time, set(bag.topics))
            if not bag.message_count:
                left_out.append(f"{path} holds no steps.")
            elif recordings and _continues(recordings[-1][-1], file):
                recordings[-1].append(file)
            else:
                recordings.append([file])
    for files in recordings:
        label = str(files[0].path) if len(files) == 1 else f"{files[0].path} to {files[-1].path}"
        places = places_in(sorted(set().union(*(each.topics for each in files))), names, label)
        found: dict[Place, list[Message]] = {place: [] for place in places}
        for file in files:
            with _skipping(file.path, left_out):
                _read(file.path, found, definitions)
        if table := paired(found, [each.start for each in files], names, label):
            yield table
        else:
            left_out.append(f"{label} holds no steps.")


def _continues(before: _File, after: _File) -> bool:
    """Whether one recorder wrote both, or two recorded different topics together."""
    if before.path.parent != after.path.parent:
        return False
    if not (before.topics & after.topics) - {"/rosout", "/parameter_events", "/clock"}:
        return after.start < before.end + HANDOVER and before.start < after.end
    one_bag = (before.path.parent / "metadata.yaml").exists()
    return one_bag or (before.start < after.start and abs(after.start - before.end) < HANDOVER)


@contextmanager
def _skipping(path: Path, left_out: list[str]) -> Iterator[None]:
    try:
        yield
    except (OptionZooError, MemoryError):
        raise
    except OSError as error:
        if error.strerror and error.errno != 22:  # That one is a seek in a file that is too short.
            raise OptionZooError(f"Cannot read {path}: {error.strerror}.") from None
        left_out.append(_unreadable(path, error))
    except Exception as error:  # Its formats' errors share no narrower base.
        left_out.append(_unreadable(path, error))


def _unreadable(path: Path, error: Exception) -> str:
    tool = "mcap recover" if ".mcap" in path.suffixes else "sqlite3 .recover"
    if ".bag" in path.suffixes:
        tool = "rosbag reindex"
    return (
        f"{path} cannot be read as a ROS bag ({str(error).rstrip('.'):.200}). If it was cut short, "
        f"`{tool}` saves what it holds."
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from rosbags.highlevel import AnyReader

    with ExitStack() as stack:
        if path.suffix == ".zstd":
            plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem)
            with zstd.open(path) as packed, plain.open("wb") as file:
                shutil.copyfileobj(packed, file)
            path = plain
        yield stack.enter_context(AnyReader([path], default_typestore=standard_types()))


def _read(path: Path, found: dict[Place, list[Message]], definitions: Sequence[Path]) -> None:
    by_topic: dict[str, list[Place]] = {}
    for place in found:
        by_topic.setdefault(place.topic, []).append(place)
    with _opened(path) as bag:
        connections = [each for each in bag.connections if each.topic in by_topic]
        defined = {x.msgtype for x in connections if define(bag, x.msgtype, path, definitions)}
        for connection, received, data in bag.messages(connections) if connections else ():
            if bag.is2 and data[:4] == _COMPRESSED:
                data = zstd.decompress(data)
            try:
                message = bag.deserialize(data, connection.msgtype)
            except Exception as error:
                if connection.msgtype not in defined:
                    raise
                raise OptionZooError(
                    f"The messages on {connection.topic} in {path} do not fit the .msg files of "
                    f"{connection.msgtype}. Give those that the robot was built with."
                ) from error
            for place in by_topic[connection.topic]:
                if (taken := place.take(message, received)) is not None:
                    found[place].append(taken)
