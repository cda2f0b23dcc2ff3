"""A graph of the places on a map in which a robot has room."""

from itertools import product

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array, OptionZooError
from option_zoo.planning.roles import Roles
from option_zoo.planning.ros_map import Floor
from option_zoo.runtime.floor_map import LONGEST_SIDE, FloorMap
from option_zoo.runtime.places import MOST_LANDMARKS

# In clearances.
CELL = 1 / 8  # The map is resampled to cells of this side.
SPACING = 1.0  # The least between landmarks. Under 2, the nearest is never behind a wall.
LOOKAHEAD = 3.0
AMPLE = 1.7  # Landmarks keep this far from walls where they can, since the robot cuts corners.
GOAL_ROOM = 0.5  # A goal may be this near a wall, since few robots are as wide as they are long.
GOAL_CELLS = 3  # The cells along the side of one that says where a goal may lie.
WIDENING = 0.5  # In the open, landmarks are this share of the spare room apart.


def map_chooser(
    floor: Floor, clearance: float, reach: float, roles: Roles
) -> tuple[FloorMap, dict[str, Array]]:
    """The chooser, and its tensors."""
    cell = CELL * clearance
    room, origin = _room(floor, cell)
    if not (passable := room >= clearance).any():
        raise _cramped(floor, clearance)
    cells = _spread_out(room, clearance, cell)
    if len(cells) > MOST_LANDMARKS:
        raise OptionZooError(
            f"{floor.name} needs more than {MOST_LANDMARKS:,} waypoints at a clearance of "
            f"{clearance:g}. Crop it to the part in which the robot works."
        )
    edges = _neighbours(cells, passable)
    grid = (room >= GOAL_ROOM * clearance)[::GOAL_CELLS, ::GOAL_CELLS].astype(np.int32)
    grid[[0, -1]] = grid[:, [0, -1]] = 0
    chooser = FloorMap(
        position=roles.position,
        goal=roles.goal,
        landmarks=len(cells),
        edges=len(edges),
        spacing=SPACING * clearance,
        lookahead=LOOKAHEAD * clearance,
        reach=reach,
        origin=origin.tolist(),
        cell=GOAL_CELLS * cell,
        columns=grid.shape[0],
        rows=grid.shape[1],
    )
    points = (origin + cell * _away_from_walls(cells, room, AMPLE * clearance)).astype(np.float32)
    return chooser, {"points": points, "edges": edges, "open": grid}


def _cramped(floor: Floor, clearance: float) -> OptionZooError:
    return OptionZooError(
        f"No place in {floor.name} is {clearance:g} from every wall and every unknown cell. Check "
        "its resolution and negate, or give a smaller clearance."
    )


def _room(floor: Floor, cell: float) -> tuple[Array, Array]:
    """The distance to the nearest wall on a grid along x and y, and the place of its first cell."""
    along, across = (np.flatnonzero(floor.free.any(axis)) for axis in (1, 0))
    if not len(along):
        return np.zeros((1, 1)), np.zeros(2)
    free = np.pad(floor.free[along[0] : along[-1] + 1, across[0] : across[-1] + 1], 1)
    room = (scipy.ndimage.distance_transform_edt(free) - 0.5).clip(0) * floor.resolution
    pixel = floor.resolution * np.exp(1j * floor.yaw)  # One pixel along the map, in the world.
    first = floor.origin + pixel * complex(along[0] - 0.5, across[0] - 0.5)
    width, height = free.shape
    corners = first + pixel * np.array([0, width, 1j * height, width + 1j * height])
    low, high = (np.array([end(corners.real), end(corners.imag)]) for end in (np.min, np.max))
    shape = np.ceil((high - low) / cell) + 1
    if shape.max() > LONGEST_SIDE:
        raise OptionZooError(
            f"The free part of {floor.name} is {(high - low).max():.3g} across, and the limit at "
            f"this clearance is {LONGEST_SIDE * cell:.3g}. Crop it, or check its resolution."
        )
    step, start = cell / pixel, (complex(*low) - first) / pixel
    to_pixels = [[step.real, -step.imag], [step.imag, step.real]]
    offset, size = (start.real, start.imag), shape.astype(int)
    return scipy.ndimage.affine_transform(room, to_pixels, offset, tuple(size), order=1), low


def _spread_out(room: Array, clearance: float, cell: float) -> Array:
    """[L, 2]: cells that between them cover all that is passable. The roomiest come first, which
    puts them along the middle of each corridor. It stops once there are too many.
    """
    uncovered, chosen = room >= clearance, []
    places = np.argwhere(uncovered)[np.argsort(-room[uncovered], kind="stable")]
    for batch in np.array_split(places, len(places) // 1000 + 1):
        for x, y in batch[uncovered[tuple(batch.T)]].tolist():
            if not uncovered[x, y]:
                continue
            chosen.append((x, y))
            radius = max(SPACING * clearance, WIDENING * (room[x, y] - clearance)) / cell
            xs, ys = (
                slice(max(centre - int(radius), 0), min(centre + int(radius) + 1, size))
                for centre, size in zip((x, y), room.shape, strict=True)
            )
            near_x, near_y = np.ogrid[xs, ys]
            uncovered[xs, ys] &= np.hypot(near_x - x, near_y - y) > radius
        if len(chosen) > MOST_LANDMARKS:
            break
    return np.array(chosen)


def _away_from_walls(cells: Array, room: Array, wanted: float) -> Array:
    """Each climbs toward more room, until it has that much or is in the middle of its corridor."""
    steps = np.array([(0, 0), *product((-1, 0, 1), repeat=2)])
    for _ in range(round((AMPLE - 1) / CELL)):
        around = (cells[:, None] + steps).clip(0, np.subtract(room.shape, 1))
        gains = (
            room[around[..., 0], around[..., 1]].clip(max=wanted) - room[tuple(cells.T)][:, None]
        )
        slopes = gains.clip(0) / np.hypot(*steps.T).clip(1)
        cells = around[np.arange(len(cells)), slopes.argmax(1)]
    return cells


def _neighbours(cells: Array, passable: Array) -> Array:
    """[E, 2]: the pairs of landmarks whose passable surroundings touch."""
    owners = np.full(passable.shape, -1, np.int32)
    owners[passable] = scipy.spatial.KDTree(cells).query(np.argwhere(passable))[1]
    pairs = [
        np.column_stack([a[touching], b[touching]])
        for a, b in ((owners[1:], owners[:-1]), (owners[:, 1:], owners[:, :-1]))
        for touching in [(a != b) & (a >= 0) & (b >= 0)]
    ]
    return np.unique(np.sort(np.vstack(pairs), 1), axis=0)
