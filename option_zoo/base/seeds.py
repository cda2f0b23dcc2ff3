"""Random streams, so that one seed gives one result."""

import numpy as np

from option_zoo.base.errors import whole_number


def generator(*key: int) -> np.random.Generator:
    """An independent random stream for a key such as (seed, update)."""
    return np.random.default_rng(np.random.SeedSequence(key[0], spawn_key=key[1:]))


def evaluation_generator(seed: int) -> np.random.Generator:
    """A stream apart from adaptation's, and from the one that `reset(seed=seed)` makes."""
    return generator(whole_number("seed", seed), 0, 0)


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Seeds for `reset`. They lie above 2**16, clear of the small seeds kept for scoring."""
    return rng.integers(2**16, 2**31, count).tolist()
