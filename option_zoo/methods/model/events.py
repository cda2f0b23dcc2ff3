"""What happens at once: a point is replaced, or a switch takes another value."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.methods.model.scenes import Scenes, Steps, wrapped
from option_zoo.methods.model.sorting import FEW, JUMP, Sorted

MOST_KEPT = 200  # Outcomes of each event.
TURNED = 0.5  # Radians in one step.


class Event(ABC):
    """`happened` flags the real steps in which it did. Its outcomes are drawn from those."""

    happened: Array

    @abstractmethod
    def undo(self, before: Scenes, after: Scenes) -> None:
        """Make the real steps' `after` what it would have been without it."""

    @abstractmethod
    def apply(self, scenes: Scenes, rows: Array, draws: Array) -> None:
        """Let it happen in these rows, each with a uniform draw."""

    def _latest(self) -> Array:
        return np.flatnonzero(self.happened)[-MOST_KEPT:]


class Replacement(Event):
    """A point goes, and another appears in its entry.

    New ones lie where others did: from the robot or in the world, whichever varies less.
    """

    def __init__(self, steps: Steps, point: int, entry: tuple[int, ...], stride: float) -> None:
        self._point, self._entry, self._stride = point, entry, stride
        before, after = steps.before.points, steps.after.points[:, entry]
        gaps = abs(after[:, :, None] - before[:, None, entry])
        self._follower = gaps[:, :, entry.index(point)].argmin(1)
        self.happened = gaps[:, :, entry.index(point)].min(1) >= JUMP * stride
        rows = self._latest()
        robot, new = steps.after[rows], after[rows, gaps[rows].min(2).argmax(1)]
        offsets = (new - robot.position) * robot.facing.conj()
        self._in_world = len(new) > FEW and new.var() < 0.8 * offsets.var()
        self._new = new if self._in_world else offsets
        self._traced = np.where(
            self.happened, before[:, point], after[np.arange(len(after)), self._follower]
        )

    def undo(self, before: Scenes, after: Scenes) -> None:
        after.points[:, self._point] = self._traced

    def apply(self, scenes: Scenes, rows: Array, draws: Array) -> None:
        new, robot = self._new[(draws * len(self._new)).astype(int)], scenes[rows]
        scenes.points[rows, self._point] = (
            new if self._in_world else robot.position + new * robot.facing
        )
        scenes.velocities[rows, self._point] = 0


class NewHeading(Event):
    """The robot is told to face another way."""

    def __init__(self, steps: Steps) -> None:
        turns = wrapped(steps.after.goal_heading - steps.before.goal_heading)
        self.happened = abs(turns) > TURNED
        self._turns = turns[self._latest()]

    def undo(self, before: Scenes, after: Scenes) -> None:
        after.goal_heading[self.happened] = before.goal_heading[self.happened]

    def apply(self, scenes: Scenes, rows: Array, draws: Array) -> None:
        scenes.goal_heading[rows] += self._turns[(draws * len(self._turns)).astype(int)]


class Switch(Event):
    """Some of the other values change, as they once did from the most similar ones."""

    def __init__(self, steps: Steps, columns: tuple[int, ...]) -> None:
        self._columns = np.array(columns)
        before, after = (each.others[:, columns] for each in (steps.before, steps.after))
        self.happened = (before != after).any(1)
        self._old, self._new = before[self._latest()], after[self._latest()]

    def undo(self, before: Scenes, after: Scenes) -> None:
        after.others[:, self._columns] = before.others[:, self._columns]

    def apply(self, scenes: Scenes, rows: Array, draws: Array) -> None:
        own = np.ix_(rows, self._columns)
        gaps = scipy.spatial.distance.cdist(scenes.others[own], self._old)
        alike = (gaps <= gaps.min(1, keepdims=True) + 1e-9).cumsum(1)
        scenes.others[own] = self._new[(alike > draws[:, None] * alike[:, -1:]).argmax(1)]


def events_of(entries: Sorted, steps: Steps) -> Iterator[Event]:
    """Every kind that the entries allow, whether it has happened or not."""
    scene = entries.scene
    for point in range(len(scene.points)):
        entry = next((each for each in entries.lists if point in each), (point,))
        yield Replacement(steps, point, entry, scene.stride)
    yield NewHeading(steps)
    for columns in entries.switches:
        yield Switch(steps, columns)
