"""A score of 0 is a uniform choice among the options, and 1 is the task's script."""

import csv
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import later_tasks
import newest_tasks
import tasks

CLASSES = {
    "circle": tasks.Circle,
    "goal_dense": tasks.GoalDense,
    "goal_sparse": tasks.GoalSparse,
    "flee": tasks.Flee,
    "patrol": tasks.Patrol,
    "zone": tasks.Zone,
    "gather": tasks.Gather,
    "push": tasks.Push,
    "follow": later_tasks.Follow,
    "courier": later_tasks.Courier,
    "lane": later_tasks.Lane,
    "lamps": later_tasks.Lamps,
    "guard": later_tasks.Guard,
    "pond": later_tasks.Pond,
    "intercept": newest_tasks.Intercept,
    "shifts": newest_tasks.Shifts,
    "tether": newest_tasks.Tether,
}
CHECKPOINT = "antmaze-v5-famp-4opt@v2"
SEEDS, STEPS = (100, 101, 102), 10_000
BASELINE_STEPS = 30_000
FIRST_SEED, EPISODES = 10_000, 50
BASELINES = Path(__file__).parents[1] / "results/any-task.csv"
# The mean returns of those two over the scoring episodes. `references` measures them again.
REFERENCE = {
    "circle": (-0.66, 264.38),
    "goal_sparse": (0.00, 89.44),
    "zone": (-4.60, 16.05),
    "gather": (-0.10, 6.42),
    "forward": (-56.88, 311.07),
    "goal_dense": (-776.29, -209.52),
    "patrol": (-1.14, 35.03),
    "flee": (77.36, 296.82),
    "push": (-0.44, 2.59),
    "follow": (29.57, 143.47),
    "courier": (-0.81, 32.43),
    "lane": (-491.47, 157.22),
    "lamps": (0.32, 20.07),
    "guard": (-654.15, -125.09),
    "pond": (-1.19, 11.68),
    "intercept": (-1.22, 7.87),
    "shifts": (-765.56, -272.19),
    "tether": (-112.93, 656.61),
}


def make(task):
    """`forward` is Gymnasium's own Ant-v5, cut to 150 steps."""
    if task == "forward":
        return gym.make("Ant-v5", max_episode_steps=150)
    return gym.wrappers.TimeLimit(CLASSES[task](), CLASSES[task].steps)


def mean_return(predict, env, first_seed=FIRST_SEED, episodes=EPISODES):
    """Of `predict(obs, state) -> (action, state)`."""
    total = 0.0
    for seed in range(first_seed, first_seed + episodes):
        obs, state, done = env.reset(seed=seed)[0], None, False
        while not done:
            action, state = predict(obs, state)
            obs, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
    return total / episodes


def read_baselines():
    """Mean returns, by (learner, task) and then by seed."""
    runs = defaultdict(dict)
    for learner, task, seed, mean in csv.reader(BASELINES.read_text().splitlines()):
        runs[learner, task][int(seed)] = float(mean)
    return runs


def score(mean, task):
    floor, script = REFERENCE[task]
    return (mean - floor) / (script - floor)
