"""Sending the options' actions to a space with another order or other limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.passages import Drive
from option_zoo.rollout.robots import Found
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.parts import Head
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.wired import Wired

CHOICES = ("clip", "rescale")
MOST_WIDENING = 10  # Limits that are wider still are taken to be in other units.
MOST_GAIN = 1.5  # Motors that are stronger by up to this factor may be a task's own variation.
MOST_SHIFT = 0.2  # Radians. Wrappers may move a servo's target this far, as a bad calibration does.

Units = tuple[Array, Array]  # A scale and an offset for each action.


def fit_head(
    trained: Robot, head: Any, found: Found, space: Any, source: Sequence[int], choice: str | None
) -> Head:
    """`head`, for the environment's `space`, whose action i is `head`'s action `source[i]`."""
    if head.choices:
        return space
    if trained.kp and found.core.gears:
        raise OptionZooError("its actions are torques, and the options give position targets.")
    if trained.gears and found.core.kp:
        raise OptionZooError("its actions are position targets, and the options give torques.")
    own, wiring = head.own, wiring_of(head)
    order = wiring.target[source]
    old, new = np.array(own.limits(), float)[:, order], np.array(space.limits(), float)
    if choice is not None:
        scale, offset = _chosen(choice, old, new)
    elif _same(np.array(head.space_limits())[:, source], new):
        scale, offset = wiring.scale[source], wiring.offset[source]
    elif units := _inferred(trained, head, found, source, old, new):
        scale, offset = units
    else:
        raise OptionZooError(
            f"its action limits are {_show(new)}, not {_show(old)}, and it does not say in "
            "which units. Pass action_limits='clip' (--action-limits) if they are the same, or "
            "'rescale' if its range stands for the options' range."
        )
    reach = np.sort(offset + scale * old, axis=0)
    if (np.maximum(reach[0], new[0]) > np.minimum(reach[1], new[1])).any():
        raise OptionZooError(f"its action limits, {_show(new)}, leave out all of {_show(old)}.")
    if choice is None and (excess := _excess(trained, found, source, old, (scale, offset))):
        raise OptionZooError(
            f"{excess}. To drive it all the same, pass action_limits='clip' (--action-limits)."
        )
    straight = (order == np.arange(len(order))).all() and (scale == 1).all() and not offset.any()
    if straight and (own.shape, own.low, own.high) == (space.shape, space.low, space.high):
        return own
    lists = {"source": order.tolist(), "scale": scale.tolist(), "offset": offset.tolist()}
    return Wired(shape=space.shape, low=space.low, high=space.high, inner=own, **lists)


def wiring_of(head: Head) -> Drive:
    """For each of its actions: the options' own that it comes from, the scale and the offset."""
    wire, count = head.from_own(NUMPY), head.width
    offset = wire(np.zeros((1, count)))[0]
    slopes = wire(np.eye(count)) - offset
    target = np.abs(slopes).argmax(0)
    return Drive(target, slopes[target, np.arange(count)], offset)


def _same(first: Array, second: Array) -> bool:
    return np.allclose(first, second, rtol=1e-4, atol=1e-6)


def _as_they_are(limits: Array) -> Units:
    return np.ones(limits.shape[1]), np.zeros(limits.shape[1])


def _chosen(choice: str, old: Array, new: Array) -> Units:
    if choice == "clip":
        return _as_they_are(old)
    bounded = np.isfinite(old).all(0)
    if (bounded != np.isfinite(new).all(0)).any():
        raise OptionZooError("action_limits='rescale' needs limits that are finite on both sides.")
    spanned = bounded & (old[0] < old[1]) & (new[0] < new[1])
    old, new = (np.where(spanned, each, [[0], [1]]) for each in (old, new))
    scale = (new[1] - new[0]) / (old[1] - old[0])
    return scale, new[0] - scale * old[0]


def _inferred(
    trained: Robot, head: Head, found: Found, source: Sequence[int], old: Array, new: Array
) -> Units | None:
    """The units of other limits, where the environment gives grounds to tell them."""
    if _same(old, new):
        return _as_they_are(old)
    if (drive := found.drive) is None:
        return None
    # What can arrive inside the wrappers.
    within = np.sort(drive.offset + drive.scale * new, axis=0).clip(*found.limits[:, drive.target])
    gain = np.ones(len(source))
    if _same(old, within):
        fits = True
    elif trained.gears and found.core.gears:
        gain = np.take(trained.gears, source) / np.take(found.core.gears, drive.target)
        fits = _contains(within, np.sort(gain * old, axis=0))
    elif trained.wrappers and head is head.own:
        fits = False  # The options' own units may be those of a wrapper.
    else:
        # A joint's target keeps its meaning when the joint's range is a little narrower.
        rest = head.own.neutral()[wiring_of(head).target[source]]
        fits = _contains(within, np.array([rest, rest]) if trained.kp else old)
        fits = fits and not (within[1] - within[0] > MOST_WIDENING * (old[1] - old[0])).any()
    return (gain / drive.scale, -drive.offset / drive.scale) if fits else None


def _excess(
    trained: Robot, found: Found, source: Sequence[int], old: Array, units: Units
) -> str | None:
    """How actions that are within the limits would reach the motors as something quite else."""
    (scale, offset), robot, drive = units, found.robot, found.drive
    if trained.gears and robot.gears:
        gains = scale * robot.gears / np.take(trained.gears, source)
        for i in np.flatnonzero((gains < 0) | (gains > MOST_GAIN)):
            return f"its motor {robot.actuators[i]} would give {gains[i]:.3g} times the torque"
    if trained.kp and found.core.kp and drive is not None and not trained.wrappers:
        targets = np.where(np.isfinite(old), old, 0)
        shifts = np.abs(drive.offset + drive.scale * (offset + scale * targets) - targets).max(0)
        for i in np.flatnonzero(shifts > MOST_SHIFT):
            return (
                f"{', '.join(robot.wrappers)} would move the target of {robot.actuators[i]} by up "
                f"to {shifts[i]:.3g} rad"
            )
    return None


def _contains(outer: Array, inner: Array) -> bool:
    slack = 1e-5 * np.abs(np.nan_to_num(inner, posinf=0, neginf=0))
    return bool(((outer[0] <= inner[0] + slack[0]) & (inner[1] - slack[1] <= outer[1])).all())


def _show(limits: Array) -> str:
    spans = [f"{low:g} to {high:g}" for low, high in limits.T]
    return spans[0] if len(set(spans)) == 1 else f"[{', '.join(spans)}]"
