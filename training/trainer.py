"""What the runner asks of a phase of training, and what trainers share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from option_zoo.arrays import Array
from option_zoo.errors import OptionZooError, suggest
from option_zoo.methods.settings import Settings
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.schema import Schema

from .family import Family, Task
from .symmetry import Symmetry
from .team import Team


class Phase(Schema):
    """`env_kwargs` apply in this phase alone. `tasks` picks training tasks by their position."""

    updates: PositiveInt
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    tasks: tuple[NonNegativeInt, ...] = ()

    def select(self, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        return tuple(tasks[i] for i in self.tasks) or tasks

    def check(self, shop: "Workshop") -> None:
        """Refuse what the trainer could not work with, before any phase has run."""


class StdCeiling(Schema):
    """A limit on the Gaussians' std that falls geometrically over the first `updates`."""

    start: PositiveFloat
    end: PositiveFloat
    updates: PositiveInt

    @torch.no_grad()
    def apply(self, model: OptionsModel, updates_done: float) -> None:
        if model.architecture.action.kind == "box":
            share = min(updates_done / self.updates, 1)
            model.log_std.clamp_(max=math.log(self.start ** (1 - share) * self.end**share))


@dataclass
class Workshop:
    """What passes from phase to phase. Trainers change `model` in place and may replace `rule`."""

    model: OptionsModel
    rule: Settings
    family: Family
    tasks: tuple[Task, ...]
    max_episode_steps: int | None
    team: Team = field(default_factory=Team)
    symmetry: Symmetry | None = None
    other_rules: tuple[Settings, ...] = ()

    def check_fields(self, *names: str, label: str = "field") -> None:
        known = self.model.architecture.observation.fields
        for name in (name for name in names if name not in known):
            raise OptionZooError(f"Unknown {label} {name!r}. {suggest(name, known)}")

    def with_turns(self, obs: Tensor) -> Tensor:
        """What to fit normalisers to."""
        return obs if self.symmetry is None else self.symmetry.orbit(obs)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def adam(self, parameters: Any) -> torch.optim.Adam:
        return torch.optim.Adam(parameters, fused=self.device.type in ("cpu", "cuda"))


class Trainer(Protocol):
    """Does no I/O. Every step resets its environments, so a snapshot needs nothing from them."""

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        """Make one update, with all randomness drawn from `seed`.

        Returns figures to log, among them `steps` and `return`.
        """
        ...

    def state_dict(self) -> dict[str, Tensor]:
        """All that `step` carries over, bar the model."""
        ...

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...

    def close(self) -> None: ...


class Stateless:
    """For a trainer that carries nothing over, and holds nothing open."""

    def state_dict(self) -> dict[str, Tensor]:
        return {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        pass

    def close(self) -> None:
        pass


def draw_tasks(rng: np.random.Generator, among: int, count: int) -> Array:
    """Positions of tasks. Every one is drawn once before any is drawn twice."""
    return np.resize(rng.permutation(among), count)


def adam_state(optimiser: torch.optim.Adam) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"adam.{i}.{key}": value for i in state for key, value in state[i].items()}


def load_adam_state(optimiser: torch.optim.Adam, flat: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for name, value in section(flat, "adam").items():
        index, key = name.split(".")
        state.setdefault(int(index), {})[key] = value.clone()
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}


def section(flat: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {name.removeprefix(start): v for name, v in flat.items() if name.startswith(start)}


def clipped_surrogate(log_ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective (Schulman et al., 2017) for each column of [N, C], summed over columns."""
    ratio = log_ratio.clamp(max=10).exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    return torch.minimum(ratio * advantages, clipped * advantages).mean(0).sum()


def clip_gradients(parameters: list[Tensor], limit: float | None) -> float:
    """Returns the norm before clipping, and stops a run that has diverged."""
    norm = torch.nn.utils.clip_grad_norm_(parameters, limit or torch.inf)
    check_finite(norm)
    return float(norm)


def check_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise OptionZooError(
            "Training diverged: a gradient is not finite. Lower learning_rate or step_size."
        )
