"""Input transforms, reduced to the constants from which torch, NumPy and ONNX all compute them."""

from dataclasses import dataclass

import numpy as np

from option_zoo.arrays import Array
from option_zoo.model.config import Difference, Rbf, Select
from option_zoo.model.spaces import ObservationSpec


@dataclass(frozen=True)
class Feature:
    """x = obs[columns]; then x − obs[minus], or softmax((x − middle) @ slope + level), if set.

    The softmax is a normalised RBF: the |x|² term of each squared distance is the same for every
    centre and drops out, which leaves a linear map that stays finite far from the grid.
    """

    columns: Array
    minus: Array | None = None
    rbf: tuple[Array, Array, Array] | None = None


def compile_feature(transform: Select | Difference | Rbf, observation: ObservationSpec) -> Feature:
    if isinstance(transform, Difference):
        return Feature(*(np.array(observation.columns(name)) for name in transform.fields))  # type: ignore[arg-type]
    columns = np.array(observation.columns(*transform.fields))
    if isinstance(transform, Select):
        return Feature(columns)
    middle, spacing = np.add(transform.low, transform.high) / 2, transform.spacing
    centres = (
        transform.low
        + spacing * np.indices(transform.grid).reshape(len(columns), -1).T.copy()
        - middle
    )
    variance = (transform.width * spacing) ** 2
    slope, level = (centres / variance).T, -0.5 * (centres**2 / variance).sum(1)
    a, b, c = (np.ascontiguousarray(x, np.float32) for x in (middle, slope, level))
    return Feature(columns, rbf=(a, b, c))
