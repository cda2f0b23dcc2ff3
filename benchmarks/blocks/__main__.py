"""The figures of docs/blocks.md that the card lacks.

skills [SOURCE]    Does each option do what its name says?
tasks [SOURCE]     The task "unstack", and the exported file on that and on "stack".
sac SECONDS        Stable-Baselines3's SAC with hindsight on "stack", for so much processor time.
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
SCORING = {"episodes": 100, "seed": 1000}


def unstack(rng):
    """Written once tuning had ended. The blocks start as a tower, and have goals on the table."""
    tower, *goals = spots(rng, 3)
    return rng.permutation([tower, tower + np.array([0, 0, 0.05])]), goals


def tasks(source=NAME):
    for name, task in {"unstack": unstack, "stack": "stack"}.items():
        env = option_zoo.make_env(BLOCKS, task=task)
        batch = gym.make_vec(BLOCKS, 100, task=task, autoreset_mode="Disabled")
        for seed in (100, 101, 102):
            began = time.process_time()
            policy = option_zoo.load(source).adapt(env, steps=50_000, seed=seed, progress=False)
            seconds = time.process_time() - began
            own = policy.evaluate(batch, **SCORING, deterministic=True).success_rate
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                policy.export_onnx(file.name)
                exported = option_zoo.evaluate_onnx(file.name, env, **SCORING).success_rate
            print(
                f"{name}, seed {seed}: {own:.0%}, file {exported:.0%}; {seconds:.0f} s", flush=True
            )


def sac(seconds):
    """The library's defaults, but for a gradient step in every two of the environment."""
    import torch
    from stable_baselines3 import SAC, HerReplayBuffer

    torch.set_num_threads(1)
    env, scoring = (option_zoo.make_env(BLOCKS, task="stack") for _ in range(2))
    settings = {"learning_starts": 1500, "train_freq": 2, "seed": 100}
    agent = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, **settings)
    deadline, ends = time.process_time() + float(seconds), []
    while time.process_time() < deadline:
        agent.learn(1500, reset_num_timesteps=False)
    for seed in range(1000, 1100):
        obs, over = scoring.reset(seed=seed)[0], False
        while not over:
            obs, reward, _, over, _ = scoring.step(agent.predict(obs, deterministic=True)[0])
        ends.append(reward)
    print(f"{agent.num_timesteps:,} steps: {ends.count(0)}%; last reward {np.mean(ends):.2f}")


if __name__ == "__main__":
    commands = {"skills": lambda source=NAME: skills(source), "tasks": tasks, "sac": sac}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
