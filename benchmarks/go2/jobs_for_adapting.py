"""Jobs on which `adapt` is scored, and the few rules that an owner of a Go2 would write instead."""

from functools import partial

import gymnasium as gym
import numpy as np
from jobs_for_plans import GO2, unbounded

import option_zoo
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.storage.zoo import locate
from option_zoo.training.run.recipe import read_recipe

PERIOD, RULES_OVER = 0.02, "go2-famp-7opt@v1"


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def to_goal(obs):
    """Its distance and its bearing."""
    x, y = obs["desired_goal"] - obs["achieved_goal"]
    return np.hypot(x, y), wrapped(np.arctan2(y, x) - obs["heading"][0])


def left_to_turn(obs):
    return wrapped(obs["desired_heading"] - obs["heading"])[0]


class Job(gym.Wrapper):
    """Success and a fall end it. The odometry reads `origin` more than the simulator's place."""

    lost = False

    def __init__(self, origin, extras, **settings):
        super().__init__(option_zoo.make_env(GO2, continuing_task=True, **settings))
        self.observation_space = gym.spaces.Dict({**self.env.observation_space.spaces, **extras})
        self._origin = origin

    def _observed(self, obs):
        obs = obs | self.wanted(obs)
        return obs | {key: obs[key] + self._origin for key in ("achieved_goal", "desired_goal")}

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        self.begin(obs)
        self._last = self._observed(obs)
        return self._last, info

    def step(self, action):
        obs, _, _, truncated, info = self.env.step(action)
        reward, won = self.judge(self._last, self._observed(obs))
        self._last, ended = self._observed(obs), bool(won or info["fallen"] or self.lost)
        return self._last, float(reward), ended, truncated, info | {"success": bool(won)}


class Patrol(Job):
    """Visit the corners of a 3 m square in turn. Pays the metres gained, and 1 at each corner."""

    def __init__(self, origin=0):
        super().__init__(origin, {}, seconds=40)

    def begin(self, obs):
        self._corners = obs["achieved_goal"] + np.array([(3.0, 0), (3, 3), (0, 3), (0, 0)])
        self._visited = 0

    def wanted(self, obs):
        return {"desired_goal": self._corners[min(self._visited, 3)]}

    def judge(self, before, after):
        self._visited += (there := to_goal(after)[0] < 0.3)
        return to_goal(before)[0] - to_goal(after)[0] + there, self._visited == 4

    @staticmethod
    def rule(obs):
        bearing = to_goal(obs)[1]
        return "forward" if abs(bearing) < 0.4 else "turn_left" if bearing > 0 else "turn_right"


class Dock(Job):
    """Come within 0.15 m and 0.15 rad of a pose. Pays what is gained of each, and 5 for that."""

    def __init__(self, origin=0):
        super().__init__(origin, {"desired_heading": unbounded(1)}, seconds=20, distance=[1, 3])

    def begin(self, obs):
        self._heading = self.np_random.uniform(-np.pi, np.pi, 1)

    def wanted(self, obs):
        return {"desired_heading": self._heading}

    def judge(self, before, after):
        was, now = (np.array([to_goal(x)[0], abs(left_to_turn(x))]) for x in (before, after))
        won = now.max() < 0.15
        return (was - now) @ [1, 0.5] + 5 * won, won

    @staticmethod
    def rule(obs):
        (distance, bearing), turn = to_goal(obs), left_to_turn(obs)
        if distance > 1 and abs(bearing) < 1.6:
            return Patrol.rule(obs)
        if distance < 1 and (abs(turn) > 0.35 or distance < 0.12):
            return "turn_left" if turn > 0 else "turn_right"
        return ["forward", "left", "backward", "right"][round(bearing / (np.pi / 2)) % 4]


class Avoid(Job):
    """Pass four posts that only seven rays of 2 m show, from which the body's radius is taken off.

    Pays the metres gained, and 5 at the goal. Touching a post costs 5, and ends the episode.
    """

    RAYS, REACH, POSTS, RADIUS = np.radians([-90, -50, -20, 0, 20, 50, 90]), 2, 4, 0.5

    def __init__(self):
        super().__init__(0, {"ranges": unbounded(len(self.RAYS))}, seconds=25, distance=[5, 6])

    def begin(self, obs):
        start, goal = (obs[key] @ (1, 1j) for key in ("achieved_goal", "desired_goal"))
        along, aside = (self.np_random.uniform(*x, self.POSTS) for x in ((0.25, 0.78), (-1.5, 1.5)))
        self._posts = start + (goal - start) * (along + 1j * aside / abs(goal - start))

    def wanted(self, obs):
        rays = np.exp(1j * (obs["heading"] + self.RAYS))
        seen = (self._posts - obs["achieved_goal"] @ (1, 1j)) / rays[:, None]
        inside = self.RADIUS**2 - seen.imag**2
        hits = np.where((inside > 0) & (seen.real > 0), seen.real - np.sqrt(abs(inside)), np.inf)
        return {"ranges": hits.min(1).clip(0, self.REACH)}

    def judge(self, before, after):
        self.lost = abs(self._posts - after["achieved_goal"] @ (1, 1j)).min() < self.RADIUS
        there = to_goal(after)[0] < 0.3
        reward = to_goal(before)[0] - to_goal(after)[0] + 5 * there - 5 * self.lost
        return reward, there and not self.lost

    @staticmethod
    def rule(obs):
        (distance, bearing), ranges = to_goal(obs), obs["ranges"]
        blocked = ranges[2:5].min() < min(0.8, distance) or ranges[[1, 5]].min() < 0.3
        if abs(bearing) > 0.6 or not blocked:
            return Patrol.rule(obs)
        leftward = ranges[4:].sum() > ranges[:3].sum()
        return ("left" if leftward else "right") if ranges[6 * leftward] > 0.3 else "backward"


class Thicket(Avoid):
    """Seven thinner posts, and five rays of 3 m."""

    RAYS, REACH, POSTS, RADIUS = np.radians([-60, -25, 0, 25, 60]), 3, 7, 0.35


# Each job's environment, and its budget.
JOBS = {
    "dock": (Dock, 10_000),
    "dock, far origin": (partial(Dock, 50), 10_000),
    "patrol": (Patrol, 10_000),
    "patrol, far origin": (partial(Patrol, 50), 10_000),
    "avoid": (Avoid, 30_000),
    "thicket": (Thicket, 30_000),
}


def outcome(act, env, seeds):
    """The episodes that succeed, and their mean seconds. `act(obs, state)` gives `(action, state)`.

    `crabbing` is the share of the way that is over 45° from ahead.
    """
    taken, moves = [], []
    for seed in seeds:
        obs, state, steps, ends = env.reset(seed=seed)[0], None, 0, ()
        while not any(ends):
            action, state = act(obs, state)
            before, (obs, _, *ends, info) = obs, env.step(action)
            way = (obs["achieved_goal"] - before["achieved_goal"]) @ (1, 1j)
            moves.append(way * np.exp(-1j * before["heading"][0]))
            steps += info.get("option_length", 1)
        taken += [steps * PERIOD] * bool(info["success"])
    crabbing = np.average(abs(np.angle(moves)) > np.pi / 4, weights=np.abs(moves))
    seconds = round(float(np.mean(taken)), 2) if taken else None
    return {"successes": len(taken), "seconds": seconds, "crabbing": round(float(crabbing), 3)}


def by_policy(policy, env, seeds):
    return outcome(partial(policy.predict, deterministic=True), env, seeds)


def by_rule(env, seeds):
    options = option_zoo.load(RULES_OVER)

    def choose(obs, state):
        return options.option_names.index(env.rule(obs)), None

    return outcome(choose, options.as_env(env, deterministic=True), seeds)


def without_famp(options):
    """What the same recipe gives with no phase 'famp', which changes nothing else."""
    recipe = read_recipe(locate(options.name) / "recipe.toml")
    fresh = OptionsModel(Hierarchy.new(options.config.architecture))
    fresh.initialise(recipe.model.initial_std, recipe.model.initial_termination, recipe.seed)
    learned = "termination.", "high_level."
    tensors = {k: v for k, v in fresh.hierarchy().tensors.items() if k.startswith(learned)}
    hierarchy = options.hierarchy._replace(tensors=options.hierarchy.tensors | tensors)
    return option_zoo.Options(options.config, hierarchy)
