"""Sub-policies of unlike shapes, each of which reads what it likes: how imported ones are kept."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from option_zoo.base import Schema
from option_zoo.runtime.features import reader
from option_zoo.runtime.program import MOST_STEPS, WIDEST, Program, Shape, compiled, measure
from option_zoo.runtime.spec.architecture import MOST_OPTIONS, MOST_WEIGHTS
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Head, Layout, Network, Stored, register
from option_zoo.runtime.spec.spaces import Float32


class Member(Schema):
    """An option: `offset + scale ×` the first outputs of a program. Any more are its next state.

    The program reads `columns` of the bank's features, which are followed by `constants`.
    """

    program: NonNegativeInt
    columns: tuple[NonNegativeInt, ...] = Field(min_length=1, max_length=WIDEST)
    constants: tuple[Float32, ...] = Field((), max_length=WIDEST)
    scale: tuple[Float32, ...]
    offset: tuple[Float32, ...]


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
        programs = [compiled(ops, each, tensors) for each in self.programs]
        feeds = [self.feed(ops, each) for each in self.members]
        finishes = [_finish(ops, each) for each in self.members]
        if not ops.traced:
            chains = zip(feeds, (programs[x.program] for x in self.members), finishes, strict=True)
            return ops.one_of([lambda x, a=a, b=b, c=c: c(b(a(x))) for a, b, c in chains])

        def run(x: Value, copy: Value) -> Value:
            """A graph runs every program, but only once, on the active member's input."""
            given: dict[int, Value] = {}
            for number, (each, feed) in enumerate(zip(self.members, feeds, strict=True)):
                own, other = feed(x), given.get(each.program)
                given[each.program] = (
                    own if other is None else ops.where(copy == number, own, other)
                )
            results = {i: programs[i](value) for i, value in given.items()}
            pairs = zip(finishes, self.members, strict=True)
            cases = [partial(_on, finish, results[each.program]) for finish, each in pairs]
            return ops.one_of(cases)(x, copy)

        return run

    def describe(self) -> str:
        count, weights = len(self.programs), sum(a * b for a, b in self.shapes)
        return f"{count} imported network{'s' * (count != 1)}, {weights:,} weights"


def _on(function: Function, value: Value, ignored: Value) -> Value:
    return function(value)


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
    """The state of a member that has one. It starts afresh whenever another option has acted."""

    kind: Literal["inner"] = "inner"
    member: NonNegativeInt

    def size(self, layout: Layout) -> int:
        bank, size = bank_of(layout), 0
        for each in bank.members[self.member :][:1]:
            for program in bank.programs[each.program :][:1]:
                size = measure(program, len(each.columns), bank.shapes)[0] - len(each.scale)
        if size < 1:
            raise ValueError(f"member {self.member} has no state")
        return size

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"state": self.size(layout)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.slots_of(self)["state"])

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        member = (bank := bank_of(layout)).members[self.member]
        read, feed, zero = reader(ops, bank, layout), bank.feed(ops, member), ops.constant(0)
        run, first = compiled(ops, bank.programs[member.program], tensors), len(member.scale)
        state = ops.columns(range(first, first + self.size(layout)))
        return lambda seen, action, option: ops.where(
            option == self.member, state(run(feed(read(seen)))), zero
        )
