"""Left and right alike: a perceptron whose weights are tied so that it commutes with a mirror.

A mirror is a signed order: for each value after it, which it was before, counting from 1, and
negative if its sign flips. In a hidden layer it reverses the order of the units.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from option_zoo.base import OptionZooError


class Mirror:
    def __init__(self, order: Sequence[int], size: int, name: str) -> None:
        signed = torch.tensor(list(order), dtype=torch.int64)
        self._places, self._signs = signed.abs() - 1, signed.sign().float()
        whole = sorted(self._places.tolist()) == list(range(size))
        if not (whole and self(self(values := torch.arange(1.0, size + 1))).equal(values)):
            raise OptionZooError(
                f"The mirror of {name} must hold each of 1 to {size}, and undo itself: {order}."
            )

    @classmethod
    def swap(cls, size: int) -> "Mirror":
        """That of a hidden layer, or of one number that stays as it is."""
        return cls(range(size, 0, -1), size, "a layer")

    def __call__(self, x: Tensor) -> Tensor:
        return x.gather(-1, self._places.to(x.device).expand_as(x)) * self._signs.to(x)


def tie(parameter: Tensor, inputs: Mirror | None, outputs: Mirror) -> RemovableHandle:
    """Make weights [..., inputs, outputs], or biases, symmetric. Their gradients then stay so."""

    def symmetric(x: Tensor) -> Tensor:
        return (x + outputs(x if inputs is None else inputs(x.mT).mT)) / 2

    # Adam's rounding leaves them a little uneven, and a resumed run must find them as they were.
    if not torch.allclose(even := symmetric(parameter.data), parameter.data, atol=1e-3):
        parameter.data.copy_(even)
    return parameter.register_hook(symmetric)
