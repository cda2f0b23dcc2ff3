"""Where the blocks start, and where they belong."""

from collections.abc import Callable
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.envs.blocks.scene import HOME, RESTING, SIDE

# f(rng): the blocks' starts and their goals, each [2, 3], in metres.
Layout = Callable[[np.random.Generator], Any]
RANGE, APART = 0.15, 0.1
UP = np.array([0, 0, SIDE])


def spots(rng: np.random.Generator, count: int) -> Array:
    """Places for blocks on the table, uniform over FetchPush's range, and 10 cm apart."""
    while True:
        places = HOME[:2] + rng.uniform(-RANGE, RANGE, (count, 2))
        gaps = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(count)
        if gaps.min() >= APART:
            return np.column_stack([places, np.full(count, RESTING)])


def place(rng: np.random.Generator) -> tuple[Array, Array]:
    starts, goals = spots(rng, 4).reshape(2, 2, 3)
    return starts, goals


def stack(rng: np.random.Generator) -> tuple[Array, Array]:
    *starts, base = spots(rng, 3)
    return np.array(starts), rng.permutation([base, base + UP])


def single(rng: np.random.Generator) -> tuple[Array, Array]:
    """For training skills: one block, and a goal that is in the air half of the time."""
    start, goal = spots(rng, 2)
    return start[None], goal[None] + UP * rng.uniform(0, 2) * rng.integers(2)


def beside(rng: np.random.Generator) -> tuple[Array, Array]:
    """For tuning, as are the next two. The goals are 7 cm apart."""
    *starts, goal = spots(rng, 3)
    return np.array(starts), rng.permutation([goal, goal + np.array([0.07, 0, 0])])


def queue(rng: np.random.Generator) -> tuple[Array, Array]:
    """One block belongs where the other starts, so the other has to move first."""
    places, order = spots(rng, 3), rng.permutation(2)
    return places[:2][order], places[1:][order]


def cap(rng: np.random.Generator) -> tuple[Array, Array]:
    """One block is in place already, and the other belongs on top of it."""
    starts, order = spots(rng, 2), rng.permutation(2)
    return starts[order], np.array([starts[0], starts[0] + UP])[order]


LAYOUTS: dict[str, Layout] = {
    each.__name__: each for each in (place, stack, single, beside, queue, cap)
}


def layout_of(task: str | Layout) -> Layout:
    if callable(task):
        return task
    if str(task) not in LAYOUTS:
        raise OptionZooError(f"Unknown task {task!r}. {suggest(str(task), LAYOUTS)}")
    return LAYOUTS[task]


def drawn(layout: Layout, rng: np.random.Generator, blocks: int) -> Array:
    """[2, blocks, 3], checked."""
    given = layout(rng)
    try:
        places = np.array(given, np.float64)
    except (TypeError, ValueError):
        places = np.zeros(0)
    if places.shape != (2, blocks, 3) or not np.isfinite(places).all():
        raise OptionZooError(
            f"The task must return the starts and the goals of {blocks} blocks, each as (x, y, z), "
            f"not {given!r:.200}."
        )
    if (places[..., 2] < RESTING - 0.005).any():
        raise OptionZooError(
            f"The task put a block or a goal inside the table, on which z is {RESTING}: {given!r}."
        )
    if blocks > 1 and abs(places[0, 0] - places[0, 1]).max() < SIDE - 0.001:
        raise OptionZooError(f"The task starts one block inside the other: {places[0].tolist()}.")
    return places
