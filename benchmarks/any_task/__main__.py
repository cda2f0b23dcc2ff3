"""`adapt` with nothing but `steps` on ordinary tasks, beside Stable-Baselines3.

run LEARNER [TASK…]   Makes the runs that benchmarks/results/any-task.csv lacks. LEARNER is adapt,
                      ppo, dqn or sac. Several copies can run at once, on different tasks.
report                Prints the table in docs/any-task.md.
references [TASK…]    Measures the two returns that scores are scaled between.
heavy                 A sparse goal for antmaze-famp-3opt.
cost                  Time and memory at 30,000 and at 300,000 steps.
"""

import csv
import resource
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
from scoring import CHECKPOINT, EPISODES, FIRST_SEED, REFERENCE, make, mean_return, score
from scripts import EXPERTS

import option_zoo
from option_zoo.storage.markdown import table

RESULTS = Path(__file__).parent.parent / "results/any-task.csv"
SEEDS, STEPS, EARLY = (100, 101, 102), 30_000, 10_000
COLUMNS = {
    "`adapt`, 10,000": ("adapt", EARLY),
    "`adapt`, 30,000": ("adapt", STEPS),
    "PPO": ("ppo", STEPS),
    "DQN": ("dqn", STEPS),
    "SAC": ("sac", STEPS),
}


def read():
    """Mean returns, by (learner, steps, task) and then by seed."""
    runs = defaultdict(dict)
    for learner, steps, task, seed, mean, _ in csv.reader(RESULTS.read_text().splitlines()):
        runs[learner, int(steps), task][int(seed)] = float(mean)
    return runs


def record(*row):
    with RESULTS.open("a") as file:
        print(*row, sep=",", file=file)


def adapt(task, steps, seed):
    env = make(task)
    policy = option_zoo.load(CHECKPOINT).adapt(env, steps=steps, seed=seed, progress=False)
    protocol = {"episodes": EPISODES, "seed": FIRST_SEED}
    mean = policy.evaluate(env, deterministic=True, **protocol).mean_return
    record("adapt", steps, task, seed, f"{mean:.4f}", policy.method)
    if steps == STEPS:
        with tempfile.TemporaryDirectory() as folder:
            policy.export_onnx(path := Path(folder) / "c.onnx")
            mean = option_zoo.evaluate_onnx(path, env, **protocol).mean_return
        record("exported", steps, task, seed, f"{mean:.4f}", policy.method)


def run(learner, *tasks):
    RESULTS.touch()
    for seed in SEEDS[: 1 if learner == "sac" else None]:
        for task in tasks or EXPERTS:
            for steps in (STEPS, EARLY)[: 1 + (learner == "adapt")]:
                if seed in read()[learner, steps, task]:
                    continue
                if learner == "adapt":
                    adapt(task, steps, seed)
                else:
                    from baselines import baseline

                    mean = baseline(learner, task, steps, seed)
                    record(learner, steps, task, seed, f"{mean:.4f}", "")


def report():
    runs, tasks = read(), list(EXPERTS)

    def scores(key, task):
        return score(np.array(list(runs[*key, task].values())), task)

    def cell(x):
        return (
            f"{x.mean():.2f}" + (f" ± {x.std(ddof=1):.2f}" if len(x) > 1 else "") if len(x) else ""
        )

    rows = [[task, *(cell(scores(key, task)) for key in COLUMNS.values())] for task in tasks]
    means = [np.mean([scores(key, task).mean() for task in tasks[:9]]) for key in COLUMNS.values()]
    rows.insert(9, ["Mean of those nine", *(f"{mean:.2f}" for mean in means)])
    print(table(["Task", *COLUMNS], rows))
    for task in tasks:
        gap = scores(("exported", STEPS), task).mean() - scores(("adapt", STEPS), task).mean()
        print(f"{task}: the exported file differs by {gap:+.3f}")


def references(*tasks):
    """Each choice lasts until its option ends, as a policy's does."""
    options, rng = option_zoo.load(CHECKPOINT), np.random.default_rng(0)
    for task in tasks or EXPERTS:
        env = options.as_env(make(task), deterministic=True)
        uniform = mean_return(lambda obs, state: (rng.integers(4), None), env)
        script = mean_return(lambda obs, state, task=task: (EXPERTS[task](obs), None), env)
        print(f'"{task}": ({uniform:.2f}, {script:.2f}),  # Recorded: {REFERENCE.get(task)}')


class NearGoal(gym.Wrapper):
    """Pays 1 a step within 1 m of (14, 0), and nothing else."""

    def step(self, action):
        obs, _, terminated, truncated, _ = self.env.step(action)
        near = bool(np.hypot(obs[0] - 14, obs[1]) < 1)
        return obs, float(near), terminated, truncated, {"success": near}


def heavy():
    env = NearGoal(option_zoo.make_env("option_zoo/AntMaze-v0", task=4))
    for seed in SEEDS:
        options = option_zoo.load("antmaze-famp-3opt@v2")
        policy = options.adapt(env, steps=STEPS, seed=seed, progress=False)
        result = policy.evaluate(env, episodes=30, seed=FIRST_SEED, deterministic=True)
        print(f"{seed}: {policy.method}, {result.success_rate:.0%}, {result.mean_return:.0f} steps")


def cost():
    options = option_zoo.load(CHECKPOINT)
    options.adapt(make("circle"), steps=2000, progress=False)  # Leaves the imports out.
    for task, steps in [*((x, STEPS) for x in list(EXPERTS)[:9]), ("gather", 10 * STEPS)]:
        env, inside = make(task), [0.0]

        def timed(action, step=env.step, inside=inside):
            began = time.perf_counter()
            result = step(action)
            inside[0] += time.perf_counter() - began
            return result

        env.step, began = timed, time.perf_counter()
        options.adapt(env, steps=steps, progress=False)
        total, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
        ratio, memory = total / inside[0], peak.ru_maxrss / 1024
        print(f"{task}, {steps}: {total:.1f} s, {ratio:.2f} times env.step, {memory:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    commands = {each.__name__: each for each in (run, report, references, heavy, cost)}
    if sys.argv[1:2] == [] or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
