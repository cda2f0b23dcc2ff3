"""Following fields through wrappers, and joints' values to where an environment lists them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from option_zoo.base import OptionZooError
from option_zoo.rollout.names import bare, order_in
from option_zoo.rollout.passages import place_in
from option_zoo.rollout.robots import Found
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.spaces import Field, ObservationSpec

_ADVICE = "Set env.joint_names to the options' names for them, in the order of the observation."


class Followed(NamedTuple):
    """`joints` are the robot's, in the order in which they are observed."""

    observation: ObservationSpec
    changed: tuple[str, ...]
    joints: tuple[str, ...]


def follow_fields(
    trained: Robot,
    old: ObservationSpec,
    elements: Mapping[str, Sequence[str]],
    motors: Sequence[str],
    found: Found,
    spec: ObservationSpec,
) -> Followed:
    """`spec`, with each of `old`'s fields reading every joint where the options expect it.

    `elements` name the values of fields, and `motors` the actions, in the options' own order.
    """
    shared = {k: f for k, f in spec.fields.items() if k in old.fields}
    shared = {k: f for k, f in shared.items() if f.size == old.fields[k].size}
    fields = {k: f.replace(order=old.fields[k].order) for k, f in shared.items()}
    robot, joints = found.robot, found.stated_joints or found.robot.joints
    layout = ("joints", "actuators", "wrappers")
    if not found.stated_joints and all(getattr(trained, x) == getattr(robot, x) for x in layout):
        return Followed(spec.replace(fields=spec.fields | fields), trained.changed_fields, joints)

    moves: dict[tuple[str, int], int] = {}
    named = {k: elements[k] for k, f in shared.items() if len(elements.get(k, ())) == f.size > 1}
    by_joint = {k for k, names in named.items() if _lists(trained, names)}
    if not by_joint and (first := _first_moved(trained.joints, joints)):
        raise OptionZooError(
            f"it lists the joint {first!r} in another place, and the options do not say which of "
            "their inputs belongs to which joint. Observe the joints in the order "
            f"{list(trained.joints)}, and set env.joint_names to say so."
        )
    for name in sorted(by_joint):
        field, names = shared[name], named[name]
        before = fields[name].order or range(field.size)
        listed = [before.index(i) for i in range(field.size)]
        as_joints = order_in(trained.joints, names) == listed
        as_motors = order_in(motors, names) == sorted(listed)
        if (now := listing(found, field, names, as_joints, as_motors)) is None:
            continue
        moves |= {
            (field.key, field.start + place): field.start + now.index(element)
            for place, element in enumerate(listed)
        }
        joints = _rearranged(joints, names, now)
    fields = {name: _moved(name, field, moves) for name, field in fields.items()}
    spec = spec.replace(fields=spec.fields | fields)
    if robot.wrappers == trained.wrappers:
        return Followed(spec, trained.changed_fields, joints)
    changed = (k for k, f in spec.fields.items() if not _intact(found, f, k in by_joint))
    return Followed(spec, tuple(changed), joints)


def _lists(robot: Robot, names: Sequence[str]) -> bool:
    return bool(order_in(robot.joints, names) or order_in(robot.actuators, names))


def _first_moved(old: Sequence[str], new: Sequence[str]) -> str | None:
    common = (set(old) & set(new)) - {""}
    pairs = zip(*([x for x in each if x in common] for each in (old, new)), strict=True)
    return next((was for was, now in pairs if was != now), None)


def listing(
    found: Found, field: Field, names: Sequence[str], as_joints: bool, as_motors: bool
) -> list[int] | None:
    """The indices of `names` in the environment's order, or None if nothing tells it.

    The flags say whether the trained robot listed them as its joints, and as its motors.
    """
    core, depth = found.core, found.outside if found.stated_joints else None
    if found.stated_joints:
        orders = [order_in(found.stated_joints, names)]
        if orders == [None]:
            raise OptionZooError(f"its joint_names must include {list(names)}.")
    else:
        motors = order_in(core.actuators, names) or order_in(core.driven, names)
        joints = order_in(core.joints, names)
        orders = list(filter(None, [joints] * as_joints + [motors] * as_motors))
    if not (orders and (within := orders[0])):
        if as_joints and any(core.joints):
            raise OptionZooError(
                f"its joints are {list(core.joints)}, and the options read {list(names)}. {_ADVICE}"
            )
        return None
    if orders[-1] != within:
        raise OptionZooError(
            f"its joints are listed as {list(core.joints)} and its motors as "
            f"{list(core.actuators)}, so the order of its observed joints is not known. {_ADVICE}"
        )
    indices = _sources(found, field, depth)
    if indices is None or sorted(indices) != list(range(field.size)):
        return within
    return [within[i] for i in indices]


def _sources(found: Found, field: Field, depth: int | None = None) -> list[int] | None:
    """Where its values were within the wrappers, from the first. None if they are not all there."""
    places = [found.source(place_in(field.key, i), depth) for i in range(field.start, field.stop)]
    known = [place for place in places if place is not None]
    if len(known) < len(places) or len({key for key, _ in known}) > 1:
        return None
    first = min(known)[1]
    return [index - first for _, index in known]


def _intact(found: Found, field: Field, in_any_order: bool) -> bool:
    indices = _sources(found, field) or []
    return (sorted(indices) if in_any_order else indices) == list(range(field.size))


def _moved(name: str, field: Field, moves: Mapping[tuple[str, int], int]) -> Field:
    places = (field.start + i for i in field.order or range(field.size))
    order = [moves.get((field.key, place), place) - field.start for place in places]
    if sorted(order) != list(range(field.size)):
        raise OptionZooError(
            f"it lists its joints in another order, and the field {name!r} holds only some of them."
        )
    return field.replace(order=() if order == sorted(order) else order)


def _rearranged(joints: Sequence[str], names: Sequence[str], order: list[int]) -> tuple[str, ...]:
    """`joints`, with those of `names` in this order."""
    indices = {bare(name): i for i, name in enumerate(names)}
    own = {joint: indices[bare(joint)] for joint in joints if bare(joint) in indices}
    ordered = iter(sorted(own, key=lambda joint: order.index(own[joint])))
    return tuple(next(ordered) if joint in own else joint for joint in joints)
