"""Running on one thread."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS, and torch if it is loaded, on one thread. Then restore the caller's settings.

    Our matrices are too small to gain from more, and runs side by side would fight for cores.
    """
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with threadpool_limits(1, user_api="blas"):
            yield
