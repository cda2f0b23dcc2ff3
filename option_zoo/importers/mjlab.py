"""The metadata that mjlab writes into an ONNX file: lists with commas, and inner ones with `;`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.importers.numbers import numbers
from option_zoo.importers.skill import COMMAND, Input
from option_zoo.importers.stated import TERMS, Stated, clipped_first, supplied
from option_zoo.runtime.spec.robot import Robot

VELOCITY_COMMANDS = {"twist", "base_velocity"}
_ENTRY = re.compile(
    r"(?:[\[(][^\[\]()]*+[\])]|[^,])++"
)  # Older files have inner lists in brackets.


def read_metadata(
    metadata: Mapping[str, str], origin: str, robot: Robot, keys: Collection[str] | None
) -> Stated:
    """`keys` are the observation's, or None if the user says what the policy reads."""
    label = f"the metadata of {origin}"

    def names(key: str) -> list[str]:
        text = metadata.get(key, "").strip().strip("[]")
        return [name for each in text.split(",") if (name := each.strip(" '\""))]

    def lists(key: str) -> list[list[float]]:
        entries = (re.findall(r"[^\s\[\](),;]+", x) for x in _ENTRY.findall(metadata.get(key, "")))
        try:
            return [list(map(float, each)) for each in entries]
        except ValueError:
            raise OptionZooError(
                f"{label} must give numbers as {key}, not {metadata[key]!r:.80}."
            ) from None

    def flat(key: str) -> Any:
        values = [value for each in lists(key) for value in each]
        return tuple(numbers(values, None, f"{key} in {label} must be").tolist()) if values else ()

    def for_terms(key: str, default: Any) -> list[Any]:
        values = lists(f"observation_terms_{key}") or lists(f"observation_{key}s")
        if len(values := values or [default] * len(terms)) != len(terms):
            raise OptionZooError(f"{label} must give a {key} for each of its {len(terms)} terms.")
        return values

    pose, terms = flat("default_joint_pos"), names("observation_names")
    joints = names("action_target_names") or names("joint_names")
    arguments: dict[str, Any] = {
        "joints": joints if joints and robot.named else None,
        "action_scale": flat("action_scale") or None,
        "action_offset": flat("action_offset") or pose or None,
    }
    ranges = None
    if terms and keys is not None:
        velocity = set(names("command_names")) <= VELOCITY_COMMANDS
        known = {name: each for name, each in TERMS.items() if velocity or each is not COMMAND}
        values = supplied(label, terms, known, keys)
        ranges = [(-float("inf"), float("inf"))] * 3 if COMMAND in values else None
        columns = for_terms("scale", 1), for_terms("clip", None), for_terms("history_length", [0])
        inputs = []
        for value, scale, clip, history in zip(values, *columns, strict=True):
            if value == "joint_angles" and not pose:
                raise OptionZooError(f"{label} lacks default_joint_pos, from which angles count.")
            offset = pose if value == "joint_angles" else 0  # mjlab's joint_pos is relative.
            own = Input(value, scale, offset, history=max([*history, 1]))
            inputs.append(clipped_first(own, clip))
        arguments |= {"inputs": inputs, "history_order": "term", "history_start": "first"}
    return Stated(label, arguments, flat("joint_stiffness"), flat("joint_damping"), None, ranges)
