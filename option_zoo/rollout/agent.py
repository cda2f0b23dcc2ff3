"""What acts in a rollout."""

from typing import Any, Protocol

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

    def memory(self, rows: int) -> Array: ...

    def start(self, seen: Array, task: Array, memory: Array) -> Array: ...

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array: ...

    def act(self, seen: Array, option: Array) -> Array: ...


class ActorWrapper:
    """An agent that leaves to `actor` all that it does not do itself."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(self.actor, name))  # Found at once the next time.
        return value
