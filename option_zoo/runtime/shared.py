"""One network for all the options, which tells them apart by a vector for each."""

from typing import Annotated, Literal

from pydantic import Field

from option_zoo.runtime.networks import ACTIVATIONS, Mlp
from option_zoo.runtime.spec.architecture import MOST_OPTIONS
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Head, Stored, register
from option_zoo.runtime.spec.spaces import Float32


@register
class Shared(Mlp):
    """A perceptron that also reads its option's vector. It gives `offset + scale ×` its outputs.

    Actions are clipped to their limits, not squashed, and `offset` is the neutral one.
    """

    kind: Literal["shared"] = "shared"  # type: ignore[assignment]
    bias: Literal[True] = True
    vectors: tuple[tuple[Float32, ...], ...] = Field(min_length=1, max_length=MOST_OPTIONS)
    scale: Annotated[Float32, Field(gt=0)] = 1
    offset: tuple[Float32, ...] = ()

    @property
    def linear(self) -> bool:
        return False

    def driving(self, head: Head) -> Head:
        return head.unsquashed(self.offset if any(self.offset) else ())

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        sizes = set(map(len, self.vectors))
        if len(self.vectors) != copies or len(sizes) > 1 or sizes == {0}:
            raise ValueError(f"vectors must give {copies} lists of numbers, of one length")
        if len(self.offset) not in (0, outputs):
            raise ValueError(f"offset must give {outputs} numbers")
        tensors = super().stored(inputs, outputs, 1)
        first = tensors["weight_0"]
        return tensors | {"weight_vector": first._replace(shape=(1, *sizes, first.shape[2]))}

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        matmul, activation = ops.matmul, ACTIVATIONS[self.activation](ops)
        depth = range(len(self.hidden) + 1)
        weights, biases = ([tensors[f"{x}_{i}"] for i in depth] for x in ("weight", "bias"))
        scale, offset, zero = map(ops.constant, (self.scale, self.offset or 0, 0))
        vectors = [lambda zeros, v=v: zeros + v for v in map(ops.constant, self.vectors)]
        vector_of, column = ops.one_of(vectors), ops.columns([0])

        def run(x: Value, copy: Value) -> Value:
            own = matmul(vector_of(column(x) * zero, copy), tensors["weight_vector"][0])
            x = matmul(x, weights[0][0]) + biases[0]
            x = (x[:, None] if copy is None else x) + own
            for weight, bias in zip(weights[1:], biases[1:], strict=True):
                x = matmul(activation(x), weight[0]) + bias
            return x * scale + offset

        return run

    def describe(self) -> str:
        return f"one {super().describe()}, with a vector for each option"
