"""Seeds and thread limits: what it takes for one seed to give one result."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from option_zoo.errors import whole_number


def generator(*key: int) -> np.random.Generator:
    """An independent random stream for a key such as (seed, update)."""
    return np.random.default_rng(np.random.SeedSequence(key[0], spawn_key=key[1:]))


def evaluation_generator(seed: int) -> np.random.Generator:
    """A stream apart from adaptation's, and from the one that `reset(seed=seed)` makes."""
    return generator(whole_number("seed", seed), 0, 0)


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Seeds for `reset`. They lie above 2**16, clear of the small seeds kept for scoring."""
    return rng.integers(2**16, 2**31, count).tolist()


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch and BLAS on one thread, then restore the caller's settings.

    Our matrices are too small to gain from more, and runs side by side would fight for cores.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Treat denormal numbers as 0. Adam's moments for a dead unit decay into them, and crawl."""
    before = bool(torch.tensor(1e-30) * 1e-10 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
