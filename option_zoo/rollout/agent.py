"""What acts in a rollout."""

from typing import Protocol

from option_zoo.base import Array
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.ops import Function
from option_zoo.runtime.spec.parts import Head
from option_zoo.runtime.spec.spaces import ObservationSpec


class Agent(Protocol):
    """`runtime.actor.Actor` documents the calls."""

    observation: ObservationSpec
    action: Head
    option_count: int
    recalled: int
    for_env: Function

    @property
    def remember(self) -> Function | None: ...

    @property
    def admit(self) -> Function | None: ...

    def memory(self, rows: int) -> Array: ...

    def start(self, seen: Array, task: Array, memory: Array) -> Array: ...

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array: ...

    def act(self, seen: Array, option: Array) -> Array: ...


class ActorWrapper:
    """An agent that chooses options in its own way. By default it leaves the acting to `actor`."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.observation, self.action = actor.observation, actor.action
        self.option_count, self.recalled = actor.option_count, actor.recalled
        self.for_env, self.remember = actor.for_env, actor.remember
        self.admit, self.ordinary = actor.admit, actor.ordinary

    def act(self, seen: Array, option: Array) -> Array:
        return self.actor.act(seen, option)
