"""Keeping what an adaptation has learned, when it is interrupted or cannot be saved as asked."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from option_zoo.base import OptionZooError
from option_zoo.base.interrupts import Interrupts
from option_zoo.storage.folder import CONFIG

if TYPE_CHECKING:
    from option_zoo.policy import Policy


@contextmanager
def rescuing(start: "Policy", out: Path) -> Iterator[list["Policy"]]:
    """Saves the policy that is put in the list, or the one that an error carries."""
    done: list[Policy] = []
    with Interrupts() as interrupts:
        try:
            yield done
            interrupts.deferred = True
            done[0].save(out)
        except BaseException as error:
            interrupts.deferred = True
            policy = done[0] if done else getattr(error, "policy", None)
            if policy is not None and len(policy.history) > len(start.history):
                _save_somewhere(policy, out.resolve())
            raise


def _save_somewhere(policy: "Policy", out: Path) -> None:
    """Never over an earlier result."""
    # What lies beside a mount point may vanish with its container.
    inside = os.path.ismount(out) or out == Path.cwd()
    usual = out / "partial" if inside else out.with_name(f"{out.name[:50]}-partial")
    places = [out] * (not (out / CONFIG).exists())
    for first in (usual, Path(tempfile.gettempdir()) / usual.name):
        names = (first.with_name(f"{first.name}-{n}") if n > 1 else first for n in count(1))
        places.append(next(path for path in names if not os.path.lexists(path)))
    for place in places:
        with suppress(OptionZooError):
            policy.save(place)
            with suppress(OSError):  # After SIGHUP there is no terminal.
                print(f"Saved the policy learned so far in {place}.", file=sys.stderr)
            return
