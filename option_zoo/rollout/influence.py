"""Which inputs a high-level policy's choice depends on."""

from collections.abc import Callable

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.hierarchy import Hierarchy, Parts
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.architecture import Architecture

STATES = 512  # On which each input is tried.
MOST_APART = 100  # Values. A policy that reads more is ranked field by field.


def chooser_logits(hierarchy: Hierarchy) -> Callable[[Array], Array]:
    """f(seen): the high-level policy's logits, [N, options]."""
    logits = Parts(NUMPY, hierarchy).logits
    return lambda seen: logits(seen, np.zeros(len(seen), np.intp))


def probabilities(logits: Array) -> Array:
    return NUMPY.softmax(logits.astype(float))


def rank_inputs(hierarchy: Hierarchy, seen: Array, rng: np.random.Generator) -> dict[str, float]:
    """Permutation importance, the highest first, of each input that the high-level policy reads.

    That is the share of probability that moves to other options when the input's value is taken
    from another of the states `seen`.
    """
    logits = chooser_logits(hierarchy)
    states, others = seen[rng.integers(len(seen), size=(2, STATES))]
    usual, moved = probabilities(logits(states)), {}
    for name, columns in _inputs(hierarchy.architecture).items():
        mixed = states.copy()
        mixed[:, columns] = others[:, columns]
        moved[name] = float(abs(probabilities(logits(mixed)) - usual).sum(1).mean() / 2)
    return dict(sorted(moved.items(), key=lambda each: -each[1]))


def _inputs(layout: Architecture) -> dict[str, list[int]]:
    """The columns of each. A one-hot is one input."""
    spec, network = layout.observation, layout.high_level
    discrete = {entry.key for entry in spec.entries if entry.first is not None}
    apart = not network.tabular and spec.count(*network.fields) <= MOST_APART
    inputs: dict[str, list[int]] = {}
    for name in network.fields:
        columns = sorted(spec.columns(name))
        if apart and len(columns) > 1 and spec.fields[name].key not in discrete:
            inputs |= {f"{name}[{i}]": [column] for i, column in enumerate(columns)}
        else:
            inputs[name] = columns
    return inputs
