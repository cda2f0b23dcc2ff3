"""Real-time scheduling, where the system allows it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

LOOP, WATCHDOG = 10, 11  # The watchdog must be able to interrupt a loop that spins.


def prioritise(priority: int) -> bool:
    """This thread, and those that it starts from now on. False if that is not allowed."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    except (AttributeError, OSError):
        return False
    return True


@contextmanager
def real_time() -> Iterator[bool]:
    """The loop takes its priority only if the watchdog could take the higher one."""
    if not hasattr(os, "sched_getscheduler"):
        yield False
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield prioritise(WATCHDOG) and prioritise(LOOP)
    finally:
        os.sched_setscheduler(0, policy, parameters)
