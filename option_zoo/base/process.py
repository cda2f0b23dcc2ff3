"""Settings of the whole process: ours while we work, and the caller's again afterwards."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np


def usual_arithmetic() -> Any:
    """NumPy's own default, under which a softmax may underflow. It also decorates a function."""
    return np.errstate(all="warn", under="ignore")


@contextmanager
def torch_defaults() -> Iterator[None]:
    """float32 on the CPU, with gradients. Nothing, if torch is not loaded."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
            if torch.get_default_device().type != "cpu":  # This context slows every operation.
                stack.enter_context(torch.device("cpu"))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(torch.autocast("cpu", enabled=False))
        yield


@contextmanager
def own_settings() -> Iterator[None]:
    """One thread, and the defaults of NumPy and torch.

    Our matrices are too small to gain from more threads, and runs side by side would fight.
    """
    from threadpoolctl import threadpool_limits  # A robot's own computer may lack it.

    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with threadpool_limits(1, user_api="blas"), usual_arithmetic(), torch_defaults():
            yield


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Environment variables, for a library that reads them as it starts."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
