"""What is lost between `adapt` and a robot: the file alone, and learning from its logs.

    python benchmarks/deployment.py ant|ant-logs|taxi|--smoke

Seeds are those of `option-zoo benchmark`, whose results give the ant's sampled return.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import option_zoo

SMOKE = sys.argv[1:] == ["--smoke"]
SEEDS = (0, 1) if SMOKE else (100, 101, 102)
ANT_TASKS = (0,) if SMOKE else (9, 10, 11, 12)
TAXI_TASKS = (1,) if SMOKE else (0, 4, 8, 13, 17, 21, 26, 30, 34, 39, 43, 47)
ANT_LIMIT = {"max_episode_steps": 20} if SMOKE else {}
SCORED_UPDATES = (1,) if SMOKE else (5, 15)


def alone(options: option_zoo.Options, env: Any, seed: int, folder: Path) -> dict[str, float]:
    policy, returns = options.adapt(env, seed=seed, progress=False), {}
    for noise in ("none", "options"):
        policy.export_onnx(folder / "c.onnx", noise=noise)
        result = option_zoo.evaluate_onnx(folder / "c.onnx", env, seed=1000)
        returns[f"the file alone, noise {noise}"] = result.mean_return
    return returns


def from_logs(options: option_zoo.Options, env: Any, seed: int, folder: Path) -> dict[str, float]:
    policy, file = options.adapt(env, episodes=0), folder / "c.onnx"
    returns = {}
    for update in range(SCORED_UPDATES[-1]):
        policy.export_onnx(file, noise="all")
        log = Path(tempfile.mkdtemp(dir=folder)) / "log.csv"
        option_zoo.evaluate_onnx(file, env, episodes=4, seed=1000 * seed + 4 * update, log=log)
        policy = policy.update(log)
        if update + 1 in SCORED_UPDATES:
            returns[f"{update + 1} updates from logs"] = policy.evaluate(env, seed=1000).mean_return
    return returns


def ant(folder: Path, score: Any) -> None:
    options = option_zoo.load("antmaze-famp-3opt")
    envs = [
        option_zoo.make_env("option_zoo/AntMaze-v0", task=task, **ANT_LIMIT) for task in ANT_TASKS
    ]
    runs = [[score(options, env, seed, folder) for env in envs] for seed in SEEDS]
    for name in runs[0][0]:
        returns = np.array([[run[name] for run in row] for row in runs])
        print(f"{name}: {returns.mean():.0f} ± {returns.mean(1).std(ddof=1):.0f}")
        print(f"  by task: {returns.mean(0).round()}")


def taxi(folder: Path) -> None:
    options, file, rows = option_zoo.load("taxi-famp-4opt"), folder / "c.onnx", []
    protocol: dict[str, Any] = {"seed": 1000, "discount": 0.95}
    for seed in SEEDS:
        for task in TAXI_TASKS:
            env = option_zoo.make_env("option_zoo/Taxi-v0", task=task)
            policy = options.adapt(env, seed=seed, progress=False)
            policy.export_onnx(file)
            alone = option_zoo.evaluate_onnx(file, env, episodes=1, **protocol)  # It never varies.
            sampled = policy.evaluate(env, episodes=100, **protocol)
            rows.append([alone.success_rate, alone.mean_return, sampled.mean_return])
    finished, by_file, by_policy = np.sum(rows, 0)
    print(f"the file finishes {finished:.0f} of {len(rows)} runs")
    print(f"file {by_file / len(rows):.4f}, sampled policy {by_policy / len(rows):.4f}")


if __name__ == "__main__":
    commands = {
        "ant": partial(ant, score=alone),
        "ant-logs": partial(ant, score=from_logs),
        "taxi": taxi,
    }
    names = list(commands) if SMOKE else sys.argv[1:]
    if not names or set(names) - set(commands):
        sys.exit(__doc__)
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            commands[name](Path(folder))
