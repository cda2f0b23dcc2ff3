"""Adapting to sparse goals by mapping the places that the options can reach.

It assumes that each option moves the agent in roughly one direction wherever it is, in the world's
frame or, given a `heading`, in the body's. Every move must be one that can be undone, and walls
must be thicker than the landmarks' spacing.
"""

from typing import Any, cast

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from option_zoo.base import Array, OptionZooError
from option_zoo.learning.hindsight import check_rewards
from option_zoo.learning.view import PolicyView
from option_zoo.methods.graph.explorer import Explorer
from option_zoo.methods.graph.steering import Effects, Straight, Turning, in_body_frame
from option_zoo.methods.graph.territory import LOOKAHEAD, Territory
from option_zoo.methods.protocol import Update
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.trials import Trials
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import HEADING, KEYS, Goals
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.places import Places
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.spaces import Field

# The least share of the agent's movement that the choice of option must explain.
LEAST_EXPLAINED = 0.2
# In one episode the agent may flip over or be wedged, so doubt takes this many.
LEAST_PROBES = 3


class Graph(MethodSettings):
    """Landmarks lie `spacing` goal radii apart. The radius is found from `compute_reward`.

    The first `trial_steps` hold each option for `hold` steps at a time, to see what it does.
    """

    episodes_per_update: PositiveInt = 1
    goal_radius: PositiveFloat | None = None
    spacing: PositiveFloat = 2.2
    trial_steps: PositiveInt = 240
    hold: PositiveInt = 15
    patience: PositiveInt = 7
    escape: PositiveInt = 5

    def check(self, layout: Architecture) -> None:
        """It replaces the high-level policy, so any will do."""

    def _learner(self, policy: PolicyView, env: AnyEnv | None, seed: int) -> "Mapper":
        if env is None:
            raise OptionZooError(
                "The method 'graph' chooses where to explore, so it cannot learn from logs. "
                "Use adapt."
            )
        goals = Goals(env, "The method 'graph'", policy.config.architecture.observation)
        return Mapper(self, policy.hierarchy, goals)


class Mapper:
    """Goes on from the policy's own graph, if it has one."""

    uses_rewards, reads_goal = False, True

    def __init__(self, settings: Graph, old: Hierarchy, goals: Goals) -> None:
        self.episodes_per_update = settings.episodes_per_update
        self._settings, self._goals, self._exploring = settings, goals, False
        self._size, spec = goals.achieved.stop - goals.achieved.start, old.architecture.observation
        self._fields = {key: Field(key=key, stop=self._size) for key in KEYS}
        self._heading = slice(0, 0)
        self.trials = Trials(every=25, position=goals.achieved, goal=goals.desired)
        for entry in spec.entries if self._size == 2 else ():
            if entry.key == HEADING and entry.size <= 2:
                self._heading = slice(start := spec.offset(HEADING), start + entry.size)
                self._fields[HEADING] = Field(key=HEADING, stop=entry.size)
        self._count, self._probes = old.architecture.count, 0
        self._effects = self._no_effects()
        self._known: tuple[Territory, Straight | Turning] | None = None
        self._territory: Territory | None = None
        self._doubt: str | None = None
        if graph := old.part("graph"):
            self._territory = Territory(cast(Places, old.architecture.chooser), **graph)

    def _no_effects(self) -> list[Effects]:
        """In the world's frame, and in the body's."""
        return [Effects(self._count, self._settings.hold / 5) for _ in range(2)]

    def wrap_agent(self, actor: Actor, rng: np.random.Generator) -> Explorer:
        hold = self._settings.hold
        self._explorer = Explorer(actor, self._goals, self._heading, self._known, hold, rng)
        self._exploring = True
        return self._explorer

    def stop(self, observations: Array) -> Array:
        if self._known is not None:
            return self._explorer.stuck()
        return np.full(len(observations), self._explorer.time + 1 >= self._settings.trial_steps)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        goals = self._goals
        check_rewards(goals, episodes)
        territory = self._territory = self._territory or self._new_territory(episodes)
        before, after = (
            x[:, goals.achieved] for x in (episodes.observations, episodes.next_observations)
        )
        explored, self._exploring = self._exploring, False
        moves = [after - before]
        if HEADING in self._fields:
            headings = (
                x[:, self._heading] for x in (episodes.observations, episodes.next_observations)
            )
            moves.append(in_body_frame(moves[0], *headings))
        for steps in np.split(np.arange(len(before)), episodes.lengths.cumsum()[:-1]):
            if explored:  # A trial may spend its time against a wall.
                for effects, own in zip(self._effects, moves, strict=False):
                    effects.add(episodes.options[steps], own[steps])
            # An explorer has mapped its own way. A trial's would leave islands that trap the agent.
            wanted = not self._known if explored else territory.touches(before[steps])
            here = None
            for position in before[steps] if wanted else ():
                here = territory.visit(position, here)
        steering, explained = self._steering(territory.places.spacing)
        tried = self._effects[0].steps >= self._settings.trial_steps
        unexplained = tried and not self._known and explained < LEAST_EXPLAINED
        self._probes += explored * len(episodes)
        if unexplained and self._probes < LEAST_PROBES:
            self._effects, tried = self._no_effects(), False
        elif unexplained:
            self._doubt = (
                "The options do not each move achieved_goal in one direction, which the method "
                "'graph' relies on."
            )
        network: Any = Mlp(inputs=(steering.feature,), bias=False)
        weights = {"weight_0": steering.weights[None].astype(np.float32)}
        old = policy.config.architecture
        if tried and steering.speed > 0:
            self._known = territory, steering
        elif policy.hierarchy.part("graph") or set(old.high_level.fields) == {*KEYS, HEADING}:
            network, weights = (
                old.high_level,
                policy.hierarchy.part("high_level"),
            )  # Too few steps to overrule it.
        # A graph needs a landmark, even if only trials have run so far.
        points, edges = territory.points if len(territory.points) else before[:1], territory.edges
        return Update(
            weights,
            state={},
            network=network,
            fields=self._fields,
            chooser=territory.places.replace(
                landmarks=len(points), edges=len(edges), lookahead=territory.lookahead()
            ),
            chooser_tensors={"points": points, "edges": edges},
            doubt=self._doubt,
        )

    def _steering(self, spacing: float) -> tuple[Straight | Turning, float]:
        """In the frame that explains more of the movement, with that share."""
        world, body = (each.explained(self._size) if each.steps else 0 for each in self._effects)
        if body > world:
            return Turning(self._effects[1].velocities(3), spacing), body
        return Straight(self._effects[0].velocities(self._size), spacing), world

    def _new_territory(self, episodes: Episodes) -> Territory:
        settings, start = self._settings, episodes.next_observations[:1, self._goals.achieved]
        radius = settings.goal_radius or _goal_radius(self._goals, start, episodes.infos[:1])
        spacing = radius * settings.spacing
        places = Places(
            spacing=spacing,
            lookahead=LOOKAHEAD * spacing,
            spot_radius=0.35 * spacing,
            patience=settings.patience,
            escape=settings.escape,
        )
        return Territory(places, start[:0], np.zeros((0, 2), np.int32))


def _goal_radius(goals: Goals, goal: Array, infos: Any) -> float:
    """How far from a goal the reward stays what it is at the goal, to within 1%."""
    distances = np.geomspace(1e-4, 1e4, 2000)
    places = goal.astype(np.float64) + distances[:, None] * np.eye(goal.shape[1])[0]
    rewards = goals.rewards(places, goal.repeat(len(places), 0), list(infos) * len(places))
    inside = rewards == rewards[0]
    if inside.all() or not inside[1] or rewards[-1] > rewards[0]:
        raise OptionZooError(
            "The method 'graph' takes its scale from the distance within which compute_reward "
            "gives its best reward, and found none. For a dense reward, pass "
            "method=option_zoo.methods.Graph(goal_radius=...), or --method graph --method-arg "
            "goal_radius=...."
        )
    return float(distances[inside.argmin() - 1])
