"""A graph of visited places, which shows the high-level policy a waypoint in place of the goal.

It is NumPy throughout: `step` and the rollout's actor share it, and ONNX has a twin.
"""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn

from option_zoo.arrays import Array
from option_zoo.model.config import Places
from option_zoo.model.spaces import ObservationSpec

# Added to the logit of the option that is to free a stalled agent.
ESCAPE = 1e6


def squared_distances(points: Array, position: Array) -> Array:
    gaps = points - position
    return np.einsum("lg,lg->l", gaps, gaps)


class Routes:
    """Shortest paths among `points` [L, G], along undirected `edges` [E, 2]."""

    def __init__(self, points: Array, edges: Array, lookahead: float) -> None:
        self.points, self._lookahead = points, lookahead
        starts, ends = np.concatenate([edges, edges[:, ::-1]]).T
        lengths = np.linalg.norm(points[starts] - points[ends], axis=1) + 1e-9
        self.lengths = csr_array((lengths, (starts, ends)), (len(points),) * 2)
        # The mean of a landmark and its neighbours lies a little away from any wall.
        linked = self.lengths.sign()
        total, count = points + linked @ points, 1 + linked.sum(1)[:, None]
        self.waypoints = (total / count).astype(np.float32)
        self._rows: dict[int, tuple[Array, Array]] = {}

    def nearest(self, position: Array) -> int:
        return int(squared_distances(self.points, position).argmin())

    def _towards(self, aim: int) -> tuple[Array, Array]:
        distance, following = dijkstra(self.lengths, indices=aim, return_predecessors=True)
        ahead, going = following.clip(-1), np.flatnonzero(following >= 0)
        while len(going):
            further = following[ahead[going]]
            near = (further >= 0) & (distance[going] - distance[further.clip(0)] <= self._lookahead)
            going = going[near]
            ahead[going] = further[near]
        return np.where(ahead == aim, -1, ahead).astype(np.int16), distance

    def table(self) -> Array:
        """[aim, landmark]: the last landmark within `lookahead` on the way, or at least the next.

        It is −1, for "head straight for the goal", where that is the aim or there is no way.
        """
        return np.stack([self._towards(aim)[0] for aim in range(len(self.points))])

    def _look_up(self, position: Array, goal: Array) -> tuple[int, float]:
        aim, here = self.nearest(goal), self.nearest(position)
        if aim not in self._rows:
            if len(self._rows) >= 256:
                self._rows.clear()
            self._rows[aim] = self._towards(aim)
        ahead, distance = self._rows[aim]
        return ahead[here], distance[here]

    def waypoint(self, position: Array, goal: Array) -> tuple[Array, float]:
        """Where to head, and the length of the way from the nearest landmark to the goal's."""
        ahead, distance = self._look_up(position, goal)
        return goal if ahead < 0 else self.waypoints[ahead], distance


def escape(places: Places, position: Array, goal: Array, memory: Array, options: int) -> Array:
    """What to add to the logits [N, K] at a decision. Changes `memory` in place.

    A gait with no noise can freeze, or hook a leg on a corner. So after `patience` decisions in one
    spot, an option is forced for `escape` decisions: the next one each time.
    `memory` holds the spot, the decisions made there (negative while escaping) and that option.
    """
    spot, count, turn = memory[:, :-2], memory[:, -2], memory[:, -1]
    left = np.square(position - spot).sum(1) > places.spot_radius**2
    fine = left | (np.square(position - goal).sum(1) < places.spot_radius**2)
    spot[left] = position[left]
    count[:] = np.where(fine & (count >= 0), 0, count + 1)
    stalled = count >= places.patience
    count[stalled], turn[stalled] = -places.escape, (turn[stalled] + 1) % options
    return np.float32(ESCAPE) * ((count < 0)[:, None] & (turn[:, None] == np.arange(options)))


class Landmarks(nn.Module):
    points: Tensor
    edges: Tensor

    def __init__(self, places: Places, observation: ObservationSpec, options: int) -> None:
        super().__init__()
        self.places, self._options = places, options
        self.position, self.goal = map(observation.columns, (places.position, places.goal))
        self.register_buffer("points", torch.zeros(places.landmarks, len(self.position)))
        self.register_buffer("edges", torch.zeros(places.edges, 2, dtype=torch.int32))

    @cached_property
    def routes(self) -> Routes:
        """Made at the first use, so the tensors must be in place by then."""
        return Routes(self.points.numpy(), self.edges.numpy(), self.places.lookahead)

    def redirect(self, obs: Array) -> Array:
        """A copy of the observations [N, D] with waypoints for goals."""
        obs = np.array(obs, np.float32)
        for row in obs:
            row[self.goal] = self.routes.waypoint(row[self.position], row[self.goal])[0]
        return obs

    def escape(self, obs: Array, memory: Array) -> Array:
        return escape(self.places, obs[:, self.position], obs[:, self.goal], memory, self._options)
