"""Whether the options earn their keep: do they differ, and does choosing among them matter?"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import torch
from torch.distributions import Categorical

from option_zoo.arrays import Array
from option_zoo.evaluation import Evaluation
from option_zoo.model.actor import Steer, always
from option_zoo.model.hierarchy import OptionsModel

UNIFORM = "uniform"
# Options are alike if their actions differ by less than this share of how actions vary at all.
ALIKE = 0.1
# Choosing does not matter if no alternative loses this share of the return.
NEGLIGIBLE = 0.1


def with_account(
    result: Evaluation,
    model: OptionsModel,
    run: Callable[[Steer], Evaluation] | None,
    rng: np.random.Generator,
) -> Evaluation:
    """`run` scores the same episodes under other steering. Without it nothing more is run."""
    names, others = model.architecture.option_names, {}
    if run is not None:
        others[UNIFORM] = run(lambda obs, logits: 1e3 * rng.gumbel(size=logits.shape))
        others |= {f"{name} alone": run(always(i)) for i, name in enumerate(names)}
    findings = [*result.collapsed, *_alike(model, result.episodes.observations)]
    if len(names) > 1 and _interchangeable(result, others):
        findings.append("each option alone does about as well as the high-level policy")
    return replace(result, collapsed=tuple(findings), alternatives=others)


def _alike(model: OptionsModel, obs: Array) -> list[str]:
    pi = model.action_distribution(torch.from_numpy(obs[:: len(obs) // 1000 + 1]))
    actions = pi.probs if isinstance(pi, Categorical) else pi.mean
    variation = (actions - actions.mean((0, 1))).square().mean()
    names, groups = model.architecture.option_names, list(range(model.count))
    for a, b in combinations(range(model.count), 2):
        if (actions[:, a] - actions[:, b]).square().mean() <= ALIKE**2 * variation + 1e-10:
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
