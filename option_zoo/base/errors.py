"""The error and the warning that users see, and helpers for wording them."""

import contextlib
import difflib
import inspect
import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any


class OptionZooError(Exception):
    """A mistake that the user can mend. If it stopped `adapt`, `policy` is what was learned."""

    policy: Any = None


class Misfit(OptionZooError):
    """A method does not suit this policy or task, though another may."""


class OptionZooWarning(UserWarning):
    """Something that looks like a mistake but may be meant."""


def warn(message: str) -> None:
    """Warn, pointing at the nearest caller outside this package."""
    inside = str(Path(__file__).parents[1]), contextlib.__file__  # Which decorates our functions.
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(inside):
        level, frame = level + 1, frame.f_back
    warnings.warn(printable(message), OptionZooWarning, stacklevel=level)


def suggest(found: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `found`, or all of them if none is near."""
    names = list(known)
    folded = {name.lower(): name for name in names}
    near = [folded[name] for name in difflib.get_close_matches(found.lower(), folded)]
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from: {', '.join(names) or 'nothing'}."


def whole_number(name: str, value: Any, least: int = 0, most: int | None = None) -> int:
    """`value` as an int. A float such as 1e4 passes if it is whole."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least or (most is not None and value > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise OptionZooError(f"{name} must be a whole number {limits}, not {value!r}.")
    return int(value)


def printable(text: object) -> str:
    """Text from a checkpoint must not send escape codes to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text))
