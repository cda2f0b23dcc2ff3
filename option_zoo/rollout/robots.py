"""What an environment says about its robot: period, names, mass and wrappers. Never its task."""

import inspect
import math
from collections.abc import Sequence
from contextlib import closing
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorWrapper

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.introspection import (
    AnyEnv,
    core_attribute,
    layers_of,
    may_change_signals,
    remote_wrappers,
    spaces_of,
)
from option_zoo.rollout.passages import Drive, Passage, Place, passage_of
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.spec.robot import Robot, unnamed


class Found(NamedTuple):
    """`robot` is as it looks from outside all wrappers, and `core` as it looks within them.

    `drive` leads from the one's actions to the other's, whose `limits` are [2, actions].
    `passages` are by the wrapper's name, outermost first. `stated_joints` is the order in which
    joints are observed, if the environment says it, and the first `outside` passages follow that.
    """

    robot: Robot
    core: Robot
    drive: Drive | None
    limits: Array
    passages: tuple[tuple[str, Passage], ...]
    stated_joints: tuple[str, ...]
    outside: int

    def source(self, place: Place, depth: int | None = None) -> Place | None:
        """Where a value was before so many wrappers, or before all. None if they changed it."""
        for _, passage in self.passages[:depth]:
            if (within := passage.sources.get(place, place)) is None:
                return None
            place = within
        return place


def describe_robot(env: AnyEnv) -> Robot:
    return examine(env).robot


def examine(env: AnyEnv) -> Found:
    """It neither resets nor steps `env`."""
    layers = list(layers_of(env))
    for layer in layers:
        _check_members(layer)
    if not (remote := remote_wrappers(layers[-1])):
        return _examine(layers, [])
    with closing(layers[-1].env_fns[0]()) as member:  # One like those in the other processes.
        updating = [name for name, adapts in remote.items() if adapts]
        return _examine([*layers[:-1], *layers_of(member)], updating)


def _check_members(layer: Any) -> None:
    """One wiring serves all the members of a vector environment."""
    facts: dict[str, set[Any]] = {}
    if isinstance(layer, gym.vector.SyncVectorEnv):
        robots = [_core_robot(each.unwrapped) for each in layer.envs]
        facts = {"control periods": {x.dt for x in robots}, "motors": {x.actuators for x in robots}}
    elif isinstance(layer, gym.vector.AsyncVectorEnv) and _period(layer):
        facts = {"control periods": set(layer.get_attr("dt"))}
    for name, values in facts.items():
        if len(values) > 1:
            raise OptionZooError(
                f"The members of the vector environment differ in their {name}: "
                f"{' and '.join(sorted(map(str, values)))}. Pass those that are alike together."
            )


def _examine(layers: Sequence[Any], updating: list[str]) -> Found:
    core = robot = _core_robot(layers[-1])
    drive: Drive | None = Drive.straight(len(core.actuators))
    passages: list[tuple[str, Passage]] = []
    stated_joints: tuple[str, ...] = ()
    inside = 0
    for layer in reversed(layers):
        if may_change_signals(layer):
            name, passage = type(layer).__name__, passage_of(layer)
            passages.insert(0, (name, passage))
            robot = _through(robot, passage.drive, _width(layer))
            drive = drive and passage.drive and drive.after(passage.drive)
            if getattr(layer, "update_running_mean", False):
                updating = [name, *updating]
        robot = _as_stated(robot, layer)
        core = core if passages else robot
        if names := _stated_names(layer, "joint_names"):
            stated_joints, inside = names, len(passages)
    action_of(spaces_of(layers[0])[1])  # Refuses a space that no head drives.
    robot = robot.replace(
        action_repeats=math.prod(passage.repeats for _, passage in passages),
        wrappers=[name for name, passage in passages if not passage.transparent],
        wrappers_still_updating=list(dict.fromkeys(updating)),
    )
    space = spaces_of(layers[-1])[1]
    ends = (space.low, space.high) if isinstance(space, gym.spaces.Box) else (-np.inf, np.inf)
    limits = np.reshape(ends, (2, -1))
    return Found(robot, core, drive, limits, tuple(passages), stated_joints, len(passages) - inside)


def _width(layer: Any) -> int:
    return math.prod(spaces_of(layer)[1].shape or ())


def _through(robot: Robot, drive: Drive | None, count: int) -> Robot:
    """As it looks from outside a wrapper. Names are true, or else there are none."""
    if drive is None:
        blank = dict.fromkeys(("driven", "gears", "rest"), ())
        alike = count == len(robot.kp) and robot.gains_alike
        return robot.replace(
            actuators=unnamed(count), **blank, **({} if alike else {"kp": (), "kd": ()})
        )

    def outside(values: Sequence[Any]) -> list[Any]:
        return [values[i] for i in drive.target] if values else []

    centred, measured = np.allclose(drive.offset, 0, atol=1e-5), np.isfinite(drive.scale).all()
    rest = (outside(robot.rest) - drive.offset) / drive.scale if robot.rest and measured else ()
    return robot.replace(
        actuators=outside(robot.actuators) if robot.named else robot.actuators,
        driven=outside(robot.driven),
        kp=outside(robot.kp),
        kd=outside(robot.kd),
        gears=(drive.scale * outside(robot.gears)).tolist() if robot.gears and centred else (),
        rest=list(map(float, rest)),
    )


def _stated(layer: Any, name: str) -> Any:
    """An attribute of this very layer."""
    if isinstance(layer, gym.vector.AsyncVectorEnv):
        return core_attribute(layer, name)
    wraps = isinstance(layer, gym.Wrapper | VectorWrapper)  # Some forward what they lack.
    if wraps and inspect.getattr_static(layer, name, None) is None:
        return None
    return getattr(layer, name, None)


def _stated_names(layer: Any, attribute: str) -> tuple[str, ...]:
    names = _stated(layer, attribute)
    listed = isinstance(names, list | tuple | np.ndarray) and all(isinstance(x, str) for x in names)
    return tuple(map(str, names)) if listed else ()


def _as_stated(robot: Robot, layer: Any) -> Robot:
    """An environment or a wrapper may give `actuator_names` and `rest_action`."""
    count = len(robot.actuators)
    if names := _stated_names(layer, "actuator_names"):
        if not len(set(names)) == len(names) == count:
            raise OptionZooError(
                f"The environment's actuator_names must give {count} different names, one for "
                f"each action, not {list(names)}."
            )
        if names != robot.actuators:  # Then the model's order says nothing of the actions.
            robot = _through(robot, None, count).replace(actuators=names, driven=names)
    if (rest := _stated(layer, "rest_action")) is not None:
        if np.size(rest) != count:
            raise OptionZooError(f"The environment's rest_action must give {count} numbers.")
        robot = robot.replace(rest=np.ravel(rest).tolist())
    return robot


def _period(core: Any) -> float | None:
    period = core_attribute(core, "dt")
    return round(float(period), 9) if isinstance(period, Real) and float(period) > 0 else None


def _core_robot(core: Any) -> Robot:
    model, count = core_attribute(core, "model"), _width(core)
    robot = Robot(dt=_period(core), actuators=unnamed(count))
    if not hasattr(model, "actuator_trnid"):
        return robot
    joints = [model.joint(i).name for i in range(model.njnt)]
    robot = robot.replace(joints=joints, mass=round(float(model.body_mass.sum()), 6))
    if model.nu != count:
        return robot
    on_joints = model.actuator_trntype == 0
    driven = [joints[model.actuator_trnid[i, 0]] if on_joints[i] else "" for i in range(count)]
    names = [model.actuator(i).name or driven[i] or f"action_{i}" for i in range(count)]
    if len(set(names)) == count:  # Several actuators may drive one joint.
        robot = robot.replace(actuators=names)
    return robot.replace(driven=driven, **_motors(model, spaces_of(core)[1]))


def _motors(model: Any, space: Any) -> dict[str, list[float]]:
    """The gears of a MuJoCo model's motors, or the gains and the rest pose of its servos."""
    gain, gear = model.actuator_gainprm[:, 0], model.actuator_gear[:, 0]
    _, spring, damper = model.actuator_biasprm[:, :3].T
    if (gain > 0).all() and (spring == -gain).all():
        rest = _rest_pose(model, space)
        return {"kp": gain.tolist(), "kd": abs(damper).tolist(), "rest": rest}
    direct = not spring.any() and _spans(space, model.actuator_ctrlrange)
    return {"gears": (gain * gear).tolist()} if direct and (gain * gear).all() else {}


def _spans(space: Any, ranges: Array) -> bool:
    """Whether the actions have these limits, and so go to the actuators as they are."""
    if not isinstance(space, gym.spaces.Box):
        return False
    return np.allclose([space.low.ravel(), space.high.ravel()], ranges.T, rtol=1e-4)


def _rest_pose(model: Any, space: Any) -> list[float]:
    """That of the model's first keyframe, or else its reference pose, if the servos can hold it."""
    if (model.actuator_trntype != 0).any():
        return []
    joints = model.actuator_trnid[:, 0]
    if not (_spans(space, model.actuator_ctrlrange) or _spans(space, model.jnt_range[joints])):
        return []
    positions = model.key_qpos[0] if model.nkey else model.qpos0
    pose = positions[model.jnt_qposadr[joints]] * model.actuator_gear[:, 0]
    within = (space.low.ravel() - 1e-6 <= pose) & (pose <= space.high.ravel() + 1e-6)
    return pose.tolist() if within.all() else []
