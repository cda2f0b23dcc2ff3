"""Taking some of the exploration noise out of the sub-policies before they are frozen."""

from typing import Literal

from pydantic import PositiveFloat

from ..base.trainer import Phase, Trainer, trains


class SharpenPhase(Phase):
    """Multiplies discrete logits by `factor`, or divides a Gaussian's std by it.

    The odds that an option ends at a step are multiplied by `termination_odds`.
    """

    kind: Literal["sharpen"] = "sharpen"
    updates: Literal[1] = 1
    factor: PositiveFloat
    termination_odds: PositiveFloat = 1.0


@trains(SharpenPhase)
class Sharpen(Trainer):
    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        self._model.sharpen(self._phase.factor, self._phase.termination_odds)
        return {"steps": 0}
