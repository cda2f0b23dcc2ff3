"""What `make results` measures. jobs.py says what a measurement provides."""

import json
import shutil
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import jobs_for_adapting
import jobs_for_plans
import protocol as gait_protocol
import scoring
import tomli_w
from in_mujoco import Robot
from jobs import ROOT
from scripts import EXPERTS

import option_zoo
from option_zoo.storage.folder import CONFIG, RECIPE, RESULTS, RESULTS_CSV, WEIGHTS, read_config
from option_zoo.storage.parsing import read_toml
from option_zoo.storage.results import Results, read_results, summarise
from option_zoo.storage.zoo import locate
from option_zoo.training.benchmark import ADAPTATION_SEEDS, benchmark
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
class Gaits:
    """The Go2's exported file on Unitree's own model, which the project does not ship."""

    xml: Path
    smoke: bool
    name = "go2-gaits"
    checkpoint = "go2-famp-7opt"

    @property
    def seeds(self):
        first = gait_protocol.FIRST_SEED
        return range(first, first + (1 if self.smoke else gait_protocol.EPISODES))

    def jobs(self):
        return {name: (name,) for name in ("plain", "together", "push2")}

    def run(self, name):
        condition = gait_protocol.CONDITIONS[name]
        robot = Robot(str(self.xml), condition)
        figures = gait_protocol.score_checkpoint(self.checkpoint, robot, condition, self.seeds)
        velocities = figures["velocities"].round(4).tolist()
        return {"condition": name, "falls": int(figures["falls"]), "velocities": velocities}

    def files(self, outcomes, origin):
        protocol = seeded_protocol(self.checkpoint, self.seeds)
        return results_file(self.name, origin, protocol, outcomes)


@dataclass
class Plans:
    """The Go2's exported plans: docking, and a maze that each seed draws anew, with its map."""

    smoke: bool
    name = "go2-plans"
    checkpoint = "go2-famp-7opt"

    @property
    def episodes(self):
        return 1 if self.smoke else 35

    def jobs(self):
        cases = product(("dock", "maze"), jobs_for_plans.CONDITIONS, ADAPTATION_SEEDS)
        work = {", ".join(map(str, case)): case for case in cases}
        return dict([work.popitem()]) if self.smoke else work

    def run(self, task, condition, seed):
        options, conditions = option_zoo.load(self.checkpoint), jobs_for_plans.CONDITIONS[condition]
        with tempfile.TemporaryDirectory() as folder:
            env, walls = jobs_for_plans.make(task, conditions, seed, folder)
            began = time.process_time()
            policy = options.plan(env, walls=walls)
            seconds = round(time.process_time() - began, 2)
            policy.export_onnx(file := Path(folder, "plan.onnx"))
            result = option_zoo.evaluate_onnx(file, env, episodes=self.episodes, seed=1000 * seed)
        case = {"task": task, "condition": condition, "seed": seed}
        return case | {"successes": round(result.success_rate * self.episodes), "seconds": seconds}

    def files(self, outcomes, origin):
        version = option_zoo.load(self.checkpoint).version
        protocol = {
            "checkpoint": f"{self.checkpoint}@v{version}",
            "evaluation_episodes": self.episodes,
        }
        return results_file(self.name, origin, protocol, outcomes)


@dataclass
class Jobs:
    """`adapt`, with nothing but `steps`, on an owner's jobs for the Go2, beside rules by hand."""

    smoke: bool
    name = "go2-jobs"
    checkpoint = "go2-famp-7opt"

    @property
    def seeds(self):
        first = scoring.FIRST_SEED
        return range(first, first + (1 if self.smoke else scoring.EPISODES))

    def jobs(self):
        cases = [
            *product(jobs_for_adapting.JOBS, ADAPTATION_SEEDS),
            ("patrol", None),
            ("dock", None),
        ]
        work = {f"{job}, {seed or 'rules'}": (job, seed) for job, seed in cases}
        return dict([next(iter(work.items())), work.popitem()]) if self.smoke else work

    def run(self, job, seed):
        """With no seed, the rules choose."""
        make, steps = jobs_for_adapting.JOBS[job]
        options, env = option_zoo.load(self.checkpoint), make(seed)
        if seed is None:
            taken = jobs_for_adapting.by_rule(options, env, self.seeds)
        else:
            policy = options.adapt(
                env, steps=200 if self.smoke else steps, seed=seed, progress=False
            )
            act = partial(policy.predict, deterministic=True)
            taken = jobs_for_adapting.seconds_taken(act, env, self.seeds)
        mean = round(fmean(taken), 2) if taken else None
        return {"job": job, "seed": seed, "successes": len(taken), "seconds": mean}

    def files(self, outcomes, origin):
        protocol = seeded_protocol(self.checkpoint, self.seeds)
        return results_file(self.name, origin, protocol, outcomes)
