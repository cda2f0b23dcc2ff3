"""What surrounds `make results ONLY=any-task`, which scores `adapt` on these ordinary tasks.

baselines LEARNER [TASK…]   Makes the runs that benchmarks/results/any-task.csv lacks. LEARNER is
                            Stable-Baselines3's ppo, dqn or sac.
references [TASK…]          Measures the two returns that scores are scaled between.
heavy                       A sparse goal for antmaze-famp-3opt.
cost                        Time and memory at 30,000 and at 300,000 steps.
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
STEPS = 120 if SMOKE else scoring.STEPS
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


def cost():
    options = option_zoo.load(CHECKPOINT)
    options.adapt(make("circle"), steps=min(STEPS, 2000), progress=False)  # Leaves the imports out.
    for task, steps in [*((x, STEPS) for x in list(EXPERTS)[:9]), ("gather", 10 * STEPS)]:
        env, inside = make(task), [0.0]

        def timed(action, step=env.step, inside=inside):
            began = time.perf_counter()
            result = step(action)
            inside[0] += time.perf_counter() - began
            return result

        env.step, began = timed, time.perf_counter()
        options.adapt(env, steps=steps, progress=False)
        total, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
        ratio, memory = total / inside[0], peak.ru_maxrss / 1024
        print(f"{task}, {steps}: {total:.1f} s, {ratio:.2f} times env.step, {memory:.0f} MB")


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
