"""A maze as Gymnasium-Robotics gives one: rows of 1 for a wall and 0 for a free cell."""

from typing import Any

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array, OptionZooError
from option_zoo.envs.legged.robot import Box


class Grid:
    """A free cell may also be "r" for a start, "g" for a goal or "c" for either."""

    def __init__(self, maze_map: Any, cell: float) -> None:
        cells = np.array(maze_map, object)
        cells = np.char.lower(cells.astype(str)) if cells.ndim == 2 else np.array([["?"]])
        walls = np.isin(cells, ("1", "1.0", "true"))
        if not (walls | np.isin(cells, ("0", "0.0", "false", "r", "g", "c"))).all():
            raise OptionZooError("maze_map must be rows of equal length, of 1, 0, 'r', 'g' or 'c'.")
        self.maze_map, self.maze_size_scaling = walls.astype(int).tolist(), cell
        self._middle = (np.array(cells.shape) - 1) / 2
        self.walls: list[Box] = [(*self.cell_rowcol_to_xy(x), cell / 2) for x in np.argwhere(walls)]  # type: ignore[misc]
        marked = (np.isin(cells, (mark, "c")) for mark in "rg")
        starts, goals = (np.argwhere(each if each.any() else ~walls) for each in marked)
        rooms = scipy.ndimage.label(~walls)[0]
        joined = rooms[tuple(starts.T)][:, None] == rooms[tuple(goals.T)]
        self._trips = np.argwhere(joined & (starts[:, None] != goals).any(2))
        self._starts, self._goals = starts, goals
        if not len(self._trips):
            raise OptionZooError("maze_map needs a start and a goal in two cells that are joined.")

    def cell_rowcol_to_xy(self, cell: Array) -> Array:
        return (cell - self._middle)[::-1] * (1, -1) * self.maze_size_scaling

    def trip(self, rng: np.random.Generator) -> Array:
        """A start and a goal, each within the middle half of its cell."""
        start, goal = rng.choice(self._trips)
        cells = np.array([self._starts[start], self._goals[goal]]) + rng.uniform(
            -0.25, 0.25, (2, 2)
        )
        return np.array(list(map(self.cell_rowcol_to_xy, cells)))
