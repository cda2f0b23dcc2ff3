"""The same skills, offered once for each of several objects."""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from option_zoo.base import Array
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Network, Stored, register


@register
class Repeated(Mlp):
    """Its inputs are `times` runs of one length, a run for each object. It holds S perceptrons.

    Option k is perceptron k mod S, and reads run k div S and nothing else.
    """

    kind: Literal["repeated"] = "repeated"  # type: ignore[assignment]
    times: int = Field(ge=2)

    @property
    def linear(self) -> bool:
        return False

    def once(self) -> tuple[Network, int]:
        own = {name: getattr(self, name) for name in Mlp.model_fields.keys() - {"kind", "inputs"}}
        return Mlp(**own, inputs=self.inputs[: len(self.inputs) // self.times]), self.times

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        kinds = [each.kind for each in self.inputs]
        alike = kinds == kinds[: len(kinds) // self.times] * self.times
        if not alike or inputs % self.times or copies % self.times:
            raise ValueError(
                f"the inputs must be {self.times} runs of the same kinds and sizes, and the number "
                f"of options a multiple of {self.times}"
            )
        return super().stored(inputs // self.times, outputs, copies // self.times)

    def prepare(self, ops: Ops, tensors: Tensors) -> Function:
        """Each run is normalised once it has been picked."""
        return lambda x: x

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        skills, width = tensors["weight_0"].shape[:2]
        prepare, layers = Mlp.prepare(self, ops, tensors), tensors.keys() - {"mean", "std"}
        runs = [ops.columns(range(i * width, (i + 1) * width)) for i in range(self.times)]
        networks = [
            self.perceptron(ops, {name: tensors[name][skill] for name in layers})
            for skill in range(skills)
        ]

        def run(take: Function, network: Function, x: Value) -> Value:
            return network(prepare(take(x)))

        return ops.one_of([partial(run, take, each) for take in runs for each in networks])

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array | None:
        runs: Any = [Mlp.example(self, rng, count, tensors) for _ in range(self.times)]
        return np.hstack(runs) if self.normalize else None

    def describe(self) -> str:
        return f"{super().describe()}, each offered {self.times} times"
