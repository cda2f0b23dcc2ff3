"""Each kind of source gives its own actions: at once, after loading, and from the exported file."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from foreign import (
    EXPORTS,
    HandedState,
    Remembering,
    box_env,
    graph_file,
    mlp,
    run_file,
    shaken,
    to_onnx,
)
from gymnasium.spaces import Box, Dict, Discrete
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from tiny import KINDS, Corridor, File, Scripted, left_and_right
from torch import nn

from option_zoo import OptionZooError, Skill, from_policies, load, load_policy, make_env


def samples(env, count=30):
    env.observation_space.seed(5)
    return [env.observation_space.sample() for _ in range(count)]


@pytest.fixture
def faithful(tmp_path):
    """Compares with `wanted`, the actions for `observations` as the steps of one episode."""

    def check(source, env, observations, wanted, stateless=True):
        from_policies({"only": source}, env).save(tmp_path / "options")
        assert getattr(env, "actions", []) == []
        options, policy = load(tmp_path / "options"), load_policy(tmp_path / "options")
        policy.export_onnx(tmp_path / "c.onnx")
        file, state, space = File(tmp_path / "c.onnx"), None, env.action_space
        assert np.ptp(wanted, axis=0).max() > 0.01
        for obs, theirs in zip(observations, wanted, strict=True):
            action, state = policy.predict(obs, state, deterministic=True)
            found = [action, file(options.config.architecture.observation.flatten(obs))["action"]]
            if stateless and isinstance(space, Box):
                mean = options.action_distribution(obs).mean[0, 0].numpy()
                found.append(mean.clip(space.low.ravel(), space.high.ravel()))
            for each in found:
                np.testing.assert_allclose(np.ravel(each), np.ravel(theirs), atol=1e-4)

    return check


@pytest.mark.parametrize("style", EXPORTS)
def test_onnx_as_each_library_exports_it(style, faithful, tmp_path):
    path, rows = EXPORTS[style](tmp_path / "policy.onnx"), samples(box_env())
    faithful(path, box_env(), rows, run_file(path, rows))


ACTIVATIONS = "ReLU Tanh ELU SELU CELU GELU SiLU Mish LeakyReLU PReLU Softplus Softsign Sigmoid"
ACTIVATIONS += " Hardtanh ReLU6 Hardswish Hardsigmoid Identity Dropout"


@pytest.mark.parametrize("name", ACTIVATIONS.split())
def test_activations(name, faithful):
    module, rows = mlp(5, 8, 2, activation=getattr(nn, name)), samples(box_env(), 8)
    wanted = module.eval()(torch.tensor(np.array(rows))).detach()
    faithful(module.train(), box_env(), rows, wanted.numpy())
    assert module.training


class Elaborate(nn.Module):
    """An encoder beside the actor, with a residual, normalisers, clipping and two outputs."""

    def __init__(self):
        super().__init__()
        self.encoder, self.actor = mlp(3, 8, 4), mlp(6, 6, 6, activation=lambda: nn.GELU("tanh"))
        self.norms, self.out = nn.Sequential(nn.LayerNorm(6), nn.BatchNorm1d(6)), nn.Linear(6, 2)
        nn.init.normal_(self.norms[0].weight), nn.init.normal_(self.norms[1].running_mean)

    def forward(self, x):
        latent = nn.functional.normalize(self.encoder(x[:, 2:].clamp(-2, 2)), dim=-1)
        x = torch.cat([x[:, :2], latent], -1)
        return 2 * self.out(self.norms(x + self.actor(x))).tanh(), latent


def test_a_module_of_any_shape_within_limits(faithful):
    module, env = Elaborate().eval(), box_env(limit=1)
    wanted = module(torch.tensor(np.array(rows := samples(env))))[0].detach().numpy()
    assert abs(wanted).max() > 1
    faithful(module, env, rows, wanted.clip(-1, 1))


class Experts(nn.Module):
    """A constant mask, a convolution over frames, and a gate that mixes grouped heads."""

    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.tensor([True, False, True, True, True]))
        self.frames = nn.Conv1d(1, 2, 2, stride=2, padding=1, dilation=2)
        self.heads, self.gate = nn.Conv1d(6, 4, 1, groups=2), nn.Linear(4, 2)

    def forward(self, x):
        latent = self.frames(x[:, None]).reshape(1, 6, 1).relu()
        gate = self.gate(x[:, self.kept]).softmax(-1)
        return torch.bmm(gate[:, None], self.heads(latent).reshape(1, 2, 2))[:, 0]


@pytest.mark.parametrize("exported", [False, True])
def test_convolutions_masks_and_mixtures(exported, faithful, tmp_path):
    torch.manual_seed(0)
    module, rows = Experts(), samples(box_env(), 8)
    wanted = [module(torch.tensor(x[None]))[0].detach().numpy() for x in rows]
    source = to_onnx(module, torch.ones(1, 5), tmp_path / "m.onnx") if exported else module
    faithful(source, box_env(), rows, wanted)


def test_layers_as_rsl_rl_builds_them(faithful):
    layers = nn.Linear(5, 8), nn.RMSNorm(8), nn.Linear(8, 2), nn.Unflatten(-1, (2, 1))
    module, rows = nn.Sequential(*layers), samples(box_env(), 8)
    faithful(module, box_env(), rows, module(torch.tensor(np.array(rows))).detach().numpy())


def stepped(module, rows):
    with torch.no_grad():
        return [module(torch.tensor(x[None]))[0].numpy() for x in rows]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_torchscript_with_its_state_in_buffers(layer, faithful):
    module, rows = torch.jit.script(Remembering(layer)), samples(box_env())
    wanted, used = stepped(module, rows), module.state.clone()
    faithful(module, box_env(), rows, wanted, stateless=False)
    assert used.any() and torch.equal(module.state, used)


@pytest.mark.parametrize(
    ("layer", "settings"),
    [
        pytest.param(
            nn.LSTM,
            {
                "input_names": ["obs", "h_in", "c_in"],
                "output_names": ["actions", "h_out", "c_out"],
                "dynamo": True,
            },
            marks=pytest.mark.slow,
        ),
        (nn.LSTM, {}),
        (nn.GRU, {"input_names": ["obs", "h_in"], "output_names": ["actions", "h_out"]}),
        (nn.RNN, {"input_names": ["x", "h0"], "output_names": ["y", "hn"]}),
    ],
)
def test_onnx_with_state_inputs(layer, settings, faithful, tmp_path):
    module, rows = Remembering(layer), samples(box_env())
    states = list(module.state.clone()[: 1 + (layer is nn.LSTM)])
    path = to_onnx(
        HandedState(module).eval(), (torch.ones(1, 5), *states), tmp_path / "m.onnx", **settings
    )
    faithful(path, box_env(), rows, stepped(module, rows), stateless=False)


def test_large_weights_that_the_exporter_left_in_pieces(faithful, tmp_path):
    rng, shapes = np.random.default_rng(0), {"a": (5, 30_000), "b": (15_000, 2), "c": (15_000, 2)}
    tensors = {name: np.float32(rng.normal(0, 0.05, shape)) for name, shape in shapes.items()}
    nodes = [("Concat", "a a", "wide", {"axis": 1}), ("Concat", "b c c b", "tall", {"axis": 0})]
    nodes += [("MatMul", "x wide", "h"), ("MatMul", "h tall", "y")]
    path, rows = graph_file(tmp_path / "g.onnx", nodes, tensors), samples(box_env(), 3)
    faithful(path, box_env(), rows, run_file(path, rows))


def test_recurrent_ppo(faithful):
    env, small = box_env(limit=9), {"lstm_hidden_size": 8, "net_arch": [8]}
    model = shaken(RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs=small))
    rows = samples(env)
    faithful(model, env, rows, predicted(model, rows), stateless=False)


@pytest.mark.parametrize("normalised", ["before", "after"])
def test_a_model_that_was_trained_on_stacked_frames(normalised, faithful):
    inner = DummyVecEnv([lambda: box_env(limit=9)])
    if normalised == "before":
        vector = VecFrameStack(scales := VecNormalize(inner), 3)
    else:
        vector = scales = VecNormalize(VecFrameStack(inner, 3))
    scales.obs_rms.mean += np.linspace(1, 2, scales.obs_rms.mean.size)
    model, rows = shaken(sb3.PPO("MlpPolicy", vector, seed=0)), np.array(samples(box_env(), 6))
    frames = scales.normalize_obs(rows) if normalised == "before" else rows
    frames = np.vstack([np.zeros((2, 5)), frames])
    stacks = np.hstack([frames[:-2], frames[1:-1], frames[2:]])
    stacks = stacks if normalised == "before" else scales.normalize_obs(stacks)
    wanted = model.predict(stacks, deterministic=True)[0]
    faithful(Skill(model, history=3), box_env(limit=9), rows, wanted, stateless=False)
    with pytest.raises(OptionZooError, match="history_start"):
        from_policies({"it": Skill(model.policy, history=3)}, box_env(limit=9))


def test_frames_of_a_matrix_are_stacked_row_by_row(faithful):
    env = Scripted(Box(-1, 1, (2, 2)), LIMITS)
    model = shaken(sb3.PPO("MlpPolicy", VecFrameStack(DummyVecEnv([lambda: env]), 2), seed=0))
    model.policy.action_net.bias.data += torch.tensor([0.1, 3])
    rows = np.array(samples(env, 6))
    stacks = np.concatenate([[0 * rows[0], *rows[:-1]], rows], axis=-1)
    skill, wanted = (
        Skill(model, history=2, history_order="term"),
        model.predict(stacks, deterministic=True)[0],
    )
    faithful(skill, env, rows, wanted, stateless=False)


TENSORS = {"w": np.float32(np.arange(10).reshape(5, 2) / 9 - 0.4), "two": np.float32(2)}
TENSORS |= {"ends": [4, 0], "rows": [5, 1], "last": [-1], "zero": [0], "stop": [2]}
GRAPHS = [
    [("Softmax", "x", "a"), ("MatMul", "a w", "y")],
    [("LogSoftmax", "x", "a"), ("Gather", "a ends", "y", {"axis": 1})],
    [("Einsum", "w x", "y", {"equation": "io,bi->bo"})],
    [("IsNaN", "x", "a"), ("Where", "a two x", "b"), ("MatMul", "b w", "y")],
    [("Pow", "x two", "a"), ("Slice", "a zero stop last", "y")],
    [("Reshape", "x rows", "a"), ("Gemm", "a w", "y", {"transA": 1, "alpha": 0.5})],
    [("ReduceMax", "x", "a"), ("ReduceL2", "x", "b"), ("Concat", "a b", "y", {"axis": 1})],
    [("Less", "x two", "a"), ("Sin", "x", "b"), ("Where", "a b x", "c"), ("MatMul", "c w", "y")],
]


@pytest.mark.parametrize("nodes", GRAPHS, ids=lambda nodes: nodes[0][0])
def test_other_operators(nodes, faithful, tmp_path):
    path, rows = graph_file(tmp_path / "g.onnx", nodes, TENSORS), samples(box_env())
    faithful(path, box_env(), rows, run_file(path, rows))


PARTS = Dict(body=Box(-9, 9, (2, 2)), gear=Discrete(3), goal=Box(-900, 900, (2,)))
LIMITS = Box(np.float32([-0.1, 1]), np.float32([0.3, 5]))


@pytest.mark.parametrize("observations", [Box(-40, 60, (4,)), PARTS], ids=["box", "dict"])
@pytest.mark.parametrize(
    ("name", "actions", "settings"),
    [
        ("PPO", LIMITS, {}),
        ("PPO", Discrete(3), {}),
        ("PPO", LIMITS, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        ("A2C", Box(-1, 1, (2,)), {}),
        ("SAC", LIMITS, {"buffer_size": 9}),
        ("TD3", LIMITS, {"buffer_size": 9, "policy_kwargs": {"net_arch": [16]}}),
        ("DQN", Discrete(4), {"buffer_size": 9}),
    ],
)
def test_stable_baselines_on_raw_observations(name, actions, settings, observations, faithful):
    keys = {"norm_obs_keys": ["body", "goal"]} if observations is PARTS else {}
    vector = VecNormalize(
        DummyVecEnv([lambda: Scripted(observations, actions)]), clip_obs=1.5, **keys
    )
    kind = "MultiInputPolicy" if keys else "MlpPolicy"
    model = shaken(getattr(sb3, name)(kind, vector, seed=2, device="cpu", **settings))
    for _ in range(20):
        vector.seed(_), vector.reset()
    env = Scripted(observations, actions)
    rows = samples(env)
    wanted = [model.predict(vector.normalize_obs(x), deterministic=True)[0] for x in rows]
    faithful(model, env, rows, wanted)


def test_a_model_that_was_loaded_apart_from_its_normaliser(faithful):
    env, vector = Scripted(Discrete(6), LIMITS), VecNormalize(DummyVecEnv([box_env]))
    model = shaken(sb3.PPO("MlpPolicy", Scripted(Discrete(6), LIMITS), seed=0))
    faithful(model, env, range(6), [model.predict(x, deterministic=True)[0] for x in range(6)])
    model, rows = shaken(sb3.PPO("MlpPolicy", box_env(limit=9), seed=0)), samples(box_env())
    vector.obs_rms.update(np.array(rows) * 2 + 1)
    wanted = [model.predict(vector.normalize_obs(x), deterministic=True)[0] for x in rows]
    faithful(Skill(model, normalizer=vector), box_env(limit=9), rows, wanted)


def predicted(policy, observations):
    state, actions = None, []
    for obs in observations:
        action, state = policy.predict(obs, state, deterministic=True)
        actions.append(action)
    return actions


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_policy_of_ours_keeps_its_own_options_going(kind, faithful):
    env, options = KINDS[kind]()
    policy, rows = options.adapt(env, episodes=0), samples(env)
    faithful(policy, env, rows, predicted(policy, rows), stateless=False)


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize(
    ("name", "task", "steps"),
    [
        ("antmaze-famp-3opt", "option_zoo/AntMaze-v0", 300),
        ("antmaze-v5-famp-4opt", "AntMaze_UMaze-v5", 600),
        pytest.param("antmaze-v5-famp-4opt", "Ant-v5", 2000, marks=pytest.mark.slow),
        pytest.param("fetchpush-mocher-3opt", "FetchPush-v4", 0, marks=pytest.mark.slow),
    ],
)
def test_the_zoo_s_own_policies(name, task, steps, faithful):
    policy = load(name).adapt(env := make_env(task), steps=steps, progress=False)
    rows, state = [env.reset(seed=0)[0]], None
    for _ in range(40):
        action, state = policy.predict(rows[-1], state, deterministic=True)
        rows.append(env.step(action)[0])
    faithful(policy, env, rows, predicted(policy, rows), stateless=False)


def test_single_options_mix_with_other_sources():
    ours, ant = left_and_right(), load("antmaze-v5-famp-4opt")
    options = from_policies({"right": ours.option("option_1"), "net": mlp(2, 1)}, Corridor())
    obs = np.float32([[0.3, -0.5], [1, 1]])
    means = options.action_distribution(obs).mean
    np.testing.assert_allclose(means[:, 0], ours.action_distribution(obs).mean[:, 1], atol=1e-5)
    np.testing.assert_allclose(means[:, 1], mlp(2, 1)(torch.tensor(obs)).detach(), atol=1e-5)
    east = from_policies({"go": ant.option(ant.option_names[1])}, env := gym.make("Ant-v5"))
    run = east.adapt(env, episodes=0).evaluate(
        env, episodes=1, deterministic=True, max_episode_steps=60
    )
    assert run.mean_return > 60
    assert east.config.provenance.sources[0].license == "mit"
