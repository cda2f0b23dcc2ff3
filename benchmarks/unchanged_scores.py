"""Whole adaptations and training runs over three seeds, beside what release 732f05f scored.

Give some of their names, or none for all. A name with no stored scores gets them stored.
"""

import csv
import json
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

import option_zoo
from option_zoo.storage.zoo import locate
from option_zoo.training import train

STORED, SEEDS = Path(__file__).parent / "results/unchanged-scores.json", (0, 1, 2)
ANT, TAXI = "option_zoo/AntMaze-v0", "option_zoo/Taxi-v0"


def adapted(source, name, task, budget, seed, **scoring):
    env = option_zoo.make_env(name, **task)
    policy = option_zoo.load(source).adapt(env, **budget, seed=seed, progress=False)
    return policy.evaluate(env, seed=5000, **scoring).mean_return


def trained(recipe, phase, seed):
    """The mean return of the last three updates."""
    with tempfile.TemporaryDirectory() as out:
        train(recipe, out, seed=seed, overrides=phase, progress=False)
        with (Path(out) / "log.csv").open() as file:
            returns = [float(row["return"]) for row in csv.DictReader(file) if row["return"]]
    return fmean(returns[-3:])


WARM = {"kind": "warm_start", "updates": 4, "batches_per_update": 8, "tasks": [21, 22, 4]}
WARM |= {"envs_per_task": 32, "env_kwargs": {"physics": "fast", "max_episode_steps": 100}}
RUNS = {
    "motion": partial(adapted, "antmaze-famp-3opt@v2", ANT, {"task": 3}, {}),
    "natural_gradient": partial(adapted, "antmaze-famp-3opt@v1", ANT, {"task": 3}, {}),
    "gradient": partial(adapted, "taxi-famp-4opt@v1", TAXI, {"task": 5}, {"episodes": 50}),
    "planner": partial(adapted, "taxi-famp-4opt@v2", TAXI, {"task": 5}, {}),
    "graph": partial(
        adapted, "antmaze-v5-famp-4opt", "AntMaze_UMaze-v5", {}, {"steps": 5000}, deterministic=True
    ),
    "hindsight": partial(adapted, "fetchreach-mocher-2opt", "FetchReach-v4", {}, {"episodes": 300}),
    "warm_start": partial(
        trained, locate("antmaze-famp-3opt@v2") / "recipe.toml", {"phases": [WARM]}
    ),
    "famp": partial(trained, "taxi-famp-small", {"phases.0.updates": 4, "phases.1.updates": 10}),
    "moc": partial(trained, "fetchreach-mocher-2opt", {"phases.0.updates": 6}),
}

warnings.simplefilter("ignore", option_zoo.OptionZooWarning)
stored = json.loads(STORED.read_text()) if STORED.exists() else {}
for name in sys.argv[1:] or RUNS:
    now = [round(RUNS[name](seed), 3) for seed in SEEDS]
    then = stored.setdefault(name, now)
    STORED.write_text(json.dumps(stored) + "\n")
    print(f"{name}: {fmean(now):.4g} ± {stdev(now):.2g}; released", end=" ")
    print(f"{fmean(then):.4g} ± {stdev(then):.2g}", flush=True)
