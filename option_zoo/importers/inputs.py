"""From a skill's `inputs` and `normalizer` to features, columns and numbers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.skill import LAST_OUTPUT
from option_zoo.rollout.fields import place_of
from option_zoo.runtime.bank import LastOutput
from option_zoo.runtime.features import Select
from option_zoo.runtime.recall import History
from option_zoo.runtime.spec.parts import Feature, Head
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT, Field, ObservationSpec, entries_of


class Piece(NamedTuple):
    """Values of a `feature`, or else these `constants`."""

    width: int
    feature: Feature | None = None
    constants: tuple[float, ...] = ()


class Features:
    """All that the skills read, end to end. A slice becomes a field such as `body_0_3`."""

    def __init__(self, observation: ObservationSpec, action: Head) -> None:
        self._spec, self._action = observation, action
        self.fields: dict[str, Field] = {}
        self.starts: dict[Feature, int] = {}
        self.size = 0

    def pieces(self, inputs: Any) -> list[Piece]:
        if inputs is None:
            inputs = list(self._spec.fields)
        elif not isinstance(inputs, list | tuple) or _is_run(inputs):
            inputs = [inputs]
        pieces = list(map(self._piece, inputs))
        if not any(each.feature for each in pieces):
            raise OptionZooError("its inputs must hold something other than constants.")
        return pieces

    def _piece(self, given: Any) -> Piece:
        if given is LAST_OUTPUT:
            self._action.require_continuous("LAST_OUTPUT")
            return Piece(self._action.width, LastOutput())
        if isinstance(given, str | slice) or _is_run(given):
            field = place_of("inputs", given, self._spec)
            return Piece(field.size, Select(fields=(self.name(field),)))
        constants = numbers(
            given, None, "each of its inputs must be a key, a slice, (key, slice), LAST_OUTPUT or"
        )
        return Piece(len(constants), None, tuple(constants.tolist()))

    def name(self, field: Field) -> str:
        """Makes it one of `fields`."""
        name = field.key or "observation"
        name += "" if self._spec.fields[name] == field else f"_{field.start}_{field.stop}"
        name += "_reordered" * bool(field.order)
        self.fields[name] = field
        return name

    def add(self, feature: Feature, width: int) -> range:
        if feature not in self.starts:
            self.starts[feature], self.size = self.size, self.size + width
        return range(self.starts[feature], self.starts[feature] + width)

    def columns(self, pieces: list[Piece], frames: int) -> list[int]:
        """Constant n is −1 − n, since the number of features is not yet known."""
        blocks, count = [], 0
        for width, feature, _ in pieces:
            if feature is None:
                runs = [*range(-1 - count, -1 - (count := count + width), -1)] * frames
            else:
                runs = list(self.add(feature, width))
                if frames > 1:
                    runs[:0] = self.add(
                        History(of=feature, frames=frames - 1), (frames - 1) * width
                    )
            blocks.append(np.reshape(runs, (frames, width)))
        return np.hstack(blocks).ravel().tolist()


def _is_run(given: Any) -> bool:
    pair = isinstance(given, tuple) and len(given) == 2
    return pair and isinstance(given[0], str | int) and isinstance(given[1], slice)


def numbers(given: Any, count: int | None, what: str) -> Array:
    """`count` finite numbers from as many or from one; or any number of them."""
    with suppress(TypeError, ValueError):
        values = np.ravel(np.asarray(given.tolist() if hasattr(given, "tolist") else given, float))
        values = values if count is None else np.broadcast_to(values, count)
        if values.size and (abs(values) < LARGEST_FLOAT).all():
            return values.astype(np.float32)
    wanted = "finite numbers" if count is None else f"one finite number or {count}"
    raise OptionZooError(f"{what} {wanted}, not {given!r:.80}.")


def statistics(normalizer: Any, width: int, frames: int) -> Array | None:
    """The mean, the std and the clipping limit of each of a skill's `width` values."""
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
    rows = []
    for each in (*normalizer, LARGEST_FLOAT / 2)[:3]:
        values = numbers(each, None, "its normalizer needs")
        if len(values) not in (1, width // frames, width):
            raise OptionZooError(
                f"its normalizer is for {len(values)} values, but it reads {width}."
            )
        rows.append(np.resize(values, width))
    if (rows[1] <= 0).any():
        raise OptionZooError("its normalizer's std must be above 0.")
    return np.array(rows)
