"""Two PPO policies for the pendulum, alone and as options. Each seed trains its own pair.

Give the seeds, or `--smoke` for tiny budgets.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import option_zoo
from option_zoo.training import train

EXAMPLES = Path(__file__).parent.parent / "examples"
sys.path.append(str(EXAMPLES))
import pendulum  # noqa: E402

SMOKE = sys.argv[1:] == ["--smoke"]
TRAINING_STEPS = 1 if SMOKE else 20_000
STEPS = 200 if SMOKE else 30_000
EPISODES = 1 if SMOKE else 50
OVERRIDES = {"phases.0.updates": 1, "phases.0.tasks_per_update": 1} if SMOKE else {}


def trained(job, seed):
    envs = make_vec_env(pendulum.make, 8, seed, env_kwargs={"job": job})
    model = PPO("MlpPolicy", envs, n_steps=128, gamma=0.9, learning_rate=1e-3, seed=seed)
    return model.learn(TRAINING_STEPS)


def score(options, seed, steps=STEPS):
    policy = options.adapt(pendulum.make(), steps=steps, seed=seed, progress=False)
    result = policy.evaluate(pendulum.make(), episodes=EPISODES, seed=10_000, deterministic=True)
    return result.mean_return


def run(seed):
    env, models = pendulum.make(), {job: trained(job, seed) for job in ("swing", "hold")}
    row = {
        f"{job} alone": score(option_zoo.from_policies({job: model}, env), seed, steps=0)
        for job, model in models.items()
    }
    row["every 2 steps"] = score(option_zoo.from_policies(models, env, duration=2), seed)
    row["every 10 steps"] = score(options := option_zoo.from_policies(models, env), seed)
    with tempfile.TemporaryDirectory() as folder:
        options.save(start := f"{folder}/start")
        recipe = EXAMPLES / "pendulum-famp.toml"
        learned = train(
            recipe, f"{folder}/run", init=start, seed=seed, overrides=OVERRIDES, progress=False
        )
    row["learned terminations"] = score(learned, seed)
    print(seed, {name: round(value, 1) for name, value in row.items()}, flush=True)
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seeds = [0] if SMOKE else sys.argv[1:] or (100, 101, 102)
    rows = [run(int(seed)) for seed in seeds]
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name}: {np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}")
