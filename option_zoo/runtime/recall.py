"""A feature's earlier values."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializeAsAny

from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Feature, Layout, register

MOST_FRAMES = 1_000


@register
class History(Feature):
    """The values `of` another feature at the last `frames` steps before this one, oldest first.

    An episode's first values stand in for those before it. A network must read that feature too.
    """

    kind: Literal["history"] = "history"
    of: Annotated[SerializeAsAny[Feature], Feature.kinds.validator]
    frames: int = Field(ge=1, lt=MOST_FRAMES)

    def size(self, layout: Layout) -> int:
        if self.of not in layout.features or not set(self.of.fields) <= set(
            layout.observation.fields
        ):
            raise ValueError("a history must be of a feature that a network reads, of known fields")
        return self.frames * self.of.size(layout)

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"frames": self.size(layout), "begun": 1}

    def build(self, ops: Ops, layout: Layout) -> Function:
        kept, begun = map(ops.columns, layout.slots_of(self).values())
        now, half = self.of.build(ops, layout), ops.constant(0.5)
        repeat = ops.columns(list(range(self.of.size(layout))) * self.frames)
        return lambda seen: ops.where(begun(seen) > half, kept(seen), repeat(now(seen)))

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        past, now, width = self.build(ops, layout), self.of.build(ops, layout), self.of.size(layout)
        later = ops.columns(range(width, width + self.size(layout)))

        def slots(seen: Value, action: Value, option: Value) -> Value:
            begun = ops.to_float(option >= 0)
            return ops.concat([later(ops.concat([past(seen), now(seen)])), begun])

        return slots

    def describe(self) -> str:
        return f"the last {self.frames} of {self.of.describe()}"


@register
class Elapsed(Feature):
    """The steps since the episode began, up to `most`."""

    kind: Literal["elapsed"] = "elapsed"
    most: int = Field(ge=1, lt=MOST_FRAMES)

    def size(self, layout: Layout) -> int:
        return 1

    def slots(self, layout: Layout) -> dict[str, int]:
        return {"steps": 1}

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        return {"steps": (0, self.most)}

    def build(self, ops: Ops, layout: Layout) -> Function:
        return ops.columns(layout.slots_of(self)["steps"])

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        steps, most = self.build(ops, layout), ops.constant(self.most)
        return lambda seen, *_: ops.minimum(steps(seen) + 1, most)
