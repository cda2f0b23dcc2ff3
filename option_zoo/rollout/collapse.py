"""Whether the options earn their keep: do they differ, and does choosing among them matter?"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.evaluation import Evaluation
from option_zoo.runtime.actor import Steer, always
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.ops import NUMPY

UNIFORM = "uniform"
# Options are alike if their actions differ by less than this share of how actions vary at all.
ALIKE = 0.1
# Choosing does not matter if no alternative loses this share of the return.
NEGLIGIBLE = 0.1


def with_findings(
    result: Evaluation,
    hierarchy: Hierarchy,
    run: Callable[[Steer], Evaluation] | None,
    rng: np.random.Generator,
) -> Evaluation:
    """`run` scores the same episodes under other steering. Without it nothing more is run."""
    names, others = hierarchy.architecture.option_names, {}
    if run is not None:
        others[UNIFORM] = run(lambda obs, logits: 1e3 * rng.gumbel(size=logits.shape))
        others |= {f"{name} alone": run(always(i)) for i, name in enumerate(names)}
    findings = [*result.collapsed, *alike(hierarchy, result.episodes.observations)]
    if len(names) > 1 and _interchangeable(result, others):
        findings.append("each option alone does about as well as the high-level policy")
    return replace(result, collapsed=tuple(findings), alternatives=others)


def alike(hierarchy: Hierarchy, obs: Array) -> list[str]:
    """A sentence for each group of options that do the same in these states."""
    layout, obs = hierarchy.architecture, obs[:: len(obs) // 1000 + 1]
    network = hierarchy.network(NUMPY, "sub_policy")
    outputs = (network(obs, np.full(len(obs), option)) for option in range(layout.count))
    actions = np.stack([layout.action.expected_vector(NUMPY, x, False) for x in outputs], 1)
    variation = actions.var((0, 1)).mean()
    names, groups = hierarchy.architecture.option_names, list(range(layout.count))
    for a, b in combinations(range(layout.count), 2):
        if np.square(actions[:, a] - actions[:, b]).mean() <= ALIKE**2 * variation + 1e-10:
            groups[b] = groups[a]
    members = (
        [n for n, g in zip(names, groups, strict=True) if g == i] for i in sorted(set(groups))
    )
    return [f"{' and '.join(each)} act alike" for each in members if len(each) > 1]


def _interchangeable(result: Evaluation, others: Mapping[str, Evaluation]) -> bool:
    """A policy that never succeeds, or earns nothing, says nothing about its options."""
    least = result.mean_return - NEGLIGIBLE * abs(result.mean_return)
    working = result.success_rate != 0 and result.mean_return != 0
    return working and bool(others) and all(each.mean_return >= least for each in others.values())
