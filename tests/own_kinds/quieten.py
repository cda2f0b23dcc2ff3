"""A new phase of training, which caps the action noise."""

from typing import Literal

from option_zoo.training.base.trainer import Phase, Trainer, trains


class QuietenPhase(Phase):
    kind: Literal["quieten"] = "quieten"
    std: float


@trains(QuietenPhase)
class Quieten(Trainer):
    def step(self, update, seed):
        self._model.limit_std(self._phase.std)
        return {"steps": 0}
