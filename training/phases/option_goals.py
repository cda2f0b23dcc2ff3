"""What an option is for, in terms of the observation: its reward, and when it is done."""

from collections.abc import Sequence

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from option_zoo.base import OptionZooError, Schema
from option_zoo.runtime.spec.spaces import ObservationSpec


class Condition(Schema):
    """`field` lies `within` a distance of the field `at` plus `offset`, or of `offset` alone.

    Nearness pays from `reach` away. With `via`, what pays moves by that vector as `field` strays
    up to `funnel` from the line along it, so that the option comes in from that side.
    """

    field: str
    at: str | None = None
    offset: tuple[float, ...] = ()
    within: PositiveFloat
    reach: PositiveFloat
    weight: PositiveFloat = 1.0
    via: tuple[float, ...] = ()
    funnel: PositiveFloat | None = None

    def check(self, spec: ObservationSpec) -> None:
        sizes = {spec.count(self.at or self.field), len(self.offset), len(self.via)} - {0}
        if sizes != {size := spec.count(self.field)}:
            raise OptionZooError(f"at, offset and via need {size} values, as {self.field!r} has.")
        if any(self.via) != (self.funnel is not None):
            raise OptionZooError(f"Give {self.field!r} both a via other than 0 and a funnel.")

    def error(self, spec: ObservationSpec, obs: Tensor) -> Tensor:
        error = obs[:, spec.columns(self.field)] - obs.new_tensor(self.offset or 0)
        return error if self.at is None else error - obs[:, spec.columns(self.at)]

    def nearness(self, spec: ObservationSpec, obs: Tensor) -> Tensor:
        """From 0 to 1: half is a slope over `reach`, and half a peak as wide as `within`."""
        error = self.error(spec, obs)
        if self.funnel is not None:
            via = obs.new_tensor(self.via)
            aside = (error - (error @ via)[:, None] * via / (via @ via)).norm(dim=1, keepdim=True)
            error = error - via * (aside / self.funnel).square().clamp(max=1)
        distance = error.norm(dim=1)
        return ((1 - distance / self.reach).relu() + 1 / (1 + (distance / self.within) ** 2)) / 2


class OptionGoal(Schema):
    conditions: tuple[Condition, ...] = Field(min_length=1)

    def reward(self, spec: ObservationSpec, obs: Tensor) -> Tensor:
        """For arriving in `obs`, from 0 to 1, [N]."""
        parts = torch.stack([each.nearness(spec, obs) for each in self.conditions], 1)
        weights = obs.new_tensor([each.weight for each in self.conditions])
        return parts @ (weights / weights.sum())

    def reached(self, spec: ObservationSpec, obs: Tensor) -> Tensor:
        met = [x.error(spec, obs).norm(dim=1) < x.within for x in self.conditions]
        return torch.stack(met).all(0)


def aimed_at(goals: Sequence[OptionGoal], field: str) -> list[Condition]:
    """The conditions that some value of this field would meet in any state."""
    return [each for goal in goals for each in goal.conditions if each.at == field]
