"""Which options may run in a state, and how fast their actions may move."""

from typing import Literal

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.proprioception import LastAction
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register
from option_zoo.runtime.spec.postures import Posture

UNLIMITED, PENALTY = 1e30, 1e3


@register
class LastOption(Feature):
    """The option that acted at the last step, counting from 1. It is 0 at an episode's start."""

    kind: Literal["last_option"] = "last_option"

    def size(self, layout: Layout) -> int:
        return 1

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"number": 1}

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.slots_of(self)["number"])

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        numbers = _by_option(ops, np.arange(layout.count) + 1)
        return lambda seen, action, option: numbers(option)


def _by_option(ops: Ops, values: Value) -> Function:
    """f(option [N, 1]): its value."""
    options, column = ops.constant(range(len(values))), ops.constant(np.c_[values])
    return lambda option: ops.matmul(ops.to_float(option == options), column)


def suited_options(ops: Ops, layout: Architecture) -> Function:
    """f(seen): flags [N, options] for the options that are in one of their postures, or have none.

    There must be at least one posture.
    """
    postures, names = list((layout.postures or {}).values()), layout.option_names
    covers = np.array([[x in (each.options or names) for x in names] for each in postures])
    tests = [each.holds(ops, layout.observation) for each in postures]
    table, free, half = map(ops.constant, (covers, ~covers.any(0), 0.5))
    running = [
        _ran_last(ops, layout, row, each) for row, each in zip(covers, postures, strict=True)
    ]

    def suited(seen: Value) -> Value:
        held = [
            ops.to_float(test(seen, ran(seen))) for test, ran in zip(tests, running, strict=True)
        ]
        return ops.matmul(ops.concat(held), table) + free > half

    return suited


def _ran_last(ops: Ops, layout: Architecture, options: Array, posture: Posture) -> Function:
    """f(seen): whether one of the flagged options acted last, if that matters to the posture."""
    if posture.start is None:
        return lambda seen: None
    last, among = LastOption().build(ops, layout), _by_option(ops, np.r_[0, options])
    half = ops.constant(0.5)
    return lambda seen: among(last(seen)) > half


def allowed_options(ops: Ops, layout: Architecture) -> Function | None:
    """f(seen, flags or None): those of the flagged options among which to choose, [N, options].

    Where none of them can run, that is all of them. None if postures never tell options apart.
    """
    if not layout.restricts:
        return None
    suited, half = suited_options(ops, layout), ops.constant(0.5)
    ordinary = ops.constant(np.isin(range(layout.count), layout.ordinary)) > half
    every = ops.constant([1] * layout.count) > half

    def or_else(first: Value, second: Value) -> Value:
        return first | (second & (ops.sum(ops.to_float(first)) < half))

    def allowed(seen: Value, offered: Value = None) -> Value:
        offered = every if offered is None else offered
        able = suited(seen) & offered
        return or_else(or_else(able & ordinary, able), offered)

    return allowed


def penalties(ops: Ops, layout: Architecture) -> Function | None:
    """f(seen): what each option's logit loses, so that probabilities are those of the choice."""
    if (allowed := allowed_options(ops, layout)) is None:
        return None
    return lambda seen: (1 - ops.to_float(allowed(seen))) * PENALTY


def rate_limiter(ops: Ops, layout: Architecture) -> Function:
    """f(seen, action, option [N, 1]): the action, no further from the last than that may go."""
    if not (limits := layout.rate_limits):
        return lambda seen, action, option: action
    head, names, half = layout.action, layout.option_names, ops.constant(0.5)
    change = _by_option(ops, [limits[x].max_change if x in limits else UNLIMITED for x in names])
    last_action, last_option = (each.build(ops, layout) for each in (LastAction(), LastOption()))
    neutral = ops.constant(head.own.neutral())
    to_own, from_own = head.to_own(ops), head.from_own(ops)
    starts = []  # How to read each field, and whether an option starts from it.
    for field in dict.fromkeys(each.start for each in limits.values() if each.start):
        users = [name in limits and limits[name].start == field for name in names]
        starts.append((ops.columns(layout.observation.columns(field)), _by_option(ops, users)))

    def limited(seen: Value, action: Value, option: Value) -> Value:
        last, most = last_action(seen) + neutral, change(option)
        for read, uses in starts:
            last = ops.where(last_option(seen) < uses(option) * half, read(seen), last)
        return from_own(ops.minimum(ops.maximum(to_own(action), last - most), last + most))

    return limited
