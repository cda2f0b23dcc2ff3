"""From a skill's `inputs` to terms, and to the features that supply them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.base import Array, OptionZooError, parse, whole_number
from option_zoo.importers.joints import JOINT_FIELDS, JointOrder
from option_zoo.importers.numbers import limits, numbers
from option_zoo.importers.skill import COMMAND, GRAVITY, LAST_OUTPUT, Clock, Input, Skill
from option_zoo.rollout.fields import place_of
from option_zoo.runtime import proprioception
from option_zoo.runtime.bank import LastOutput
from option_zoo.runtime.features import Select
from option_zoo.runtime.recall import MOST_FRAMES, History
from option_zoo.runtime.spec.commands import CommandRanges
from option_zoo.runtime.spec.parts import Feature, Head
from option_zoo.runtime.spec.spaces import Field, ObservationSpec, leaves_of

ORIENTATION = "orientation"


@dataclass(frozen=True, eq=False)
class Term:
    """One input: some `indices` of a `feature` of so many values (`size`), or of `constants`.

    `span` is [2, size], the range of those values, and they are `one_hot` or not. Each of the last
    `frames` is read as (value − `offset`) × `scale`, within `clip`. One that is `fed_back` is the
    network's last output, where the program must keep that itself.
    """

    label: str
    size: int
    indices: Array
    span: Array
    feature: Feature | None = None
    constants: tuple[float, ...] = ()
    one_hot: bool = False
    dtype: type = np.float32
    ranges: CommandRanges | None = None  # If it is the command.
    fed_back: bool = False
    timed: bool = False  # Whether it rests on the control period.
    frames: int = 1
    offset: Any = 0
    scale: Any = 1
    clip: Any = (-np.inf, np.inf)

    @property
    def width(self) -> int:
        return len(self.indices)

    @property
    def chosen(self) -> bool:
        """Whether it depends on the option, so that no feature can know its earlier frames."""
        return self.feature is None or self.ranges is not None


def _term(label: str, size: int, span: Any = (-np.inf, np.inf), **rest: Any) -> Term:
    return Term(label, size, np.arange(size), limits(span, size, label), **rest)


def _constants(values: Array) -> Term:
    label = f"({', '.join(f'{each:g}' for each in values)})"
    return _term(label, len(values), (values, values), constants=tuple(values.tolist()))


class Features:
    """All that the skills read, end to end. A slice becomes a field such as `body_0_3`."""

    def __init__(self, observation: ObservationSpec, space: Any, action: Head) -> None:
        self.spec, self.action = observation, action
        self._spaces = {key: each for key, _, each in leaves_of(space)}
        self.fields: dict[str, Field] = {}
        self.starts: dict[Feature, int] = {}
        self.size = 0

    def name(self, field: Field) -> str:
        """Makes it one of `fields`."""
        name = field.key or "observation"
        name += "" if self.spec.fields[name] == field else f"_{field.start}_{field.stop}"
        name += "_reordered" * bool(field.order)
        self.fields[name] = field
        return name

    def observed(self, field: Field) -> Term:
        space, run = self._spaces[field.key], slice(field.start, field.stop)
        span: Any = (0, 1)
        if isinstance(space, gym.spaces.Box):
            span = space.low.ravel()[run], space.high.ravel()[run]
        label = field.key or "observation"
        label += "" if self.spec.fields[label] == field else f"[{field.start}:{field.stop}]"
        feature = Select(fields=(self.name(field),))
        one_hot = isinstance(space, gym.spaces.Discrete)
        dtype = np.float32 if space.dtype == np.float32 else np.float64
        return _term(label, field.size, span, feature=feature, one_hot=one_hot, dtype=dtype)

    def add(self, feature: Feature, size: int) -> Array:
        """Its columns."""
        if feature not in self.starts:
            self.starts[feature], self.size = self.size, self.size + size
        return self.starts[feature] + np.arange(size)

    def columns(self, terms: list[Term]) -> list[int]:
        """Of each term's frames or, if it is `chosen`, of all its present values.

        Constant n is −1 − n, since the number of features is not yet known.
        """
        columns, count = [], 0
        for term in terms:
            if term.feature is None:
                columns += [-1 - count - i for i in range(len(term.constants))]
                count += len(term.constants)
                continue
            frames = self.add(term.feature, term.size)[None]
            if not term.chosen and (earlier := term.frames - 1):
                past = self.add(History(of=term.feature, frames=earlier), earlier * term.size)
                frames = np.vstack([past.reshape(earlier, -1), frames])
            columns += (frames if term.chosen else frames[:, term.indices]).ravel().tolist()
        return columns


@dataclass(frozen=True)
class TermReader:
    """For one skill. `period` is the control period, if that is known.

    Where it `clips` its actions, the last action no longer tells its last output.
    """

    features: Features
    skill: Skill
    joints: JointOrder
    period: float | None
    clips: bool

    def terms(self) -> list[Term]:
        inputs: Any = self.skill.inputs
        if inputs is None:
            inputs = list(self.features.spec.fields)
        elif not isinstance(inputs, list | tuple) or _is_run(inputs):
            inputs = [inputs]
        terms = [self._scaled(x if isinstance(x, Input) else Input(x)) for x in inputs]
        if not any(each.feature for each in terms):
            raise OptionZooError("its inputs must hold something other than constants.")
        commanded = any(each.ranges for each in terms)
        if not commanded and not (self.skill.command is self.skill.command_ranges is None):
            raise OptionZooError("it is given a command or its ranges, but reads no COMMAND.")
        return terms

    def _scaled(self, given: Input) -> Term:
        term = self._plain(given.value)
        if given.indices is not None:
            what = f"each of the indices of {term.label}"
            picked = [whole_number(what, i, 0, term.width - 1) for i in np.ravel(given.indices)]
            term = replace(term, indices=term.indices[picked], label=f"{term.label}{picked}")
        history = self.skill.history if given.history is None else given.history
        return replace(
            term,
            frames=whole_number("history", history, 1, MOST_FRAMES),
            offset=numbers(given.offset, term.width, f"the offset of {term.label} must be"),
            scale=numbers(given.scale, term.width, f"the scale of {term.label} must be"),
            clip=limits(given.clip, term.width, f"the clip of {term.label}"),
        )

    def _plain(self, given: Any) -> Term:
        if given is LAST_OUTPUT:
            self.features.action.require_continuous("LAST_OUTPUT")
            supply = {"fed_back": True} if self.clips else {"feature": LastOutput()}
            term = _term("its last output", self.features.action.width, **supply)
            return replace(term, indices=self.joints.actuators)
        if given is GRAVITY:
            return self._gravity()
        if given is COMMAND:
            return self._command()
        if isinstance(given, Clock):
            return self._clock(given.period)
        if isinstance(given, str | slice) or _is_run(given):
            return self._observed(place_of("inputs", given, self.features.spec))
        kinds = "a key, a slice, (key, slice), GRAVITY, COMMAND, LAST_OUTPUT, a Clock, an Input or"
        return _constants(numbers(given, None, f"each of its inputs must be {kinds}"))

    def _observed(self, field: Field) -> Term:
        if field.key not in JOINT_FIELDS or not self.joints.stated:
            return self.features.observed(field)
        whole = self.features.spec.fields[field.key]
        term = self.features.observed(whole)
        run = "" if field == whole else f"[{field.start}:{field.stop}]"
        indices = self.joints.places_in(whole)[field.start : field.stop]
        return replace(term, indices=indices, label=term.label + run)

    def _gravity(self) -> Term:
        field = self.features.spec.fields.get(ORIENTATION)
        if field is None or field.size != 4:
            raise OptionZooError(
                f"it reads gravity, for which the environment must observe {ORIENTATION!r}: the "
                "body's quaternion, w x y z."
            )
        feature = proprioception.Gravity(fields=(self.features.name(field),))
        return _term(f"gravity, from {ORIENTATION}", 3, (-1, 1), feature=feature)

    def _clock(self, period: Any) -> Term:
        if self.period is None:
            raise OptionZooError(
                "it reads a Clock, but the control period is not known. Set env.dt, or pass "
                "control_period."
            )
        (seconds,) = numbers(period, 1, "a Clock's period must be")
        if not 2 * self.period <= seconds <= 10**6 * self.period:
            raise OptionZooError(
                f"a Clock's period must last from 2 to a million steps of {self.period:g} s, not "
                f"{seconds:g} s."
            )
        rate = Fraction(self.period / seconds).limit_denominator(10**6)
        feature = proprioception.Clock(period=rate.denominator, cycles=rate.numerator)
        return _term(
            f"the sine and cosine of a {seconds:g} s clock", 2, (-1, 1), feature=feature, timed=True
        )

    def _command(self) -> Term:
        if (given := self.skill.command) is None:
            raise OptionZooError(
                "it reads a command. Give one, as in command=(0.5, 0, 0), or the field that holds "
                'it, as in command="command".'
            )
        if isinstance(given, str | slice) or _is_run(given):
            term = self.features.observed(place_of("command", given, self.features.spec))
            ranges = _ranges(self.skill.command_ranges, term.size)
            ranges.check_size(term.size)
        else:
            term = _constants(values := numbers(given, None, "its command must be a field, or"))
            ranges = _ranges(self.skill.command_ranges, term.size)
            ranges.check(values)
        span = np.array(ranges.limits(), float)
        return replace(term, label=f"the command {term.label}", ranges=ranges, span=span)


def _ranges(pairs: Any, size: int) -> CommandRanges:
    with suppress(TypeError, ValueError):
        low, high = np.array(
            [(-np.inf, np.inf)] * size if pairs is None else pairs, float
        ).T.tolist()
        ends = {
            "low": [None if each == -np.inf else each for each in low],
            "high": [None if each == np.inf else each for each in high],
        }
        return parse(CommandRanges, ends, "its command_ranges")
    raise OptionZooError(f"its command_ranges must be (low, high) for each value: {pairs!r:.80}.")


def _is_run(given: Any) -> bool:
    pair = isinstance(given, tuple) and len(given) == 2
    return pair and isinstance(given[0], str | int) and isinstance(given[1], slice)
