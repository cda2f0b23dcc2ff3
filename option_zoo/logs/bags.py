"""ROS bags as tables, read by `rosbags`. There is a row for each message that holds the action."""

from collections import Counter
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.logs.header import Names
from option_zoo.logs.tables import Table

SUFFIXES = (".bag", ".mcap", ".db3")
STALE = 3  # A sensor's value lasts so many of its own periods, or of the controller's.


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() if path.is_dir() else path.suffix.lower() in SUFFIXES


def read_bag(path: Path, names: Names) -> Table:
    series = _series(path, names)
    ids = Counter(series.pop("policy", ((), ()))[1])
    clock = next((v[0] for k, v in series.items() if names.known[k][0] in names.actions), None)
    if clock is None or not len(clock):
        raise OptionZooError(
            f"{path} has no actions. Name their topic, as in columns={{'/cmd': 'action'}}."
        )
    columns = {"time": (clock - clock[0]) / 1e9}
    for name, (times, values) in series.items():
        rows = _at_steps(
            name, times, np.reshape(values, (len(times), len(names.known[name]))), clock
        )
        columns |= zip(names.known[name], rows.T, strict=True)
    return Table(str(path), columns, ids)


def _at_steps(name: str, times: Array, values: Array, clock: Array) -> Array:
    """A sensor gives its latest value. What a step led to is all that came before the next step."""
    period = np.median(np.diff(clock)) if len(clock) > 1 else np.inf
    if name in ("reward", "terminated", "truncated", "decided", "fault"):
        early = (0.5 if name in ("decided", "fault") else 0.05) * period
        steps = clock.searchsorted(times + np.int64(min(early, 1e9)), "right") - 1
        totals = np.bincount(steps[steps >= 0], values[steps >= 0, 0], len(clock))[:, None]
        return totals if name == "reward" else totals.clip(max=1)
    latest = (
        times.searchsorted(clock + np.int64(min(period / 2, 1e9)) * (name == "option"), "right") - 1
    )
    rows = np.vstack([values, np.full((1, values.shape[1]), np.nan)])[latest]
    if len(times) > 1 and name not in ("option", "desired_goal"):  # Those may be sent on a change.
        own = np.median(np.diff(times))
        rows[(clock - times[latest] > STALE * max(own, period)) & (own < 50 * period)] = np.nan
    return rows


def _series(path: Path, names: Names) -> dict[str, tuple[Array, list[Any]]]:
    """By our name: when the bag received each message, and its values."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise OptionZooError('Reading a ROS bag needs: pip install "option-zoo[ros]".') from None
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            wanted = _places(list(bag.topics), names, path)
            found: dict[str, Any] = {ours: ([], []) for each in wanted.values() for _, ours in each}
            connections = [each for each in bag.connections if each.topic in wanted]
            for connection, time, data in bag.messages(connections) if connections else ():
                message = bag.deserialize(data, connection.msgtype)
                for place, ours in wanted[connection.topic]:
                    found[ours][0].append(time)
                    found[ours][1].append(_values(message, place, ours, names))
    except OptionZooError:
        raise
    except Exception as error:  # Its formats' errors share no narrower base.
        raise OptionZooError(f"{path} cannot be read as a ROS bag: {error!s:.300}") from error
    return {name: (np.array(times, np.int64), values) for name, (times, values) in found.items()}


def _places(topics: list[str], names: Names, path: Path) -> dict[str, list[tuple[str, str]]]:
    """For each topic, the places in its messages and our names for them.

    A topic that is called by one of our names needs no mapping.
    """
    named = {ours for _, ours in names.mapped} | {"time"}
    own = [(x, x.lstrip("/")) for x in topics if x.lstrip("/") in names.known.keys() - named]
    wanted: dict[str, list[tuple[str, str]]] = {}
    for yours, ours in [*names.mapped, *own]:
        text = "/" + str(yours).lstrip("/")
        fitting = [
            x for x in topics if f"{text}.".startswith(tuple(f"/{x.lstrip('/')}{c}" for c in "./"))
        ]
        if not fitting:
            raise OptionZooError(
                f"{path} has no topic for {yours!r}. {suggest(text.split('.')[0], topics)}"
            )
        wanted.setdefault(max(fitting, key=len), []).append((text, ours))
    return {
        topic: [(text[len(topic.lstrip("/")) + 2 :], ours) for text, ours in places]
        for topic, places in wanted.items()
    }


def _values(message: Any, place: str, ours: str, names: Names) -> Any:
    """Parts and joints are put in the order of our elements' names, where they have those."""
    value, holder = message, message
    for part in filter(None, place.replace("/", ".").replace("[", ".").replace("]", "").split(".")):
        try:
            holder, value = value, value[int(part)] if part.isdigit() else getattr(value, part)
        except (AttributeError, IndexError, TypeError):
            raise OptionZooError(
                f"A {message.__msgtype__} has nothing at {place!r}, for {ours}."
            ) from None
    value, size = (
        getattr(value, "data", value) if is_dataclass(value) else value,
        len(names.known[ours]),
    )
    if ours == "policy":
        return str(value).strip().lower()
    elements = names.elements.get(ours, ())
    if is_dataclass(value):
        parts = [each.name for each in fields(value) if not each.name.startswith("_")]
        usual = ["w", "x", "y", "z"] if "w" in parts else parts[:size]
        order = elements if elements and set(elements) <= set(parts) else usual
        value = [getattr(value, name) for name in order]
    else:
        joints = [str(x).removesuffix("_joint") for x in getattr(holder, "name", ())]
        if elements and set(elements) <= set(joints) and np.size(value) == len(joints):
            value = [value[joints.index(name)] for name in elements]
    if (values := np.ravel(value)).dtype.kind not in "biuf" or len(values) != size:
        raise OptionZooError(
            f"{ours} needs {size} values, but {place!r} of {message.__msgtype__} is {value!r:.80}."
        )
    return values.astype(float)
