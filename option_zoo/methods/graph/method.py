"""Adapting to sparse goals by mapping the places that the options can reach.

It assumes that each option moves the agent in roughly one direction wherever it is, in the world's
frame or, given a `heading`, in the body's. Every move must be one that can be undone, and walls
must be thicker than the landmarks' spacing.
"""

from typing import Any, ClassVar, cast

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from option_zoo.base import Array, OptionZooError
from option_zoo.base.errors import Misfit
from option_zoo.learning.hindsight import check_rewards
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits, Travel
from option_zoo.methods.graph.explorer import Scout
from option_zoo.methods.graph.steering import Effects, Straight, Turning, in_body_frame
from option_zoo.methods.graph.territory import LOOKAHEAD, Territory
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import HEADING, KEYS, Goals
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
    """Explores a maze, builds a graph of the places that it visits, and plans routes on it."""

    name: ClassVar[str] = "graph"
    specialised: ClassVar[bool] = True

    episodes_per_update: PositiveInt = 1
    """The episodes in each batch. For a `VectorEnv`, set it to `num_envs`."""
    goal_radius: PositiveFloat | None = None
    """By default it is found from `compute_reward`. A dense reward needs it."""
    spacing: PositiveFloat = 2.2
    """The distance between landmarks, in goal radii. Use 0.8 for PointMaze's thin walls."""
    trial_steps: PositiveInt = 240
    """The steps spent on measuring what each option does. If they show nothing, perhaps because
    the robot flipped over, it measures again, up to three times."""
    hold: PositiveInt = 15
    """The steps of each such measurement. An option should reach full speed well within them."""
    patience: PositiveInt = 7
    """After so many decisions in one spot, the policy forces an option, to escape."""
    escape: PositiveInt = 5
    """The decisions for which it does so. Each escape takes the next option."""

    def check(self, layout: Architecture) -> None:
        """It replaces the high-level policy, so any will do."""

    def _learner(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        if task.env is None:
            raise Misfit(
                "The method 'graph' chooses where to explore, so it cannot learn from logs. "
                "Use adapt."
            )
        goals = Goals(task.env, "The method 'graph'", policy.config.architecture.observation)
        return Mapper(self, policy.hierarchy, goals)


class Mapper(Learner):
    """Goes on from the policy's own graph, if it has one."""

    def __init__(self, settings: Graph, old: Hierarchy, goals: Goals) -> None:
        self._settings, self._goals, self._exploring = settings, goals, False
        self._size, spec = goals.achieved.stop - goals.achieved.start, old.architecture.observation
        self._fields = {key: Field(key=key, stop=self._size) for key in KEYS}
        self._heading = slice(0, 0)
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
        self._extending = bool(graph)
        self._state = old.part("experience")  # It holds the last graph, if that was withheld.

    @property
    def traits(self) -> Traits:
        return Traits(
            Graph.name,
            self._settings.episodes_per_update,
            explores=True,
            deterministic=True,
            needs_trials=not self._extending,
            chooses_inputs=True,
            learns_without_reward=True,
            travel=Travel(self._goals.achieved, self._goals.desired, self._settings.hold),
        )

    def _no_effects(self) -> list[Effects]:
        """In the world's frame, and in the body's."""
        return [Effects(self._count, self._settings.hold / 5) for _ in range(2)]

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer:
        actor, hold = Actor(policy.hierarchy, rng), self._settings.hold
        self._explorer = Scout(actor, self._goals, self._heading, self._known, hold, rng)
        self._exploring = True
        return Explorer(self._explorer, self._stop)

    def _stop(self, observations: Array) -> Array:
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
                "'graph' relies on. Try the method 'general'."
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
            spare={"graph_points": points, "graph_edges": edges} if len(edges) else {},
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
        points, edges = (self._state.get(f"graph_{name}") for name in ("points", "edges"))
        if points is None or edges is None or points.shape[1:] != start.shape[1:]:
            return Territory(places, start[:0], np.zeros((0, 2), np.int32))
        if edges.shape[1:] != (2,) or not np.isin(edges, range(len(points))).all():
            raise OptionZooError("This policy is damaged: its stored graph lacks a landmark.")
        return Territory(places, points, edges.astype(np.int32))


def _goal_radius(goals: Goals, goal: Array, infos: Any) -> float:
    """How far from a goal the reward stays what it is at the goal, to within 1%."""
    distances = np.geomspace(1e-4, 1e4, 2000)
    places = goal.astype(np.float64) + distances[:, None] * np.eye(goal.shape[1])[0]
    rewards = goals.rewards(places, goal.repeat(len(places), 0), list(infos) * len(places))
    inside = rewards == rewards[0]
    if inside.all() or not inside[1] or rewards[-1] > rewards[0]:
        raise Misfit(
            "The method 'graph' takes its scale from the distance within which compute_reward "
            "gives its best reward, and found none. For a dense reward, pass "
            "method=option_zoo.methods.Graph(goal_radius=...), or --method graph --method-arg "
            "goal_radius=...."
        )
    return float(distances[inside.argmin() - 1])
