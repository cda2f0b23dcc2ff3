"""What FAMP asks of its inner step."""

from collections.abc import Mapping
from typing import ClassVar, Self

from torch import Tensor

from option_zoo.methods.likelihood import Batch
from option_zoo.methods.settings import Settings
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Weights


class Differentiable(Settings):
    """A differentiable update of the high-level policy. `adapt` and FAMP both call `step`."""

    resumable: ClassVar[bool] = True

    def step(
        self,
        model: OptionsModel,
        high_level: Weights,
        batch: Batch,
        rates: Mapping[str, Tensor | float],
        dice_lambda: float | None = None,
    ) -> dict[str, Tensor]:
        """New weights for every task's high-level policy, and any sums that the next step needs.

        With a `dice_lambda` they are differentiable in the options, `high_level` and `rates`.
        """
        raise NotImplementedError

    def rates(self, weights: Weights) -> dict[str, float]:
        """The positive settings that FAMP may learn, as `step` takes them."""
        raise NotImplementedError

    def with_rates(self, rates: Mapping[str, float]) -> Self:
        raise NotImplementedError
