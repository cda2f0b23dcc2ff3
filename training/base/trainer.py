"""What the runner asks of a phase of training, and what trainers share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import not_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from option_zoo.base import Array, OptionZooError, Schema, suggest
from option_zoo.base.schema import Kinds
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.methods.settings import MethodSettings
from option_zoo.runtime.hierarchy import part_of, prefixed
from option_zoo.runtime.spec.skills import SkillModel

from .family import Family, Task
from .symmetry import Symmetry
from .team import Team

# What each decision is charged, so that options last (Harb et al., 2018). Recipes omit a 0.
DeliberationCost = Annotated[NonNegativeFloat, Field(exclude_if=not_)]


class Phase(Schema):
    """`env_kwargs` apply in this phase alone. `tasks` picks training tasks by their position."""

    kinds: ClassVar[Kinds["Phase"]] = Kinds()
    trains_options: ClassVar[bool] = True
    comes_last: ClassVar[bool] = False  # It measures the options, which must not change afterwards.

    updates: PositiveInt
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    tasks: tuple[NonNegativeInt, ...] = ()

    if TYPE_CHECKING:
        kind: str

    @property
    def uses_rule(self) -> bool:
        """Whether what it does depends on the recipe's method of adapting."""
        return False

    def select(self, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        return tuple(tasks[i] for i in self.tasks) or tasks

    def check(self, context: "Context") -> None:
        """Refuse what the trainer could not work with, before any phase has run."""


class StdCeiling(Schema):
    """A limit on the Gaussians' std that falls geometrically over the first `updates`."""

    start: PositiveFloat
    end: PositiveFloat
    updates: PositiveInt

    def apply(self, model: OptionsModel, updates_done: float) -> None:
        share = min(updates_done / self.updates, 1)
        model.limit_std(self.start ** (1 - share) * self.end**share)


@dataclass
class Context:
    """What passes from phase to phase. Trainers change `model` in place and may replace `rule`."""

    model: OptionsModel
    rule: MethodSettings
    family: Family
    tasks: tuple[Task, ...]
    max_episode_steps: int | None
    team: Team = field(default_factory=Team)
    symmetry: Symmetry | None = None
    other_rules: tuple[MethodSettings, ...] = ()
    skills: SkillModel | None = None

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


class Trainer:
    """Does no I/O. Every step resets its environments, so a snapshot needs nothing from them.

    `carried` has all that `step` carries over, bar the model: modules, optimisers and the like, by
    the prefix of their tensors in a snapshot.
    """

    def __init__(self, phase: Any, context: Context, seed: int) -> None:
        self._phase, self._context, self._model = phase, context, context.model
        self.carried: dict[str, Any] = {}

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        """Make one update, with all randomness drawn from `seed`.

        Returns figures to log, among them `steps` and `return`.
        """
        raise NotImplementedError

    def state_dict(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name, part in self.carried.items():
            adam = isinstance(part, torch.optim.Adam)
            state |= prefixed(name, _adam_state(part) if adam else part.state_dict())
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, part in self.carried.items():
            adam, own = isinstance(part, torch.optim.Adam), part_of(state, name)
            _load_adam_state(part, own) if adam else part.load_state_dict(own)

    def weights(self) -> dict[str, Tensor]:
        """What a phase that trains no options leaves in their place."""
        return {}

    def close(self) -> None:
        pass


TRAINERS: dict[str, type[Trainer]] = {}
T = TypeVar("T", bound=type[Trainer])


def trains(*phases: type[Phase]) -> Callable[[T], T]:
    """Let recipes name these phases, and have the decorated trainer run them."""

    def record(trainer: T) -> T:
        for phase in phases:
            Phase.kinds.add(phase)
            TRAINERS[phase.model_fields["kind"].default] = trainer
        return trainer

    return record


def draw_tasks(rng: np.random.Generator, among: int, count: int) -> Array:
    """Positions of tasks. Every one is drawn once before any is drawn twice."""
    return np.resize(rng.permutation(among), count)


def _adam_state(optimiser: torch.optim.Adam) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{i}.{key}": value for i in state for key, value in state[i].items()}


def _load_adam_state(optimiser: torch.optim.Adam, flat: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for name, value in flat.items():
        index, key = name.split(".")
        state.setdefault(int(index), {})[key] = value.clone()
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
