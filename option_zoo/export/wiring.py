"""Turning a user's export options into the layout of a controller's inputs and outputs."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.export.metadata import USUAL_PERIOD, Actuator, Command, Metadata, Simulation, Slot
from option_zoo.rollout.columns import described_runs, log_columns
from option_zoo.rollout.limits import wiring_of
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.robot import Robot
from option_zoo.storage.weights import Weighted, options_id, policy_id
from option_zoo.storage.zoo import postures_of, robot_of

PerActuator = float | Sequence[float] | Mapping[str, float]

GENTLE_SPEED = 4.0  # Radians a second, of servos' targets during a fault.
_NOISE = {False: "none", "none": "none", "options": "options", True: "all", "all": "all"}


@dataclass(frozen=True)
class ExportOptions:
    """The keyword arguments of `Policy.export_onnx`."""

    actuators: Sequence[str] | None = None
    fields: Sequence[str] | None = None
    drop_unread: bool = False
    action_scale: PerActuator | None = None
    action_offset: PerActuator | None = None
    max_action_change: PerActuator | None = None
    fault_action: PerActuator | str | None = None
    option_mask: bool = False
    noise: bool | str = False
    metadata: Mapping[str, Any] | None = None
    wrappers_in_controller: bool = False


def wire(policy: Weighted, settings: ExportOptions) -> Metadata:
    layout, robot = (config := policy.config).architecture, robot_of(config)
    _check_wrappers(robot, settings.wrappers_in_controller)
    if not isinstance(settings.noise, bool | str) or settings.noise not in _NOISE:
        raise OptionZooError(f"noise must be False, 'options' or 'all', not {settings.noise!r}.")
    noise, (uniform, normal) = _NOISE[settings.noise], layout.action.draws
    slots = _slots(config, settings.fields, settings.drop_unread)
    actuators = _actuators(config, settings)
    eases = any(each.gentle_change for each in actuators)
    remembers = eases or any(each.max_change or each.on_fault == "hold" for each in actuators)
    try:
        user = json.loads(
            json.dumps(dict(settings.metadata or {}), allow_nan=False, default=_plain)
        )
    except (TypeError, ValueError) as error:
        raise OptionZooError(f"metadata must be a mapping that JSON can hold: {error}.") from None
    return Metadata(
        checkpoint=config.name,
        checkpoint_version=config.version,
        checkpoint_sha256=config.checkpoint_sha256 or config.weights_sha256,
        policy_id=policy_id(policy.hierarchy),
        log_id=f"{policy_id(policy.hierarchy)}/{options_id(policy.hierarchy)}",
        control_period=robot.control_period,
        fields=slots,
        actuators=actuators,
        option_names=layout.option_names,
        postures=postures_of(config),
        commands=_commands(config),
        scan=next(filter(None, (each.scan() for each in layout.features)), None),
        state_size=layout.state_size + eases + remembers * len(actuators),
        option_mask=settings.option_mask,
        noise=noise,
        uniform_noise={"none": 0, "options": 2, "all": 2 + uniform}[noise],
        normal_noise=normal if noise == "all" else 0,
        wrappers=robot.wrappers,
        log_columns=log_columns(
            layout.observation,
            [slot.source + i for slot in slots for i in range(slot.size)],
            [each.name for each in actuators],
        ),
        user=user,
        simulation=Simulation(
            observation=layout.observation, action=layout.action, robot=robot, env=config.env
        ),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a number, text, list or mapping")


def _commands(config: Config) -> dict[str, Command]:
    layout, found = config.architecture, {}
    for option, name in enumerate(layout.option_names):
        field = layout.sub_policy.command_field(option, layout)
        if field is not None and (ranges := layout.sub_policy.command_ranges(option)):
            found[name] = Command(field=field, low=ranges.low, high=ranges.high)
    return found


def _check_wrappers(robot: Robot, confirmed: bool) -> None:
    if robot.wrappers_still_updating:
        raise OptionZooError(
            f"{', '.join(robot.wrappers_still_updating)} was still updating its statistics during "
            "adaptation, so no controller can match it. Set update_running_mean = False on it, "
            "and adapt again."
        )
    if robot.wrappers and not confirmed:
        raise OptionZooError(
            f"The policy was adapted through {', '.join(robot.wrappers)}, which the file cannot "
            "include. If your controller does the same to observations and actions, say so with "
            "wrappers_in_controller=True (--wrappers-in-controller)."
        )


def _order(label: str, given: Sequence[str], known: Sequence[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in known:
            raise OptionZooError(f"Unknown name {name!r} in {label}. {suggest(str(name), known)}")
        if names.count(name) > 1:
            raise OptionZooError(f"{name!r} is repeated in {label}.")
    return names


def _slots(config: Config, order: Sequence[str] | None, drop_unread: bool) -> tuple[Slot, ...]:
    spec = config.architecture.observation
    watched = (name for each in postures_of(config).values() for name in each.fields)
    runs, read = spec.partition(), set(spec.columns(*config.architecture.read_fields, *watched))
    names = list(runs) if order is None else _order("fields", order, list(runs))
    needed = [name for name, run in runs.items() if read.intersection(run)]
    if absent := [name for name in needed if name not in names]:
        raise OptionZooError(f"fields leaves out {', '.join(absent)}, which the policy reads.")
    slots: list[Slot] = []
    sensors = described_runs(config)
    for name in names:
        if name in needed or not drop_unread:
            run, offset = runs[name], sum(slot.size for slot in slots)
            place = {"offset": offset, "size": len(run), "source": run[0]}
            slots.append(Slot(name=name, read=name in needed, **place, **dict(sensors[name])))
    return tuple(slots)


def _values(label: str, given: Any, names: list[str], default: Any) -> Array:
    """One value for each actuator, from one for all, a list in their order, or some by name."""
    values = np.array(np.broadcast_to(default, len(names)), float)
    if given is None:
        return values
    chosen: Any = slice(None)
    if isinstance(given, Mapping):
        chosen = [names.index(name) for name in _order(label, list(given), names)]
    with suppress(TypeError, ValueError):
        values[chosen] = list(given.values()) if isinstance(given, Mapping) else given
        if (np.abs(values[chosen]) < np.finfo(np.float32).max).all():
            return values
    raise OptionZooError(
        f"{label} must be a finite number, {len(names)} of them, or numbers by actuator name; "
        f"got {given!r}."
    )


def _rest(config: Config) -> Array | None:
    """The neutral action. For servos it is a pose that the options or the robot state."""
    head, robot = config.architecture.action, config.robot
    if head.rest_pose() is None and robot.rest:
        return np.clip(robot.rest, *head.limits())
    guessed = head.rest_pose() is None and robot.kp and head.bounded().any()
    return None if guessed else head.neutral()


def _actuators(config: Config, settings: ExportOptions) -> tuple[Actuator, ...]:
    space, own = config.architecture.action, config.robot.actuators
    for name in ("actuators", "action_scale", "action_offset", "max_action_change"):
        if getattr(settings, name) is not None:
            space.require_continuous(name)
    names = _order("actuators", own if settings.actuators is None else settings.actuators, own)
    if absent := [name for name in own if name not in names]:
        raise OptionZooError(f"actuators leaves out {', '.join(absent)}.")
    source = [own.index(name) for name in names]
    scale = _values("action_scale", settings.action_scale, names, 1)
    offset = _values("action_offset", settings.action_offset, names, 0)
    change = _values("max_action_change", settings.max_action_change, names, np.inf)
    if not scale.all() or (change <= 0).any():
        raise OptionZooError("action_scale must not be 0, and max_action_change must be above 0.")
    low, high = np.sort(offset + scale * np.array(space.limits())[:, source], axis=0)
    rest = _rest(config)
    neutral = np.full(len(names), np.nan) if rest is None else offset + scale * rest[source]
    hold = isinstance(settings.fault_action, str) and settings.fault_action == "hold"
    fault = _values("fault_action", None if hold else settings.fault_action, names, neutral)
    if np.isnan(fault).any():
        raise OptionZooError(
            "The actions are the targets of position servos, and no rest pose is known for them. "
            "The middle of their ranges is not safe. Give every target for a fault, with "
            "fault_action=[...] (--fault-action), or set env.rest_action and adapt again."
        )
    neutral = fault if rest is None else neutral
    gentle = np.zeros(len(names))
    if config.robot.kp:
        step = GENTLE_SPEED * (config.robot.control_period or USUAL_PERIOD)
        gentle = np.minimum(step * np.abs(scale * wiring_of(space).scale[source]), change)
    if space.impossible(fault[None]).any():
        raise OptionZooError(f"fault_action is {fault[0]:g}, which is not one of {space}.")
    for i in np.flatnonzero((fault < low) | (fault > high)):
        raise OptionZooError(
            f"fault_action for {names[i]} is {fault[i]:g}, outside {low[i]:g} to {high[i]:g}."
        )
    return tuple(
        Actuator(
            name=name,
            low=low[i] if np.isfinite(low[i]) else None,
            high=high[i] if np.isfinite(high[i]) else None,
            scale=scale[i],
            offset=offset[i],
            neutral=neutral[i],
            max_change=change[i] if np.isfinite(change[i]) else None,
            on_fault="hold" if hold else fault[i],
            source=source[i],
            kp=config.robot.kp[source[i]] if config.robot.kp else None,
            kd=config.robot.kd[source[i]] if config.robot.kd else None,
            gentle_change=gentle[i] or None,
        )
        for i, name in enumerate(names)
    )
