"""Train the unedited starter on some families, then adapt to tasks that it was not trained on.

Give some of their names, or none for all that were not tuned on.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import families
import numpy as np

import option_zoo
from option_zoo.training.starter import starter_recipe

HERE = Path(__file__).parent


def trained(family, folder):
    recipe = Path(folder) / "starter.toml"
    recipe.write_text(starter_recipe(family.algorithm, family.env, {}, family.train), "utf-8")
    began = time.monotonic()
    command = [sys.executable, "-m", "option_zoo", "train", recipe, "--quiet"]
    subprocess.run([*command, "--out", f"{folder}/run"], check=True, cwd=HERE)
    print(f"{(time.monotonic() - began) / 60:.1f} minutes, with the verdict", flush=True)
    return option_zoo.load(f"{folder}/run/checkpoint")


def score(options, family, seeds, first_seed):
    """Mean returns over the held-out tasks, with `adapt`'s default budget."""
    returns = {}
    for task in family.held_out:
        env = getattr(families, family.env.split(":")[1])(**task)
        for seed in seeds:
            result = options.adapt(env, seed=seed, progress=False).evaluate(
                env,
                episodes=100,
                seed=first_seed,
                deterministic=not options.config.architecture.action.choices,
                compare=seed == seeds[0],
            )
            for name, each in {f"seed {seed}": result, **result.alternatives}.items():
                returns.setdefault(name, []).append(each.mean_return)
    for name, values in sorted(returns.items()):
        print(f"  {name}: {np.mean(values):.4g}", *(f"({x:.4g})" for x in values), flush=True)


warnings.simplefilter("ignore")
for name in sys.argv[1:] or families.SCORED:
    print(name, flush=True)
    tuning = name in families.TUNING
    family = (families.TUNING if tuning else families.SCORED)[name]
    with tempfile.TemporaryDirectory() as folder:
        protocol = ((0,), 5000) if tuning else ((100, 101, 102), 1000)
        score(trained(family, folder), family, *protocol)
