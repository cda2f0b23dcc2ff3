"""Custom message types, for the bags of ROS 2 up to Humble, which do not define them."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.storage.parsing import read_typed


@cache
def standard_types() -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_HUMBLE)


def define(bag: Any, kind: str, path: Path, given: Sequence[Path]) -> bool:
    """Make a type, and those within it, known to an open bag. Returns whether that took a file."""
    from rosbags.interfaces import Nodetype
    from rosbags.typesys import TypesysError, get_types_from_msg

    types: dict[str, Any] = {}
    wanted = [kind]
    while wanted:
        if (name := wanted.pop()) in types or name in bag.typestore.fielddefs:
            continue
        if name in standard_types().fielddefs:
            types[name] = standard_types().fielddefs[name]
        else:
            file = _find(name, path, given)
            try:
                types |= get_types_from_msg(read_typed(file), name)
            except TypesysError:
                raise OptionZooError(f"{file} is not a valid definition of a message.") from None
        for _, (node, details) in types[name][1]:
            if node in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                node, details = details[0]
            if node == Nodetype.NAME:
                wanted.append(details)
    bag.typestore.register(types)
    return bool(types)


def _find(name: str, bag: Path, given: Sequence[Path]) -> Path:
    """Among those given, then beside the bag, then in the ROS workspace that is sourced."""
    package, _, stem = name.split("/")
    file = f"{stem}.msg"
    layouts = file, f"msg/{file}", f"{package}/msg/{file}"
    beside = [folder / each for folder in bag.absolute().parents[:2] for each in layouts]
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    installed = [Path(prefix, "share", package, "msg", file) for prefix in prefixes]
    named = [each for each in given if each.name == file]
    named = [each for each in named if package in each.parts] or named
    if len({read_typed(each) for each in named}) > 1:
        raise OptionZooError(f"{named[0]} and {named[1]} may both define {name}. Give only one.")
    for each in (*named, *beside, *installed):
        if each.is_file():
            return each
    raise OptionZooError(
        f"{bag} does not define its type {name}. Give {file}, or its package's folder, along with "
        "the logs, or put it in the bag's folder."
    )
