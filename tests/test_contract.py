"""Whatever a controller is given, its action is safe, or it is the fault action."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
from marks import slow_except
from tiny import KINDS, File

import option_zoo
from option_zoo import load_policy
from option_zoo.export.controller import Controller
from option_zoo.hardware import open_file

WILD = np.float32([np.nan, np.inf, -np.inf, 1e9, -1e9, 3e38, -3e38, 0.5, -1, 7, 1e-40])
ANT, ZOO = "antmaze-famp-3opt", option_zoo.list_models()
GO2 = "go2-famp-7opt"


def drawn_options(rng, discrete):
    settings = {
        "noise": str(rng.choice(["none", "options", "all"])),
        "option_mask": rng.random() < 0.5,
    }
    settings["fault_action"] = "hold" if rng.random() < 0.5 else None
    if not discrete:
        settings |= {
            "action_scale": rng.choice([1, -3, 0.01]),
            "action_offset": rng.choice([0, 40]),
        }
        settings["max_action_change"] = rng.choice([None, 0.5, 0.003])
    return settings


def spoilt(values, rng):
    values = np.array(values, np.float32)
    if rng.random() < 0.12:
        flags = rng.random(values.shape) < rng.choice([0.1, 1])
        values[flags] = rng.choice(WILD, flags.sum())
    return values


def hold_to_the_contract(controller, observations, rng):
    m, state = controller.metadata, controller.initial_state()
    low, high = m.per_actuator("low", -np.inf), m.per_actuator("high", np.inf)
    last, change, on_fault = (
        m.per_actuator("neutral"),
        m.per_actuator("max_change", np.inf),
        m.per_actuator("on_fault"),
    )
    slack, count, faults = 1e-5 * (1 + abs(last)), len(m.option_names), 0
    for obs in observations:
        given, mask = spoilt(state, rng), spoilt(rng.random(count) < 0.8, rng)
        out = controller.step(
            spoilt([obs], rng), given, spoilt(controller.draw_noise(rng), rng), mask
        )
        action, intact = (
            out.action[0],
            np.array_equal(given[0, -len(last) :], state[0, -len(last) :]),
        )
        assert all(np.isfinite(each).all() for each in out)
        assert (np.float32(low) <= action).all() and (action <= np.float32(high)).all()
        assert out.option.item() in range(-out.fault.astype(int).item(), count)
        assert not m.simulation.action.impossible(out.action).any()
        # Servos ease into and out of a fault, which test_postures.py follows.
        easing = m.eases and out.next_state[0, -len(last) - 1] > 0
        if out.fault.item() and not easing and (intact or not np.isnan(on_fault).any()):
            np.testing.assert_allclose(
                action, np.where(np.isnan(on_fault), last, on_fault), atol=slack.max(), rtol=1e-6
            )
        elif intact:
            assert (abs(action - last) <= change + slack).all()
        state, last, faults = out.next_state, action, faults + out.fault.item()
    assert 0 < faults < 0.7 * len(observations)


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize("source", slow_except([*KINDS, *ZOO], *KINDS, GO2))
def test_no_input_state_or_option_breaks_the_contract(source, tmp_path):
    if source in KINDS:
        env, options = KINDS[source]()
    else:
        env = option_zoo.make_env((options := option_zoo.load(source)).config.env.id)
    policy, rng = options.adapt(env, steps=400 * ("v5" in source)), np.random.default_rng(0)
    layout = policy.config.architecture
    seen = policy.evaluate(env, episodes=5, max_episode_steps=30).episodes.observations
    for _ in range(4):
        policy.export_onnx(tmp_path / "c.onnx", **drawn_options(rng, layout.action.choices))
        controller = Controller.open(tmp_path / "c.onnx")
        hold_to_the_contract(controller, seen[:, : layout.observation.size], rng)
    assert onnx.TensorProto.INT16 not in {
        x.data_type for x in onnx.load(tmp_path / "c.onnx").graph.initializer
    }


@pytest.fixture
def ant(tmp_path):
    def export(**settings):
        load_policy(ANT).export_onnx(tmp_path / "c.onnx", **settings)
        return File(tmp_path / "c.onnx"), option_zoo.make_env("option_zoo/AntMaze-v0").reset(
            seed=0
        )[0]

    return export


@pytest.mark.parametrize("value", [np.nan, 1e9, -1e9])
def test_a_ruined_state_is_a_fault_from_which_it_recovers(value, ant):
    file, obs = ant(fault_action="hold")
    for slot in range(file.state.size):
        before = file(obs)["action"]
        file.state[0, slot] = value
        found = file(obs)
        assert (found["fault"], found["option"]) == (1, -1)
        kept = np.arange(-8, 0) != slot - file.state.size
        np.testing.assert_array_equal(found["action"], before * kept)
        assert file(obs)["fault"] == 0


def test_the_rate_limit_applies_from_the_last_output(ant):
    file, obs = ant(noise="all", max_action_change=0.5)
    actions = [
        file(x, noise=[0.9, 0.5, *[z] * 8])["action"]
        for x, z in [(obs, 1e3)] * 3 + [(obs, -1e3), (obs * np.nan, 0), (obs, -1e3)]
    ]
    assert np.array(actions)[:, 0].tolist() == [0.5, 1, 1, 0.5, 0, -0.5]


@pytest.mark.parametrize("value", [0, 1e6])
def test_impossible_values_fault_only_in_the_controller(value, ant):
    file, obs = ant()
    assert (file(np.full(29, value))["fault"], file(obs)["fault"]) == (1, 0)
    assert np.isfinite(load_policy(ANT).predict(np.full(29, value))[0]).all()


def test_a_wrapper_may_have_changed_what_is_possible(tmp_path):
    env = gym.wrappers.TransformObservation(
        option_zoo.make_env("option_zoo/AntMaze-v0"), lambda x: 2 * x, None
    )
    with pytest.warns(option_zoo.OptionZooWarning, match="TransformObservation changes"):
        policy = option_zoo.load(ANT).adapt(env, episodes=0)
    policy.export_onnx(tmp_path / "c.onnx", wrappers_in_controller=True)
    assert File(tmp_path / "c.onnx")(env.reset()[0])["fault"] == 0


@pytest.mark.parametrize("name", slow_except([*ZOO, f"{ANT}@v1"], "taxi-famp-4opt", GO2))
def test_every_checkpoint_is_described_and_opens_on_a_robot_s_computer(name, cli):
    cli("export", name, "--out", "c.onnx")
    read = [each for each in File(Path("c.onnx")).json("fields") if each["read"]]
    assert all(len(x["elements"]) == x["size"] and x["units"] and x["frame"] for x in read)
    for source in (name, "c.onnx"):
        assert f"frame: {read[0]['frame']}" in cli("info", source)
    file, log = open_file("c.onnx"), Path("log.csv")
    cli("evaluate", "c.onnx", "--episodes", 1, "--log", log)
    assert log.read_text().partition("\n")[0] == ",".join(file.metadata.log_columns)
