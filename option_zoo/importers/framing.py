"""What lies between a skill's terms and its network: scales, history and the normaliser."""

from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.inputs import Term
from option_zoo.importers.numbers import statistics
from option_zoo.importers.skill import Skill
from option_zoo.runtime.program import WIDEST
from option_zoo.runtime.spec.ops import Value


class Framing:
    """It makes the network's `width` inputs from `given` columns and `state` values of its own.

    The columns are those of `Features.columns` and then, where history starts `from_zeros`, the
    steps so far. The state holds the earlier frames of `chosen` terms, and a flag that they exist.
    Then come any outputs that are `fed_back`.
    """

    def __init__(self, terms: list[Term], skill: Skill) -> None:
        self.terms, self.frames = terms, max(each.frames for each in terms)
        self.width = sum(each.frames * each.width for each in terms)
        if self.width > WIDEST:
            raise OptionZooError(f"it would read {self.width:,} values; the limit is {WIDEST:,}.")
        self._by_frame = self._order(skill.history_order) == "frame"
        self.from_zeros = self._start(skill.history_start) == "zeros"
        self.counts = [x.size * (not x.fed_back) if x.chosen else x.frames * x.width for x in terms]
        self.given = sum(self.counts) + self.from_zeros
        kept = sum((each.frames - 1) * each.width for each in terms if each.chosen)
        self._flag, self.fed_back = kept, max(x.size * x.fed_back for x in terms)
        self.state = kept + bool(kept) + self.fed_back

        # For each input of the network: its age in steps, and its place within one frame.
        ages = np.hstack([np.arange(x.frames)[::-1].repeat(x.width) for x in terms])
        starts = np.cumsum([0, *(each.width for each in terms)])
        places = [
            np.tile(a + np.arange(x.width), x.frames) for a, x in zip(starts, terms, strict=False)
        ]
        self._layout = np.argsort(-ages * self._by_frame, kind="stable")
        self._ages, self._places = ages[self._layout], np.hstack(places)[self._layout]
        self._normalizer, self._zeros_last = self._statistics(skill.normalizer, starts[-1])

    def _order(self, order: Any) -> str:
        if order is None and (self.frames == 1 or len(self.terms) == 1):
            return "term"
        if str(order) not in ("term", "frame"):
            raise OptionZooError(
                'say how its history is laid out: history_order="term" if each input\'s frames lie '
                'together, as in Isaac Lab and mjlab, or "frame" if each frame\'s inputs do, as in '
                f"legged_gym. It is {order!r:.40}."
            )
        if order == "frame" and any(each.frames != self.frames for each in self.terms):
            raise OptionZooError('with history_order="frame", its inputs need one history.')
        return order

    def _start(self, start: Any) -> str:
        if str(start) not in ("first", "zeros") and (start is not None or self.frames > 1):
            raise OptionZooError(
                'say what its history starts from: history_start="zeros", as under VecFrameStack, '
                f'or "first" for copies of the first frame. It is {start!r:.40}.'
            )
        return start if self.frames > 1 else "first"

    def _statistics(self, normalizer: Any, frame: int) -> tuple[Array | None, bool]:
        """[3, width], and whether they are for one frame, which was normalised before stacking."""
        if (rows := statistics(normalizer)) is None:
            return None, False
        for size in {len(each) for each in rows} - {1, frame, self.width}:
            raise OptionZooError(f"its normalizer is for {size} values, but it reads {self.width}.")
        whole = [x[self._places] if len(x) == frame else np.resize(x, self.width) for x in rows]
        return np.array(whole), all(len(each) in (1, frame) for each in rows)

    def _spread(self, values: list[Any]) -> Array:
        """From something for each term to the network's inputs."""
        return np.hstack(values)[..., self._places]

    def apply(self, ops: Any, given: Value, state: Value) -> tuple[Value, list[Value]]:
        """The network's inputs, and the next state in parts, bar what is fed back."""
        stacks, kept, start, place = [], [], 0, 0
        for term, count in zip(self.terms, self.counts, strict=True):
            if term.fed_back:
                stack = ops.columns(range(self.state - self.fed_back, self.state))(state)
            else:
                stack = ops.columns(range(start, start := start + count))(given)
            if term.ranges is not None:
                stack = clipped(ops, stack, np.array(term.ranges.limits()))
            if term.chosen:
                stack = ops.columns(term.indices)(stack)
            if term.chosen and (size := (term.frames - 1) * term.width):
                past = ops.columns(range(place, place := place + size))(state)
                first = ops.columns(np.arange(size) % term.width)(stack)
                begun = ops.columns([self._flag])(state) > 0.5
                stack = ops.concat([ops.where(begun, past, first), stack])
                kept.append(ops.columns(range(term.width, term.width + size))(stack))
            stacks.append(stack)
        x = ops.columns(self._layout)(ops.concat(stacks))
        x = x - self._spread([each.offset for each in self.terms])
        x = x * self._spread([each.scale for each in self.terms])
        x = clipped(ops, x, self._spread([each.clip for each in self.terms]))
        steps = [self._normalised, self._zeroed]
        for step in steps if self._zeros_last else reversed(steps):
            x = step(ops, x, given)
        return x, kept and [*kept, ops.columns([0])(given) * 0 + 1]

    def _normalised(self, ops: Any, x: Value, given: Value) -> Value:
        if self._normalizer is None:
            return x
        mean, std, limit = self._normalizer
        limit = np.where(limit < 1e38, limit, np.inf)
        return clipped(ops, (x - mean) / std, np.array([-limit, limit]))

    def _zeroed(self, ops: Any, x: Value, given: Value) -> Value:
        if not self.from_zeros:
            return x
        return ops.where(ops.columns([self.given - 1])(given) > self._ages - 0.5, x, 0)

    def usual(self) -> list[tuple[Array, Array]]:
        """For each term, the values that the network sees as 0, and the change it sees as 1."""
        mean, std = (0, 1) if self._normalizer is None else self._normalizer[:2, self._ages == 0]
        scale = np.hstack([np.where(each.scale, each.scale, 1) for each in self.terms])
        centre = np.hstack([each.offset for each in self.terms]) + mean / scale
        ends = np.cumsum([each.width for each in self.terms])[:-1]
        return list(zip(np.split(centre, ends), np.split(abs(std / scale), ends), strict=True))

    def command_places(self) -> list[list[int]]:
        """Each run of the columns that holds the command."""
        ends = np.cumsum(self.counts).tolist()
        runs = zip(self.terms, ends, strict=True)
        return [list(range(end - term.size, end)) for term, end in runs if term.ranges]

    def describe(self) -> list[str]:
        """Which slice of the network's input comes from where."""
        lines, start = [], 0
        for term in self.terms:
            frames = 1 if self._by_frame else term.frames
            text = f"({term.label} − {_brief(term.offset)})" if term.offset.any() else term.label
            text += f" × {_brief(term.scale)}" * bool((term.scale != 1).any())
            text += ", clipped" * bool(np.isfinite(term.clip).any())
            text += f", {frames} frames" * (frames > 1)
            stop = start + frames * term.width
            lines.append(f"{f'{start}:{stop}':>9}  {text}")
            start = stop
        if start < self.width:
            lines.append(f"{f'{start}:{self.width}':>9}  the same, for each later frame")
        if self.frames > 1:
            before = "zeros" if self.from_zeros else "copies of the first"
            lines.append(f"{'frames':>9}  oldest first, starting from {before}")
        return lines


def clipped(ops: Any, x: Value, ends: Array) -> Value:
    low, high = ends
    x = ops.maximum(x, low) if np.isfinite(low).any() else x
    return ops.minimum(x, high) if np.isfinite(high).any() else x


def _brief(values: Array) -> str:
    if (values == values[0]).all():
        return f"{values[0]:g}"
    return f"({', '.join(f'{each:g}' for each in values[:4])}{', ...' * (len(values) > 4)})"
