"""The budget of a call, and how much of it is spent."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from option_zoo.base import OptionZooError, whole_number


@dataclass(frozen=True)
class Budget:
    """`total` and `spent` count the `unit`. A method may replace a total that was not `given`."""

    unit: Literal["episode", "step"]
    total: int
    given: bool = True
    episodes: int = 0
    steps: int = 0

    @classmethod
    def of(cls, episodes: int | None, steps: int | None, default_episodes: int) -> "Budget":
        if steps is None:
            count = default_episodes if episodes is None else episodes
            return cls("episode", whole_number("episodes", count), episodes is not None)
        if episodes is not None:
            raise OptionZooError("Give the budget as episodes or as steps, not both.")
        return cls("step", whole_number("steps", steps))

    def or_else(self, steps: int | None) -> "Budget":
        """A method's own default, if it has one and the user gave no budget."""
        return self if self.given or steps is None else replace(self, unit="step", total=steps)

    def after(self, episodes: int, steps: int) -> "Budget":
        return replace(self, episodes=self.episodes + episodes, steps=self.steps + steps)

    def cost(self, episodes: float, steps: float) -> float:
        return episodes if self.unit == "episode" else steps

    @property
    def spent(self) -> int:
        return int(self.cost(self.episodes, self.steps))

    @property
    def left(self) -> int:
        return self.total - self.spent

    def allowance(self, episodes: int, most: float = math.inf) -> tuple[int, float]:
        """How many of these episodes may start, and their steps in all, if they may cost `most`."""
        most = min(most, self.left)
        return (int(min(episodes, most)), math.inf) if self.unit == "episode" else (episodes, most)
