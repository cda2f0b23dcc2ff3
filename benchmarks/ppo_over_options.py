"""Stable-Baselines3's PPO as the high-level policy, through `Options.as_env`, on test mazes."""

import sys

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import option_zoo

torch.set_num_threads(1)
options = option_zoo.load("antmaze-famp-3opt")
for task in map(int, sys.argv[1:] or ["9", "12"]):
    maze = Monitor(option_zoo.make_env("option_zoo/AntMaze-v0", task=task))
    # The high-level policy sees the position alone, and rewards near 1.
    env = gym.wrappers.TransformObservation(
        options.as_env(maze), lambda obs: obs[:2] / 12 - (2, 0), gym.spaces.Box(-2, 2, (2,), float)
    )
    env = gym.wrappers.TransformReward(env, lambda reward: reward / 20)
    ppo = PPO(
        "MlpPolicy", env, n_steps=1024, batch_size=256, learning_rate=1e-3, gamma=0.97, seed=0
    )
    ppo.learn(30_000)
    steps = maze.get_total_steps()
    evaluate_policy(ppo, env, n_eval_episodes=10, deterministic=False, warn=False)
    returns = maze.get_episode_rewards()
    before, after = np.mean(returns[:3]), np.mean(returns[-10:])
    print(f"task {task}: {before:.0f} at first, {after:.0f} after {steps:,} environment steps")
