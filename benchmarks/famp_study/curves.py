"""Measuring a curve: the return on held-out tasks after so many episodes of adapting."""

import csv
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from safetensors.torch import load_file
from saved import Point

from option_zoo import Options
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.methods import make_rule
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.hierarchy import Hierarchy, part_of
from option_zoo.runtime.terminations import FixedLength
from option_zoo.training.baselines.flat import as_seen, policy_for
from option_zoo.training.baselines.flat_policy import FlatAgent

FIRST_EVALUATION_SEED = 1000


class Domain(NamedTuple):
    env: str
    groups: dict[str, tuple[int, ...]]
    evaluation_episodes: int
    discount: float

    def make(self, task: int, count: int) -> gym.vector.VectorEnv:
        return gym.make_vec(self.env, count, task=task)


TAXI = Domain(
    "option_zoo/Taxi-v0", {"test": (0, 4, 8, 13, 17, 21, 26, 30, 34, 39, 43, 47)}, 100, 0.95
)
ANT = Domain("option_zoo/AntMaze-v0", {"0-8": tuple(range(9)), "9-12": (9, 10, 11, 12)}, 10, 1.0)


def averaged(curves: list[list[Point]]) -> list[Point]:
    by_budget = zip(*curves, strict=True)
    return [Point(p[0].episodes, *map(fmean, list(zip(*p, strict=True))[1:])) for p in by_budget]


def adapted(
    options: Options, domain: Domain, task: int, seed: int, budgets: tuple, method: str | None
) -> Iterator[Point]:
    """By the checkpoint's own settings, through the public API."""
    size = make_rule(options.config.adaptation, method).episodes_per_update
    env = domain.make(task, size) if size > 1 else gym.make(domain.env, task=task)
    scoring, policy, done = domain.make(task, domain.evaluation_episodes), options, 0
    for budget in budgets:
        policy = policy.adapt(env, episodes=budget - done, seed=seed, method=method, progress=False)
        result = policy.evaluate(
            scoring,
            episodes=scoring.num_envs,
            seed=FIRST_EVALUATION_SEED,
            discount=domain.discount,
        )
        spent = policy.history[-1]["steps"] - policy.history[-1]["surplus_steps"] if budget else 0
        yield Point(done := budget, spent, result.mean_return, result.termination_rate)


def primitive(like: Options) -> Options:
    """One option for each action, which takes it once: planning with no learned options at all."""
    layout = like.config.architecture
    names = [f"action_{i}" for i in range(layout.action.size)]
    new = Hierarchy.new(layout.replace(option_names=names, termination=FixedLength(steps=1)))
    new.tensors["sub_policy.weight_0"] += 30 * np.eye(len(names))[:, None]
    return Options(like.config.replace(architecture=new.architecture), new)


def read_log(run: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((run / "log.csv").read_text().splitlines()))


def logged(run: Path, size: int, budgets: tuple) -> Iterator[Point]:
    """Single-task IOPG: each batch of `size` episodes scores the updates before it."""
    log = read_log(run)
    for budget in budgets:
        row, spent = log[budget // size], sum(int(r["steps"]) for r in log[: budget // size])
        yield Point(budget, spent, float(row["discounted_return"]), float(row["termination_rate"]))


def _agent(run: Path, phase, updates: int, env: gym.vector.VectorEnv, seed: int) -> FlatAgent:
    policy = policy_for(phase, env)
    weights = part_of(load_file(run / "baseline.safetensors"), str(updates))
    policy.load_state_dict(
        policy.state_dict() | {k: v for k, v in weights.items() if "critic" not in k}
    )
    return FlatAgent(policy, Collector(as_seen(phase, env)), generator(seed))


def _score(agent: FlatAgent, domain: Domain) -> float:
    seeds = range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + domain.evaluation_episodes)
    return float(agent.run(seeds).returns(domain.discount).mean())


def from_scratch(run: Path, phase, domain: Domain, task: int, seed: int) -> Iterator[Point]:
    """PPO, at each of the weights that it kept."""
    env, log = domain.make(task, domain.evaluation_episodes), read_log(run)
    for updates in (*phase.keep, phase.updates):
        score = _score(_agent(run, phase, updates, env, seed), domain)
        yield Point(updates * phase.envs, sum(int(row["steps"]) for row in log[:updates]), score)


def remembered(
    run: Path, phase, domain: Domain, task: int, seed: int, budgets: tuple
) -> Iterator[Point]:
    """RL²: every scoring episode starts from the memory that the adapting episodes left."""
    env, one = domain.make(task, domain.evaluation_episodes), domain.make(task, 1)
    learner, rng, steps = _agent(run, phase, phase.updates, one, seed), generator(seed, 1), 0
    for done in range(max(budgets) + 1):
        if done in budgets:
            scorer = _agent(run, phase, phase.updates, env, seed)
            scorer.state[:] = learner.state
            yield Point(done, steps, _score(scorer, domain))
        if done < max(budgets):
            steps += len(learner.run(draw_seeds(rng, 1)).rewards)
