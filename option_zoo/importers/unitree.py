"""The `deploy.yaml` that Unitree publishes with a policy."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat

from option_zoo.base import OptionZooError, parse
from option_zoo.importers.skill import COMMAND, Clock, Input
from option_zoo.importers.stated import TERMS, Stated, clipped_first, supplied
from option_zoo.runtime.spec.robot import Robot
from option_zoo.storage.parsing import PythonTag, read_yaml

VELOCITY = ("lin_vel_x", "lin_vel_y", "ang_vel_z")
Numbers = float | tuple[float, ...]
Pair = tuple[float, float]


def _unless_all(ids: Any) -> Any:
    everything = PythonTag("object/apply:builtins.slice", [None] * 3)
    return None if ids in (everything, []) else ids


JointIds = Annotated[tuple[NonNegativeInt, ...] | None, BeforeValidator(_unless_all)]


class _Open(BaseModel):
    """Keys that do not bear on the wiring are passed over."""

    model_config = ConfigDict(defer_build=True)


class _Asset(_Open):
    joint_ids: JointIds = None


class _Parameters(_Open):
    asset_cfg: _Asset = Field(default_factory=_Asset)
    command_name: str = "base_velocity"
    period: float | None = None


class _Term(_Open):
    params: _Parameters | None = None
    scale: Numbers | None = None
    clip: Pair | None = None
    history_length: NonNegativeInt | None = None


class _Group(_Open):
    terms: dict[str, _Term] = Field(min_length=1)
    scale_first: bool = False
    use_gym_history: bool = False


class _Action(_Open):
    scale: Numbers | None = None
    offset: Numbers | None = None
    clip: Pair | tuple[Pair, ...] | None = None
    joint_ids: JointIds = None


class _Command(_Open):
    ranges: dict[str, Pair | None] = Field(default_factory=dict)


class _Deployment(_Open):
    joint_ids_map: tuple[NonNegativeInt, ...] = Field(min_length=1)
    step_dt: PositiveFloat = Field(ge=1e-6, le=1e6)
    stiffness: tuple[Annotated[float, Field(allow_inf_nan=False)], ...]
    damping: tuple[Annotated[float, Field(allow_inf_nan=False)], ...]
    default_joint_pos: tuple[float, ...]
    commands: dict[str, _Command] | None = None
    actions: dict[str, _Action]
    observations: dict[str, Any] = Field(min_length=1)


def read_deployment(
    path: Path, robot: Robot, keys: Collection[str] | None, input_names: Sequence[str]
) -> Stated:
    """`keys` are the observation's, or None if the user says what the policy reads."""
    label, file = str(path), parse(_Deployment, read_yaml(path), str(path))
    order, count = file.joint_ids_map, len(file.joint_ids_map)
    if len(file.default_joint_pos) != count:
        raise OptionZooError(f"the default_joint_pos of {label} must have {count} values.")
    kp = _for_joints(file.stiffness, order, f"the stiffness of {label}")
    kd = _for_joints(file.damping, order, f"the damping of {label}")
    if list(file.actions) != ["JointPositionAction"]:
        raise OptionZooError(
            f"{label} has the actions {list(file.actions)!s:.200}. We read JointPositionAction."
        )
    (action,) = file.actions.values()
    if action.joint_ids not in (None, tuple(range(count))):
        raise OptionZooError(f"the joint_ids of the action in {label} must be all the joints.")
    arguments = {
        "joints": _for_joints(robot.actuators, order, "the environment's actuators"),
        "action_scale": 1 if action.scale is None else action.scale,
        "action_offset": action.offset,
        "action_clip": action.clip and tuple(np.transpose(action.clip)),
        "history_start": "first",
    }
    groups = _groups(file.observations, input_names, label)
    if keys is not None:
        arguments |= _reading(file, groups, keys, label)
    ranges = _ranges(file, groups)
    return Stated(label, arguments, kp, kd, file.step_dt, ranges)


def _for_joints(by_motor: Sequence[Any], order: Sequence[int], what: str) -> tuple[Any, ...]:
    """A robot that lacks some motors keeps their numbers, so its own may have gaps."""
    if len(set(order)) == len(order) == len(by_motor):
        return tuple(by_motor[i] for i in np.argsort(np.argsort(order)))
    if len(set(order)) < len(order) or max(order) >= len(by_motor):
        raise OptionZooError(
            f"the joint_ids_map {list(order)!s:.200} must give each joint another place in {what}, "
            f"of which there are {len(by_motor)}."
        )
    return tuple(by_motor[i] for i in order)


def _groups(observations: dict[str, Any], input_names: Sequence[str], label: str) -> list[_Group]:
    """A network with several inputs has a group of terms under each one's name."""
    tables = [each for each in observations.values() if isinstance(each, dict)]
    if any(_Term.model_fields.keys() & each.keys() for each in tables):
        groups = [observations]
    elif len(observations) == 1 or set(observations) == set(input_names):
        groups = [observations[x] for x in (input_names if len(observations) > 1 else observations)]
    else:
        raise OptionZooError(
            f"{label} has the groups {list(observations)!s:.200}, but the network's inputs are "
            f"{list(input_names)}."
        )
    flags = _Group.model_fields.keys() - {"terms"}
    parsed = []
    for group in groups:
        terms = dict(group) if isinstance(group, dict) else {}
        own = {name: terms.pop(name) for name in flags if name in terms}
        parsed.append(parse(_Group, own | {"terms": terms}, f"The observations of {label}"))
    return parsed


def _reading(
    file: _Deployment, groups: list[_Group], keys: Collection[str], label: str
) -> dict[str, Any]:
    by_frame = any(each.use_gym_history for each in groups)
    if by_frame and len(groups) > 1:
        raise OptionZooError(f"{label} has use_gym_history and several groups, which we lack.")
    inputs = []
    for group in groups:
        known = dict(TERMS)
        if (phase := group.terms.get("gait_phase")) and phase.params and phase.params.period:
            known["gait_phase"] = Clock(phase.params.period)
        values = supplied(label, group.terms, known, keys)
        for (name, term), value in zip(group.terms.items(), values, strict=True):
            ids = term.params.asset_cfg.joint_ids if term.params and name in TERMS else None
            pose: Any = 0
            if name == "joint_pos_rel":
                pose = np.take(
                    file.default_joint_pos, ids or range(len(file.joint_ids_map)), mode="clip"
                )
            scale = 1 if term.scale is None else term.scale
            own = Input(value, scale, pose, history=term.history_length or 1, indices=ids)
            inputs.append(
                replace(own, clip=term.clip) if group.scale_first else clipped_first(own, term.clip)
            )
    return {"inputs": inputs, "history_order": "frame" if by_frame else "term"}


def _ranges(file: _Deployment, groups: list[_Group]) -> list[Pair] | None:
    """Those of the velocity command, if it reads one."""
    for group in groups:
        for term in (term for name, term in group.terms.items() if TERMS.get(name) is COMMAND):
            name = (term.params or _Parameters()).command_name
            stated = (file.commands or {}).get(name, _Command()).ranges
            return [stated.get(axis) or (-np.inf, np.inf) for axis in VELOCITY]
    return None
