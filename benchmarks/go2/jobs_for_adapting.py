"""Jobs on which `adapt` is scored, and the few rules that an owner of a Go2 would write instead."""

import gymnasium as gym
import numpy as np
from jobs_for_plans import GO2, random_maze, unbounded

import option_zoo

PERIOD = 0.02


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

    def __init__(self, origin, extras, **settings):
        super().__init__(option_zoo.make_env(GO2, continuing_task=True, **settings))
        self.observation_space = gym.spaces.Dict({**self.env.observation_space.spaces, **extras})
        self._origin = origin

    def _observed(self, obs):
        obs = obs | self.wanted()
        return obs | {key: obs[key] + self._origin for key in ("achieved_goal", "desired_goal")}

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        self.begin(obs)
        self._last = self._observed(obs)
        return self._last, info

    def step(self, action):
        obs, _, _, truncated, info = self.env.step(action)
        reward, won = self.judge(self._last, self._observed(obs))
        self._last, ended = self._observed(obs), bool(won or info["fallen"])
        return self._last, float(reward), ended, truncated, info | {"success": bool(won)}


class Patrol(Job):
    """Visit the corners of a 3 m square in turn. Pays the metres gained, and 1 at each corner."""

    def __init__(self, origin=0):
        super().__init__(origin, {}, seconds=40)

    def begin(self, obs):
        self._corners = obs["achieved_goal"] + np.array([(3.0, 0), (3, 3), (0, 3), (0, 0)])
        self._visited = 0

    def wanted(self):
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

    def wanted(self):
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


# Each job's environment for an adaptation seed, and its budget.
JOBS = {
    "dock": (lambda seed: Dock(), 10_000),
    "dock, far origin": (lambda seed: Dock(50), 10_000),
    "patrol": (lambda seed: Patrol(), 10_000),
    "patrol, far origin": (lambda seed: Patrol(50), 10_000),
    "maze": (lambda seed: option_zoo.make_env(GO2, maze_map=random_maze(seed)), 15_000),
}


def seconds_taken(act, env, seeds):
    """Those of each episode that succeeds. `act(obs, state)` gives `(action, state)`."""
    taken = []
    for seed in seeds:
        obs, state, steps, ends = env.reset(seed=seed)[0], None, 0, ()
        while not any(ends):
            action, state = act(obs, state)
            obs, _, *ends, info = env.step(action)
            steps += info.get("option_length", 1)
        taken += [steps * PERIOD] * bool(info["success"])
    return taken


def by_rule(options, env, seeds):
    def choose(obs, state):
        return options.option_names.index(env.rule(obs)), None

    return seconds_taken(choose, options.as_env(env, deterministic=True), seeds)
