"""How the graph method explores: travel to the edge of what is known, then push on."""

import math

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.graph.steering import Straight, Turning
from option_zoo.methods.graph.territory import Territory
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.rollout.goals import Goals
from option_zoo.runtime.actor import Actor

# Patience, in the time that the fastest option takes from one landmark to the next.
PUSHING, TRAVELLING, STUCK = 2.0, 7.0, 11.0


class _Walk:
    """One episode. Each call is a step, or a decision, at `position`.

    Where walls are rare, it first tries the straight way to the episode's goal.
    """

    def __init__(
        self,
        territory: Territory,
        steering: Straight | Turning,
        goal: Array,
        rng: np.random.Generator,
    ) -> None:
        self._goal = goal.copy() if territory.roomy else None
        self._territory, self._steering, self._rng = territory, steering, rng
        size = steering.probes.shape[1]
        self._unit = territory.places.spacing
        self._tick = steering.speed / self._unit
        self._time = self._spot_time = self._deadline = self._chosen = 0.0
        self._doubtful, self._fresh = 0, True
        self._landmark: int | None = None
        self._probe: Array | None = None
        self._start: Array | None = None  # The landmark to push on from, until it is reached.
        self._closest = math.inf
        self._noted = self._spot = [math.inf] * size
        self._stall, self._made, self._turn = [0.0] * size, 0, 0

    @property
    def stuck(self) -> bool:
        """On its back, say: the rest of the episode would be wasted."""
        return self._time - self._spot_time > STUCK + 4 * self._steering.turning * self._tick

    @property
    def overdue(self) -> bool:
        return self._time - self._chosen > self._steering.longest * self._tick

    def step(self, position: Array) -> None:
        self._time, here = self._time + self._tick, position.tolist()
        if math.dist(here, self._noted) > 0.25 * self._unit:
            self._noted, self._landmark = here, self._territory.visit(position, self._landmark)
        if math.dist(here, self._spot) > self._unit:
            self._spot, self._spot_time, self._doubtful = here, self._time, 0
        elif self.stuck:  # Then it was not the walls that made its last tries fail.
            self._territory.pardon(self._doubtful)
            self._doubtful = 0

    def choose(self, position: Array, heading: Array) -> int:
        here, self._chosen = position.tolist(), self._time
        if self._probe is not None and self._time > self._deadline and not self.stuck:
            self._territory.failed(self._probe)
            self._territory.blocked_tries += self._probe is self._goal
            self._probe, self._doubtful = None, self._doubtful + 1
        if self._probe is None or math.dist(here, self._aim) < 0.7 * self._unit:
            self._plan()
        assert self._probe is not None
        if self._start is not None and math.dist(here, self._start.tolist()) < 1.2 * self._unit:
            self._start, self._closest = None, math.inf
        if self._start is None:
            aim, left, patience = self._probe, math.dist(here, self._aim), PUSHING
        else:
            (aim, left), patience = self._routes.waypoint(position, self._start), TRAVELLING
        if left < self._closest - 0.2 * self._unit:
            patience += self._steering.turning * self._tick
            self._closest, self._deadline = left, self._time + patience
        return (
            self._turn if self._escaping(here) else self._steering.choose(aim - position, heading)
        )

    def _escaping(self, here: list[float]) -> bool:
        """By the rule of `Places.escaper`, on plain numbers."""
        places = self._territory.places
        if left := math.dist(here, self._stall) > places.spot_radius:
            self._stall = here
        fine = left or math.dist(here, self._aim) < places.spot_radius
        self._made, self._turn = places.counted(
            lambda flag, a, b: a if flag else b, fine, self._made, self._turn, self._steering.count
        )
        return self._made < 0

    def _plan(self) -> None:
        assert self._landmark is not None
        first, self._fresh = self._fresh, False
        self._routes, self._closest = self._territory.routes(), math.inf
        if first and self._goal is not None:
            self._probe = self._goal
            self._territory.straight_tries += 1
        else:
            self._start, self._probe = self._territory.frontier(
                self._routes, self._landmark, self._steering.probes, self._rng
            )
        self._aim: list[float] = self._probe.tolist()


class Scout(ActorWrapper):
    """Acts with `actor`'s options, and extends `territory` as it goes.

    With no territory yet, it holds options for random stretches, to see what each does.
    """

    def __init__(
        self,
        actor: Actor,
        goals: Goals,
        heading: slice,
        known: tuple[Territory, Straight | Turning] | None,
        hold: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(actor)
        self._position, self._goal, self._heading = goals.achieved, goals.desired, heading
        self._known, self._hold, self._rng = known, hold, rng
        self._walks: list[_Walk] = []

    def memory(self, rows: int) -> Array:
        """Each episode's number, then the actor's own memory."""
        return np.column_stack([np.arange(rows), self.actor.memory(rows)])

    def start(self, obs: Array, task: Array, memory: Array) -> Array:
        self.time, self._turns = 0, np.zeros(0, int)
        known, goals = self._known, obs[:, self._goal]
        self._walks = [_Walk(*known, goal, self._rng) for goal in goals] if known else []
        option, self._live = np.zeros(len(obs), np.int64), self._walks
        self._advance(obs, option, memory, np.ones(len(obs), bool))
        return option

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        self.time += 1
        ends = self.actor.ends(obs, option, memory[:, 1:])
        self._advance(obs, option, memory, ends)
        return ends

    def _advance(self, obs: Array, option: Array, memory: Array, ends: Array) -> None:
        if not self._walks:
            if self.time // self._hold == len(self._turns):  # Each gets a turn in every round.
                self._turns = np.append(self._turns, self._rng.permutation(self.ordinary))
            option[ends] = self._turns[self.time // self._hold]
            return
        if len(self._live) != len(obs):
            self._live = [self._walks[int(number)] for number in memory[:, 0]]
        for row, walk in enumerate(self._live):
            walk.step(position := obs[row, self._position])
            ends[row] |= walk.overdue
            if ends[row]:
                option[row] = walk.choose(position, obs[row, self._heading])

    def stuck(self) -> Array:
        return np.array([walk.stuck for walk in self._live])
