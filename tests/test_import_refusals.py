"""What cannot be imported is refused, with its cause."""

import json
import pickle

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from foreign import EXPORTS, box_env, graph_file, mlp, playground, run_file, to_onnx
from tiny import Corridor, Scripted, left_and_right
from torch import nn

from option_zoo import (
    COMMAND,
    GRAVITY,
    LAST_OUTPUT,
    Clock,
    Input,
    OptionZooError,
    Skill,
    from_policies,
    load,
    load_policy,
)
from option_zoo.importers import onnx_graph

W = {"w": np.ones((5, 2), np.float32)}


def refused(source, message, env=None):
    with pytest.raises(OptionZooError, match=f"Cannot import 'it': .*{message}"):
        from_policies({"it": source}, env or box_env())


@pytest.mark.parametrize("module", [nn.LSTM(5, 2), nn.GRU(5, 2)])
def test_a_recurrent_network_that_would_forget_at_every_step(module, tmp_path):
    refused(module, "recurrent")
    refused(to_onnx(module, torch.zeros(1, 1, 5), tmp_path / "m.onnx"), "recurrent")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Erfinv", "x", "y")], "operator Erfinv"),
        ([("Tanh", "x", "y", {"domain": "mine"})], "operator Tanh"),
        ([("RandomNormalLike", "x", "y")], "deterministic action"),
        ([("MatMul", "x absent", "y")], "absent"),
        ([("MatMul", "x x", "y")], "multiplies the shapes"),
        ([("Tanh", "x", "y")], "gives 5 values"),
        ([("MatMul", "x w", "a"), ("Log", "a", "y")], "not finite"),
        ([("ConstantOfShape", "huge", "a"), ("Add", "x a", "y")], "more than 100,000"),
        ([("Expand", "x huge", "y")], "more than 100,000"),
        ([("Tanh", "x", "y")] * 5001, "5,000 nodes"),
    ],
)
def test_graphs(nodes, message, tmp_path):
    refused(graph_file(tmp_path / "g.onnx", nodes, W | {"huge": [10**6, 10**6, 5]}), message)


def test_files(tmp_path, monkeypatch):
    path = playground(tmp_path / "p.onnx")
    refused(path, "reads 5 values .* given 4", box_env(4))
    for name, message in (("model.zip", "pickle"), ("a.PT", "pickle"), ("b.onnx", "not an ONNX")):
        (tmp_path / name).write_bytes(pickle.dumps(mlp(5, 2)))
        refused(tmp_path / name, message)
    refused(tmp_path / "absent.onnx", "absent.onnx")
    left_and_right().adapt(Corridor(), episodes=0).export_onnx(tmp_path / "ours.onnx")
    refused(tmp_path / "ours.onnx", "Pass its policy")
    nodes, inputs = [("MatMul", "x w", "a"), ("Add", "a h", "y")], {"x": [1, 5], "h": [1, 2]}
    refused(graph_file(tmp_path / "fed.onnx", nodes, W, inputs), "h_in has h_out")
    monkeypatch.setattr(onnx_graph, "LARGEST_FILE", 100)
    refused(path, "limit")


class Branching(nn.Module):
    def forward(self, x):
        return x[:, :2] if x[0, 0] > 0 else -x[:, 2:4]


class Counting(nn.Module):
    """Its state is no tensor."""

    steps = 0

    def forward(self, x):
        self.steps += 1
        return x[:, :2] * self.steps


class Peeking(nn.Module):
    """It hides a branch from the tracer, and takes it only far from 0."""

    def forward(self, x):
        plain = type(x) is torch.Tensor and not torch._is_functional_tensor(x)
        return x[:, :2] * (not (plain and x[0, 0] > 150))


def test_a_copy_that_differs_from_its_source():
    refused(Branching(), "branches on its input")
    refused(Counting(), "differs from it")
    wide = Scripted(gym.spaces.Box(-180, 180, (5,)), box_env().action_space)
    refused(Peeking(), "differs from it", wide)
    from_policies({"it": Peeking()}, box_env())


@pytest.mark.parametrize("span", [(5_399_000, 5_401_000), (-np.inf, np.inf)])
def test_a_policy_that_needs_float64(span):
    module = nn.Linear(1, 2).double()
    module.weight.data[:], module.bias.data[:] = 1, -5_400_000
    env = Scripted(gym.spaces.Box(*span, (1,), np.float64), box_env().action_space)
    refused(module, "float64", env)
    refused(Skill(mlp(1, 2), normalizer=(5_400_000, 1)), "float32", env)
    from_policies({"it": mlp(5, 2).double()}, box_env())


def test_a_squashed_actor_asks_for_its_scale():
    actor = nn.Sequential(mlp(5, 2), nn.Tanh())
    refused(actor, "action_scale", box_env(limit=2))
    from_policies({"it": Skill(actor, action_scale=2)}, box_env(limit=2))


def test_a_side_file_is_read_only_from_beside_its_graph(tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    apart = {"save_as_external_data": True, "size_threshold": 0, "location": "w.data"}
    onnx.save(
        onnx.load(whole := playground(tmp_path / "p.onnx")), path := folder / "p.onnx", **apart
    )
    rows, data = np.float32(np.eye(5)), (folder / "w.data").read_bytes()
    means = from_policies({"it": path}, box_env()).action_distribution(rows).mean[:, 0]
    np.testing.assert_allclose(means, run_file(whole, rows), atol=1e-5)

    (tmp_path / "w.data").write_bytes(data)
    for location in ("../w.data", str(tmp_path / "w.data"), "..\\w.data", ""):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        (folder / "moved.onnx").write_bytes(model.SerializeToString())
        refused(folder / "moved.onnx", "only from a file beside")
    monkeypatch.setattr(onnx_graph, "LARGEST_FILE", path.stat().st_size + len(data) - 1)
    refused(path, "too large")
    (folder / "w.data").write_bytes(data[:-9])
    refused(path, "cut short")
    (folder / "w.data").unlink()
    refused(path, "Put that file beside it")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": ["legs"]}, "legs"),
        ({"inputs": [slice(3, 30)]}, "5"),
        ({"inputs": [(1.0, 2.0)]}, "other than constants"),
        ({"inputs": [slice(4), (np.nan,)]}, "finite"),
        ({"history": 0}, "history"),
        ({"history": 2}, "10 values"),
        ({"normalizer": (0, 0)}, "std"),
        ({"normalizer": (np.zeros(4), 1)}, "4 values"),
        ({"normalizer": "stats.pkl"}, "VecNormalize"),
        ({"action_scale": [1, 2, 3]}, "action_scale"),
        ({"action_scale": 0}, "action_scale"),
        ({"inputs": [slice(2), LAST_OUTPUT], "history": 2}, "history_order"),
        ({"history": 2, "history_start": "last"}, "history_start"),
        ({"inputs": [slice(2), GRAVITY]}, "orientation"),
        ({"inputs": [slice(3), Clock(0.8)]}, "control period"),
        ({"inputs": [Input(slice(5), scale=[1, 2])]}, "scale of observation"),
        ({"inputs": [slice(2), COMMAND]}, "reads a command"),
        ({"command": (1, 0, 0)}, "reads no COMMAND"),
        ({"joints": ["hip", "knee"]}, "actuator_names"),
    ],
)
def test_skills(settings, message):
    refused(Skill(mlp(5, 2), **settings), message)


def test_other_mistakes():
    refused(lambda obs: obs, "not function")
    refused(left_and_right(), r"options.option\('option_0'\)", Corridor())
    refused(left_and_right().option("option_2"), "no option", Corridor())
    choice = Scripted(gym.spaces.Box(-1, 1, (5,)), gym.spaces.Discrete(2))
    refused(Skill(mlp(5, 2), inputs=[LAST_OUTPUT]), "discrete", choice)
    for policies in ({}, [mlp(5, 2)], {1: mlp(5, 2)}):
        with pytest.raises(OptionZooError, match="a name"):
            from_policies(policies, box_env())
    with pytest.raises(OptionZooError, match="duration"):
        from_policies({"it": mlp(5, 2)}, box_env(), duration=0)


@pytest.mark.parametrize("style", ["isaac_lab", "playground"])
def test_a_mutated_file_imports_faithfully_or_is_refused(style, tmp_path):
    path, rng, accepted = EXPORTS[style](tmp_path / "p.onnx"), np.random.default_rng(0), 0
    data, rows = path.read_bytes(), np.float32(rng.normal(size=(5, 5)))
    for _ in range(60):
        changed = bytearray(data)
        changed[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        try:
            means = from_policies({"it": path}, box_env()).action_distribution(rows).mean[:, 0]
        except OptionZooError:
            continue
        accepted += 1
        wanted = run_file(path, rows)
        np.testing.assert_allclose(means, wanted, atol=1e-4 * max(1, abs(wanted).max()))
    assert 10 < accepted < 60


@pytest.mark.parametrize(
    "change",
    [
        lambda bank: bank["members"][0].update(program=3),
        lambda bank: bank["members"][0].update(columns=[99] * 5),
        lambda bank: bank["programs"][0][-1].update(of=[400, 1]),
        lambda bank: bank["programs"][0][-1].update(op="eval"),
        lambda bank: bank["shapes"].reverse(),
    ],
)
def test_a_damaged_program_does_not_load(change, tmp_path):
    from_policies({"it": mlp(5, 4, 2)}, box_env()).save(tmp_path / "o")
    config = json.loads((tmp_path / "o/config.json").read_text())
    change(config["architecture"]["sub_policy"])
    (tmp_path / "o/config.json").write_text(json.dumps(config))
    for opener in (load, load_policy):
        with pytest.raises(OptionZooError, match="config.json"):
            opener(tmp_path / "o")
