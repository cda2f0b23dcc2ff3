"""What every method of ours has: validated settings, from which `adapt` gets a learner."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, PositiveInt
from torch import Tensor

from option_zoo.base import Schema, parse
from option_zoo.base.errors import Misfit
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.model.likelihood import Batch
from option_zoo.learning.model.networks import Weights
from option_zoo.learning.normalisers import Average
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Learner, Task
from option_zoo.runtime.spec.architecture import Architecture


class MethodSettings(Schema):
    """Each field's docstring is what `option-zoo settings` prints."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: ClassVar[str]
    # Whether it keeps the high-level network, whose grid must then know the range of new fields.
    needs_bounds: ClassVar[bool] = True
    # Whether it is made for one kind of task. As a checkpoint's own, it is tried before 'model'.
    specialised: ClassVar[bool] = False
    # Whether it has settings that a survey of the options measures: see `surveyed`.
    surveys: ClassVar[bool] = False

    episodes_per_update: PositiveInt = 4
    """The episodes in each batch. For a `VectorEnv`, make it a multiple of `num_envs`. A
    policy gradient with a fitted baseline needs at least 2."""

    def over(self, usual: Mapping[str, Any]) -> Self:
        """With `usual` values, such as a checkpoint's, for the settings that were not given."""
        given = {key: value for key, value in self if key in self.model_fields_set}
        return parse(type(self), {**usual, **given}, "The adaptation settings")

    def check(self, layout: Architecture) -> None:
        """Raise `Misfit` for a hierarchy that the method cannot adapt."""
        if layout.chooser.stored(layout):
            raise Misfit(
                f"This policy follows a {layout.chooser.kind}, which the method {self.name!r} "
                "cannot change. Use the method 'graph' or 'general', or start again from the "
                "checkpoint."
            )

    def start(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        """What is to learn in one call. Raises `Misfit` if the method does not suit it."""
        self.check(policy.config.architecture)
        return self._learner(policy, task, seed)

    def _learner(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        raise NotImplementedError

    def differentiable(self) -> "Differentiable | None":
        """Itself, if FAMP can differentiate through it."""
        return None

    def surveyed(self, model: OptionsModel, batches: Sequence[Batch], average: Average) -> Self:
        """With settings measured from a batch of each option alone."""
        raise NotImplementedError


class Differentiable(MethodSettings):
    """A differentiable update of the high-level policy. `adapt` and FAMP both call `step`."""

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
