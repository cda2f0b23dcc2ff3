"""Sub-policies of unlike shapes, each of which reads what it likes: how imported ones are kept."""

from collections.abc import Sequence
from itertools import accumulate
from operator import not_
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from option_zoo.base import Schema
from option_zoo.runtime.features import Select, reader
from option_zoo.runtime.program import MOST_STEPS, WIDEST, Program, Shape, compiled, measure
from option_zoo.runtime.spec.architecture import MOST_OPTIONS, MOST_WEIGHTS
from option_zoo.runtime.spec.commands import CommandRanges
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, one_of_shared
from option_zoo.runtime.spec.parts import (
    MOST_PARTS,
    Feature,
    Head,
    Layout,
    Network,
    Stored,
    register,
)
from option_zoo.runtime.spec.spaces import Float32


class CommandInput(Schema):
    """The `places` in a member's columns that hold its command. Its program enforces `ranges`.

    There is a run of places for each time that the command is read.
    """

    places: tuple[tuple[NonNegativeInt, ...], ...] = Field(min_length=1, max_length=MOST_PARTS)
    ranges: CommandRanges


class Member(Schema):
    """An option: `offset + scale ×` the first outputs of a program. Any more are its next state.

    The program reads `columns` of the bank's features, which are followed by `constants`.
    """

    program: NonNegativeInt
    columns: tuple[NonNegativeInt, ...] = Field(min_length=1, max_length=WIDEST)
    constants: tuple[Float32, ...] = Field((), max_length=WIDEST)
    scale: tuple[Float32, ...]
    offset: tuple[Float32, ...]
    command: CommandInput | None = Field(None, exclude_if=lambda command: command is None)

    @model_validator(mode="after")
    def _command_fits(self) -> Self:
        for run in self.command.places if self.command else ():
            if self.command and (
                len(run) != self.command.ranges.size or max(run) >= len(self.columns)
            ):
                raise ValueError(
                    "a command needs one of the member's columns for each of its values"
                )
        return self

    def under(self, columns: Sequence[int]) -> Self:
        """Reading these columns as its command."""
        own = np.array(self.columns)
        for run in self.command.places if self.command else ():
            own[list(run)] = columns
        return self.replace(columns=own.tolist())


@register
class Bank(Network):
    """Options may share a program, and programs a tensor. `shapes` are those of t0, t1, etc."""

    frozen = True
    kind: Literal["bank"] = "bank"
    features: NonNegativeInt  # How many values its inputs give.
    members: tuple[Member, ...] = Field(max_length=MOST_OPTIONS)
    programs: tuple[Program, ...] = Field(max_length=MOST_OPTIONS)
    shapes: tuple[Shape, ...] = Field(max_length=MOST_STEPS)
    rest: tuple[Float32, ...] = ()  # The neutral action, if a source states one.

    def driving(self, head: Head) -> Head:
        offsets = (each.offset for each in self.members if any(each.offset))
        return head.unsquashed(self.rest or next(offsets, ()))

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        if (inputs, copies) != (self.features, len(self.members)):
            raise ValueError(f"the bank must read {inputs} values, and have {copies} members")
        for each in self.members:
            known = max(each.columns) < inputs + len(each.constants)
            if not (known and each.program < len(self.programs)):
                raise ValueError("a member names a program or a column that does not exist")
            if not len(each.scale) == len(each.offset) == outputs or not all(each.scale):
                raise ValueError(f"a member needs {outputs} offsets, and as many scales but 0")
        shared = {(each.program, len(each.columns)) for each in self.members}
        measures = [measure(self.programs[i], width, self.shapes) for i, width in shared]
        if len(shared) != len(self.programs) or len(shared) != len(dict(shared)):
            raise ValueError("every program needs members, which must give it equally many values")
        if min(width for width, _ in measures) < outputs:
            raise ValueError(f"every program must give {outputs} outputs")
        if sum(work for _, work in measures) > 2 * MOST_WEIGHTS:
            raise ValueError(f"the programs would take more than {2 * MOST_WEIGHTS:,} operations")
        return {f"t{i}": Stored(shape, trained=False) for i, shape in enumerate(self.shapes)}

    def command_ranges(self, copy: int) -> CommandRanges | None:
        command = self.members[copy].command
        return command.ranges if command else None

    def command_field(self, copy: int, layout: Layout) -> str | None:
        if (command := (member := self.members[copy]).command) is None:
            return None
        starts = self._starts(layout).items()
        first = member.columns[command.places[0][0]]
        return next((x.fields[0] for x, start in starts if x.fields and start == first), None)

    def constant_command(self, copy: int) -> tuple[float, ...]:
        member = self.members[copy]
        places = member.command.places[0] if member.command else ()
        at = [member.columns[i] - self.features for i in places]
        return tuple(member.constants[i] for i in at) if min(at, default=-1) >= 0 else ()

    def _starts(self, layout: Layout) -> dict[Feature, int]:
        sizes = (each.size(layout) for each in self.inputs)
        return dict(zip(self.inputs, accumulate(sizes, initial=0), strict=False))

    def skill_of(self, copy: int) -> int:
        def without_command(member: Member) -> Any:
            places = {i for run in member.command.places for i in run} if member.command else set()
            others = [x for i, x in enumerate(member.columns) if i not in places]
            values = [
                x if x < self.features else (member.constants[x - self.features],) for x in others
            ]
            return member.program, values, member.scale, member.offset

        return list(map(without_command, self.members)).index(without_command(self.members[copy]))

    def commanded(self, copy: int, command: tuple[float, ...] | str, layout: Layout) -> "Bank":
        if isinstance(command, str):
            bank = self._reading(feature := Select(fields=(command,)), layout)
            start = bank._starts(layout)[feature]
            member = bank.members[copy].under(range(start, start + feature.size(layout)))
        else:
            bank, member = self, self.members[copy]
            start = self.features + len(member.constants)
            member = member.replace(constants=member.constants + command)
            member = member.under(range(start, start + len(command)))
        inputs = [x.shared(copy, len(self.members)) for x in bank.inputs]
        return bank.replace(members=(*bank.members, member), inputs=inputs)

    def _reading(self, feature: Feature, layout: Layout) -> "Bank":
        """With that among its inputs. The constants follow them, and so move."""
        if feature in self.inputs:
            return self
        size = feature.size(layout)
        members = [
            each.replace(columns=[i + size * (i >= self.features) for i in each.columns])
            for each in self.members
        ]
        inputs = (*self.inputs, feature)
        return self.replace(inputs=inputs, features=self.features + size, members=members)

    def feed(self, ops: Ops, member: Member) -> Function:
        """f(features): the input of that member's program."""
        columns = np.array(member.columns)
        read = columns < self.features
        take = ops.columns(np.where(read, columns, 0).tolist())
        if read.all():
            return take
        fixed = ops.constant(np.r_[np.zeros(self.features), member.constants][columns])
        flags = ops.constant(read) > ops.constant(0)
        return lambda x: ops.where(flags, take(x), fixed)

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        return self.each_member(ops, tensors, [_finish(ops, each) for each in self.members])

    def each_member(self, ops: Ops, tensors: Tensors, finishes: Sequence[Function]) -> Function:
        """f(features, copy): that member's finish of its program's result."""
        programs = [compiled(ops, each, tensors) for each in self.programs]
        feeds = [self.feed(ops, each) for each in self.members]
        runs = [lambda x, fed, run=run: run(fed) for run in programs]
        return one_of_shared(ops, feeds, [runs[x.program] for x in self.members], finishes)

    def describe(self) -> str:
        count, weights = len(self.programs), sum(a * b for a, b in self.shapes)
        return f"{count} imported network{'s' * (count != 1)}, {weights:,} weights"


def _finish(ops: Ops, member: Member) -> Function:
    scale, offset = ops.constant(member.scale), ops.constant(member.offset)
    take = ops.columns(range(len(member.scale)))
    return lambda outputs: take(outputs) * scale + offset


def bank_of(layout: Layout) -> Bank:
    if not isinstance(layout.sub_policy, Bank) or len(layout.sub_policy.members) != layout.count:
        raise ValueError("this feature is for imported options")
    return layout.sub_policy


@register
class LastOutput(Feature):
    """The last step's action, before the scale and the offset of the member that took it."""

    kind: Literal["last_output"] = "last_output"

    def size(self, layout: Layout) -> int:
        bank_of(layout)
        return layout.action.width

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"output": self.size(layout)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.slots_of(self)["output"])

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        def undo(member: Member) -> Function:
            scale, offset = ops.constant(member.scale), ops.constant(member.offset)
            return lambda action: (action - offset) / scale

        unscaled = ops.one_of(list(map(undo, bank_of(layout).members)))
        return lambda seen, action, option: unscaled(action, option)


@register
class Inner(Feature):
    """The state that a `member` shares with `others`. It starts afresh once any other has acted."""

    kind: Literal["inner"] = "inner"
    member: NonNegativeInt
    others: tuple[NonNegativeInt, ...] = Field((), max_length=MOST_OPTIONS, exclude_if=not_)

    def shared(self, option: int, new: int) -> Feature:
        sharing = option in (self.member, *self.others)
        return self.replace(others=(*self.others, new)) if sharing else self

    def size(self, layout: Layout) -> int:
        bank, numbers = bank_of(layout), (self.member, *self.others)
        members = [bank.members[i] for i in numbers if i < len(bank.members)]
        runs = {(x.program, len(x.columns)) for x in members if x.program < len(bank.programs)}
        widths = {measure(bank.programs[i], width, bank.shapes)[0] for i, width in runs}
        if len(members) < len(numbers) or len(widths) != 1 or min(widths) <= len(members[0].scale):
            raise ValueError(f"the members {numbers} must have states of one size")
        return min(widths) - len(members[0].scale)

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"state": self.size(layout)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.slots_of(self)["state"])

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        bank, first, size = bank_of(layout), layout.action.size, self.size(layout)
        state, wide = ops.columns(range(first, first + size)), ops.columns([0] * size)
        sharing, zero = (self.member, *self.others), ops.constant(0)
        finishes = [
            state if number in sharing else lambda result: wide(result) * zero
            for number in range(layout.count)
        ]
        read, run = reader(ops, bank, layout), bank.each_member(ops, tensors, finishes)
        return lambda seen, action, option: run(read(seen), option)
