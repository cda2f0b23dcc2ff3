"""Going round obstacles that only `ranges` shows, once running into them has ended episodes.

The world is learned without those endings, and gives a plan for an open floor. Practice among
imagined clutter does the rest, as it does for `plan`.
"""

from dataclasses import replace

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.learning.detours import HIDDEN, with_detours
from option_zoo.methods.model.rays import Hits, ray_angles
from option_zoo.methods.model.sorting import places_of
from option_zoo.methods.update import Update
from option_zoo.planning.roles import Roles, as_angles
from option_zoo.planning.sensing import reach_of, sensor_for
from option_zoo.rollout.episodes import Episodes
from option_zoo.rollout.goals import KEYS
from option_zoo.runtime.detour import Detour
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import Field, ObservationSpec
from option_zoo.runtime.surroundings import RANGES, Surroundings

LEAST_STEPS = 6000  # Before it practises, unless the call ends sooner.
LATELY = 4  # Decisions, within which an obstacle must have been seen for an ending to be its doing.
NEAR, AT_GOAL, RADIUS = 3.0, 2.0, 1.5  # Strides. The last is for a robot of unknown size.


class Avoiding:
    """Its episodes observe the values of `fields`, of which one is `RANGES`."""

    def __init__(
        self, spec: ObservationSpec, fields: dict[str, Field], skills: SkillModel, seed: int
    ) -> None:
        self._spec, self._skills, self._seed = spec, skills, seed
        self._places = places_of(fields)
        self.columns = self._places[RANGES]
        self._sensor: Surroundings | None = None
        self._tensors: dict[str, Array] = {}

    def _nearest(self, episodes: Episodes) -> Array:
        """The shortest range after each step."""
        return episodes.next_observations[:, self.columns].min(1)

    def collisions(self, episodes: Episodes) -> Array:
        """Flags the steps that ended an episode near an obstacle, unrewarded and not at a goal."""
        steps, stride = LATELY * self._skills.hold, self._skills.stride
        lately = scipy.ndimage.minimum_filter1d(
            self._nearest(episodes), steps, origin=(steps - 1) // 2
        )
        ended, rewards = episodes.terminated, episodes.rewards
        flags = ended & (lately < NEAR * stride) & (rewards <= rewards[~ended].max(initial=-np.inf))
        if self._places.keys() >= set(KEYS):
            here, goal = (episodes.next_observations[:, self._places[key][:2]] for key in KEYS)
            unpunished = rewards >= rewards[~ended].min(initial=np.inf)
            flags &= ~(unpunished & (np.linalg.norm(goal - here, axis=1) < AT_GOAL * stride))
        return flags

    def on_an_open_floor(self, episodes: Episodes) -> Episodes:
        """As if each collision had been a step like the one before, after which time ran out."""
        flags = self.collisions(episodes)
        rewards = np.where(flags, np.roll(episodes.rewards, 1), episodes.rewards)
        ended = episodes.ended_by_task & ~flags[episodes.last]
        return replace(episodes, rewards=rewards, ended_by_task=ended)

    def learn(self, episodes: Episodes, roles: Roles, plan: Update, final: bool) -> None:
        """It practises once. The skill then holds for whatever more is learned of the rays."""
        collisions, skills = self.collisions(episodes), self._skills
        due = final or (not self._tensors and len(collisions) >= LEAST_STEPS)
        if not (due and collisions.any() and roles.heading and isinstance(plan.network, Lattice)):
            return
        seen, reach = episodes.next_observations.astype(float), reach_of(skills, 0)
        places = seen[:, self._places[roles.position]] @ (1, 1j)
        # Each episode has its obstacles elsewhere.
        places += 1e3 * reach * episodes.per_step(np.arange(len(episodes)))
        facing = np.exp(1j * as_angles(seen[:, self._places[roles.heading]]))
        hits = Hits.of(seen[:, self.columns], places, facing, reach)
        if (angles := ray_angles(hits, len(self.columns), skills.stride)) is None:
            return
        radius = skills.radius or RADIUS * skills.stride
        clearance = float(np.median(self._nearest(episodes)[collisions]).clip(0, radius))
        self._sensor = sensor_for(self._spec, roles, skills, angles.round(3), clearance)[1]
        if not self._tensors:
            table = plan.weights["weight_0"]
            self._tensors = with_detours(
                plan.network, table, self._sensor, skills, self._seed, False
            )[1]

    def around(self, plan: Update) -> Update:
        """A table for a goal, with the detours if they have been learned."""
        if self._sensor is None or not isinstance(plan.network, Lattice):
            return plan
        network = Detour.around(plan.network, self._sensor, HIDDEN)
        return replace(plan, network=network, weights=self._tensors | dict(plan.weights))
