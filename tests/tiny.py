"""Tiny tasks and hand-made options that the tests share."""

import json

import gymnasium as gym
import numpy as np
import torch

from option_zoo import Options
from option_zoo.base.schema import parse
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.rollout.robots import describe_robot
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.config import Adaptation, Config, Provenance
from option_zoo.storage.weights import digest
from option_zoo.training.run.recipe import Model


class Corridor(gym.Env):
    """A point on a line, rewarded for nearing a hidden goal. It sees (position, last move)."""

    dt = 0.1

    def __init__(self, goal=2.0, length=20):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self._goal, self._length = goal, length
        self.steps = self.resets = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._x, self._time = self.np_random.uniform(-0.1, 0.1), 0
        self.resets += 1
        return np.array([self._x, 0], np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        before, move = abs(self._goal - self._x), float(action[0])
        self._x += 0.2 * move
        self._time, self.steps = self._time + 1, self.steps + 1
        obs = np.array([self._x, move], np.float32)
        return obs, before - abs(self._goal - self._x), False, self._time == self._length, {}


class Scripted(gym.Env):
    """Any spaces, random observations, and a record of the actions that it was given."""

    def __init__(self, observation_space, action_space, length=5, reward=None):
        self.observation_space, self.action_space = observation_space, action_space
        self._length, self._reward, self.actions = length, reward, []

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self._time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(action)
        self._time += 1
        reward = float(np.sum(action)) if self._reward is None else self._reward
        return self.observation_space.sample(), reward, self._time == self._length, False, {}


class Repeat(gym.Wrapper):
    def step(self, action):
        for _ in range(4):
            obs, reward, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                break
        return obs, reward, terminated, truncated, info


class File:
    """A controller file, driven with nothing of ours. It keeps its state between calls."""

    def __init__(self, path):
        import onnxruntime  # After conftest has switched its telemetry off.

        self.path, self.session = path, onnxruntime.InferenceSession(path.read_bytes())
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.shapes = {each.name: each.shape for each in self.session.get_inputs()}
        self.reset()

    def json(self, key):
        return json.loads(self.metadata[key])

    def reset(self):
        self.state = np.zeros(self.shapes["state"], np.float32)

    def __call__(self, obs, **others):
        inputs = {name: np.float32([value]) for name, value in {"obs": obs, **others}.items()}
        values = self.session.run(None, {**inputs, "state": self.state})
        self.state = values[1]
        return {x.name: v[0] for x, v in zip(self.session.get_outputs(), values, strict=True)}


class Gamble(gym.Env):
    """Action 0 pays 0.5 and ends. Action 1 pays 1 and ends with probability `odds`, or else 0."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2, start=4)

    def __init__(self, odds):
        self._odds = odds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = 0
        return 0, {}

    def step(self, action):
        if self._state or action == 4:
            return 0, (0.5, 1.0, 0.0)[self._state], True, False, {}
        self._state = 1 if self.np_random.random() < self._odds else 2
        return self._state, 0.0, False, False, {}


def select(*fields, **settings):
    return {"kind": "mlp", "inputs": [{"kind": "select", "fields": fields}], **settings}


def make_options(env, count=2, seed=0, scale=0.5, **model):
    """Random options for `env`. Networks that are not given read every field."""
    space = env.observation_space
    names = model.get("fields") or (
        space if isinstance(space, gym.spaces.Dict) else ["observation"]
    )
    networks = dict.fromkeys(["sub_policy", "termination", "high_level"], select(*names))
    layout = parse(Model, {"options": count, **networks, **model}, "model").architecture(env)
    weights, rng = (
        OptionsModel(Hierarchy.new(layout)).requires_grad_(False),
        torch.Generator().manual_seed(seed),
    )
    for tensor in weights.parameters():
        tensor.normal_(0, scale, generator=rng)
    return wrap(weights, describe_robot(env))


def wrap(model, robot):
    adaptation = Adaptation(episodes=24, settings={"ridge": 1.0, "discount": 0.8})
    if not model.architecture.high_level.linear:
        adaptation = Adaptation(method="gradient")
    config = Config(
        name="tiny",
        version=1,
        architecture=model.architecture,
        robot=robot,
        adaptation=adaptation,
        provenance=Provenance(algorithm="by hand", env="tiny:Corridor", seed=0, steps=0),
        weights_sha256=digest(model.hierarchy()),
    )
    return Options(config, model.hierarchy())


def left_and_right():
    """Two options for the corridor, under a uniform high-level policy."""
    bumps = {"kind": "rbf", "fields": ["position"], "low": [-4], "high": [4], "grid": [9]}
    options = make_options(
        Corridor(),
        scale=0,
        fields={"position": {"stop": 1}, "move": {"start": 1, "stop": 2}},
        sub_policy=select("move"),
        termination=select("move"),
        high_level={"kind": "mlp", "bias": False, "inputs": [bumps]},
    )
    options.model.sub_policy.bias_0[:, 0] = torch.tensor([-2.0, 2.0])
    options.model.log_std.fill_(-2)
    return wrap(options.model, options.config.robot)


def _continuous():
    parts = {"body": gym.spaces.Box(-3, 3, (2, 2)), "target": gym.spaces.Box(-3, 3, (2,))}
    limits = np.float32([[-1, 2, -np.inf], [1, 6, np.inf]])
    env = Scripted(gym.spaces.Dict(parts), gym.spaces.Box(*limits), length=40)
    gap = {"kind": "difference", "fields": ["target", "place"]}
    bumps = {"kind": "rbf", "fields": ["place"], "low": [-3, -2], "high": [3, 2], "grid": [3, 4]}
    options = make_options(
        env,
        count=3,
        blend=True,
        fields={
            "place": {"key": "body", "stop": 2},
            "joints": {"key": "body", "start": 2, "stop": 4},
            "target": {"key": "target", "stop": 2},
        },
        sub_policy=select("joints", "place", hidden=[8, 8], normalize=True, clip=2),
        termination=select("joints", hidden=[4], activation="relu"),
        high_level={"kind": "mlp", "inputs": [gap, bumps]},
    )
    options.model.sub_policy.mean.fill_(0.5)
    options.model.sub_policy.std.fill_(0.7)
    return env, options


def _tabular():
    env = Scripted(gym.spaces.Discrete(6, start=2), gym.spaces.Discrete(3, start=5), length=40)
    table = {**select("observation"), "kind": "table"}
    return env, make_options(env, count=3, sub_policy=table, termination=table, high_level=table)


def _fixed_length():
    env = Scripted(gym.spaces.Box(-1, 1, (3,)), gym.spaces.Box(-1, 1, (2, 1)), length=40)
    networks = {"termination": {"kind": "fixed", "steps": 3}}
    return env, make_options(
        env, high_level=select("observation", hidden=[8], bias=False), **networks
    )


# Between them, every kind of network, input, termination and space. Each gives (env, options).
KINDS = {"continuous": _continuous, "tabular": _tabular, "fixed_length": _fixed_length}


def same_tensors(first, second):
    a, b = first.model.state_dict(), second.model.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


CORRIDOR_RECIPE = """\
name = "corridor"
description = "Left and right."

[tasks]
env = "tiny:Corridor"
train = [{ goal = -3.0 }, { goal = 3.0 }]
test = [{ goal = 2.5 }]

[model]
options = 2
initial_std = 0.5
initial_termination = 0.3
fields = { position = { stop = 1 }, move = { start = 1, stop = 2 } }
sub_policy = { kind = "mlp", normalize = true, inputs = [{ kind = "select", fields = ["move"] }] }
termination = { kind = "mlp", inputs = [{ kind = "select", fields = ["move"] }] }
high_level = { kind = "mlp", inputs = [{ kind = "select", fields = ["position"] }] }

[adaptation]
episodes = 16
settings = { ridge = 1.0, discount = 0.8 }

[[phases]]
kind = "warm_start"
updates = 3
batches_per_update = 6
steps_per_batch = 20
minibatches = 2
learning_rate = 0.05
high_level_learning_rate = 0.1
discount = 0.8
termination_target = 0.3

[[phases]]
kind = "famp"
updates = 3
tasks_per_update = 2
learning_rate = 0.01
learn_step_size = true
clipped_epochs = 1

[benchmark]
evaluation_episodes = 4
"""
