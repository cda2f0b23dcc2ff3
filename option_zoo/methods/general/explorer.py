"""How the method explores: mostly the best option, and at times a random one for a long while."""

import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.runtime.actor import Actor

LONGEST = 11  # A random choice lasts up to this many holds.


class Holding(ActorWrapper):
    """Chooses every `hold` steps, whatever the options' own terminations say.

    Lengths are log-uniform, which carries the agent further than dithering (Dabney et al., 2021).
    """

    def __init__(self, actor: Actor, hold: int, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(actor)
        self._hold, self._epsilon, self._rng = hold, epsilon, rng

    def memory(self, rows: int) -> Array:
        """The steps left, then the actor's own memory."""
        return np.pad(self.actor.memory(rows), [(0, 0), (1, 0)])

    def start(self, seen: Array, task: Array, memory: Array) -> Array:
        option = np.zeros(len(seen), np.int64)
        self.carry_on(seen, task, option, memory)
        return option

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        memory[:, 0] -= 1
        due = memory[:, 0] <= 0
        for row in due.nonzero()[0].tolist():
            if self._rng.random() < self._epsilon:
                option[row] = self._rng.choice(self.ordinary)
                memory[row, 0] = self._hold * int(LONGEST ** self._rng.random())
            else:
                one = slice(row, row + 1)
                option[one] = self.actor.start(seen[one], task[one], memory[one, 1:])
                memory[row, 0] = self._hold
        return due
