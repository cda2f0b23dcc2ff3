"""Time beside that inside `env.step`, as the mean and spread of three seeds.

Give any of `predict`, `ant`, `large`, `tenfold` and `warm_start`, and keep the other core free.
Imports are left out. Memory is the process's peak so far.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from statistics import fmean, stdev

import numpy as np
import scipy.sparse.csgraph  # noqa: F401

import option_zoo
import option_zoo.adapt.loop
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


def predict(seed: int) -> dict[str, float]:
    """In closed loop, so that the simulator has emptied the processor's caches."""
    env, figures = option_zoo.make_env(ANT, task=9), {}
    policy = option_zoo.load("antmaze-famp-3opt").adapt(env, episodes=4, seed=seed, progress=False)
    for name in ("deterministic", "sampled"):
        obs, state, own, inside = env.reset(seed=seed)[0], None, 0.0, Timed(env)
        for _ in range(1000):
            began = time.perf_counter()
            action, state = policy.predict(obs, state, deterministic=name != "sampled")
            own += time.perf_counter() - began
            obs = env.step(action)[0]
        figures |= {f"{name} µs": 1000 * own, f"{name} ratio": own / inside.seconds}
    return figures


def adapt(source: str, name: str, task: dict, steps: int | None, seed: int) -> dict[str, float]:
    env, options = option_zoo.make_env(name, **task), option_zoo.load(source)
    inside, began = Timed(env), time.perf_counter()
    options.adapt(env, steps=steps, seed=seed, progress=False)
    total = time.perf_counter() - began
    return {"seconds": total, "ratio": total / inside.seconds}


def warm_start(seed: int) -> dict[str, float]:
    """The start of the ant's recipe."""
    phase = read_recipe(RECIPES / "antmaze-famp-3opt.toml").phases[0].model_dump(exclude_none=True)
    overrides = {"phases": [phase | {"updates": 1, "batches_per_update": 12}]}
    with tempfile.TemporaryDirectory() as out:
        options = train("antmaze-famp-3opt", out, seed=seed, overrides=overrides, progress=False)
    (record,) = options.config.provenance.phases
    return {"steps a second": record.steps / record.seconds}


CASES = {
    "predict": predict,
    "ant": partial(adapt, "antmaze-famp-3opt", ANT, {"task": 9}, None),
    "large": partial(adapt, "antmaze-v5-famp-4opt", LARGE, {}, 20_000),
    "tenfold": partial(adapt, "antmaze-v5-famp-4opt", LARGE, {"maze_map": tenfold_maze()}, 60_000),
    "warm_start": warm_start,
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        runs = [CASES[case](seed) for seed in range(3)]
        columns = {key: [run[key] for run in runs] for key in runs[0]}
        figures = (f"{key} {fmean(x):.4g} ± {stdev(x):.2g}" for key, x in columns.items())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{case}: {', '.join(figures)}; {peak:.0f} MB", flush=True)
