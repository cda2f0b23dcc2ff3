"""Scoring a checkpoint on its recipe's tasks."""

import multiprocessing
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from option_zoo.base import OptionZooError, suggest, whole_number
from option_zoo.base.progress import progress_bar
from option_zoo.options import load
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.storage.folder import RECIPE, RESULTS, read_config
from option_zoo.storage.results import (
    Baseline,
    Outcome,
    Protocol,
    Results,
    Run,
    read_results,
    summarise,
)

from .base.family import Family, Task
from .run.recipe import Recipe, read_recipe

ADAPTATION_SEEDS = (100, 101, 102)
FIRST_EVALUATION_SEED = 1000


@dataclass(frozen=True)
class _Job:
    """One task and one seed, at every budget."""

    folder: Path
    recipe: Recipe
    family: Family
    group: str
    task: Task
    seed: int
    budgets: Sequence[int]
    evaluation_seed: int
    unit: str
    compare: bool

    def __call__(self) -> list[Run]:
        extra = self.recipe.benchmark.evaluation_kwargs
        with closing(self._make()) as env, closing(self._make(**extra)) as scoring:
            return list(self._runs(env, scoring))

    def _make(self, **extra: Any) -> AnyEnv:
        if (count := self.recipe.benchmark.envs) > 1:
            return self.family.make_vector([self.task] * count, **extra)
        return self.family.make(self.task, **extra)

    def _runs(self, env: AnyEnv, scoring: AnyEnv) -> Iterator[Run]:
        options, settings = load(self.folder), self.recipe.benchmark
        limit = self.recipe.tasks.max_episode_steps
        for budget in self.budgets:
            given: Any = {self.unit: budget}
            with warnings.catch_warnings():  # The scores will show that.
                warnings.filterwarnings("ignore", "Adapting keeps|The (budget|task) was")
                policy = options.adapt(
                    env, **given, seed=self.seed, max_episode_steps=limit, progress=False
                )
            result = policy.evaluate(
                scoring,
                episodes=settings.evaluation_episodes,
                seed=self.evaluation_seed,
                deterministic=settings.deterministic,
                discount=settings.discount,
                max_episode_steps=limit,
                compare=self.compare and budget == self.budgets[0],
            )
            yield Run(
                group=self.group,
                task=dict(self.task),
                episodes=budget,
                seed=self.seed,
                mean_return=round(result.mean_return, 6),
                ceiling=getattr(env.unwrapped, "ceiling", None),
                success_rate=result.success_rate,
                termination_rate=round(result.termination_rate, 4),
                option_usage=tuple(result.option_usage.round(4)),
                option_durations=tuple(result.option_durations.round(2)),
                collapsed=result.collapsed,
                alternatives={
                    name: Outcome(mean_return=round(x.mean_return, 6), success_rate=x.success_rate)
                    for name, x in result.alternatives.items()
                },
            )


def benchmark(
    folder: Path,
    *,
    episodes: Sequence[int] = (),
    steps: Sequence[int] = (),
    groups: Sequence[str] = (),
    seeds: Sequence[int] = ADAPTATION_SEEDS,
    before: Path | None = None,
    jobs: int = 1,
    allow_import: bool = False,
    progress: bool = True,
) -> Results:
    """`before` is a scored checkpoint to show beside this one: an earlier phase, or a control."""
    config = read_config(folder)
    if not (folder / RECIPE).is_file():
        raise OptionZooError(f"{folder} has no {RECIPE}, so there are no tasks to score it on.")
    recipe = read_recipe(folder / RECIPE)
    baseline = None if before is None else _baseline(before)
    tasks, settings, family = recipe.tasks, recipe.benchmark, recipe.family(folder, allow_import)
    usual = settings.groups or {"train": tasks.train, "test": tasks.test}
    known = {"train": tasks.train, "validation": tasks.validation, "test": tasks.test, **usual}
    for name in groups:
        if not known.get(name):
            choices = [key for key, value in known.items() if value]
            raise OptionZooError(
                f"The recipe has no tasks named {name!r}. {suggest(name, choices)}"
            )
    if episodes and steps:
        raise OptionZooError("Give the budgets as episodes or as steps, not both.")
    unit = "steps" if steps else "episodes" if episodes else settings.unit

    def budgets(group: str) -> list[int]:
        given = episodes or steps or settings.budgets.get(group) or settings.episodes
        if not given and unit == "steps":
            raise OptionZooError(f"The recipe has no budgets for {group!r}. Pass --steps.")
        return sorted({whole_number(unit, each) for each in given or [config.adaptation.episodes]})

    seeds = list(dict.fromkeys(whole_number("Each seed", seed) for seed in seeds))
    # Trials with other seeds must not see the scoring episodes either.
    evaluation_seed = FIRST_EVALUATION_SEED if set(seeds) <= set(ADAPTATION_SEEDS) else 5000
    work = [
        _Job(
            folder,
            recipe,
            family,
            name,
            task,
            seed,
            budgets(name),
            evaluation_seed,
            unit,
            settings.compare and seed == seeds[0],
        )
        for name in dict.fromkeys(groups or usual)
        for task in known[name]
        for seed in seeds
    ]
    runs = _run_all(work, whole_number("jobs", jobs, 1), progress)
    protocol = Protocol(
        env=tasks.env,
        unit=unit,
        adaptation_seeds=tuple(seeds),
        first_evaluation_seed=evaluation_seed,
        **settings.model_dump(include={"evaluation_episodes", "discount", "deterministic"}),
    )
    return Results(
        weights_sha256=config.weights_sha256,
        protocol=protocol,
        scores=summarise(runs),
        before=baseline,
        runs=tuple(runs),
    )


def _run_all(work: list[_Job], jobs: int, progress: bool) -> list[Run]:
    runs: list[Run] = []
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar("scoring", len(work), "run", progress))
        finished: Iterator[list[Run]] = map(_Job.__call__, work)
        if jobs > 1:
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            finished = pool.map(_Job.__call__, work)
        for new in finished:
            runs += new
            alike = (r for r in runs if (r.group, r.episodes) == (new[-1].group, new[-1].episodes))
            bar.advance(1, fmean(run.mean_return for run in alike))
    return runs


def _baseline(folder: Path) -> Baseline:
    config = read_config(folder)
    results = read_results(folder, config)
    if results is None:
        raise OptionZooError(f"{folder} has no {RESULTS} for its weights. Benchmark it first.")
    return Baseline(
        algorithm=config.provenance.algorithm,
        steps=config.provenance.steps,
        weights_sha256=config.weights_sha256,
        scores=results.scores,
    )
