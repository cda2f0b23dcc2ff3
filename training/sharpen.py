"""Taking some of the exploration noise out of the sub-policies before they are frozen."""

import math
from typing import Literal

import torch
from pydantic import PositiveFloat

from option_zoo.model.initial import shift_termination

from .trainer import Phase, Stateless, Workshop


class SharpenPhase(Phase):
    """Multiplies discrete logits by `factor`, or divides a Gaussian's std by it.

    The odds that an option ends at a step are multiplied by `termination_odds`.
    """

    kind: Literal["sharpen"] = "sharpen"
    updates: Literal[1] = 1
    factor: PositiveFloat
    termination_odds: PositiveFloat = 1.0


class Sharpen(Stateless):
    def __init__(self, phase: SharpenPhase, shop: Workshop, seed: int) -> None:
        self._factor, self._odds, self._model = phase.factor, phase.termination_odds, shop.model

    @torch.no_grad()
    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        if self._model.architecture.action.kind == "box":
            self._model.log_std.sub_(math.log(self._factor))
        else:
            for tensor in self._model.sub_policy.layers()[-1]:
                if tensor is not None:
                    tensor.mul_(self._factor)
        if self._odds != 1:
            shift_termination(self._model, math.log(self._odds))
        return {"steps": 0}
