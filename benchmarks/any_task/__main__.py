"""What surrounds `make results ONLY=any-task`, which scores `adapt` on these ordinary tasks.

baselines LEARNER [TASK…]   Makes the runs that benchmarks/results/any-task.csv lacks. LEARNER is
                            Stable-Baselines3's ppo, dqn or sac.
references [TASK…]          Measures the two returns that scores are scaled between.
heavy                       A sparse goal for antmaze-famp-3opt.
cost                        Time and memory at 10,000 and 100,000 steps, and on ten times the floor.
--smoke                     All of them, on tiny budgets.
"""

import resource
import sys
import time
import warnings

import gymnasium as gym
import numpy as np
import scoring
from scoring import BASELINES, CHECKPOINT, FIRST_SEED, REFERENCE, make, mean_return
from scripts import EXPERTS

import option_zoo

SMOKE = sys.argv[1:] == ["--smoke"]
SEEDS = scoring.SEEDS[:1] if SMOKE else scoring.SEEDS
STEPS = 120 if SMOKE else scoring.BASELINE_STEPS
EPISODES = 1 if SMOKE else scoring.EPISODES


def baselines(learner, *tasks):
    from baselines import baseline

    for seed in SEEDS[:1] if learner == "sac" else SEEDS:
        for task in tasks or EXPERTS:
            if SMOKE:
                print(learner, task, baseline(learner, task, STEPS, seed, EPISODES))
            elif seed not in scoring.read_baselines()[learner, task]:
                mean = baseline(learner, task, STEPS, seed, EPISODES)
                with BASELINES.open("a") as file:
                    print(learner, task, seed, f"{mean:.4f}", sep=",", file=file)


def references(*tasks):
    """Each choice lasts until its option ends, as a policy's does."""
    options, rng = option_zoo.load(CHECKPOINT), np.random.default_rng(0)
    for task in tasks or EXPERTS:
        env = options.as_env(make(task), deterministic=True)
        uniform = mean_return(lambda obs, state: (rng.integers(4), None), env, episodes=EPISODES)
        script = mean_return(
            lambda obs, state, task=task: (EXPERTS[task](obs), None), env, episodes=EPISODES
        )
        print(f'"{task}": ({uniform:.2f}, {script:.2f}),  # Recorded: {REFERENCE.get(task)}')


class NearGoal(gym.Wrapper):
    """Pays 1 a step within 1 m of (14, 0), and nothing else."""

    def step(self, action):
        obs, _, terminated, truncated, _ = self.env.step(action)
        near = bool(np.hypot(obs[0] - 14, obs[1]) < 1)
        return obs, float(near), terminated, truncated, {"success": near}


def heavy():
    env = NearGoal(option_zoo.make_env("option_zoo/AntMaze-v0", task=4))
    for seed in SEEDS:
        options = option_zoo.load("antmaze-famp-3opt@v2")
        policy = options.adapt(env, steps=STEPS, seed=seed, progress=False)
        result = policy.evaluate(
            env, episodes=min(EPISODES, 30), seed=FIRST_SEED, deterministic=True
        )
        print(f"{seed}: {policy.method}, {result.success_rate:.0%}, {result.mean_return:.0f} steps")


def hall(side):
    """An AntMaze of so many cells a side, with a pillar in every fourth."""
    cells = np.zeros((side, side), int)
    cells[1::2, 1::2] = 1
    maze_map = np.pad(cells, 1, constant_values=1).tolist()
    return option_zoo.make_env("AntMaze_Large-v5", maze_map=maze_map)


def cost():
    options, budget = option_zoo.load(CHECKPOINT), 120 if SMOKE else scoring.STEPS
    options.adapt(make("circle"), steps=min(budget, 600), progress=False)  # Leaves the imports out.
    runs = [(x, make(x), times) for x in ("zone", "patrol") for times in (1, 10)]
    runs += [(f"hall of {side} × {side}", hall(side), 1) for side in (5, 16)]
    for name, env, times in sorted(runs, key=lambda run: run[2]):
        began = time.process_time()
        options.adapt(env, steps=times * budget, method="model", progress=False)
        seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF)
        print(f"{name}, {times * budget}: {seconds:.1f} s, {peak.ru_maxrss / 1024:.0f} MB so far")


def smoke():
    for learner in ("ppo", "dqn", "sac"):
        baselines(learner, "goal_dense")
    references()
    heavy()
    cost()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    commands = {each.__name__: each for each in (baselines, references, heavy, cost)}
    if SMOKE:
        smoke()
    elif sys.argv[1:2] and sys.argv[1] in commands:
        commands[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
