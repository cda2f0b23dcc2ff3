"""A new feature with state: the running average of some fields, before this step."""

from typing import Literal

from option_zoo.runtime.spec.parts import Feature, register


@register
class Average(Feature):
    kind: Literal["average"] = "average"
    rate: float = 0.5

    def size(self, layout):
        return layout.observation.count(*self.fields)

    def slots(self, layout):
        return {"mean": self.size(layout)}

    def build(self, ops, layout):
        return ops.columns(layout.slots_of(self)["mean"])

    def remember(self, ops, layout, tensors):
        mean, now = self.build(ops, layout), ops.columns(layout.observation.columns(*self.fields))
        return lambda seen, action, option: mean(seen) + self.rate * (now(seen) - mean(seen))
