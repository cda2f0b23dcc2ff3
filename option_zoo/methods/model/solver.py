"""What turns an imagined world into a high-level policy."""

from abc import ABC, abstractmethod

from option_zoo.methods.model.movement import Movement
from option_zoo.methods.model.scenes import Scenes
from option_zoo.methods.model.world import World
from option_zoo.methods.update import Update


class Solver(ABC):
    @abstractmethod
    def practise(self, world: World, decisions: int) -> None:
        """Take in the world as it is now known, by imagining about so many decisions at most."""

    @abstractmethod
    def policy(self) -> Update:
        """The one to hand back, which is wary of what is unknown."""

    def hopeful(self, movement: Movement, now: Scenes) -> Update | None:
        """One that takes the unknown to be harmless, for a robot in these scenes, if that is not
        the same. `movement` may know of more walls than the world does.
        """
        return None
