"""A new network: one hidden layer, with a linear path around it."""

from typing import Literal

from option_zoo.runtime.spec.parts import Network, Stored, register


@register
class Residual(Network):
    kind: Literal["residual"] = "residual"
    width: int = 4

    def stored(self, inputs, outputs, copies):
        return {
            "inner": Stored((copies, inputs, self.width), fan_in=inputs),
            "outer": Stored((copies, self.width, outputs), fan_in=self.width, last=True),
            "skip": Stored((copies, inputs, outputs), fan_in=inputs, last=True),
        }

    def build(self, ops, tensors):
        def one_copy(own):
            def run(x):
                hidden = ops.tanh(ops.matmul(x, own["inner"]))
                return ops.matmul(hidden, own["outer"]) + ops.matmul(x, own["skip"])

            return run

        return ops.per_copy(one_copy, tensors)
