"""Whether newly trained options are worth choosing among, and if not, what to change."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from option_zoo.base.errors import OptionZooError, OptionZooWarning
from option_zoo.options import Options
from option_zoo.rollout.collapse import UNIFORM, alike
from option_zoo.rollout.evaluation import Evaluation
from option_zoo.rollout.goals import KEYS

from .base.family import Family, Task
from .run.recipe import Recipe

MOST_TASKS, MOST_EPISODES = 3, 100
# Adapting to a task gets this share of the steps that training took, within these bounds.
SHARE, LEAST_STEPS, MOST_STEPS = 0.04, 1000, 30_000
EVALUATION_SEED = 5000  # As in any trial that is not for a score.


class Verdict(NamedTuple):
    """`helps` is None if the run was too short to tell. `returns` are means over the tasks."""

    differ: bool | None
    helps: bool | None
    returns: dict[str, float]
    sentences: list[str]


def judge(options: Options, recipe: Recipe, family: Family) -> Verdict:
    """On the validation tasks, or else the training tasks. Test tasks are never touched."""
    steps = min(int(SHARE * options.config.provenance.steps), MOST_STEPS)
    if steps < LEAST_STEPS or len(options.config.architecture.option_names) < 2:
        return Verdict(None, None, {}, ["The run was too small to judge its options by."])
    kind = "validation" if recipe.tasks.validation else "training"
    tasks = recipe.tasks.validation or recipe.tasks.train
    tasks = tasks[:: -(-len(tasks) // MOST_TASKS)]
    try:
        results = [_tried(options, recipe, family, task, steps) for task in tasks]
    except OptionZooError as error:  # The checkpoint is sound all the same.
        return Verdict(
            None, None, {}, [f"The options could not be tried on the {kind} tasks. {error}"]
        )
    alone = [[v for k, v in each.alternatives.items() if k != UNIFORM] for each in results]
    rivals = {
        "a uniform choice": [each.alternatives[UNIFORM] for each in results],
        "the best option alone": max(zip(*alone, strict=True), key=_mean),
    }
    returns = {"adapted": _mean(results)} | {name: _mean(each) for name, each in rivals.items()}
    unbeaten = [name for name, each in rivals.items() if not _beats(results, each)]
    twins = alike(options.hierarchy, np.vstack([each.episodes.observations for each in results]))
    earned = ", ".join(f"{name} {returns[name]:.4g}" for name in rivals)
    sentences = [
        f"The options do not all differ: {'; '.join(twins)}." if twins else "The options differ.",
        f"Adapting {'does not clearly help' if unbeaten else 'helps'}. On {len(tasks)} {kind} "
        f"task{'s' * (len(tasks) > 1)}, after {steps:,} steps, the adapted policy earns "
        f"{returns['adapted']:.4g}, {earned}.",
    ]
    if twins or unbeaten:
        sentences.append(_advice(options, recipe, bool(twins), results, len(unbeaten) == 2))
    return Verdict(not twins, not unbeaten, returns, sentences)


def _tried(options: Options, recipe: Recipe, family: Family, task: Task, steps: int) -> Evaluation:
    limit, settings = recipe.tasks.max_episode_steps, recipe.benchmark
    with closing(family.make(task)) as env, warnings.catch_warnings():
        warnings.simplefilter("ignore", OptionZooWarning)  # The verdict says as much.
        policy = options.adapt(env, steps=steps, seed=0, max_episode_steps=limit, progress=False)
        # Scoring the policy and all its rivals takes about as many steps again.
        runs = 2 + len(options.config.architecture.option_names)
        return policy.evaluate(
            env,
            episodes=int(np.clip(policy.history[-1]["episodes"] // runs, 3, MOST_EPISODES)),
            seed=EVALUATION_SEED,
            deterministic=settings.deterministic,
            discount=settings.discount,
            max_episode_steps=limit,
            compare=True,
        )


def _mean(results: Sequence[Evaluation]) -> float:
    return float(np.mean([each.mean_return for each in results]))


def _beats(ours: Sequence[Evaluation], theirs: Sequence[Evaluation]) -> bool:
    """By more than the standard error, over episodes with the same seeds."""
    gains = [a.returns - b.returns for a, b in zip(ours, theirs, strict=True)]
    error = np.sqrt(sum(each.var(ddof=1) / len(each) for each in gains))
    return bool(sum(each.mean() for each in gains) > error)


def _advice(
    options: Options, recipe: Recipe, twins: bool, results: Sequence[Evaluation], hopeless: bool
) -> str:
    if not any(np.ptp(each.episodes.rewards) for each in results):
        return (
            "The reward never varied, so nothing was learned. Add easier training tasks or a "
            "denser reward, or for a goal environment start from `option-zoo recipe moc-her`."
        )
    layout = options.config.architecture
    if any(layout.observation.fields[name].key == KEYS[1] for name in layout.sub_policy.fields):
        return (
            "The sub-policies read the goal, so each can do the whole task. Take the goal out of "
            "model.sub_policy.inputs, and leave it to the high-level policy."
        )
    if len(recipe.tasks.train) < 2:
        return (
            "There is one training task, which one option can learn. List tasks that need "
            "different behaviours in tasks.train."
        )
    if twins:
        return "Lower model.options, or raise model.initial_lean or the warm start's usage_bonus."
    if hopeless:
        return (
            "The options may be too little trained, or the budget too small to choose among them. "
            "Raise the phases' updates, or try `option-zoo benchmark --steps` with more."
        )
    return (
        "Add training tasks that need behaviours unlike each other, and take whatever tells the "
        "tasks apart out of model.sub_policy.inputs."
    )
