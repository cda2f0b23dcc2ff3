"""The one contract between `adapt` and a method. Nothing else is ever asked of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.learning.view import PolicyView
from option_zoo.methods.update import Update
from option_zoo.rollout.agent import Agent
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.introspection import AnyEnv


@dataclass(frozen=True)
class Task:
    """What a method may know before the first episode. It never steps `env`, and logs have none.

    The user named `fields` for the high-level policy to read. The starting policy read `lacking`,
    which the environment does not offer.
    """

    env: AnyEnv | None = None
    fields: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()


class Travel(NamedTuple):
    """The columns of a body's position and goal, and the steps in which an option takes effect."""

    position: slice
    goal: slice
    response_steps: int


@dataclass(frozen=True)
class Traits:
    """How a learner is to be run and judged."""

    name: str
    episodes_per_update: int
    # The budget where none is given, if it is not the checkpoint's.
    default_steps: int | None = None
    # It acts through an explorer, so most episodes do not measure the policy.
    explores: bool = False
    # Its explorer hardly differs from its policy, so that one's successes speak for the other.
    explores_lightly: bool = False
    # The policy itself runs without sampling, when there is no explorer.
    deterministic: bool = False
    # It learns only from episodes that this very policy sampled.
    on_policy: bool = False
    # Its result need not resemble the starting policy, so only trials can compare the two.
    needs_trials: bool = False
    # A result that seems worse than the start is withheld. Users' own methods get theirs as it is.
    guarded: bool = True
    # It chooses what its own network reads.
    chooses_inputs: bool = False
    # It has something to learn from even if every reward of this call is the same.
    learns_without_reward: bool = False
    # For a task of going somewhere, whose trials may end once the body has come to rest.
    travel: Travel | None = None
    # The steps for which it may yet find that it does not suit the task.
    probation: int = 500


class Explorer(NamedTuple):
    """What acts in the policy's place. `stop` flags the observations whose episodes end early."""

    agent: Agent
    stop: Callable[[Array], Array] | None = None


class Learner(ABC):
    """What learns during one call. Its `traits` may change from one update to the next."""

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer | None:
        """What is to collect the next batch. None is the policy itself."""
        return None

    @abstractmethod
    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        """Learn from a batch: the one that it asked for, a trial, or a log."""

    def finish(self, policy: PolicyView) -> Update | None:
        """The most that it can make of what it has seen, for the end of the call or a trial."""
        return None
