"""The networks that sub-policies, terminations and high-level policies are made of."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from option_zoo.base import Array
from option_zoo.base.schema import unknown_kind
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import MOST_PARTS, Network, Stored, register
from option_zoo.runtime.spec.spaces import Float32

MUTED = np.float32(1e30)  # The `std` of an input that has never varied, and so is ignored.
# Each gives the function for some `Ops`.
ACTIVATIONS: dict[str, Callable[[Ops], Function]] = {
    "tanh": lambda ops: ops.tanh,
    "relu": lambda ops: ops.relu,
    "layer_norm_relu": lambda ops: lambda x: ops.relu(ops.standardise(x)),
}


@register
class Mlp(Network):
    """A multilayer perceptron; a linear map if `hidden` is empty."""

    kind: Literal["mlp"] = "mlp"
    hidden: tuple[PositiveInt, ...] = Field((), max_length=MOST_PARTS)
    activation: str = "tanh"
    bias: bool = True
    normalize: bool = False
    clip: Annotated[Float32, Field(gt=0)] | None = None

    @field_validator("activation")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in ACTIVATIONS:
            raise ValueError(unknown_kind(name, ACTIVATIONS))
        return name

    @property
    def linear(self) -> bool:
        return not self.hidden

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        tensors = {}
        for i, (before, after) in enumerate(pairwise([inputs, *self.hidden, outputs])):
            last = i == len(self.hidden)
            tensors[f"weight_{i}"] = Stored((copies, before, after), fan_in=before, last=last)
            if self.bias:
                tensors[f"bias_{i}"] = Stored((copies, after), last=last, offset=last)
        if self.normalize:
            tensors["mean"] = Stored((inputs,), trained=False)
            tensors["std"] = Stored((inputs,), 1.0, trained=False, flaw=_not_positive)
        return tensors

    def prepare(self, ops: Ops, tensors: Tensors) -> Function:
        mean, std = (tensors[name][None] if self.normalize else None for name in ("mean", "std"))
        low, high = (self.clip and ops.constant(sign * self.clip) for sign in (-1, 1))

        def prepared(x: Value) -> Value:
            x = x if mean is None else (x - mean) / std
            return x if low is None else ops.minimum(ops.maximum(x, low), high)

        return prepared

    def preparation(self, tensors: Tensors) -> Any:
        scales = (tensors[name].tobytes() for name in ("mean", "std") if self.normalize)
        return self.kind, self.inputs, self.clip, *scales

    def perceptron(self, ops: Ops, own: Tensors) -> Function:
        """f(prepared features), with one copy's tensors."""
        matmul, activation = ops.matmul, ACTIVATIONS[self.activation](ops)
        layers = [
            (i, own[f"weight_{i}"], own.get(f"bias_{i}")) for i in range(len(self.hidden) + 1)
        ]

        def run(x: Value) -> Value:
            for later, weight, bias in layers:
                x = matmul(activation(x) if later else x, weight)
                if bias is not None:
                    x += bias
            return x

        return run

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        layers = {k: v for k, v in tensors.items() if k not in ("mean", "std")}
        return ops.per_copy(partial(self.perceptron, ops), layers)

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array | None:
        if not self.normalize:
            return None
        std = tensors["std"] * (tensors["std"] < MUTED)
        return rng.normal(tensors["mean"], std, (count, len(std)))

    def describe(self) -> str:
        sizes = " × ".join(map(str, self.hidden))
        return f"MLP, {sizes} {self.activation}" if self.hidden else "linear"


def _not_positive(values: Array) -> str | None:
    return None if (values > 0).all() else "is not positive"


@register
class Table(Network):
    """One row of outputs for each position of a one-hot input. The largest input counts."""

    tabular = True
    kind: Literal["table"] = "table"

    @property
    def linear(self) -> bool:
        return True

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        return {"weight_0": Stored((copies, inputs, outputs), fan_in=1, last=True, offset=True)}

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        look_up = ops.look_up(tensors["weight_0"])
        return lambda x, copy: look_up(ops.pick(x, None), copy)

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array:
        states = tensors["weight_0"].shape[1]
        return rng.integers(states, size=(count, 1)) == np.arange(states)


def first_layer(network: Network) -> Network:
    """A linear network that reads what this one does."""
    if isinstance(network, Mlp):
        return Mlp(inputs=network.inputs, normalize=network.normalize, clip=network.clip)
    return network if network.linear else Mlp(inputs=network.inputs)
