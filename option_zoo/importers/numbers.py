"""The numbers that users give: scales, limits, commands and normalisers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT, entries_of


def numbers(given: Any, count: int | None, what: str) -> Array:
    """`count` finite numbers from as many or from one; or any number of them."""
    with suppress(TypeError, ValueError):
        values = np.ravel(np.asarray(given.tolist() if hasattr(given, "tolist") else given, float))
        values = values if count is None else np.broadcast_to(values, count)
        if values.size and (abs(values) < LARGEST_FLOAT).all():
            return values.copy()
    wanted = "finite numbers" if count is None else f"one finite number or {count}"
    raise OptionZooError(f"{what} {wanted}, not {given!r:.80}.")


def limits(given: Any, count: int, name: str) -> Array:
    """[2, count], from `(low, high)`, which may be infinite, or from None."""
    with suppress(TypeError, ValueError):
        low, high = (-np.inf, np.inf) if given is None else given
        ends = np.array([np.broadcast_to(np.asarray(each, float), count) for each in (low, high)])
        if (ends[0] <= ends[1]).all():
            return ends
    raise OptionZooError(
        f"{name} must be (low, high), each one number or {count}, not {given!r:.80}."
    )


def statistics(normalizer: Any) -> list[Array] | None:
    """The means, the stds and the clipping limits. Each is one number, or one for each value."""
    if normalizer is None or getattr(normalizer, "norm_obs", True) is False:
        return None
    if hasattr(normalizer, "obs_rms"):
        parts, running = [], normalizer.obs_rms
        for entry in entries_of(normalizer.observation_space):
            own = running.get(entry.key) if isinstance(running, Mapping) else running
            three = (
                (0, 1, LARGEST_FLOAT / 2)
                if own is None
                else (
                    own.mean,
                    np.sqrt(own.var + normalizer.epsilon),
                    min(normalizer.clip_obs, LARGEST_FLOAT / 2),
                )
            )
            parts.append([np.broadcast_to(np.ravel(each), entry.size) for each in three])
        normalizer = np.hstack(parts)
    elif not isinstance(normalizer, tuple | list) or len(normalizer) != 2:
        raise OptionZooError(
            f"its normalizer must be a VecNormalize or (mean, std), not {normalizer!r:.60}."
        )
    rows = [numbers(x, None, "its normalizer needs") for x in (*normalizer, LARGEST_FLOAT / 2)[:3]]
    if (rows[1] <= 0).any():
        raise OptionZooError("its normalizer's std must be above 0.")
    return rows
