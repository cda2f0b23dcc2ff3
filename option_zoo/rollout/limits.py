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

Units = tuple[Array, Array]  # A scale and an offset for each action.


def fit_head(
    trained: Robot, head: Any, found: Found, space: Any, source: Sequence[int], choice: str | None
) -> Head:
    """`head`, for the environment's `space`, whose action i is `head`'s action `source[i]`."""
    if head.choices:
        return space
    if trained.kp and found.core.gears:
        raise OptionZooError("its actions are torques, and the options give position targets.")
    own, wiring = head.own, wiring_of(head)
    order = wiring.target[source]
    ours, theirs = np.array(own.limits(), float)[:, order], np.array(space.limits(), float)
    if choice is not None:
        scale, offset = _chosen(choice, ours, theirs)
    elif _same(np.array(head.space_limits())[:, source], theirs):
        scale, offset = wiring.scale[source], wiring.offset[source]
    elif units := _inferred(trained, head, found, source, ours, theirs):
        scale, offset = units
    else:
        raise OptionZooError(
            f"its action limits are {_show(theirs)}, not {_show(ours)}, and it does not say in "
            "which units. Pass action_limits='clip' (--action-limits) if they are the same, or "
            "'rescale' if its range stands for the options' range."
        )
    reach = np.sort(offset + scale * ours, axis=0)
    if (np.maximum(reach[0], theirs[0]) > np.minimum(reach[1], theirs[1])).any():
        raise OptionZooError(f"its action limits, {_show(theirs)}, leave out all of {_show(ours)}.")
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


def _chosen(choice: str, ours: Array, theirs: Array) -> Units:
    if choice == "clip":
        return _as_they_are(ours)
    bounded = np.isfinite(ours).all(0)
    if (bounded != np.isfinite(theirs).all(0)).any():
        raise OptionZooError("action_limits='rescale' needs limits that are finite on both sides.")
    spanned = bounded & (ours[0] < ours[1]) & (theirs[0] < theirs[1])
    ours, theirs = (np.where(spanned, each, [[0], [1]]) for each in (ours, theirs))
    scale = (theirs[1] - theirs[0]) / (ours[1] - ours[0])
    return scale, theirs[0] - scale * ours[0]


def _inferred(
    trained: Robot, head: Head, found: Found, source: Sequence[int], ours: Array, theirs: Array
) -> Units | None:
    """The units of other limits, where the environment gives grounds to tell them."""
    if _same(ours, theirs):
        return _as_they_are(ours)
    if (drive := found.drive) is None:
        return None
    within = np.sort(drive.offset + drive.scale * theirs, axis=0)  # Inside the wrappers.
    gain = np.ones(len(source))
    if _same(ours, within):
        fits = True
    elif trained.gears and found.core.gears:
        gain = np.take(trained.gears, source) / np.take(found.core.gears, drive.target)
        fits = _contains(within, np.sort(gain * ours, axis=0))
    elif trained.wrappers and head is head.own:
        fits = False  # The options' own units may be those of a wrapper.
    else:
        # A joint's target keeps its meaning when the joint's range is a little narrower.
        rest = head.own.neutral()[wiring_of(head).target[source]]
        fits = _contains(within, np.array([rest, rest]) if trained.kp else ours)
        wide = within[1] - within[0] > MOST_WIDENING * (ours[1] - ours[0])
        fits = fits and not (wide & np.isfinite(within).all(0)).any()
    return (gain / drive.scale, -drive.offset / drive.scale) if fits else None


def _contains(outer: Array, inner: Array) -> bool:
    slack = 1e-5 * np.abs(np.nan_to_num(inner, posinf=0, neginf=0))
    return bool(((outer[0] <= inner[0] + slack[0]) & (inner[1] - slack[1] <= outer[1])).all())


def _show(limits: Array) -> str:
    spans = [f"{low:g} to {high:g}" for low, high in limits.T]
    return spans[0] if len(set(spans)) == 1 else f"[{', '.join(spans)}]"
