"""Adapting in a few episodes where the reward pays for moving: see `maths.motion`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import one_hot, pad, threshold

from option_zoo.base import OptionZooError
from option_zoo.base.errors import Misfit
from option_zoo.learning.maths.dice import path_factor
from option_zoo.learning.maths.motion import (
    TAIL,
    Sums,
    option_values,
    pooled,
    sums_of,
    usual_moves,
    with_foresight,
    with_regret,
)
from option_zoo.learning.maths.returns import sum_of_past
from option_zoo.learning.model.hierarchy import OptionsModel, as_tensors
from option_zoo.learning.model.likelihood import Batch, path_log_likelihood
from option_zoo.learning.model.networks import Weights
from option_zoo.learning.normalisers import Average
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Learner, Task, Traits
from option_zoo.methods.gradient import Gradient
from option_zoo.methods.settings import Differentiable
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.features import Rbf, grids
from option_zoo.runtime.spec.architecture import Architecture

MOST_UNKNOWNS = 3000
PIECE = 10_000  # Steps.
# In a log of more than so many steps, those within a cell of a finer grid count as at one place.
POOLED_FROM, FINER = 200_000, 32
SUMS = tuple(f"sum_{name}" for name in Sums._fields)


class Motion(Differentiable):
    """Estimates the rewarded direction at each place, and values the options by how they move.

    It learns from any episodes.
    """

    name: ClassVar[str] = "motion"
    specialised: ClassVar[bool] = True
    surveys: ClassVar[bool] = True

    episodes_per_update: PositiveInt = 1
    """The episodes in each batch."""
    sharpness: PositiveFloat = 4.5
    """The inverse temperature: the logits are this times the options' normalised values."""
    trust: PositiveFloat = 10.0
    """The weight of the prior, which is direction times movement, as a number of steps."""
    caution: float = Field(0.0, ge=0, lt=1)
    """Lowers a hopeful prior by this share, so that a route that has worked beats a new one."""
    moves: dict[str, tuple[tuple[float, ...], ...]] = Field(default_factory=dict)
    """Each option's usual change of a field in a step. The phase `survey` measures it, and the
    episodes give it for other fields."""
    foresight: NonNegativeFloat = 35.0
    """On a grid, an option's value is capped by its value this many steps ahead, so that the
    policy switches before a wall."""
    regret: float = Field(1.0, ge=1)
    """On a grid, an option's losses count so many times if no other option moves the opposite
    way, so that the policy does not pass a goal to which it cannot return."""
    lag: float = Field(0.93, ge=0, lt=1)
    """A step is credited to the option of k steps ago with the weight `lag`^k."""
    ridge: PositiveFloat = 2.0
    """The ridge penalty of the regression that finds the rewarded direction."""
    reach: PositiveFloat = 0.4
    """The share of a grid's side over which that direction generalises."""
    patience: PositiveFloat = 60.0
    """About the most steps that count at one place of a grid, so that being stuck does not
    dominate the fit."""
    decay: float = Field(0.02, ge=0, lt=1)
    """The share of the stored experience that is forgotten after each episode."""

    def check(self, layout: Architecture) -> None:
        super().check(layout)
        if not layout.high_level.linear or layout.high_level.tabular:
            raise Misfit(
                "The method 'motion' needs a high-level policy that is linear in bumps or fields. "
                "Use 'gradient', or 'planner' for a table."
            )
        if (size := max(shape[1] for shape in _shapes(layout).values()) - TAIL) > MOST_UNKNOWNS:
            raise Misfit(
                f"The method 'motion' would solve for {size:,} values, and its limit is "
                f"{MOST_UNKNOWNS:,}. Give fewer fields, or use the method 'natural_gradient'."
            )
        for name, moves in self.moves.items():
            if len(moves) != layout.count or len(set(map(len, moves))) > 1:
                raise OptionZooError(f"moves[{name!r}] needs {layout.count} rows of one length.")

    def estimator(self, **settings: float) -> Callable[[OptionsModel, Batch], Tensor]:
        return Gradient(baseline="rewards", baseline_ridge=10).estimator(**settings)

    def surveyed(self, model: OptionsModel, batches: Sequence[Batch], average: Average) -> Self:
        sums = torch.stack([self.sums(model, each, each.weight)[0].moves for each in batches])
        parts = _by_field(model.architecture, usual_moves(average(sums.sum(0)), model.count))
        return self.replace(moves={name: part.tolist() for name, part in parts.items()})

    def rates(self, weights: Weights) -> dict[str, float]:
        return {"sharpness": self.sharpness, "trust": self.trust}

    def with_rates(self, rates: Mapping[str, float]) -> Self:
        return self.replace(**rates)

    def _learner(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        return Regression(self)

    def step(
        self,
        model: OptionsModel,
        high_level: Weights,
        batch: Batch,
        rates: Mapping[str, Tensor | float],
        dice_lambda: float | None = None,
    ) -> dict[str, Tensor]:
        return self.fit(model, high_level, batch, rates, dice_lambda)[0]

    def fit(
        self,
        model: OptionsModel,
        before: Weights,
        batch: Batch,
        rates: Mapping[str, Tensor | float],
        dice_lambda: float | None,
    ) -> tuple[dict[str, Tensor], float]:
        """Also returns the least share of any task's signal that movement explains."""
        weight = batch.weight
        if dice_lambda is not None:  # As in `NaturalGradient.step`.
            log_prob = path_log_likelihood(model, before, batch)
            weight = weight * path_factor(log_prob, batch.first, batch.last, dice_lambda)
        bumps = _bumps(model)
        precision = self.ridge * _precision(
            bumps and bumps.grid, _width(model.architecture), self.reach
        )
        episodes = torch.bincount(batch.task, batch.weight * batch.first).tolist()
        sums, logits, shares = [], [], []
        for task, new in enumerate(self.sums(model, batch, weight)):
            kept = (1 - self.decay) ** episodes[task]
            old = [kept * before[name][task] if name in before else 0 for name in SUMS]
            sums.append(Sums(*(a + b for a, b in zip(old, new, strict=True))))
            moves = self._moves(model, sums[-1].moves)
            values, share = option_values(sums[-1], moves, precision, rates["trust"], self.caution)
            if bumps is not None:
                shifts = self.foresight * moves.detach() / moves.new_tensor(bumps.spacing)
                values = with_foresight(values, bumps.grid, shifts)
                values = with_regret(values, moves.detach(), self.regret)
            logits.append(rates["sharpness"] * values if share else _as_one(before)[task])
            shares.append(share)
        stacked = torch.stack(logits)
        after = {"weight_0": stacked}
        if "bias_0" in before:
            after = {"weight_0": stacked[:, :-1], "bias_0": stacked[:, -1]}
        by_name = zip(SUMS, zip(*sums, strict=True), strict=True)
        return after | {name: torch.stack(parts) for name, parts in by_name}, min(shares)

    def sums(self, model: OptionsModel, batch: Batch, weight: Tensor) -> list[Sums]:
        """What each task's episodes add. An episode's first step has no change of reward."""
        obs, episodes = batch.obs, batch.episodes
        columns = model.architecture.observation.columns(*model.architecture.high_level.fields)
        places = replace(
            episodes,
            observations=episodes.observations[:, columns],
            final_observations=episodes.final_observations[:, columns],
        )
        moved = obs.new_tensor(places.next_observations) - obs[:, columns]
        active = one_hot(batch.options, model.count).to(obs)
        shares = sum_of_past(active, self.lag, batch.first[:, None])
        shares = threshold((1 - self.lag) * shares, 1e-6, 0.0)  # Denormal products are very slow.
        rewards = obs.new_tensor(episodes.rewards)
        tail = torch.stack([torch.ones_like(rewards), rewards, rewards - rewards.roll(1)], 1)
        sizes = batch.task.bincount().tolist()
        parts = (x.split(sizes) for x in (obs, moved, shares, tail, weight * ~batch.first))
        return [self._sums_of_task(model, *each) for each in zip(*parts, strict=True)]

    def _sums_of_task(self, model: OptionsModel, obs: Tensor, *rest: Tensor) -> Sums:
        """In pieces, since a step has many times more features than observed values."""
        steps = obs, obs.new_ones(len(obs)), *rest
        if len(obs) > POOLED_FROM and not rest[-1].requires_grad:
            steps = _by_place(model, *steps)
        pieces = list(zip(*(x.split(PIECE) for x in steps), strict=True))
        features = lru_cache(1)(lambda i: _features(model, pieces[i][0]))
        visits = sum((features(i) * each[1][:, None]).sum(0) for i, each in enumerate(pieces))
        total: Sums | None = None
        for i, (_, _, moved, shares, tail, weight) in enumerate(pieces):
            # Some `patience` steps count at one place, or being stuck would drown all the rest.
            crowd = features(i) @ visits / self.patience if _bumps(model) else 0 * tail[:, 0]
            new = sums_of(features(i), moved, shares, tail, weight, 1 / (1 + crowd))
            total = new if total is None else Sums(*map(torch.add, total, new))
        assert total is not None
        return total

    def _moves(self, model: OptionsModel, sums: Tensor) -> Tensor:
        parts = _by_field(model.architecture, usual_moves(sums, model.count))
        for name, part in parts.items():
            if np.shape(self.moves.get(name, ())) == part.shape:
                parts[name] = sums.new_tensor(self.moves[name])
        return torch.cat(list(parts.values()), 1)


class Regression(Learner):
    """Goes on from the policy's own sums, if it has any."""

    def __init__(self, settings: Motion) -> None:
        self._settings = settings
        self._steps = self._changes = 0  # Of this call, and of the reward in them.

    @property
    def traits(self) -> Traits:
        return Traits(Motion.name, self._settings.episodes_per_update)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        model, weights = policy.model, policy.high_level_weights()
        before = weights | as_tensors(policy.hierarchy.experience(_shapes(model.architecture)))
        rates = self._settings.rates(weights)
        after, explained = self._settings.fit(model, before, Batch.of(episodes), rates, None)
        self._steps += len(episodes.rewards)
        self._changes += int(np.count_nonzero(np.diff(episodes.rewards)))
        doubt = self._doubt(model.architecture, explained) if self._steps > 100 else None
        return Update({k: after[k] for k in weights}, {k: after[k] for k in SUMS}, doubt=doubt)

    def _doubt(self, layout: Architecture, explained: float) -> str | None:
        spec, advice = layout.observation, "Try the method 'general', or other fields."
        if self._changes < self._steps / 4:
            return f"The reward is sparse, and 'motion' needs one that pays for moving. {advice}"
        # Where the observation offers more, the reward may well depend on that.
        least = 0.1 if len(set(spec.columns(*spec.fields))) == spec.size else 0.6
        if explained < least:
            fields = ", ".join(layout.high_level.fields)
            return (
                f"The reward hardly follows the movement of {fields}, as 'motion' needs. {advice}"
            )
        return None


def _features(model: OptionsModel, obs: Tensor) -> Tensor:
    features = model.high_level.features(obs)
    features = features * (features.abs() > 1e-6)
    return pad(features, (0, 1), value=1.0) if "bias_0" in model.high_level.stored else features


def _by_place(model: OptionsModel, *steps: Tensor) -> tuple[Tensor, ...]:
    """Fewer rows with nearly the same sums, each with the number of steps that it stands for."""
    obs, _, *parts, weight = steps
    if (bumps := _bumps(model)) is None:
        return steps
    columns = model.architecture.observation.columns(*bumps.fields)
    places = obs[:, columns].double()
    cell = torch.zeros(len(obs), dtype=torch.long)
    for axis in (FINER * places / places.new_tensor(bumps.spacing)).floor().T:
        cell = (cell * 2**32 + axis.clamp(-(2**30), 2**30).long()).unique(return_inverse=True)[1]
    counts, sizes = cell.bincount(), [part.shape[1] for part in parts]
    if len(counts) * (each := sum(sizes)) > len(obs) / 2:
        return steps
    centres = obs.new_zeros(len(counts), obs.shape[1])
    centres[:, columns] = torch.stack([cell.bincount(x) / counts for x in places.T], 1).to(obs)
    rows = pooled(torch.cat(parts, 1), weight, cell).flatten(0, 1)
    standing_for = (counts / each).to(obs).repeat_interleave(each)
    ones = torch.ones_like(standing_for)
    return centres.repeat_interleave(each, 0), standing_for, *rows.split(sizes, 1), ones


def _by_field(layout: Architecture, moves: Tensor) -> dict[str, Tensor]:
    fields = layout.high_level.fields
    return dict(
        zip(fields, moves.split([layout.observation.count(x) for x in fields], 1), strict=True)
    )


def _bumps(model: OptionsModel) -> Rbf | None:
    """If the high-level policy is linear in those alone."""
    network = model.architecture.high_level
    plain = len(network.inputs) == len(model.high_level.stored) == 1
    return next(iter(grids(network)), None) if plain else None


def _as_one(weights: Weights) -> Tensor:
    """The bias as a last row of weights."""
    bias = [weights["bias_0"][:, None]] if "bias_0" in weights else []
    return torch.cat([weights["weight_0"], *bias], 1)


def _width(layout: Architecture) -> int:
    return layout.high_level.input_size(layout) + ("high_level.bias_0" in layout.stored())


def _shapes(layout: Architecture) -> dict[str, tuple[int, ...]]:
    width, axes = _width(layout), layout.observation.count(*layout.high_level.fields)
    sizes = width * axes + TAIL, width * layout.count + TAIL, layout.count + axes
    return dict(zip(SUMS, [*((1, size, size) for size in sizes), (1, axes)], strict=True))


@lru_cache(4)
def _precision(grid: tuple[int, ...] | None, width: int, reach: float) -> Tensor:
    """Of a prior by which what pays here mostly pays within `reach` of the grid's side too."""
    own = torch.eye(width, dtype=torch.float64)
    if grid is None:
        return own
    axes = [torch.linspace(0, 1 / reach, points, dtype=torch.float64) for points in grid]
    centres = torch.cartesian_prod(*axes).view(math.prod(grid), -1)
    shared = torch.exp(-0.5 * torch.cdist(centres, centres).square())
    return (own + 10 * shared).inverse().contiguous()
