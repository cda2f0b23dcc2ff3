"""Plots of what a policy and its options do in an environment."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from option_zoo.base import Array, OptionZooError
from option_zoo.base.seeds import evaluation_generator
from option_zoo.envs import taxi
from option_zoo.pictures.colours import colour
from option_zoo.pictures.figures import option_legend, panels
from option_zoo.pictures.scenes import TaxiScene, scene_for
from option_zoo.planning.roles import as_heading, columns_of
from option_zoo.policy import Policy
from option_zoo.rollout.binding import bind
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.evaluation import evaluate
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.goals import HEADING
from option_zoo.rollout.influence import chooser_logits, probabilities
from option_zoo.runtime.actor import Actor, always
from option_zoo.runtime.ops import NUMPY


@dataclass
class Behaviour:
    """Each public method is one kind of plot. `field` says what to draw as the position."""

    policy: Policy
    env: gym.Env[Any, Any]
    episodes: int = 5
    seed: int = 0
    max_episode_steps: int | None = None
    field: str | None = None
    accepted: Accepted | None = None

    def __post_init__(self) -> None:
        bound = bind(self.policy.config, self.policy.hierarchy, self.env, accepted=self.accepted)
        self._hierarchy = bound.hierarchy
        self._scene = scene_for(self.env, self._hierarchy.architecture, self.field)
        self._names = self.policy.option_names

    def _run(self, option: int | None = None) -> Episodes:
        steer = None if option is None else always(option)
        actor = Actor(self._hierarchy, evaluation_generator(self.seed), steer=steer)
        return evaluate(
            actor, self.env, self.episodes, self.seed, 1, self.max_episode_steps
        ).episodes

    def _draw_paths(self, axes: Axes, batch: Episodes) -> None:
        after = replace(batch, observations=batch.next_observations)
        ends = self._scene.points(batch), self._scene.points(after) + self._scene.tick
        colours = list(map(colour, batch.options))
        axes.add_collection(
            LineCollection(list(np.stack(ends, 1)), colors=colours, capstyle="round")
        )
        self._scene.mark(axes, batch)
        axes.autoscale_view()
        self._scene.draw(axes)

    def paths(self) -> Figure:
        batch = self._run()
        figure, (axes,) = panels([f"Mean return {batch.returns().mean():.4g}"])
        layout = self._hierarchy.architecture
        if self.field is None:
            known = self._hierarchy.part(layout.chooser.kind)
            layout.chooser.draw(axes, layout, known, batch.final_observations)
        self._draw_paths(axes, batch)
        option_legend(figure, self._names)
        return figure

    def choices(self) -> Figure:
        """The likeliest option at each place, the paler the less it leads the next.

        All else is as at the first episode's start, except that the robot faces along x.
        """
        layout, batch = self._hierarchy.architecture, self._run()
        seen, note = batch.observations[:1].copy(), ""
        if heading := columns_of(layout.observation, HEADING, 1, 2):
            seen[:, heading], note = as_heading(np.zeros(1), len(heading)), ", facing right"
        figure, (axes,) = panels([f"The likeliest option{note}"])
        logits = chooser_logits(self._hierarchy)

        def paint(rows: Array) -> Array:
            odds = probabilities(logits(rows))
            colours = to_rgba_array(list(map(colour, odds.argmax(1).tolist())))
            lead = np.diff(np.sort(np.pad(odds, [(0, 0), (1, 0)]))[:, -2:])[:, 0]
            colours[:, 3] = np.sqrt(lead)
            return colours

        self._scene.shade(axes, batch, seen, paint)
        self._scene.draw(axes)
        option_legend(figure, self._names)
        return figure

    def skills(self) -> Figure:
        figure, each = panels([f"{name} alone" for name in self._names])
        for option, axes in enumerate(each):
            self._draw_paths(axes, self._run(option))
        return figure

    def terminations(self) -> Figure:
        batch = self._run()
        (x, y), ended = self._scene.points(batch).T, batch.decided & ~batch.first
        previous = np.roll(batch.options, 1)
        figure, each = panels([f"Where {name} ends" for name in self._names])
        for option, axes in enumerate(each):
            running = (previous == option) & ~batch.first
            axes.scatter(x[running], y[running], s=6, color="#DDDDDD", label="runs")
            rate = ended[running].mean() if running.any() else 0
            label = f"ends ({rate:.0%} of its steps)"
            axes.scatter(
                x[running & ended], y[running & ended], s=5, color=colour(option), label=label
            )
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, frameon=False)
            self._scene.draw(axes)
        return figure

    def arrows(self) -> Figure:
        """In each state, the usual option's likeliest action; faint where the taxi never came.

        The high-level policy alone would mislead: it learns nothing where options run through.
        """
        if not isinstance(self._scene, TaxiScene):
            raise OptionZooError("Arrows are for option_zoo/Taxi-v0. Plot paths instead.")
        states, network = np.eye(72), partial(self._hierarchy.network, NUMPY)
        batch, visits = self._run(), np.zeros((72, len(self._names)))
        np.add.at(visits, (batch.observations.argmax(1), batch.options), 1)
        chosen = network("high_level")(states, np.zeros(72, int)).argmax(1)
        options = np.where(visits.any(1), visits.argmax(1), chosen)
        actions = network("sub_policy")(states, options).argmax(1)
        figure, each = panels(["Empty", "Passenger aboard"])
        for state, (option, action) in enumerate(
            zip(options.tolist(), actions.tolist(), strict=True)
        ):
            (row, column), aboard = taxi.decode(state)
            if (row, column) not in taxi.WALLS:
                style: Any = {"color": colour(option), "ha": "center", "va": "center"}
                style["alpha"] = 1 if visits[state].any() else 0.25
                each[aboard].text(column + 1, row + 1, "•←→↓↑■"[action], fontsize=22, **style)
        for axes in each:
            self._scene.draw(axes)
        option_legend(figure, self._names)
        return figure
