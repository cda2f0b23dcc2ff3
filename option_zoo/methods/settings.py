"""What every method of ours has: validated settings, from which `adapt` gets a learner."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import PositiveInt
from torch import Tensor

from option_zoo.base import OptionZooError, Schema
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch
from option_zoo.learning.model.networks import Weights
from option_zoo.learning.normalisers import Average
from option_zoo.learning.view import PolicyView
from option_zoo.methods.protocol import Method
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.spec.architecture import Architecture


class MethodSettings(Schema):
    # Whether the policy holds all that the method knows, so that two calls equal one.
    resumable: ClassVar[bool] = False
    # Whether it has settings that a survey of the options measures: see `surveyed`.
    surveys: ClassVar[bool] = False

    # The budget where none is given, if it is not the checkpoint's.
    default_steps: ClassVar[int | None] = None

    episodes_per_update: PositiveInt = 4

    def reading(self, fields: tuple[str, ...]) -> Self:
        """For a method that chooses its own inputs: with those that the user named."""
        return self

    def check(self, layout: Architecture) -> None:
        """Refuse a hierarchy that the method cannot adapt."""
        if layout.chooser.stored(layout):
            raise OptionZooError(
                f"This policy follows a {layout.chooser.kind}, which only the method "
                f"{layout.chooser.kind!r} can extend. Replace it by the method 'general', or "
                "start again from the checkpoint."
            )

    def for_task(self, policy: PolicyView, env: AnyEnv | None, seed: int) -> Method:
        self.check(policy.config.architecture)
        return self._learner(policy, env, seed)

    def _learner(self, policy: PolicyView, env: AnyEnv | None, seed: int) -> Any:
        return self

    def differentiable(self) -> "Differentiable | None":
        """Itself, if FAMP can differentiate through it."""
        return None

    def surveyed(self, model: OptionsModel, batches: Sequence[Batch], average: Average) -> Self:
        """With settings measured from a batch of each option alone."""
        raise NotImplementedError


class Differentiable(MethodSettings):
    """A differentiable update of the high-level policy. `adapt` and FAMP both call `step`."""

    resumable: ClassVar[bool] = True

    def differentiable(self) -> Self:
        return self

    def estimator(self, **settings: float) -> Callable[[OptionsModel, Batch], Tensor]:
        """What estimates the advantages of FAMP's outer episodes."""
        raise NotImplementedError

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
