"""Goals and a moving target, with `steps` as the only argument to `adapt`."""

import os
import warnings

import gymnasium as gym
import numpy as np

import option_zoo

GO2 = "option_zoo/Go2-v0"
MAZES = {
    "U": ["#####", "#...#", "###.#", "#...#", "#####"],
    # For tuning. Neither is a scored maze turned or mirrored.
    "T": ["#######", "#.....#", "###.###", "###..##", "#######"],
    "rooms": ["########", "#..#...#", "#..#.#.#", "#....#.#", "##.###.#", "#...#..#", "########"],
}
SCORED = {"open": 30_000, "U": 30_000, "follow": 30_000}
STEPS = SCORED | {"T": 30_000, "rooms": 90_000}


class Follow(gym.Env):
    """A target wanders at 0.35 m/s. Each step pays for being near it."""

    dt, max_episode_steps = 0.02, 1000

    def __init__(self):
        self._robot = option_zoo.make_env(GO2, continuing_task=True).unwrapped
        spaces = dict(self._robot.observation_space)
        spaces["position"], spaces["target"] = (
            spaces.pop("achieved_goal"),
            spaces.pop("desired_goal"),
        )
        self.observation_space, self.action_space = (
            gym.spaces.Dict(spaces),
            self._robot.action_space,
        )

    def _observe(self, obs):
        obs["position"], obs["target"], _ = (
            obs.pop("achieved_goal"),
            self._target,
            obs.pop("desired_goal"),
        )
        return obs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        obs = self._robot.reset(seed=seed)[0]
        self._target = obs["achieved_goal"] + self.np_random.uniform(-1.5, 1.5, 2)
        self._course = self.np_random.uniform(-np.pi, np.pi)
        return self._observe(obs), {}

    def step(self, action):
        obs, _, fallen, over, _ = self._robot.step(action)
        self._course += self.np_random.normal(0, 0.06)
        self._target = self._target + 0.35 * self.dt * np.array(
            [np.cos(self._course), np.sin(self._course)]
        )
        reward = np.exp(-np.hypot(*(self._target - obs["achieved_goal"])))
        return self._observe(obs), reward, fallen, over, {}


def scripted(obs):
    """Walk to the target, or back up to it, and turn whichever end is nearer to it."""
    gap = complex(*(obs["target"] - obs["position"])) * np.exp(-1j * obs["heading"][0])
    angle = np.angle(gap)
    if abs(gap) < 0.15:
        return 0
    if abs(angle) < 0.6 or abs(angle) > 2.5:
        return 1 if abs(angle) < 0.6 else 2
    return (3 if abs(gap) < 0.5 else 5) + int(angle < 0)


def rule_return(options, rule, seeds):
    env, total = options.as_env(Follow(), deterministic=True), 0.0
    for seed in seeds:
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, reward, *ends, _ = env.step(rule(obs))
            total, done = total + reward, any(ends)
    return total / len(seeds)


def run(options, name, steps, first_seed, episodes):
    warnings.simplefilter("ignore")
    kwargs = (
        {"maze_map": [[int(c == "#") for c in row] for row in MAZES[name]]} if name in MAZES else {}
    )
    if name == "follow":
        episodes = max(episodes // 4, 1)
        seeds = range(first_seed, first_seed + episodes)
        rng = np.random.default_rng(0)
        floor, script = (
            rule_return(options, x, seeds) for x in (lambda _: rng.integers(7), scripted)
        )
        print(f"follow: a uniform choice earns {floor:.0f}, and the script {script:.0f}")
    for seed in map(int, os.environ.get("ADAPT_SEEDS", "100 101 102").split()):
        env = Follow() if name == "follow" else option_zoo.make_env(GO2, **kwargs)
        policy = options.adapt(env, steps=steps, seed=seed, progress=False)
        result = policy.evaluate(env, episodes=episodes, seed=first_seed, deterministic=True)
        if name == "follow":
            score = (result.mean_return - floor) / (script - floor)
            figure = f"{result.mean_return:.0f}, a score of {score:.2f}"
        else:
            fell = (result.episodes.ended_by_task & (result.returns == 0)).sum()
            seconds = result.episodes.lengths.mean() * 0.02
            figure = f"{result.success_rate:.0%}, {fell} falls, {seconds:.1f} s"
        lasting = f"options last {0.02 / result.termination_rate:.2f} s"
        print(f"{name}, seed {seed}, {policy.method}: {figure}; {lasting}", flush=True)
