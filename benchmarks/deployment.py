"""What is lost between `adapt` and a robot: the file alone, and learning from its logs.

    python benchmarks/deployment.py ant|ant-logs|taxi

Seeds are those of `option-zoo benchmark`, whose results give the ant's sampled return.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import option_zoo
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import locate

SEEDS = (100, 101, 102)
TAXI_TASKS = (0, 4, 8, 13, 17, 21, 26, 30, 34, 39, 43, 47)


def ant(folder: Path, from_logs: bool) -> None:
    options, file, log = option_zoo.load("antmaze-famp-3opt"), folder / "c.onnx", folder / "log.csv"

    def score(seed: int, task: int) -> float:
        env = option_zoo.make_env("option_zoo/AntMaze-v0", task=task)
        if not from_logs:
            options.adapt(env, seed=seed, progress=False).export_onnx(file)
            return option_zoo.evaluate_onnx(file, env, seed=1000).mean_return
        policy = options.adapt(env, episodes=0)
        for update in range(15):
            policy.export_onnx(file, noise="all")
            option_zoo.evaluate_onnx(file, env, episodes=4, seed=1000 * seed + 4 * update, log=log)
            policy = policy.update(log)
        return policy.evaluate(env, seed=1000).mean_return

    returns = np.array([[score(seed, task) for task in range(9, 13)] for seed in SEEDS])
    results = read_results(locate("antmaze-famp-3opt"), options.config)
    assert results is not None
    (sampled,) = (s.mean for s in results.scores if (s.group, s.episodes) == ("tasks 9-12", 60))
    print(returns.round())
    print(
        f"{returns.mean():.0f} ± {returns.mean(1).std(ddof=1):.0f}, against {sampled:.0f}: ", end=""
    )
    print(f"{returns.mean() / sampled:.1%}")


def taxi(folder: Path) -> None:
    options, file, rows = option_zoo.load("taxi-famp-4opt"), folder / "c.onnx", []
    protocol: dict[str, Any] = {"seed": 1000, "discount": 0.95}
    for seed in SEEDS:
        for task in TAXI_TASKS:
            env = option_zoo.make_env("option_zoo/Taxi-v0", task=task)
            policy = options.adapt(env, episodes=100, seed=seed, progress=False)
            policy.export_onnx(file)
            alone = option_zoo.evaluate_onnx(file, env, episodes=1, **protocol)  # It never varies.
            sampled = policy.evaluate(env, episodes=100, **protocol)
            rows.append([alone.success_rate, alone.mean_return, sampled.mean_return])
    finished, by_file, by_policy = np.sum(rows, 0)
    print(f"the file finishes {finished:.0f} of {len(rows)} runs")
    print(f"file {by_file / len(rows):.4f}, sampled policy {by_policy / len(rows):.4f}")


if __name__ == "__main__":
    if sys.argv[1:] not in (["ant"], ["ant-logs"], ["taxi"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        taxi(Path(name)) if sys.argv[1] == "taxi" else ant(Path(name), sys.argv[1] == "ant-logs")
