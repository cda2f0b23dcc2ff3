"""Adapting to sparse goals by mapping the places that the options can reach.

It assumes that each option moves the agent in roughly one direction wherever it is, that every
move can be undone, and that walls are thicker than the landmarks' spacing.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from option_zoo.arrays import Array
from option_zoo.episodes import Episodes
from option_zoo.errors import OptionZooError
from option_zoo.goals import KEYS, Goals
from option_zoo.methods.explorer import Explorer
from option_zoo.methods.settings import Settings
from option_zoo.methods.survey import Effects, Survey
from option_zoo.model.actor import Actor
from option_zoo.model.config import Difference, Mlp, Places
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.spaces import Field
from option_zoo.robot import AnyEnv

if TYPE_CHECKING:
    from option_zoo.policy import Policy

# The gain in logit for an option that heads one spacing more directly for the waypoint.
SHARPNESS = 10.0


class Graph(Settings):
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

    def check(self, model: OptionsModel) -> None:
        """It replaces the high-level policy, so any will do."""

    def begin(self, policy: "Policy", env: AnyEnv | None, seed: int) -> "Mapper":
        if env is None:
            raise OptionZooError(
                "The method 'graph' chooses where to explore, so it cannot learn from logs. "
                "Use adapt."
            )
        return Mapper(self, policy.model, Goals(env, "The method 'graph'"))


class Mapper:
    """Goes on from the policy's own graph, if it has one."""

    def __init__(self, settings: Graph, model: OptionsModel, goals: Goals) -> None:
        self.episodes_per_update = settings.episodes_per_update
        self._settings, self._goals = settings, goals
        size = goals.achieved.stop - goals.achieved.start
        self._effects = Effects(model.count, size, lag=settings.hold / 5)
        self._known: tuple[Survey, Array, float] | None = None
        self._survey: Survey | None = None
        if (old := model.graph) is not None:
            self._survey = Survey(old.places, old.points.numpy(), old.edges.numpy())

    def explorer(self, actor: Actor, rng: np.random.Generator) -> Explorer:
        position, hold = self._goals.achieved, self._settings.hold
        self._explorer = Explorer(actor, position, self._known, hold, rng)
        return self._explorer

    def stop(self, observations: Array) -> Array:
        if self._known is not None:
            return self._explorer.stuck()
        return np.full(len(observations), self._explorer.time + 1 >= self._settings.trial_steps)

    def update(self, policy: "Policy", episodes: Episodes) -> OptionsModel:
        goals = self._goals
        goals.check(episodes)
        survey = self._survey = self._survey or self._new_survey(episodes)
        before, after = (
            x[:, goals.achieved] for x in (episodes.observations, episodes.next_observations)
        )
        for steps in np.split(np.arange(len(before)), episodes.lengths.cumsum()[:-1]):
            self._effects.add(episodes.options[steps], after[steps] - before[steps])
            here = None
            for position in before[steps] if self._known is None else ():
                here = survey.visit(position, here)
        directions, speed = self._effects.directions(), self._effects.speed()
        if self._effects.steps >= self._settings.trial_steps and speed > 0:
            self._known = survey, directions, speed
        elif policy.model.graph is not None:  # Too few steps to overrule what it has.
            directions = policy.high_level_weights()["weight_0"][0].T.numpy()
            directions = directions * survey.places.spacing / SHARPNESS
        return _with_graph(policy.model, survey, directions)

    def _new_survey(self, episodes: Episodes) -> Survey:
        settings, start = self._settings, episodes.next_observations[:1, self._goals.achieved]
        radius = settings.goal_radius or _goal_radius(self._goals, start, episodes.infos[:1])
        spacing = radius * settings.spacing
        places = Places(
            spacing=spacing,
            lookahead=2 * spacing,
            spot_radius=0.35 * spacing,
            patience=settings.patience,
            escape=settings.escape,
        )
        return Survey(places, start[:0], np.zeros((0, 2), np.int32))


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
            "method=option_zoo.methods.Graph(goal_radius=...)."
        )
    return float(distances[inside.argmin() - 1])


def _with_graph(old: OptionsModel, survey: Survey, directions: Array) -> OptionsModel:
    """The same options, under a policy that takes the one that best heads for the waypoint."""
    layout, edges = old.architecture, survey.edges
    spec, size = layout.observation, directions.shape[1]
    fields = {key: Field(key=key, stop=size) for key in KEYS}
    for name in set(KEYS) & set(layout.option_fields):
        if spec.fields[name] != fields[name]:
            raise OptionZooError(f"The options read {name!r} as something other than that goal.")
    model = OptionsModel(
        layout.replace(
            observation=spec.replace(fields=spec.fields | fields),
            high_level=Mlp(inputs=(Difference(fields=(KEYS[1], KEYS[0])),), bias=False),
            blend=False,
            experience={},
            graph=survey.places.replace(landmarks=len(survey.points), edges=len(edges)),
        )
    )
    own = {
        "high_level.weight_0": SHARPNESS / survey.places.spacing * directions.T[None],
        "graph.points": survey.points,
        "graph.edges": edges,
    }
    tensors: dict[str, Tensor] = {name: torch.as_tensor(value) for name, value in own.items()}
    model.load_state_dict(old.option_tensors() | tensors)
    return model
