"""A new kind is one file, the rooms stay apart, and acting never loads torch."""

import ast
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import grimp
import gymnasium as gym
import numpy as np
import pytest
import torch
from own_kinds import average, quieten, residual, search, swish  # noqa: F401
from tiny import Corridor, File, left_and_right, same_tensors, select

from option_zoo import OptionZooError, evaluate_onnx, load, load_policy, make_env
from option_zoo.methods import Update
from option_zoo.rollout.episodes import with_recall
from option_zoo.training import train

ROOT = Path(__file__).parent.parent
INPUTS = [{"kind": "select", "fields": ["position"]}, {"kind": "average", "fields": ["move"]}]


def searched(start, episodes):
    method = search.Search(INPUTS, "swish")
    return start.adapt(Corridor(), episodes=episodes, method=method, progress=False)


def test_a_new_activation_feature_and_method_save_load_and_export(tmp_path):
    policy = searched(left_and_right(), 60)
    assert policy.method_state()["score"] > 1.2
    searched(left_and_right(), 20).save(tmp_path / "p")
    assert json.loads((tmp_path / "p/config.json").read_text())["format_version"] == 5
    loaded = searched(load_policy(tmp_path / "p"), 40)
    assert same_tensors(loaded, policy)
    assert loaded.method_state()["tries"] == 30

    loaded.export_onnx(tmp_path / "c.onnx")
    file, state, mean, w = File(tmp_path / "c.onnx"), None, 0.0, policy.hierarchy.part("high_level")
    for obs in np.random.default_rng(0).normal(0, 2, (60, 2)):
        x = np.array([obs[0], mean]) @ w["weight_0"][0] + w["bias_0"][0]
        by_hand = x / (1 + np.exp(-x)) @ w["weight_1"][0] + w["bias_1"][0]
        np.testing.assert_allclose(policy.option_logits([[*obs, mean]])[0], by_hand, atol=1e-4)
        action, state = policy.predict(obs, state, deterministic=True)
        found, mean = file(obs), (mean + obs[1]) / 2
        np.testing.assert_allclose(found["action"], action, atol=1e-5)
        assert found["next_state"][-1] == pytest.approx(mean, abs=1e-5) == state[0, -1]
        assert not found["decided"] or found["option"] == by_hand.argmax()


@pytest.mark.parametrize("env", [Corridor(), gym.vector.SyncVectorEnv([Corridor] * 2)])
def test_rollouts_and_logs_give_a_feature_the_same_state(env, tmp_path):
    policy = searched(left_and_right(), 8)
    batch = policy.evaluate(env, episodes=3, deterministic=True).episodes
    policy.export_onnx(tmp_path / "c.onnx")
    bare = evaluate_onnx(tmp_path / "c.onnx", Corridor(), episodes=3).episodes
    rebuilt = with_recall(bare, policy.hierarchy)
    assert batch.observations.shape == (60, 3)
    np.testing.assert_allclose(rebuilt.next_observations, batch.next_observations, atol=1e-5)
    assert not batch.observations[batch.first, 2].any()


def test_a_new_network_and_phase_train(corridor_recipe, tmp_path):
    phases = [{"kind": "warm_start", "updates": 1, "batches_per_update": 2, "steps_per_batch": 30}]
    phases += [{"kind": "famp", "updates": 1, "tasks_per_update": 1}]
    phases += [{"kind": "quieten", "updates": 1, "std": 0.1}]
    overrides = {"phases": phases, "model.sub_policy": {"kind": "residual", "inputs": INPUTS}}
    overrides["model.termination"] = select("move", hidden=[2], activation="swish")
    train(corridor_recipe, tmp_path / "run", overrides=overrides, progress=False)
    options = load(tmp_path / "run/checkpoint")
    assert options.action_distribution([1, 0]).stddev.max() == pytest.approx(0.1)
    policy = options.adapt(Corridor(), episodes=4)
    action, state = policy.predict([1, 0], deterministic=True)
    mean = options.action_distribution([1, 0]).mean[0, int(state[0, 0]) - 1]
    np.testing.assert_allclose(action, mean, atol=1e-6)
    policy.export_onnx(tmp_path / "c.onnx")
    np.testing.assert_allclose(File(tmp_path / "c.onnx")([1, 0])["action"], action, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": {"best": np.nan}}, "'experience.best' is not finite"),
        ({"state": {"Best.1": 0}}, "should match pattern"),
        ({"weights": {"weight_0": torch.zeros(3)}}, "has shape"),
    ],
)
def test_a_bad_update_is_refused(change, message):
    class Method:
        def update(self, policy, episodes):
            return replace(Update(policy.high_level_weights()), **change)

    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(Corridor(), method=Method())


def test_acting_and_exporting_never_import_torch(tmp_path):
    searched(left_and_right(), 4).save(tmp_path / "own")
    maze = make_env("AntMaze_UMaze-v5")
    load("antmaze-v5-famp-4opt").adapt(maze, steps=2000, progress=False).save(tmp_path / "maze")
    script = """
import sys, option_zoo as zoo, pytest
with pytest.raises(zoo.OptionZooError, match="Import the module that defines it"):
    zoo.load_policy("./own")
from own_kinds import average, swish
zoo.load_policy("./own").predict([0, 0])
for source in ("antmaze-famp-3opt", "taxi-famp-4opt", "fetchreach-mocher-2opt", "./maze"):
    policy = zoo.load_policy(source)
    env = zoo.make_env(policy.config.env.id)
    policy.predict(env.reset()[0])
    policy.evaluate(env, episodes=1, max_episode_steps=5, compare=True)
    policy.export_onnx("c.onnx")
    zoo.evaluate_onnx("c.onnx", env, episodes=1, max_episode_steps=5)
env = zoo.load("taxi-famp-4opt").as_env(zoo.make_env("option_zoo/Taxi-v0"))
env.reset(), env.step(0)
assert "torch" not in sys.modules
"""
    script = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n{script}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_function_imports_our_modules_only_to_put_off_a_heavy_library(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    graph = grimp.build_graph(
        "option_zoo", "training", include_external_packages=True, cache_dir=None
    )
    heavy = {"torch", "mujoco", "onnx", "matplotlib", "huggingface_hub", "cyclonedds"}
    found = set()
    for path in [*ROOT.glob("option_zoo/**/*.py"), *ROOT.glob("training/**/*.py")]:
        functions = (
            n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.FunctionDef)
        )
        for node in (
            n for each in functions for n in ast.walk(each) if isinstance(n, ast.ImportFrom)
        ):
            assert not node.level, path
            if node.module.startswith("option_zoo"):
                module = node.module.replace("option_zoo.training", "training")
                names = {f"{module}.{each.name}" for each in node.names} & graph.modules
                found |= names or {module}
    assert "option_zoo.adapt.loop" in found
    assert {name for name in found if not heavy & graph.find_upstream_modules(name)} == set()
