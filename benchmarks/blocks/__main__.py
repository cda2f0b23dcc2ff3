"""The arm's block skills, beyond their card.

skills [SOURCE]    Does each option do what its name says?
tasks [SOURCE]     The task "unstack", and the exported file on that and on "stack".
--smoke            Both, on tiny budgets.
"""

import sys
import tempfile
import time

import gymnasium as gym
import numpy as np
from skills import BLOCKS, skills

import option_zoo
from option_zoo.envs.blocks import spots

NAME = "fetchblocks-mocher-6opt"
SMOKE = sys.argv[1:] == ["--smoke"]
SEEDS = (0,) if SMOKE else (100, 101, 102)
STEPS = 150 if SMOKE else 50_000
SCORING = {"episodes": 1 if SMOKE else 100, "seed": 1000}


def unstack(rng):
    """Written once tuning had ended. The blocks start as a tower, and have goals on the table."""
    tower, *goals = spots(rng, 3)
    return rng.permutation([tower, tower + np.array([0, 0, 0.05])]), goals


def tasks(source=NAME):
    for name, task in {"unstack": unstack, "stack": "stack"}.items():
        env = option_zoo.make_env(BLOCKS, task=task)
        batch = gym.make_vec(BLOCKS, SCORING["episodes"], task=task, autoreset_mode="Disabled")
        for seed in SEEDS:
            began = time.process_time()
            policy = option_zoo.load(source).adapt(env, steps=STEPS, seed=seed, progress=False)
            seconds = time.process_time() - began
            own = policy.evaluate(batch, **SCORING, deterministic=True).success_rate
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                policy.export_onnx(file.name)
                exported = option_zoo.evaluate_onnx(file.name, env, **SCORING).success_rate
            print(
                f"{name}, seed {seed}: {own:.0%}, file {exported:.0%}; {seconds:.0f} s", flush=True
            )


if __name__ == "__main__":
    commands = {"skills": lambda source=NAME: skills(source), "tasks": tasks}
    if SMOKE:
        skills(NAME, episodes=5)
        tasks()
    elif sys.argv[1:2] and sys.argv[1] in commands:
        commands[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
