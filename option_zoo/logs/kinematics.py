"""Whether the fields of a log that describe one motion agree."""

from itertools import permutations

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.damage import Damage
from option_zoo.logs.header import Names
from option_zoo.logs.tables import Table

LEAST_ROWS, MOST_ROWS = 50, 2000
RATES = {"position": "velocity", "achieved_goal": "velocity", "joint_angles": "joint_velocities"}


def check_kinematics(table: Table, damage: Damage, names: Names) -> None:
    """Refuse fields that plainly move together, but in another unit, sign or order than ours."""
    sound = ~damage.unreadable & ~damage.fault
    steps = np.flatnonzero(sound[:-1] & sound[1:] & ~damage.cut[1:] & ~damage.ends[:-1])[:MOST_ROWS]
    if len(steps) < LEAST_ROWS:
        return
    spans = {name: span for name in names.sensors if (span := names.span(name))}
    before = {name: table.values[steps, span].astype(float) for name, span in spans.items()}
    after = {name: table.values[steps + 1, span].astype(float) for name, span in spans.items()}
    for place, rate in RATES.items():
        if names.period and {place, rate} <= spans.keys() and _is_rate(place, rate, names):
            moves = after[place] - before[place]
            expected = names.period * (before[rate] + after[rate]) / 2
            _compare(table.label, place, moves, rate, expected[:, : moves.shape[1]], names)
    elements = tuple(names.elements[name] for name in ("heading", "orientation") if name in spans)
    if elements == (("yaw",), ("w", "x", "y", "z")):
        turns = after["heading"] - before["heading"]
        # The second is what they would be, were the quaternions written as x, y, z, w.
        ours, other = (_turns(before["orientation"], after["orientation"], i) for i in (0, 1))
        if _factor(turns[:, 0], ours) is None and _is_one(_factor(turns[:, 0], other)):
            raise OptionZooError(
                f"{table.label} seems to hold orientation in the order x, y, z, w: only then does "
                "it turn as heading does. Ours is w, x, y, z. Map the columns one by one with "
                "columns=."
            )
        _compare(table.label, "heading", turns, "orientation", ours[:, None], names)


def _is_rate(place: str, rate: str, names: Names) -> bool:
    first, second = names.sensors[place], names.sensors[rate]
    if not first.elements or first.elements != second.elements[: len(first.elements)]:
        return False
    return first.frame == second.frame and second.units == f"{first.units}/s"


def _turns(before: Array, after: Array, shift: int) -> Array:
    def yaw(quaternions: Array) -> Array:
        w, x, y, z = np.roll(quaternions, shift, axis=1).T
        return np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)

    return (yaw(after) - yaw(before) + np.pi) % (2 * np.pi) - np.pi


def _factor(moves: Array, expected: Array) -> float | None:
    """Their ratio, if it is nearly the same in most of the larger moves."""
    larger = abs(expected) > np.maximum(np.median(abs(expected)), 1e-4)
    if larger.sum() < LEAST_ROWS / 2:
        return None
    ratios = moves[larger] / expected[larger]
    factor = float(np.median(ratios))
    return factor if np.mean(abs(ratios - factor) < 0.25 * abs(factor)) > 0.8 else None


def _is_one(factor: float | None) -> bool:
    return factor is not None and 0.4 < factor < 2.5


def _compare(
    label: str, name: str, moves: Array, other: str, expected: Array, names: Names
) -> None:
    """`moves` of the field `name` against those that the `other` field leads one to expect."""
    elements, sensor = names.elements[name], names.sensors[name]
    factors = [_factor(a, b) for a, b in zip(moves.T, expected.T, strict=True)]
    if any(map(_is_one, factors)) and len(factors) > 3:
        return  # Joints move alike, so another's speed may well fit one that is noisy.
    problems = [
        f"{element} of {name} moves {factor:.3g} times as far as {other} says"
        for element, factor in zip(elements, factors, strict=True)
        if factor is not None and not _is_one(factor)
    ]
    if not any(map(_is_one, factors)):
        problems += [
            f"{elements[i]} of {name} moves as {elements[j]} of {other} says"
            for i, j in permutations(range(len(elements)), 2)
            if _is_one(_factor(moves[:, i], expected[:, j]))
        ]
    if problems:
        raise OptionZooError(
            f"{label} contradicts itself: {problems[0]}. Check the order and units of both, and "
            f"that there is a row for each step, oldest first. Our {name} is: "
            f"{sensor.describe()}."
        )
