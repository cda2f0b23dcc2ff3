"""Where a step is drawn, and what lies behind it."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.envs import mazes, taxi
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.spec.architecture import Architecture

_WALL = "#B8BEC8"
_PIXELS = 100  # Along each side of a shaded floor.

Paint = Callable[[Array], Array]  # f(observations): a colour for each, as RGBA.


class Scene:
    """The first two values of a field. Its only value, or its state's number, against time."""

    _plane, _one_hot = True, False
    _goal: Sequence[int] = ()

    def __init__(self, layout: Architecture, field: str | None) -> None:
        fields = layout.observation.fields
        usual = [name for name in ("position", "achieved_goal") if name in fields]
        self._field = field or (usual or layout.high_level.fields)[0]
        if self._field not in fields:
            raise OptionZooError(f"Unknown field {field!r}. {suggest(self._field, fields)}")
        self._columns = layout.observation.columns(self._field)
        entry = next(e for e in layout.observation.entries if e.key == fields[self._field].key)
        self._one_hot = entry.first is not None
        self._plane = len(self._columns) > 1 and not self._one_hot
        self._goal = _goal(layout) if self._plane and self._field == "achieved_goal" else ()

    def points(self, batch: Episodes) -> Array:
        values = batch.observations[:, self._columns]
        values = values.argmax(1) if self._one_hot else values[:, :2]
        return values if self._plane else np.column_stack([batch.time, values])

    @property
    def tick(self) -> tuple[int, int]:
        """How far a step moves a point, over and above any change in the observation."""
        return int(not self._plane), 0

    def mark(self, axes: Axes, batch: Episodes) -> None:
        """Each episode's goal, where the position is `achieved_goal`."""
        if self._goal:
            goals = np.unique(batch.observations[batch.first | batch.last][:, self._goal], axis=0)
            axes.plot(*goals.T, "k*", markersize=12, zorder=5)

    def shade(self, axes: Axes, batch: Episodes, seen: Array, paint: Paint) -> None:
        """Colour every place, by the one observation `seen` when it is moved there."""
        if self._one_hot:
            states = _with_each(seen, self._columns, np.eye(len(self._columns)))
            return _shade_strip(axes, paint(states), (-0.5, len(states) - 0.5))
        visited = batch.observations[:, self._columns[:2]]
        goals = seen[:, self._goal] if self._goal else visited[:0]
        low, high = self._bounds(np.vstack([visited, goals]))
        centres = np.linspace(low, high, 2 * _PIXELS + 1)[1::2].T
        if not self._plane:
            line = _with_each(seen, self._columns, centres.T)
            return _shade_strip(axes, paint(line), (low[0], high[0]))
        places = np.dstack(np.meshgrid(*centres)).reshape(-1, 2)
        colours = paint(_with_each(seen, self._columns[:2], places)).reshape(_PIXELS, _PIXELS, 4)
        extent = low[0], high[0], low[1], high[1]
        axes.imshow(colours, extent=extent, origin="lower", aspect="auto", zorder=-1)
        axes.plot(*goals.T, "k*", markersize=12, markeredgecolor="white", zorder=5)
        return None

    def _bounds(self, places: Array) -> tuple[Array, Array]:
        """The corners of a floor that holds these places."""
        middle = (places.min(0) + places.max(0)) / 2
        half = 0.7 * np.ptp(places, axis=0).max() or 1
        return middle - half, middle + half

    def draw(self, axes: Axes) -> None:
        names = [f"{self._field}[{i}]" for i in (0, 1)]
        x, y = names if self._plane else ("step", self._field)
        axes.set(xlabel=x, ylabel=y)


def _with_each(seen: Array, columns: Sequence[int], values: Array) -> Array:
    rows = seen.repeat(len(values), 0)
    rows[:, columns] = values
    return rows


def _shade_strip(axes: Axes, colours: Array, ends: tuple[float, float]) -> None:
    """For a single value, which is drawn against time."""
    axes.imshow(colours[:, None], extent=(0, 1, *ends), origin="lower", aspect="auto")
    axes.xaxis.set_visible(False)


class MazeScene(Scene):
    def __init__(self, maze: mazes.Maze) -> None:
        self._maze, self._columns = maze, [0, 1]

    def _bounds(self, places: Array) -> tuple[Array, Array]:
        low, high = np.transpose(mazes.ARENA)
        return low, high

    def draw(self, axes: Axes) -> None:
        half = mazes.BLOCK_HALF_SIZE
        for x, y in map(mazes.cell_centre, set(range(9)) - self._maze.cells):
            axes.add_patch(Rectangle((x - half, y - half), 2 * half, 2 * half, color=_WALL))
        axes.plot(*self._maze.goal, "k*", markersize=12, clip_on=False, zorder=5)
        axes.plot(*mazes.START, "ko", markersize=5, zorder=5)
        axes.set(xlim=mazes.ARENA[0], ylim=mazes.ARENA[1], xlabel="x (m)", ylabel="y (m)", aspect=1)


class TaxiScene(Scene):
    def __init__(self, trip: taxi.Trip) -> None:
        self.trip = trip

    def points(self, batch: Episodes) -> Array:
        """Trips with the passenger aboard lie a little aside, and so does each episode."""
        state = batch.observations.argmax(1)
        aside = 0.3 * (state >= 36) - 0.25 + batch.per_step(np.linspace(0, 0.2, len(batch)))
        return np.column_stack([state % 36 // 6, state % 6]) + 1 + aside[:, None]

    def shade(self, axes: Axes, batch: Episodes, seen: Array, paint: Paint) -> None:
        """The left half of a cell is for the empty taxi, and the right for the one with a fare."""
        colours = paint(_with_each(seen, range(72), np.eye(72))).reshape(2, 6, 6, 4)
        halves = colours.transpose(2, 1, 0, 3).reshape(6, 12, 4)
        axes.imshow(halves, extent=(0.5, 6.5, 6.5, 0.5), zorder=-1)
        axes.hlines(lines := np.arange(1.5, 6), 0.5, 6.5, "white")
        axes.vlines(lines, 0.5, 6.5, "white")
        axes.set_title(f"{axes.get_title()}: empty (left), aboard (right)")

    def draw(self, axes: Axes) -> None:
        for row, column in taxi.WALLS:
            axes.add_patch(Rectangle((column + 0.5, row + 0.5), 1, 1, color=_WALL))
        for stand, (row, column) in enumerate(taxi.STANDS):
            role = {self.trip.passenger: " passenger", self.trip.goal: " goal"}.get(stand, "")
            axes.text(column + 0.55, row + 0.53, "RYBG"[stand] + role, va="top", fontsize=7)
        axes.set(xlim=(0.5, 6.5), ylim=(6.5, 0.5), xlabel="column", ylabel="row", aspect=1)


class GridMazeScene(Scene):
    """A maze of Gymnasium-Robotics."""

    def __init__(self, maze: Any, layout: Architecture) -> None:
        start = layout.observation.offset("achieved_goal")
        self._maze, self._columns = maze, [start, start + 1]
        self._goal = _goal(layout)

    def _bounds(self, places: Array) -> tuple[Array, Array]:
        half = np.shape(self._maze.maze_map)[::-1] * np.array(self._maze.maze_size_scaling / 2)
        return -half, half

    def draw(self, axes: Axes) -> None:
        size = self._maze.maze_size_scaling
        for row, cells in enumerate(self._maze.maze_map):
            for column in (column for column, cell in enumerate(cells) if cell == 1):
                corner = self._maze.cell_rowcol_to_xy(np.array([row, column])) - size / 2
                axes.add_patch(Rectangle(corner, size, size, color=_WALL, zorder=0))
        axes.autoscale_view()
        axes.set(xlabel="x (m)", ylabel="y (m)", aspect=1)


def _goal(layout: Architecture) -> Sequence[int]:
    spec = layout.observation
    known = any(entry.key == "desired_goal" and entry.size > 1 for entry in spec.entries)
    return [spec.offset("desired_goal") + i for i in (0, 1)] if known else ()


class TileScene(Scene):
    """A grid of lettered tiles whose state counts along its rows, as in FrozenLake."""

    def __init__(self, tiles: Array) -> None:
        self._tiles = tiles

    def points(self, batch: Episodes) -> Array:
        row, column = np.divmod(batch.observations.argmax(1), self._tiles.shape[1])
        aside = batch.per_step(np.linspace(-0.2, 0.2, len(batch)))
        return np.column_stack([column, row]) + aside[:, None]

    def shade(self, axes: Axes, batch: Episodes, seen: Array, paint: Paint) -> None:
        states = _with_each(seen, range(self._tiles.size), np.eye(self._tiles.size))
        axes.imshow(paint(states).reshape(*self._tiles.shape, 4), zorder=-1)

    def draw(self, axes: Axes) -> None:
        for (row, column), tile in np.ndenumerate(self._tiles):
            if tile == b"H":
                axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color=_WALL, zorder=0))
            elif tile != b"F":
                axes.text(column - 0.45, row - 0.45, tile.decode(), va="top")
        rows, columns = np.array(self._tiles.shape) - 0.5
        axes.set(xlim=(-0.5, columns), ylim=(rows, -0.5), xlabel="column", ylabel="row", aspect=1)


def scene_for(env: gym.Env[Any, Any], layout: Architecture, field: str | None) -> Scene:
    maze: Any = getattr(env.unwrapped, "maze", None)
    if field is None and isinstance(maze, mazes.Maze):
        return MazeScene(maze)
    keys = {entry.key for entry in layout.observation.entries}
    if field is None and hasattr(maze, "maze_map") and "achieved_goal" in keys:
        return GridMazeScene(maze, layout)
    if field is None and isinstance(env.unwrapped, taxi.TaxiEnv):
        return TaxiScene(env.unwrapped.trip)
    tiles = np.asarray(getattr(env.unwrapped, "desc", ()))
    if field is None and tiles.ndim == 2 and tiles.size == layout.observation.size:
        return TileScene(tiles)
    return Scene(layout, field)
