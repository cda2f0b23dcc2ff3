"""When events and endings happen, and what they pay."""

from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.measures import Columns
from option_zoo.methods.model.trees import Tree, fit_tree

SURPRISING = 0.5  # A chance within a decision that is lower than this.
LEAST_CASES = 3  # A leaf with fewer endings has only learned them by heart.


class Rule(NamedTuple):
    """It brings the `pay` of its leaf. With the chance `final`, the episode then ends."""

    tree: Tree
    pay: Array
    final: float

    def foresee(self, states: list[Array], steps: int) -> tuple[Array, Array]:
        """The chance that it happens within so many steps that pass these states, and its pay."""
        chances = (1 - (1 - self.tree.chances) ** (steps / len(states))).astype(np.float32)
        total, paid = np.zeros((2, states[0].shape[1]), np.float32)
        for leaves in map(self.tree.leaves, states):
            first_here = (1 - total) * chances[leaves]
            total += first_here
            paid += first_here * self.pay[leaves]
        return total, paid / total.clip(1e-30)


def fit_rules(
    state: Columns, events: list[Array], ended: Array, surplus: Array
) -> tuple[list[Rule], Array]:
    """A rule for each event and a last one for endings, and what they leave of the `surplus` pay.

    `events` flag the first steps, which are the real ones. An ending where an event was due, such
    as at the last of several goals, counts as that event. With a rule of its own it would get a
    slightly different edge, and a plan would aim between the two.
    """
    trees, finals, flags, alone = [], [], [], ended.copy()
    for happened in events:
        real = len(happened)
        going = np.flatnonzero(~ended[:real] | happened)
        tree = fit_tree(state.at(going), happened[going])
        leaves = tree.leaves(state.values)
        last = alone & (tree.chances[leaves] > 0.5)
        alone &= ~last
        counted = last | np.pad(happened & ~ended[:real], (0, len(ended) - real))
        trees.append(tree)
        finals.append(last.sum() / max(counted.sum(), 1))
        flags.append(counted & (leaves == np.arange(len(tree.chances))[:, None]))
    trees.append(tree := fit_tree(state, alone))
    flags.append(alone & (tree.leaves(state.values) == np.arange(len(tree.chances))[:, None]))
    # By regression, since several can happen in one step.
    design = np.vstack(flags)
    rows = np.flatnonzero(design.any(0))
    design = design[:, rows].astype(float)
    pay = np.linalg.solve(design @ design.T + 1e-3 * np.eye(len(design)), design @ surplus[rows])
    left = surplus.copy()
    left[rows] -= pay @ design
    parts = np.split(pay, np.cumsum(list(map(len, flags))))
    return list(map(Rule, trees, parts, [*finals, 1.0])), left


def surprises(rules: list[Rule], at_endings: Array, steps: int) -> int:
    """How many of the endings in these states no rule accounts for."""
    *of_events, of_endings = rules
    leaves = of_endings.tree.leaves(at_endings)
    chances = of_endings.foresee([at_endings], steps)[0] * (
        np.bincount(leaves)[leaves] >= LEAST_CASES
    )
    for rule in of_events:
        chances = np.maximum(chances, rule.foresee([at_endings], steps)[0])
    return int(np.count_nonzero(chances < SURPRISING))
