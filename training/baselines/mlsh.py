"""Meta-learning shared hierarchies (Frans et al., 2018), on the warm start's PPO.

An update is one cycle. Every task's high-level policy starts afresh and learns alone for a warm-up,
and then learns together with the options, which are of fixed length.
"""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt

from option_zoo.base import OptionZooError

from ..base.trainer import Context, trains
from ..phases.warm_start import JointPhase, WarmStart


class MlshPhase(JointPhase):
    kind: Literal["mlsh"] = "mlsh"
    warm_up_batches: NonNegativeInt = 16
    usage_bonus: NonNegativeFloat = 0.0

    def check(self, context: Context) -> None:
        super().check(context)
        if context.model.architecture.termination.duration is None:
            raise OptionZooError(
                'MLSH needs options of fixed length: termination = { kind = "fixed", steps = 10 }.'
            )
        if self.warm_up_batches >= self.batches_per_update:
            raise OptionZooError(
                "The options would never learn: warm_up_batches must be below batches_per_update."
            )


@trains(MlshPhase)
class Mlsh(WarmStart):
    _phase: MlshPhase

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        with torch.no_grad():
            for name, start in self._model.high_level.weights().items():
                self._high_level[name].copy_(start)
                self._optimiser.state.pop(self._high_level[name], None)
        return super().step(update, seed)

    def _rates(self, done: int, left: float) -> tuple[float, float, float]:
        phase, options = self._phase, super()._rates(done, left)[0]
        joint = done % phase.batches_per_update >= phase.warm_up_batches
        return options * joint, phase.high_level_learning_rate, phase.critic_learning_rate
