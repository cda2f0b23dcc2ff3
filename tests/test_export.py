"""Every test here runs the exported file, with onnxruntime alone."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
from gymnasium.wrappers import NormalizeObservation, RescaleAction
from tiny import KINDS, Corridor, File, Repeat, Scripted, left_and_right, make_options, select
from tiny_goals import Point, compass

from option_zoo import OptionZooError, Policy, evaluate_onnx
from option_zoo.export import write


@pytest.fixture
def export(tmp_path):
    def run(policy, **settings):
        policy.export_onnx(tmp_path / "controller.onnx", **settings)
        return File(tmp_path / "controller.onnx")

    return run


def unadapted(env, options):
    return options.adapt(env, episodes=0)


def arm(**model):
    """Three actuators in ±1, and fields of which the last is unread."""
    env = Scripted(gym.spaces.Box(-1, 1, (5,)), gym.spaces.Box(-1, 1, (3,)))
    fields = {"p": {"stop": 2}, "q": {"start": 2, "stop": 3}, "spare": {"start": 3, "stop": 5}}
    networks = {
        "sub_policy": select("p", "q"),
        "termination": select("q"),
        "high_level": select("p"),
    }
    policy = unadapted(env, make_options(env, count=3, fields=fields, **networks | model))
    policy.config = policy.config.replace(robot=policy.config.robot.replace(actuators=tuple("abc")))
    return policy


def inputs(steps, size):
    return np.random.default_rng(0).uniform(-1, 1, (steps, size)).astype(np.float32)


@pytest.mark.parametrize("kind", KINDS)
def test_file_equals_predict_across_a_reset(kind, export):
    env, options = KINDS[kind]()
    policy, options_seen = unadapted(env, options), set()
    file = export(policy)
    env.observation_space.seed(0)
    for t in range(80):
        if t % 40 == 0:
            state = None
            file.reset()
        obs = env.observation_space.sample()
        action, state = policy.predict(obs, state, deterministic=True)
        found = file(gym.spaces.flatten(env.observation_space, obs))
        np.testing.assert_allclose(found["action"], np.ravel(action), atol=1e-4)
        assert (found["option"], found["fault"]) == (state[0, 0] - 1, 0)
        assert found["decided"] or t % 40
        options_seen.add(found["option"].item())
    assert len(options_seen) > 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise", ["options", "all"])
def test_every_kind_exports_with_the_optional_inputs(kind, noise, export):
    env, options = KINDS[kind]()
    file = export(unadapted(env, options), noise=noise, option_mask=True, fault_action="hold")
    assert list(file.shapes) == ["obs", "state", "option_mask", "noise"]
    assert file.shapes["noise"][1] == file.json("uniform_noise") + file.json("normal_noise")


def test_the_contract(export, tmp_path):
    policy = left_and_right().adapt(Corridor())
    file = export(policy, metadata={"kp": np.float32([20, 30]), "units": "rad", "policy_id": 1})
    outputs = [(x.name, x.shape, x.type) for x in file.session.get_outputs()]
    shapes = {"action": 1, "next_state": 2, "option": 1, "decided": 1, "fault": 1}
    assert outputs == [(name, [1, size], "tensor(float)") for name, size in shapes.items()]
    assert file.shapes == {"obs": [1, 2], "state": [1, 2]}
    assert [(f["name"], f["offset"], f["size"]) for f in file.json("fields")] == [
        ("position", 0, 1),
        ("move", 1, 1),
    ]
    assert [(a["name"], a["low"], a["high"]) for a in file.json("actuators")] == [
        ("action_0", -1, 1)
    ]
    assert file.json("user") == {"kp": [20, 30], "units": "rad", "policy_id": 1}
    assert (file.json("control_period"), file.json("checkpoint_version")) == (0.1, 1)
    assert file.metadata["checkpoint"] == "tiny"
    assert file.metadata["checkpoint_sha256"] == left_and_right().config.weights_sha256
    model = onnx.load(file.path)
    assert (model.ir_version, [(x.domain, x.version) for x in model.opset_import]) == (
        8,
        [("", 17)],
    )
    assert list(tmp_path.iterdir()) == [file.path]
    assert b"/" + tmp_path.parts[1].encode() not in file.path.read_bytes()


def test_a_narrow_normaliser_far_from_zero(export):
    policy = arm(sub_policy=select("p", "q", normalize=True))
    policy.model.sub_policy.mean.fill_(100)
    policy.model.sub_policy.std.fill_(0.1)
    file, state = export(policy), None
    for obs in 100 + 0.1 * inputs(20, 5):
        action, state = policy.predict(obs, state, deterministic=True)
        assert abs(action).max() < 0.999
        np.testing.assert_allclose(file(obs)["action"], action, atol=1e-5)


def test_a_saturated_head_gives_exactly_the_limits(export):
    env = Scripted(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Box(0.1, 0.7, (2,)))
    options = make_options(env)
    options.model.sub_policy.bias_0[:] = options.model.sub_policy.bias_0.new_tensor([-1e6, 1e6])
    action = export(unadapted(env, options))([0, 0])["action"]
    assert env.action_space.contains(action)
    assert action.tolist() == pytest.approx([0.1, 0.7], abs=1e-7)


def test_the_controllers_own_orders_and_units(export):
    plain = export(arm())
    wired = export(
        arm(),
        actuators=["c", "a", "b"],
        fields=["q", "p"],
        action_scale=[2, -1, 0.5],
        action_offset={"a": 10},
    )
    for obs in inputs(30, 5):
        a, b, c = plain(obs)["action"]
        np.testing.assert_allclose(
            wired(obs[[2, 0, 1]])["action"], [2 * c, 10 - a, b / 2], atol=1e-5
        )
    limits = [(each["name"], each["low"], each["high"]) for each in wired.json("actuators")]
    assert limits == [("c", -2, 2), ("a", 9, 11), ("b", -0.5, 0.5)]
    assert [(f["name"], f["offset"]) for f in wired.json("fields")] == [("q", 0), ("p", 1)]
    assert export(arm(), drop_unread=True).shapes["obs"] == [1, 3]


def test_the_rate_limit_starts_from_the_neutral_action(export):
    policy = unadapted(Corridor(), left_and_right())  # Its first option always gives tanh(−2).
    file = export(policy, action_offset=5, max_action_change=0.3)
    for _ in range(2):
        actions = [file([0, 0])["action"].item() for _ in range(5)]
        assert actions == pytest.approx([4.7, 4.4, 4.1, *[5 + np.tanh(-2)] * 2])
        file.reset()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [0, 2, 4])
@pytest.mark.parametrize("fault_action", [None, [0.1, 0.2, 0.3], "hold"])
def test_a_fault_gives_the_fault_action_and_keeps_the_state(fault_action, column, bad, export):
    clean, faulty = (export(arm(), fault_action=fault_action) for _ in range(2))
    for t, obs in enumerate(inputs(12, 5)):
        before = faulty(obs)
        assert json.dumps(before, default=np.ndarray.tolist) == json.dumps(
            clean(obs), default=np.ndarray.tolist
        )
        if t % 4 == 0:
            found = faulty(np.where(np.arange(5) == column, bad, obs))
            expected = before["action"] if fault_action == "hold" else fault_action or [0, 0, 0]
            np.testing.assert_allclose(found["action"], expected)
            assert (found["fault"], found["decided"], found["option"]) == (1, 0, before["option"])


def test_overflow_and_a_ruined_state_are_faults_too(export):
    policy = arm()
    policy.model.sub_policy.weight_0.fill_(2)
    file = export(policy)
    found = file([3e38, 3e38, 0, 0, 0])
    assert (found["fault"], found["option"], found["action"].tolist()) == (1, -1, [0, 0, 0])
    file.state[:] = np.nan
    assert file(np.zeros(5))["fault"] == 1


@pytest.mark.parametrize("draw", [None, 0.0, 0.5, 1.0])
@pytest.mark.parametrize("blend", [False, True])
def test_the_mask_forbids_and_forces(draw, blend, export):
    policy = arm(blend=blend)
    policy.model.termination.bias_0.fill_(-30)
    file = export(policy, option_mask=True, noise=draw is not None and "options")
    noise = {} if draw is None else {"noise": [0.5, draw]}
    for option in (1, 2, 0, 1):
        steps = [file(obs, option_mask=np.eye(3)[option], **noise) for obs in inputs(3, 5)]
        assert [(s["option"], s["decided"]) for s in steps] == [
            (option, 1),
            (option, 0),
            (option, 0),
        ]
    assert file(np.zeros(5), option_mask=[1, 0, 1], **noise)["option"] != 1
    assert file(np.zeros(5), option_mask=[0, 0, 0], **noise)["fault"] == 1


def test_noise_samples_as_the_policy_would(export):
    policy, rng = unadapted(Corridor(), left_and_right()), np.random.default_rng(0)
    policy.model.high_level.weight_0[..., 1] = np.log(3)
    file = export(policy, noise=True)
    steps = [file([0, 0], noise=[*rng.random(2), rng.normal()]) for _ in range(3000)]
    assert np.mean([s["decided"] for s in steps]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([s["option"] for s in steps]) == pytest.approx(0.75, abs=0.04)
    action = file([0, 0], noise=[0, 0.9, -2])["action"]
    assert action == pytest.approx(np.tanh(2) - 2 * np.exp(-2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"actuators": ["a", "b", "d"]}, "Unknown name 'd' in actuators"),
        ({"actuators": ["a", "b", "b"]}, "'b' is repeated"),
        ({"actuators": ["a", "b"]}, "leaves out c"),
        ({"fields": ["p", "spare"]}, "leaves out q, which the policy reads"),
        ({"action_scale": [1, 2]}, "3 of them"),
        ({"action_scale": 0}, "must not be 0"),
        ({"action_offset": np.nan}, "finite"),
        ({"action_offset": {"z": 1}}, "Unknown name 'z'"),
        ({"max_action_change": -1}, "above 0"),
        ({"fault_action": 2}, "outside -1 to 1"),
        ({"fault_action": "stop"}, "finite number"),
        ({"noise": "some"}, "'options' or 'all'"),
        ({"metadata": {"gain": object()}}, "JSON"),
    ],
)
def test_bad_settings_leave_an_earlier_file_untouched(settings, message, export):
    path = export(arm()).path
    before = path.read_bytes()
    with pytest.raises(OptionZooError, match=message):
        export(arm(), **settings)
    assert path.read_bytes() == before


def test_discrete_actions_refuse_continuous_settings(export):
    policy = unadapted(*KINDS["tabular"]())
    with pytest.raises(OptionZooError, match="action_scale does not apply"):
        export(policy, action_scale=2)
    with pytest.raises(OptionZooError, match="not one of Discrete.3, start=5"):
        export(policy, fault_action=0)
    assert export(policy)(np.full(6, np.nan))["action"] == 5


@pytest.mark.parametrize("tensor", ["sub_policy", "termination", "high_level"])
def test_the_check_catches_a_wrong_graph(tensor, export, monkeypatch, tmp_path):
    path, wrong, build = export(arm()).path, arm().hierarchy, write.build
    before = path.read_bytes()
    wrong.tensors[f"{tensor}.weight_0"][-1] *= -1
    monkeypatch.setattr(write, "build", lambda model, metadata: build(wrong, metadata))
    with pytest.raises(OptionZooError, match="failed its check"):
        export(arm())
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
def test_wrappers_need_the_users_word(export):
    rescaled = left_and_right().adapt(RescaleAction(Corridor(), np.float32(0), np.float32(4)))
    with pytest.raises(OptionZooError, match=r"RescaleAction.*wrappers_in_controller"):
        export(rescaled)
    assert export(rescaled, wrappers_in_controller=True).json("wrappers") == ["RescaleAction"]

    env = NormalizeObservation(Corridor())
    with pytest.raises(OptionZooError, match="still updating"):
        export(left_and_right().adapt(env), wrappers_in_controller=True)
    env.update_running_mean = False
    export(left_and_right().adapt(env), wrappers_in_controller=True)

    repeated = left_and_right().adapt(Repeat(Corridor()), control_period=0.4)
    assert export(repeated, wrappers_in_controller=True).json("control_period") == 0.4


def test_scoring_the_file_undoes_its_wiring(export):
    policy = arm()
    env = Scripted(gym.spaces.Box(-1, 1, (5,)), gym.spaces.Box(-1, 1, (3,)))
    expected = policy.evaluate(env, deterministic=True).episodes
    path = export(policy, actuators=list("cab"), fields=["q", "p"], action_scale=[1, -2, 3]).path
    found = evaluate_onnx(path, env).episodes
    np.testing.assert_allclose(found.actions, expected.actions, atol=1e-5)
    assert found.decided.tolist() == expected.decided.tolist()


def test_delay_and_sensor_noise_show_the_margin(export):
    path = export(left_and_right().adapt(Corridor(), episodes=60)).path
    clean, late = (evaluate_onnx(path, Corridor(), action_delay=delay) for delay in (0, 12))
    assert late.episodes.actions[:12].tolist() == [[0]] * 12
    assert late.episodes.actions[12] == clean.episodes.actions[0]
    unread = evaluate_onnx(path, Corridor(), sensor_noise={"move": 9})
    noisy = evaluate_onnx(path, Corridor(), sensor_noise={"position": 9})
    assert unread.mean_return == clean.mean_return > max(noisy.mean_return, late.mean_return) + 0.2


def test_scoring_refuses_what_does_not_fit(export, tmp_path):
    path = export(left_and_right().adapt(Corridor())).path
    with pytest.raises(OptionZooError, match="but the environment observes"):
        evaluate_onnx(path, gym.make("option_zoo/Taxi-v0"))
    with pytest.raises(OptionZooError, match="Did you mean 'move'"):
        evaluate_onnx(path, Corridor(), sensor_noise={"moev": 1})
    with pytest.raises(OptionZooError, match="period is 0.4 s, not 0.1 s"):
        evaluate_onnx(path, Repeat(Corridor()))
    assert len(evaluate_onnx(path, Repeat(Corridor()), control_period=0.4).episodes.rewards) == 50
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    with pytest.raises(OptionZooError, match="not an option-zoo controller"):
        evaluate_onnx(path, Corridor())
    path.write_bytes(b"half a file")
    with pytest.raises(OptionZooError, match="not a usable ONNX file"):
        evaluate_onnx(path, Corridor())


OLDEST = Path(__file__).parent.parent / "build/oldest-onnxruntime"


@pytest.mark.skipif(not OLDEST.exists(), reason="`make test` installs it.")
def test_the_oldest_onnxruntime_runs_every_kind_of_file(tmp_path):
    policies = [Policy(x.config, x.hierarchy) for x in (make()[1] for make in KINDS.values())]
    policies.append(compass(Point()).adapt(Point(), episodes=3, method="graph"))
    paths = [str(tmp_path / f"{i}.onnx") for i in range(len(policies))]
    for policy, path in zip(policies, paths, strict=True):
        policy.export_onnx(path, option_mask=True, noise=True)
    script = """
import sys, numpy, onnxruntime
print(onnxruntime.__version__)
for path in sys.argv[1:]:
    session = onnxruntime.InferenceSession(path)
    inputs = {x.name: numpy.ones(x.shape, "f") for x in session.get_inputs()}
    print(session.run(None, inputs)[0][0, 0])
"""
    command = [sys.executable, "-c", script, *paths]
    version, *old = subprocess.check_output(command, cwd=OLDEST, text=True).split()
    new = subprocess.check_output(command, cwd=tmp_path, text=True).split()[1:]
    assert version.startswith("1.19." if sys.version_info < (3, 13) else "1.24.")
    np.testing.assert_allclose(np.float32(old), np.float32(new), atol=1e-5)


def test_a_log_is_never_overwritten(export, tmp_path):
    path, log = export(unadapted(Corridor(), left_and_right())).path, tmp_path / "robot.csv"
    evaluate_onnx(path, Corridor(), episodes=2, log=log)
    before, env = log.read_bytes(), Corridor()
    with pytest.raises(OptionZooError, match="never overwritten"):
        evaluate_onnx(path, env, episodes=1, log=log)
    assert (log.read_bytes(), env.steps) == (before, 0)


def test_an_observed_action_has_a_column_of_its_own(export):
    unit = gym.spaces.Box(-1, 1, (1,))
    env = Scripted(gym.spaces.Dict(action=unit), unit)
    columns = export(unadapted(env, make_options(env))).json("log_columns")
    assert columns[:3] == ["policy", "obs_action_0", "action_0"]
