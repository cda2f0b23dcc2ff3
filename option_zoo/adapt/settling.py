"""Ending a trial early, once the body has come to rest at its goal or against a wall."""

import math

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.contract import Travel
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor

STRIDES = 8  # A body that stays within so many of its longest steps is at rest.
# How long it must stay, in the time that an option takes to act. Away from its goal, a body may be
# turning on the spot, or caught on a corner.
AT_GOAL, ELSEWHERE = 2, 5


class Settling(ActorWrapper):
    """Acts as `actor` does, and keeps each episode's path."""

    def __init__(self, actor: Actor, travel: Travel) -> None:
        super().__init__(actor)
        self._position, self._goal, self._response = travel

    def memory(self, rows: int) -> Array:
        """Each episode's number, then the actor's own memory."""
        return np.column_stack([np.arange(rows, dtype=np.float32), self.actor.memory(rows)])

    def start(self, seen: Array, task: Array, memory: Array) -> Array:
        self._paths = [[place] for place in seen[:, self._position].tolist()]
        self._strides = [0.0] * len(seen)
        self._live = list(range(len(seen)))
        return self.actor.start(seen, task, memory[:, 1:])

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        self._live = memory[:, 0].astype(int).tolist()
        return self.actor.carry_on(seen, task, option, memory[:, 1:])

    def stop(self, seen: Array) -> Array:
        flags = []
        places, goals = (seen[:, each].tolist() for each in (self._position, self._goal))
        for number, place, goal in zip(self._live, places, goals, strict=True):
            path = self._paths[number]
            self._strides[number] = max(self._strides[number], math.dist(place, path[-1]))
            path.append(place)
            radius = STRIDES * self._strides[number]
            wait = self._response * (AT_GOAL if math.dist(place, goal) <= radius else ELSEWHERE)
            recent = path[-wait::4] if len(path) > wait else ()
            flags.append(bool(recent) and all(math.dist(place, x) <= radius for x in recent))
        return np.array(flags)

    def returns(self, episodes: Episodes, limit: int) -> Array:
        """With the rest of a settled episode paid as its last steps were."""
        parts = np.split(episodes.rewards, episodes.lengths.cumsum()[:-1])
        rates = np.array([part[-self._response :].mean() for part in parts])
        return episodes.returns() + rates * (limit - episodes.lengths) * ~episodes.ended_by_task
