"""The layout of an ant maze: which of nine cells are open, and where the goal is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from option_zoo.base import OptionZooError, whole_number

START = (2.0, 0.0)
START_CELL = 3
ARENA = ((0.0, 48.0), (-24.0, 24.0))
BLOCK_HALF_SIZE = 7.6

TASKS = (
    ((0, 3), (8, 24)),
    ((3, 6), (8, -24)),
    ((1, 3, 4), (24, 24)),
    ((3, 4, 7), (24, -24)),
    ((3, 4, 5), (48, 0)),
    ((2, 3, 4, 5), (40, 24)),
    ((3, 4, 5, 8), (40, -24)),
    ((0, 1, 3), (32, 16)),
    ((3, 6, 7), (32, -16)),
    ((0, 1, 2, 3), (40, 24)),
    ((3, 6, 7, 8), (40, -24)),
    ((1, 2, 3, 4), (40, 24)),
    ((3, 4, 7, 8), (40, -24)),
)


def cell_centre(cell: int) -> tuple[float, float]:
    row, column = divmod(cell, 3)
    return 8.0 + 16 * column, 16.0 - 16 * row


@dataclass(frozen=True)
class Maze:
    cells: frozenset[int]
    goal: tuple[float, float]

    @property
    def distance(self) -> float:
        """How far the goal is from the start, along the axes."""
        return float(np.abs(np.subtract(self.goal, START)).sum())


def make_maze(
    task: int | None = None, cells: Sequence[int] | None = None, goal: Sequence[float] | None = None
) -> Maze:
    """One of the numbered tasks (0 by default), or a user's own maze, checked."""
    if cells is None and goal is None:
        cells, goal = TASKS[whole_number("task", 0 if task is None else task, 0, len(TASKS) - 1)]
    elif task is not None or cells is None or goal is None:
        raise OptionZooError("Give either task=N, or both cells=[...] and goal=(x, y).")
    try:
        open_cells = frozenset(whole_number("Each cell", cell, 0, 8) for cell in cells)
        x, y = map(float, goal)
    except (TypeError, ValueError):
        raise OptionZooError(
            f"Expected a list of cells and goal=(x, y), not cells={cells!r} and goal={goal!r}."
        ) from None
    if START_CELL not in open_cells:
        raise OptionZooError(f"The ant starts in cell {START_CELL}: add it to cells={cells!r}.")
    reachable = _reachable(open_cells)
    if not any(np.abs(np.subtract((x, y), cell_centre(cell))).max() <= 8 for cell in reachable):
        raise OptionZooError(
            f"The goal ({x:g}, {y:g}) lies outside the cells that the ant can reach, "
            f"{sorted(reachable)}. Cell 3 × row + column is 16 wide, around "
            "(8 + 16 × column, 16 − 16 × row)."
        )
    return Maze(open_cells, (x, y))


def _reachable(cells: frozenset[int]) -> set[int]:
    reached = {START_CELL}
    for _ in cells:
        reached |= {
            cell
            for cell in cells
            if any(abs(cell // 3 - r // 3) + abs(cell % 3 - r % 3) == 1 for r in reached)
        }
    return reached
