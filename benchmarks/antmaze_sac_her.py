"""Stable-Baselines3's SAC with hindsight on AntMaze_UMaze-v5, scored as our policies are.

Its settings are the library's defaults, but for one gradient step in every two of the environment.
"""

import time

import torch
from stable_baselines3 import SAC, HerReplayBuffer

import option_zoo

ENV = "AntMaze_UMaze-v5"
BUDGETS = (5_000, 20_000, 200_000)


def reaches_goal(agent: SAC, env, seed: int) -> bool:
    obs, truncated = env.reset(seed=seed)[0], False
    while not truncated:
        obs, _, _, truncated, info = env.step(agent.predict(obs, deterministic=True)[0])
        if info["success"]:
            return True
    return False


def main() -> None:
    torch.set_num_threads(1)
    agent = SAC(
        "MultiInputPolicy",
        option_zoo.make_env(ENV),
        replay_buffer_class=HerReplayBuffer,
        buffer_size=BUDGETS[-1] + 1000,
        learning_starts=1400,  # Hindsight needs whole episodes.
        train_freq=2,
        seed=100,
    )
    scoring, seconds = option_zoo.make_env(ENV), 0.0
    for budget in BUDGETS:
        began = time.process_time()
        agent.learn(budget - agent.num_timesteps, reset_num_timesteps=False)
        seconds += time.process_time() - began
        successes = sum(reaches_goal(agent, scoring, seed) for seed in range(1000, 1100))
        print(f"{budget:>7,} steps, {seconds:5.0f} s: {successes}% success", flush=True)


if __name__ == "__main__":
    main()
