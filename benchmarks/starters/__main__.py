"""Train the unedited starter on some families, then adapt to tasks that it was not trained on.

Give some of their names, or none for all that were not tuned on. `--smoke` runs those on
tiny budgets.
"""

import sys
import tempfile
import time
import tomllib
import warnings
from pathlib import Path

import families
import numpy as np

import option_zoo
from option_zoo.cli import app
from option_zoo.training.starter import starter_recipe

SMOKE = sys.argv[1:] == ["--smoke"]


def tiny_budgets(recipe):
    """The flags that cut a recipe down to one update of each phase, on short episodes."""
    phases = tomllib.loads(recipe)["phases"]
    caps = {"updates": 1, "batches_per_update": 1, "envs_per_task": 2, "tasks_per_update": 1}
    caps["rounds"] = 1
    settings = ["tasks.max_episode_steps=10"]
    for index, phase in enumerate(phases):
        settings += [f"phases.{index}.{key}={caps[key]}" for key in caps.keys() & phase.keys()]
    return [word for setting in settings for word in ("--set", setting)]


def trained(family, folder):
    recipe = Path(folder) / "starter.toml"
    text = starter_recipe(family.algorithm, family.env, {}, family.train)
    recipe.write_text(text, "utf-8")
    began = time.monotonic()
    command = ["train", str(recipe), "--quiet", "--out", f"{folder}/run"]
    app(command + (tiny_budgets(text) if SMOKE else []), standalone_mode=False)
    print(f"{(time.monotonic() - began) / 60:.1f} minutes, with the verdict", flush=True)
    return option_zoo.load(f"{folder}/run/checkpoint")


def score(options, family, seeds, first_seed):
    """Mean returns over the held-out tasks, with `adapt`'s default budget."""
    returns = {}
    for task in family.held_out:
        env = getattr(families, family.env.split(":")[1])(**task)
        for seed in seeds:
            policy = options.adapt(env, steps=100 if SMOKE else None, seed=seed, progress=False)
            result = policy.evaluate(
                env,
                episodes=1 if SMOKE else 100,
                seed=first_seed,
                deterministic=not options.config.architecture.action.choices,
                compare=seed == seeds[0],
            )
            for name, each in {f"seed {seed}": result, **result.alternatives}.items():
                returns.setdefault(name, []).append(each.mean_return)
    for name, values in sorted(returns.items()):
        print(f"  {name}: {np.mean(values):.4g}", *(f"({x:.4g})" for x in values), flush=True)


warnings.simplefilter("ignore")
for name in families.SCORED if SMOKE else sys.argv[1:] or families.SCORED:
    print(name, flush=True)
    tuning = name in families.TUNING
    family = (families.TUNING if tuning else families.SCORED)[name]
    with tempfile.TemporaryDirectory() as folder:
        protocol = ((0,), 5000) if tuning or SMOKE else ((100, 101, 102), 1000)
        score(trained(family, folder), family, *protocol)
