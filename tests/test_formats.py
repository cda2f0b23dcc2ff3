"""Data written by each released format version still opens, whole. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from processes import outcome
from tiny import Corridor, Gamble
from tiny_carts import Cart
from tiny_tasks import Pace, gained

from option_zoo import OptionZooWarning, evaluate_onnx, load, load_policy
from option_zoo.runtime.ops import NUMPY
from option_zoo.storage.card import card_of
from option_zoo.training import train
from option_zoo.training.run import runner

FIXTURES = Path(__file__).parent / "fixtures/format-1"
FOURTH, FIFTH = FIXTURES.with_name("format-4"), FIXTURES.with_name("format-5")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def test_a_checkpoint():
    means = load(FIXTURES / "checkpoint").action_distribution(EXPECTED["observations"]).mean
    np.testing.assert_allclose(means, EXPECTED["option_means"], atol=1e-5)
    assert "| test | 16 |" in card_of(FIXTURES / "checkpoint")


def test_a_policy_with_its_controller_and_log():
    policy = load_policy(FIXTURES / "policy")
    actions = policy.predict(EXPECTED["observations"], deterministic=True)[0]
    np.testing.assert_allclose(actions, EXPECTED["actions"], atol=1e-5)
    assert policy.history == [row | {"success_rate": None} for row in EXPECTED["history"]]
    result = evaluate_onnx(FIXTURES / "controller.onnx", Corridor(), episodes=2)
    assert result.mean_return == pytest.approx(EXPECTED["controller_return"], abs=1e-3)
    row = policy.update(FIXTURES / "log.csv").history[-1]
    assert row["mean_return"] == pytest.approx(EXPECTED["controller_return"])


@pytest.mark.parametrize("phase", ["warm_start", "famp"])
def test_a_snapshot_from_within_each_phase(phase, tmp_path):
    run = shutil.copytree(FIXTURES / f"run-in-{phase}", tmp_path / "run")
    options = train(run / "recipe.toml", run, resume=True)
    assert options.config.provenance.steps == load(FIXTURES / "checkpoint").config.provenance.steps
    means = options.action_distribution(EXPECTED["observations"]).mean
    np.testing.assert_allclose(means, EXPECTED["option_means"], atol=0.02)


def test_a_policy_with_a_graph():
    folder = FIXTURES.with_name("format-2")
    expected = json.loads((folder / "expected.json").read_text())
    obs = dict.fromkeys(("observation", "achieved_goal"), expected["positions"])
    policy = load_policy(folder / "policy")
    actions = policy.predict({**obs, "desired_goal": expected["goals"]}, deterministic=True)[0]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    assert policy.model.graph.edges.tolist() == expected["edges"]


@pytest.mark.parametrize("phase", ["moc", "moc_replay"])
def test_a_snapshot_from_within_each_moc_her_phase(phase, tmp_path):
    folder = FIXTURES.with_name("format-2")
    run = shutil.copytree(folder / f"run-in-{phase}", tmp_path / "run")
    weights = train(run / "recipe.toml", run, resume=True).model.sub_policy.weight_0
    expected = json.loads((folder / "expected.json").read_text())[phase]
    np.testing.assert_allclose(weights, expected, atol=0.005)


@pytest.mark.parametrize("method", ["motion", "planner"])
def test_a_policy_with_experience_goes_on_from_it(method):
    folder = FIXTURES.with_name("format-3")
    expected = json.loads((folder / "expected.json").read_text())[method]
    policy = load_policy(folder / f"policy-{method}")
    assert policy.config.format_version == 3
    env = Corridor() if method == "motion" else Gamble(0.5)
    weights = policy.adapt(env, episodes=1, method=method).high_level_weights()["weight_0"]
    np.testing.assert_allclose(weights, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["imported", "policy-general"])
def test_imported_options_and_a_policy_by_general(name):
    policy = load_policy(FOURTH / name)
    assert policy.config.format_version == 4
    actions = policy.evaluate(Corridor(), episodes=2, deterministic=True).episodes.actions
    expected = json.loads((FOURTH / "expected.json").read_text())[name]
    np.testing.assert_allclose(actions.ravel(), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Adapting keeps")
def test_a_policy_that_trails_moving_things_acts_exports_and_goes_on(tmp_path):
    policy = load_policy(FOURTH / "policy-trails")
    policy.export_onnx(file := tmp_path / "policy.onnx")
    own = policy.evaluate(Pace(), episodes=3, deterministic=True)
    expected = json.loads((FOURTH / "expected.json").read_text())["policy-trails"]
    for result in (own, evaluate_onnx(file, Pace(), episodes=3)):
        np.testing.assert_allclose(result.returns, expected, atol=1e-4)
    later = policy.update(own.episodes).adapt(Pace(), steps=500)
    assert len(later.method_state()["real"]) > len(policy.method_state()["real"])
    assert gained(later, Pace()) > 1.5  # Of about 2, and 0.7 with no trails.


def test_a_trail_is_a_running_mean_from_the_first_value():
    policy = load_policy(FOURTH / "policy-trails")
    layout = policy.config.architecture
    feature = layout.high_level.inputs[0]
    seen = policy.evaluate(Pace(), episodes=1).episodes.observations
    values = feature.reader(NUMPY, layout)(seen)
    now, trails = values[:, feature.trailed], values[:, -len(feature.trailed) :]
    np.testing.assert_array_equal(trails[:2], now[[0, 0]])
    np.testing.assert_allclose(trails[2], now[0] + (now[1] - now[0]) / feature.lag, atol=1e-6)


def test_a_replay_a_log_that_names_its_options_and_a_policy_that_has_read_it():
    expected = json.loads((FOURTH / "expected.json").read_text())["controller_return"]
    result = evaluate_onnx(FOURTH / "controller.onnx", Corridor(), episodes=2)
    assert result.mean_return == pytest.approx(expected, abs=1e-3)
    with pytest.warns(OptionZooWarning, match="They are stored with it"):
        updated = load_policy(FOURTH / "policy-general").update(FOURTH / "log.csv")
    with pytest.warns(OptionZooWarning, match="learned from before"):
        stored = load_policy(FOURTH / "policy-after-log").update(FOURTH / "log.csv")
    assert updated.history == stored.history
    assert updated.method_state()["real"].shape == stored.method_state()["real"].shape


@pytest.mark.parametrize("name", ["policy-map", "policy-recurrent"])
def test_a_plan_on_a_map_and_commanded_recurrent_options(name):
    policy, env = load_policy(FIFTH / name), Cart(length=40, trip=[(3, 1), (5, 1)])
    assert policy.config.format_version == 5
    actions = policy.evaluate(env, episodes=1, deterministic=True).episodes.actions
    expected = json.loads((FIFTH / "expected.json").read_text())[name]
    np.testing.assert_allclose(actions, expected, atol=1e-4)


def test_options_with_a_skill_model():
    assert load(FIFTH / "surveyed").plan(Cart()).evaluate(Cart(), episodes=2).success_rate == 1


@pytest.mark.parametrize(
    ("version", "phase"),
    [*((3, x) for x in ("survey", "iopg", "mlsh", "ppo", "rl2")), (4, "aims"), (4, "warm_start")],
)
def test_a_snapshot_from_a_later_kind_of_phase(version, phase, tmp_path):
    folder = FIXTURES.with_name(f"format-{version}")
    run = shutil.copytree(folder / f"run-in-{phase}", tmp_path / "run")
    plan = runner.read_plan(run / "recipe.toml", None, None)
    tensors = outcome(runner.run_plan(*plan, run, resume=True))[1]
    for name, expected in json.loads((folder / "expected.json").read_text())[phase].items():
        np.testing.assert_allclose(tensors[name], expected, atol=2e-4)
