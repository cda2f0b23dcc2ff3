"""Processor time to a return of −2 on FetchReach: 2-option MOC-HER, and SAC with hindsight.

Both step the stock environment, one copy at a time, on one thread. Each is scored without noise
on the same 100 episodes, which is not timed: MOC-HER every 2,000 steps, and SAC every 500.
SAC has Stable-Baselines3's defaults, with the discount and rate that RL Baselines3 Zoo gives Fetch.
"""

import sys
import tempfile
import time

import numpy as np
import torch
from stable_baselines3 import SAC, HerReplayBuffer

import option_zoo
from option_zoo.envs.fetch import FetchVectorEnv
from option_zoo.rollout.evaluation import evaluate
from option_zoo.runtime.actor import Actor
from option_zoo.training.run import runner

ENV, TARGET, MOST_STEPS = "FetchReach-v4", -2.0, 50_000
SCORING = FetchVectorEnv(option_zoo.make_env(ENV), 100, 50)


def stock():
    """Named as a function, the environment is not replaced by its batched form."""
    return option_zoo.make_env(ENV)


class Reached(Exception):
    pass


def moc_her(seed: int) -> tuple[float, int]:
    spent, began = 0.0, time.process_time()

    class Scored(runner.TRAINERS["moc"]):
        def step(self, update, seed):
            nonlocal spent, began
            figures = super().step(update, seed)
            spent += time.process_time() - began
            if (
                evaluate(
                    Actor(self._model.hierarchy(), None), SCORING, 100, 1000, 1, None
                ).mean_return
                >= TARGET
            ):
                raise Reached(spent, (update + 1) * figures["steps"])
            began = time.process_time()
            return figures

    runner.TRAINERS["moc"] = Scored
    try:
        with tempfile.TemporaryDirectory() as out:
            overrides = {"tasks.env": "__main__:stock"}
            runner.train(
                "fetchreach-mocher-2opt", out, seed=seed, overrides=overrides, progress=False
            )
    except Reached as reached:
        return reached.args
    return np.inf, 0


def sac_her(seed: int) -> tuple[float, int]:
    settings = {"gamma": 0.95, "learning_rate": 1e-3, "buffer_size": MOST_STEPS + 100, "seed": seed}
    agent, spent = (
        SAC("MultiInputPolicy", stock(), replay_buffer_class=HerReplayBuffer, **settings),
        0.0,
    )
    while agent.num_timesteps < MOST_STEPS:
        began = time.process_time()
        agent.learn(500, reset_num_timesteps=False)
        spent += time.process_time() - began
        obs, total = SCORING.reset(seed=1000)[0], 0.0
        for _ in range(50):
            obs, rewards, *_ = SCORING.step(agent.predict(obs, deterministic=True)[0])
            if (total := total + rewards.mean()) < TARGET:
                break
        else:
            return spent, agent.num_timesteps
    return np.inf, 0


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # Its first use imports a great deal.
    for seed in map(int, sys.argv[1:] or ["100"]):
        (ours, steps), (theirs, their_steps) = moc_her(seed), sac_her(seed)
        print(
            f"seed {seed}: MOC-HER {ours:.0f} s ({steps:,} steps), SAC {theirs:.0f} s "
            f"({their_steps:,} steps), ratio {ours / theirs:.2f}",
            flush=True,
        )
