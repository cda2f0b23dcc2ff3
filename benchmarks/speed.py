"""Time beside that inside `env.step`, as the mean and spread of three seeds.

Keep the other core free. Imports are left out. Memory is the process's peak so far.
"""

import argparse
import resource
import tempfile
import time
import warnings
from functools import partial
from statistics import fmean, stdev

import numpy as np

import option_zoo
from option_zoo.training import train
from option_zoo.training.run.recipe import RECIPES, read_recipe

ANT, LARGE = "option_zoo/AntMaze-v0", "AntMaze_Large-v5"


class Timed:
    """Adds up the time in an environment's `step`."""

    def __init__(self, env) -> None:
        self.seconds, self._step, env.step = 0.0, env.step, self

    def __call__(self, action):
        began = time.perf_counter()
        result = self._step(action)
        self.seconds += time.perf_counter() - began
        return result


def tenfold_maze() -> list[list[int]]:
    """30 × 36 cells, where Large has 9 × 12: pillars, with a quarter of the gaps shut."""
    rows, columns = np.indices((30, 36))
    gaps = (rows + columns) % 2 * (np.random.default_rng(0).random(rows.shape) < 0.25)
    walls = np.maximum((rows % 2 == 0) * (columns % 2 == 0), gaps)
    walls[[0, -1]] = walls[:, [0, -1]] = 1
    return walls.astype(int).tolist()


def predict(seed: int, brief: bool) -> dict[str, float]:
    """In closed loop, so that the simulator has emptied the processor's caches."""
    steps = 50 if brief else 1000
    env, figures = option_zoo.make_env(ANT, task=9, max_episode_steps=steps), {}
    policy = option_zoo.load("antmaze-famp-3opt").adapt(env, episodes=4, seed=seed, progress=False)
    for name in ("deterministic", "sampled"):
        obs, state, own, inside = env.reset(seed=seed)[0], None, 0.0, Timed(env)
        for _ in range(steps):
            began = time.perf_counter()
            action, state = policy.predict(obs, state, deterministic=name != "sampled")
            own += time.perf_counter() - began
            obs = env.step(action)[0]
        figures |= {f"{name} µs": 1e6 * own / steps, f"{name} ratio": own / inside.seconds}
    return figures


def adapt(
    source: str, name: str, task: dict, seed: int, brief: bool, **settings
) -> dict[str, float]:
    env, options = option_zoo.make_env(name, **task), option_zoo.load(source)
    if brief:
        settings |= {"steps": 600, "max_episode_steps": 50}
    inside, began = Timed(env), time.perf_counter()
    options.adapt(env, seed=seed, progress=False, **settings)
    total = time.perf_counter() - began
    return {"seconds": total, "ratio": total / inside.seconds}


def warm_start(seed: int, brief: bool) -> dict[str, float]:
    """The start of the ant's recipe."""
    phase = read_recipe(RECIPES / "antmaze-famp-3opt.toml").phases[0].model_dump(exclude_none=True)
    overrides = {"phases": [phase | {"updates": 1, "batches_per_update": 1 if brief else 12}]}
    with tempfile.TemporaryDirectory() as out:
        options = train("antmaze-famp-3opt", out, seed=seed, overrides=overrides, progress=False)
    (record,) = options.config.provenance.phases
    return {"steps a second": record.steps / record.seconds}


OWN, STOCK = "antmaze-famp-3opt", "antmaze-v5-famp-4opt"
CASES = {
    "predict": predict,
    "ant": partial(adapt, OWN, ANT, {"task": 9}),
    "natural_gradient": partial(adapt, OWN, ANT, {"task": 9}, method="natural_gradient"),
    "large": partial(adapt, STOCK, LARGE, {}, steps=20_000),
    "tenfold": partial(adapt, STOCK, LARGE, {"maze_map": tenfold_maze()}, steps=60_000),
    "warm_start": warm_start,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--smoke", action="store_true", help="a few hundred steps of each")
    arguments = parser.parse_args()
    for case in arguments.cases or CASES:
        with warnings.catch_warnings(action="ignore", category=option_zoo.OptionZooWarning):
            runs = [CASES[case](0, brief=True)]  # Too short to learn, it pays for the imports.
        if arguments.smoke:
            figures = [f"{key} {value:.4g}" for key, value in runs[0].items()]
        else:
            runs = [CASES[case](seed, brief=False) for seed in range(3)]
            columns = {key: [run[key] for run in runs] for key in runs[0]}
            figures = [f"{key} {fmean(x):.4g} ± {stdev(x):.2g}" for key, x in columns.items()]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{case}: {', '.join(figures)}; {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
