"""Places in ROS messages, and the values that they hold for our columns."""

import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.logs.header import SINGLES, Names, plain

_STEP = re.compile(r"\[([^\]]*)\]|([^./\[\]]+)")
_SLICE = re.compile(r"(-?\d*):(-?\d*)")


class Message(NamedTuple):
    """Times are in nanoseconds, and `stamp` is 0 if it has none."""

    received: int
    stamp: int
    columns: tuple[str, ...]
    values: Array | str


def places_in(topics: list[str], names: Names, label: str) -> list["Place"]:
    """A topic that is called by one of our names needs no mapping."""
    pairs: list[tuple[Any, str]] = []
    for yours, ours in names.mapped:
        if not isinstance(yours, tuple):
            pairs.append((yours, ours))
        elif len(yours) == len(names.known[ours]):
            pairs += zip(yours, names.known[ours], strict=True)
        else:
            raise OptionZooError(f"{ours!r} has {len(names.known[ours])} values, unlike {yours!r}.")
    taken = {column for _, ours in pairs for column in names.known[ours]} | {"time"}
    for topic in topics:
        if (name := topic.lstrip("/")) in names.known and taken.isdisjoint(names.known[name]):
            pairs.append((topic, name))

    places = []
    for yours, ours in pairs:
        text = str(yours).lstrip("/")
        fitting = [x for x in topics if re.match(rf"{re.escape(x.lstrip('/'))}($|[./\[])", text)]
        if not fitting:
            advice = suggest(f"/{text.split('.')[0]}", topics)
            raise OptionZooError(f"{label} has no topic for {yours!r}. {advice}")
        topic = max(fitting, key=len)
        path = text[len(topic.lstrip("/")) :].lstrip("./")
        places.append(Place(topic, path, ours, names, label))
    unused = {"reward"} if names.everything else names.known.keys() - {*names.needed, *SINGLES}
    return [place for place in places if not set(place.columns) <= {*unused, "time"}]


class Place:
    """A path into a topic's messages, such as "pose.pose.position" or "motor_state[:12].q".

    A word in brackets picks a joint or a transform by its name.
    """

    def __init__(self, topic: str, path: str, ours: str, names: Names, label: str) -> None:
        self.topic, self.columns = topic, tuple(names.known[ours])
        self._path, self._ours, self._label = path, ours, label
        self._steps = _STEP.findall(path)
        self._elements = names.elements.get(ours, ())
        self._words = {name: i for i, name in enumerate(names.option_names) if ours == "option"}
        self._matches: dict[tuple[str, ...], dict[str, int]] = {}  # By a message's joints.
        self._source: tuple[str, ...] = ()
        self._unnamed = False  # Whether any values were taken in their order.

    def __str__(self) -> str:
        return f"{self.topic}.{self._path}".rstrip(".")

    def take(self, message: Any, received: int) -> Message | None:
        """None if it holds nothing for us, as when another publisher sent it."""
        value, stamp = message, 0
        joints: tuple[str, ...] = ()
        source: tuple[str, ...] = ()
        for bracketed, word in [*self._steps, ("", "")]:
            if is_dataclass(value):
                joints = _joints(value) or joints
                stamp = _stamp(value) or stamp
                source += _frames(value)
            if not bracketed and not word:
                break
            if isinstance(value, list | np.ndarray) and not len(value):
                return None
            if _SLICE.fullmatch(step := bracketed or word) or step.lstrip("-").isdigit():
                if isinstance(value, np.ndarray) and len(value) == len(joints):
                    source += joints  # Their order must then never change.
                    joints = ()
                value = self._indexed(value, step, message)
            elif bracketed:
                if (value := _picked(value, joints, bracketed.strip("'\" "))) is None:
                    return None
                joints = ()
            else:
                value = self._attribute(value, word, message)
        found = self._values(_unwrapped(value), joints, message)
        if found is None:
            return None
        self._check_source(source if found[0] == self.columns and not joints else ())
        return Message(received, stamp, *found)

    def _nothing(self, message: Any) -> OptionZooError:
        return OptionZooError(
            f"A {message.__msgtype__} has nothing at {self._path!r}, for {self._ours}."
        )

    def _indexed(self, value: Any, step: str, message: Any) -> Any:
        try:
            if ends := _SLICE.fullmatch(step):
                return _unwrapped(value)[slice(*(int(x) if x else None for x in ends.groups()))]
            return _unwrapped(value)[int(step)]
        except (IndexError, TypeError):
            raise self._nothing(message) from None

    def _attribute(self, value: Any, word: str, message: Any) -> Any:
        try:
            if isinstance(value, list):
                return [getattr(each, word) for each in value]
            return getattr(value, word)
        except AttributeError:
            raise self._nothing(message) from None

    def _values(
        self, value: Any, joints: tuple[str, ...], message: Any
    ) -> tuple[tuple[str, ...], Array | str] | None:
        size = len(self.columns)
        if self._ours == "policy":
            return self.columns, str(value)
        if isinstance(value, str):
            value = self._words.get(value, value)
        if is_dataclass(value):
            value = self._parts(value)
        if (values := np.ravel(value)).dtype.kind in "biuf":
            if not len(values):
                return None
            if len(values) == len(joints):
                match = self._match(joints)
                return (tuple(match), values[list(match.values())].astype(float)) if match else None
            if len(values) == size:
                self._unnamed = True
                return self.columns, values.astype(float)
        advice = f" Take some of an array with [:{size}]." if len(values) > size else ""
        raise OptionZooError(
            f"{self._ours} needs {size} values, but {self._path!r} of {message.__msgtype__} is "
            f"{value!r:.80}.{advice}"
        )

    def _parts(self, value: Any) -> Any:
        """A point's or a quaternion's, by name. Where ours have no names, w comes first."""
        parts = [each.name for each in fields(value) if not each.name.startswith("_")]
        if self._elements and set(self._elements) <= set(parts):
            parts = list(self._elements)
        elif parts == ["x", "y", "z", "w"]:
            parts = ["w", "x", "y", "z"]
        elif parts == ["x", "y", "z"] and len(self.columns) == 2:
            parts = ["x", "y"]
        numbers = [getattr(value, name) for name in parts]
        return numbers if all(np.isscalar(each) for each in numbers) else [value]

    def _match(self, joints: tuple[str, ...]) -> dict[str, int]:
        """Where each of our columns lies among these joints, if it does."""
        if joints not in self._matches:
            places = (_place_of(each, joints) for each in self._elements or [self._ours])
            found = {k: v for k, v in zip(self.columns, places, strict=False) if v is not None}
            for earlier, match in self._matches.items():
                for column in found.keys() & match.keys():
                    _refuse_several(column, {joints[found[column]], earlier[match[column]]})
            self._matches[joints] = found
        return self._matches[joints]

    def _check_source(self, source: tuple[str, ...]) -> None:
        if source and self._source and source != self._source:
            raise OptionZooError(
                f"In {self._label}, {self} is of {', '.join(self._source)} in some messages and of "
                f"{', '.join(source)} in others. Pick one by name, as in transforms[base_link] or "
                "position[knee], or record each publisher on a topic of its own."
            )
        self._source = source or self._source

    def check_joints(self) -> None:
        """Once all messages are taken. Named values are never taken by their order."""
        if self._matches and self._unnamed:
            raise OptionZooError(
                f"In {self._label}, some messages of {self} name their joints and some do not. "
                "Record each publisher on a topic of its own."
            )
        found = {column for match in self._matches.values() for column in match}
        if self._matches and found != set(self.columns):
            joints = list(dict.fromkeys(name for each in self._matches for name in each))
            elements = self._elements or self.columns
            absent = [
                x for x, name in zip(elements, self.columns, strict=True) if name not in found
            ]
            raise OptionZooError(
                f"In {self._label}, no joint of {self} has the name {', '.join(absent)}. Its names "
                f"are {', '.join(joints):.400}. Map each by its name, as in "
                f"columns={{'{self}[{joints[0]}]': '{self.columns[0]}'}}, or if they are in our "
                f"order, map '{self}[:]'."
            )


def _unwrapped(value: Any) -> Any:
    """The messages of `std_msgs` hold one thing."""
    return getattr(value, "data", value) if is_dataclass(value) else value


def _joints(message: Any) -> tuple[str, ...]:
    found = getattr(message, "joint_names", getattr(message, "name", ()))
    return tuple(found) if isinstance(found, list) else ()


def _stamp(message: Any) -> int:
    stamp = getattr(getattr(message, "header", message), "stamp", None)
    return getattr(stamp, "sec", 0) * 10**9 + getattr(stamp, "nanosec", 0)


def _frames(message: Any) -> tuple[str, ...]:
    frame = getattr(getattr(message, "header", None), "frame_id", "")
    return tuple(x.lstrip("/") for x in (frame, getattr(message, "child_frame_id", "")) if x)


def _picked(values: Any, joints: Sequence[str], name: str) -> Any:
    if not isinstance(values, list | np.ndarray):
        return None
    if len(joints) != len(values):
        joints = [str(getattr(x, "child_frame_id", getattr(x, "name", ""))) for x in values]
    place = joints.index(name) if name in joints else _place_of(name, joints, prefixed=False)
    return None if place is None else values[place]


def _place_of(name: str, joints: Sequence[str], prefixed: bool = True) -> int | None:
    """A joint may have a namespace or a robot's name before ours, and "_joint" after it."""
    wanted = plain(name).removesuffix("_joint")
    bare = [plain(joint).removesuffix("_joint") for joint in joints]
    places = [i for i, joint in enumerate(bare) if joint == wanted]
    if prefixed and not places:
        places = [i for i, joint in enumerate(bare) if joint.endswith(f"_{wanted}")]
    _refuse_several(name, {joints[i] for i in places})
    return places[0] if places else None


def _refuse_several(name: str, joints: set[str]) -> None:
    if len(joints) > 1:
        first, second, *_ = sorted(joints)
        raise OptionZooError(
            f"The joints {first} and {second} could both be {name}. Map each by its whole name, as "
            f"in columns={{'/joint_states.position[{first}]': ...}}."
        )
