"""What `make results` measures. jobs.py says what a measurement provides."""

import json
import shutil
import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean

import scoring
import tomli_w
from jobs import ROOT
from scripts import EXPERTS

import option_zoo
from option_zoo.storage.folder import CONFIG, RECIPE, RESULTS, RESULTS_CSV, WEIGHTS, read_config
from option_zoo.storage.parsing import read_toml
from option_zoo.storage.results import Results, read_results, summarise
from option_zoo.storage.zoo import locate
from option_zoo.training.benchmark import ADAPTATION_SEEDS, FIRST_EVALUATION_SEED, benchmark
from option_zoo.training.run.recipe import read_recipe

SAVED = ROOT / "benchmarks/results"


def results_file(name, origin, protocol, runs):
    data = {"origin": origin.model_dump(exclude_none=True), "protocol": protocol, "runs": runs}
    return {SAVED / f"{name}.json": f"{json.dumps(data, indent=1)}\n".encode()}


def seeded_protocol(checkpoint, seeds):
    return {
        "checkpoint": f"{checkpoint}@v{option_zoo.load(checkpoint).version}",
        "first_evaluation_seed": seeds[0],
        "evaluation_episodes": len(seeds),
    }


@dataclass
class Card:
    """`option-zoo benchmark` of a checkpoint's newest version: a job for each task and seed."""

    name: str
    smoke: bool

    def jobs(self):
        folder = locate(self.name)
        config = read_config(folder)
        earlier = read_results(folder, config)
        seeds = earlier.protocol.adaptation_seeds if earlier else ADAPTATION_SEEDS
        recipe = read_recipe(folder / RECIPE)
        settings, work = recipe.benchmark, {}
        groups = settings.groups or {"train": recipe.tasks.train, "test": recipe.tasks.test}
        for group, tasks in groups.items():
            budgets = (
                settings.budgets.get(group) or settings.episodes or [config.adaptation.episodes]
            )
            for (index, task), seed in product(enumerate(tasks), seeds):
                first = seed == seeds[0]
                # With no adaptation the seed makes no difference, so the first stands for all.
                if own := [budget for budget in budgets if budget or first]:
                    arguments = (group, task, seed, own, settings.compare and first)
                    work[f"{group}, task {index}, seed {seed}"] = arguments
        return dict([work.popitem()]) if self.smoke else work

    def run(self, group, task, seed, budgets, compare):
        """Scores a copy of the checkpoint, whose recipe lists this task alone."""
        folder = locate(self.name)
        recipe = read_toml(folder / RECIPE)
        settings = recipe.setdefault("benchmark", {})
        settings["groups"] = {group: [dict(task)]}
        settings["budgets"] = {group: budgets}
        settings["compare"] = compare
        if self.smoke:
            settings |= {"evaluation_episodes": 1, "envs": 1}
            recipe["tasks"]["max_episode_steps"] = 50
        with tempfile.TemporaryDirectory() as name:
            copy = Path(name)
            shutil.copy(folder / CONFIG, copy)
            shutil.copy(folder / WEIGHTS, copy)
            (copy / RECIPE).write_bytes(tomli_w.dumps(recipe).encode())
            steps = [100] if self.smoke else ()
            results = benchmark(copy, steps=steps, groups=[group], seeds=[seed], progress=False)
        return results.model_dump(mode="json")

    def files(self, outcomes, origin):
        parts = [Results.model_validate(each) for each in outcomes]
        runs = [run for part in parts for run in part.runs]
        seeds = tuple(dict.fromkeys(run.seed for run in runs))
        results = parts[0].replace(
            origin=origin,
            protocol=parts[0].protocol.replace(adaptation_seeds=seeds),
            scores=summarise(runs),
            runs=tuple(runs),
        )
        folder = locate(self.name)
        return {folder / RESULTS: results.to_json(), folder / RESULTS_CSV: results.to_csv()}


@dataclass
class AnyTask:
    """`adapt` on the stock ant's ordinary tasks: with nothing but `steps`, and by 'general'."""

    smoke: bool
    name = "any-task"

    @property
    def protocol(self):
        return {
            "checkpoint": scoring.CHECKPOINT,
            "steps": 200 if self.smoke else scoring.STEPS,
            "adaptation_seeds": scoring.SEEDS,
            "first_evaluation_seed": scoring.FIRST_SEED,
            "evaluation_episodes": 1 if self.smoke else scoring.EPISODES,
            "deterministic": True,
        }

    def jobs(self):
        cases = product((None, "general"), EXPERTS, scoring.SEEDS)
        work = {
            f"{task}, {method or 'default'}, seed {seed}": (task, method, seed)
            for method, task, seed in cases
        }
        return dict([next(iter(work.items()))]) if self.smoke else work

    def run(self, task, method, seed):
        protocol, env = self.protocol, scoring.make(task)
        options, began = option_zoo.load(protocol["checkpoint"]), time.process_time()
        policy = options.adapt(
            env, steps=protocol["steps"], seed=seed, method=method, progress=False
        )
        seconds = round(time.process_time() - began, 1)
        result = policy.evaluate(
            env,
            episodes=protocol["evaluation_episodes"],
            seed=protocol["first_evaluation_seed"],
            deterministic=protocol["deterministic"],
        )
        case = {"task": task, "seed": seed, "named": method, "method": policy.method}
        return case | {"mean_return": round(result.mean_return, 4), "seconds": seconds}

    def files(self, outcomes, origin):
        return results_file(self.name, origin, self.protocol, outcomes)


@dataclass
class Rivals:
    """The method 'model', on tasks that the ants' cards score with 'graph' and 'motion'."""

    smoke: bool
    name = "rivals"
    # A checkpoint, a group of its tasks, and a budget.
    CASES = (
        ("antmaze-v5-famp-4opt", "UMaze", 1000),
        ("antmaze-v5-famp-4opt", "Medium", 10_000),
        ("antmaze-v5-famp-4opt", "Large", 20_000),
        ("antmaze-famp-3opt", "tasks 9-12", 4),
    )

    def jobs(self):
        cases = ((*case, seed) for case in self.CASES for seed in ADAPTATION_SEEDS)
        work = {", ".join(map(str, case)): case for case in cases}
        return dict([next(iter(work.items()))]) if self.smoke else work

    def run(self, checkpoint, group, budget, seed):
        recipe, returns = read_recipe(locate(checkpoint) / RECIPE), []
        settings, family = recipe.benchmark, recipe.family(locate(checkpoint), False)
        for task in settings.groups[group]:
            policy = option_zoo.load(checkpoint).adapt(
                family.make(task),
                **{settings.unit: budget},
                seed=seed,
                method="model",
                progress=False,
            )
            result = policy.evaluate(
                family.make(task, **settings.evaluation_kwargs),
                episodes=1 if self.smoke else settings.evaluation_episodes,
                seed=FIRST_EVALUATION_SEED,
                deterministic=settings.deterministic,
            )
            returns.append(result.mean_return)
        case = {"checkpoint": checkpoint, "group": group, "budget": budget, "seed": seed}
        return case | {"mean_return": round(fmean(returns), 4)}

    def files(self, outcomes, origin):
        return results_file(self.name, origin, {"method": "model"}, outcomes)
