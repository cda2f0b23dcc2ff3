"""Posts at random places, and the rays that find them and the walls."""

from collections.abc import Sequence

import numpy as np

from option_zoo.base import Array
from option_zoo.envs.legged.robot import Box

KEPT_FREE = 0.7  # Metres from a post's side to the start and the goal.
ASIDE = 1.8  # The farthest that a post stands from the straight way between them.
NOWHERE = 1e4 + 0j


def scattered(
    start: complex, goal: complex, count: int, radius: float, rng: np.random.Generator
) -> Array:
    """Points are complex numbers. A post for which there is no room is `NOWHERE`."""
    way = goal - start
    along, aside = rng.uniform((0, -ASIDE), (1, ASIDE), (20 * count, 2)).T
    posts = start + way * (along + 1j * aside / max(abs(way), 1e-9))
    free = np.minimum(abs(posts - start), abs(posts - goal)) > radius + KEPT_FREE
    return np.r_[posts[free], [NOWHERE] * count][:count]


def to_posts(rays: Array, posts: Array, radii: Array) -> Array:
    """[N, R]: how far unit `rays` go from the origin to meet `posts` [N, P] of `radii` [N]."""
    seen = posts[:, None] / rays[..., None]
    inside = np.square(radii)[:, None, None] - np.square(seen.imag)
    hits = np.where((inside > 0) & (seen.real > 0), seen.real - np.sqrt(abs(inside)), np.inf)
    return hits.min(2, initial=np.inf).clip(0)


def to_walls(rays: Array, origins: Array, walls: Sequence[Box]) -> Array:
    """As `to_posts`, from `origins` [N]."""
    boxes = np.reshape(walls, (-1, 3))
    gaps = boxes[:, :2] - np.column_stack([origins.real, origins.imag])[:, None, None]
    ways = np.stack([rays.real, rays.imag], -1)[:, :, None] + 1e-12
    middle, half = gaps / ways, boxes[:, 2:] / abs(ways)
    enters, leaves = (middle - half).max(3), (middle + half).min(3)
    return np.where((enters < leaves) & (leaves > 0), enters, np.inf).min(2, initial=np.inf).clip(0)


def touching(posts: Array, radii: Array, outline: tuple[float, float]) -> Array:
    """Flags [N], for `posts` [N, P] in the frame of a body with that `outline`."""
    half_length, radius = outline
    gaps = np.hypot((abs(posts.real) - half_length).clip(0), posts.imag)
    return (gaps < radius + radii[:, None]).any(1)
