"""Outside its options' postures a controller faults, and its targets move gently."""

import numpy as np
import pytest
import torch
from c_harness import largest_difference
from foreign import to_onnx
from gymnasium.spaces import Box, Dict, flatten
from gymnasium.wrappers import FlattenObservation, TransformObservation
from scipy.spatial.transform import Rotation
from tiny import File, Scripted, make_options

from option_zoo import (
    Options,
    OptionZooError,
    Policy,
    Skill,
    from_policies,
    load,
    load_policy,
    make_env,
)
from option_zoo.envs.go2.figures import POSE
from option_zoo.export.c.compiled import find_compiler
from option_zoo.training import train

NAME, GENTLE = "go2-famp-7opt@v1", 0.08 + 1e-6


def tilted(degrees, towards=0.0):
    turn = Rotation.from_euler("zxz", [70, degrees, towards], degrees=True)
    return turn.as_quat(scalar_first=True)


def two_options(env):
    return from_policies({x: load(NAME).option(x) for x in ("stand", "forward")}, env)


@pytest.fixture(scope="module")
def go2():
    return make_env("option_zoo/Go2-v0")


@pytest.fixture(scope="module", params=["released", "imported"])
def file(request, go2, tmp_path_factory):
    options = load(NAME) if request.param == "released" else two_options(go2)
    path = tmp_path_factory.mktemp("go2") / "c.onnx"
    options.adapt(go2, episodes=0).export_onnx(path, option_mask=True)
    return File(path)


def step(file, obs):
    """Forward."""
    flat = np.concatenate([obs[x["name"]] for x in file.json("fields")])
    return file(flat, option_mask=np.arange(file.shapes["option_mask"][1]) == 1)


def test_it_faults_past_its_tilt_whichever_way_and_whatever_the_quaternions_sign(file, go2):
    obs = go2.reset(seed=0)[0]
    for degrees, fault in ((0, 0), (64, 0), (68, 1), (90, 1), (180, 1)):
        for towards, scale in ((0, 1), (90, -1), (200, 0.7)):
            quaternion = scale * tilted(degrees, towards)
            assert step(file, obs | {"orientation": quaternion})["fault"] == fault


def test_targets_do_not_jump_into_the_fault_or_out_of_it(file, go2):
    file.reset()
    obs = go2.reset(seed=0)[0]
    for _ in range(30):
        obs = go2.step(last := step(file, obs)["action"])[0]
    assert abs(last - POSE).max() > 3 * GENTLE
    upside_down = obs | {"orientation": tilted(180)}
    glitch = upside_down | {"gyro": np.full(3, np.nan)}
    steps = [step(file, x) for x in [upside_down, glitch] * 10]
    assert all(x["fault"] for x in steps)
    np.testing.assert_allclose(steps[-1]["action"], POSE, atol=1e-6)
    folded = obs | {"joint_angles": np.tile([0.5, 2.5, -2.6], 4)}
    steps += [step(file, folded) for _ in range(30)]
    assert not any(x["fault"] for x in steps[20:])
    changes = abs(np.diff([last, *(x["action"] for x in steps)], axis=0)).max(1)
    assert changes[:20].max() <= GENTLE
    assert changes[20:25].max() <= 1.25 * GENTLE < changes[25:].max()


@pytest.mark.parametrize(("length", "slowed"), [(1, False), (30, True)])
def test_nor_do_they_on_a_sensors_fault(length, slowed, file, go2):
    file.reset()
    obs = go2.reset(seed=0)[0]
    for _ in range(30):
        obs = go2.step(last := step(file, obs)["action"])[0]
    actions = [step(file, obs | {"gyro": [1000, 0, 0]})["action"] for _ in range(length)]
    assert abs(np.diff([last, *actions], axis=0)).max() <= GENTLE
    assert np.allclose(actions[-1], POSE, atol=1e-6) == slowed
    folded = obs | {"joint_angles": np.tile([0.5, 2.5, -2.6], 4)}
    assert (abs(step(file, folded)["action"] - actions[-1]).max() < 1.1 * GENTLE) == slowed


def test_servos_with_no_postures_ease_too(tmp_path):
    servos()[1].export_onnx(tmp_path / "c.onnx", fault_action=3)
    file = File(tmp_path / "c.onnx")
    actions = [file(np.full(6, np.nan))["action"][0] for _ in range(40)]
    assert actions == pytest.approx(np.minimum(0.5 + 0.08 * np.arange(1, 41), 3), abs=1e-5)


def test_options_imported_for_a_nameless_robot_keep_their_motors_and_period(go2):
    robot = two_options(Scripted(go2.observation_space, go2.action_space)).config.robot
    for name in ("actuators", "kp", "kd", "control_period"):
        assert getattr(robot, name) == getattr(load(NAME).config.robot, name)


@pytest.mark.parametrize("layout", ["x y z w", "flat"])
def test_a_posture_follows_the_quaternion_through_wrappers(layout, go2, tmp_path):
    if layout == "flat":
        env = FlattenObservation(go2)
    else:
        env = TransformObservation(
            go2, lambda x: x | {"orientation": np.roll(x["orientation"], -1)}, None
        )
    policy = from_policies({"mine": torch.nn.Linear(36, 12)}, env).adapt(env, episodes=0)
    policy.export_onnx(tmp_path / "c.onnx", wrappers_in_controller=True)
    for quaternion, fault in (([0, 0, 0, 1], 0), ([0, 1, 0, 0], 1), ([0, 0, 1, 0], 1)):
        obs = env.observation(go2.reset(seed=0)[0] | {"orientation": np.float32(quaternion)})
        assert File(tmp_path / "c.onnx")(flatten(env.observation_space, obs))["fault"] == fault


def test_a_description_states_postures_and_training_keeps_them(cli, tmp_path):
    to_onnx(torch.nn.Linear(36, 12), torch.zeros(1, 36), tmp_path / "net.onnx")
    (tmp_path / "skills.toml").write_text(
        'env = "option_zoo/Go2-v0"\npostures.down.tilt = [1, 3.14]\nskills.get_up = "net.onnx"'
    )
    cli("import", "skills.toml", "--out", "skills")
    (tmp_path / "r.toml").write_text(
        'name = "mine"\ntasks.env = "option_zoo/Go2-v0"\n'
        'phases = [{ kind = "sharpen", factor = 2 }]'
    )

    def trained(out, **overrides):
        run = {"init": "./skills", "overrides": overrides, "progress": False}
        layout = train("r.toml", out, **run).config.architecture
        return {k: x.tilt for k, x in layout.postures.items()}

    assert trained("a") == {"down": (1, 3.14)}
    assert trained("b", postures={"up": {"tilt": [0, 1]}}) == {"up": (0, 1)}
    with pytest.raises(OptionZooError, match="postures.up does not fit.*quaternion"):
        trained("c", postures={"up": {"tilt": [0, 1], "orientation": "gyro"}})
    config = load("./skills").config
    reversed_ = config.robot.replace(actuators=config.robot.actuators[::-1])
    Options(config.replace(robot=reversed_), load("./skills").hierarchy).save("skills")
    with pytest.raises(OptionZooError, match="drives its motors in the order"):
        trained("d")


def test_imported_options_keep_the_rest_pose_and_the_ranges(file, go2):
    assert [x["on_fault"] for x in file.json("actuators")] == pytest.approx(POSE)
    assert step(file, go2.reset(seed=0)[0] | {"gyro": [1000, 0, 0]})["fault"] == 1


@pytest.mark.parametrize("name", ["antmaze-famp-3opt", "antmaze-v5-famp-4opt"])
def test_an_ant_on_its_back_gets_no_torque(name, tmp_path):
    (policy := load_policy(name)).export_onnx(tmp_path / "c.onnx")
    spec = policy.config.architecture.observation
    obs = np.zeros(spec.size)
    for degrees, fault in ((70, 0), (105, 1), (180, 1)):
        obs[spec.columns("orientation")] = tilted(degrees)
        found = File(tmp_path / "c.onnx")(obs)
        assert (found["fault"], found["action"].any()) == (fault, not fault)


def servos(**postures):
    """Two options for a body with two servos, which rest at 0.5."""
    env = Scripted(Dict(angles=Box(-1, 1, (2,)), orientation=Box(-1, 1, (4,))), Box(-1, 3, (2,)))
    options = make_options(env, scale=2)
    robot = options.config.robot.replace(kp=(9, 9), kd=(1, 1), rest=(0.5, 0.5), dt=0.02)
    layout = options.config.architecture.replace(postures=postures)
    config = options.config.replace(robot=robot, architecture=layout)
    return env, Policy(config, options.hierarchy._replace(architecture=layout))


def test_each_option_has_its_own_postures(tmp_path):
    up = {"tilt": (0, 1), "options": ["option_0"]}
    down = {"tilt": (2, np.pi), "options": ["option_1"]}
    env, policy = servos(up=up, down=down)
    policy.export_onnx(tmp_path / "c.onnx", option_mask=True)
    file = File(tmp_path / "c.onnx")
    for degrees, faults in ((10, [0, 1]), (90, [1, 1]), (180, [1, 0])):
        obs = flatten(env.observation_space, {"orientation": tilted(degrees), "angles": [0, 0]})
        assert [file(obs, option_mask=mask)["fault"].item() for mask in np.eye(2)] == faults


@pytest.mark.parametrize(
    ("posture", "message"),
    [
        ({"tilt": (0, 60)}, "in radians"),
        ({"tilt": (0, 1), "orientation": "angles"}, "with a quaternion"),
        ({"tilt": (0, 1), "options": ["fly"]}, "'fly', which is not an option"),
    ],
)
def test_a_bad_posture_is_named(posture, message):
    with pytest.raises(OptionZooError, match=message):
        servos(upright=posture)


@pytest.mark.skipif(not find_compiler(), reason="There is no C compiler.")
def test_the_c_controller_does_the_same(tmp_path):
    quaternions = [tilted(degrees) for degrees in np.tile(np.repeat([5, 170], [35, 5]), 5)]
    rows = np.hstack([np.random.default_rng(0).normal(size=(200, 2)), quaternions])
    policy = servos(upright={"tilt": (0, 1)})[1]
    assert largest_difference(policy, tmp_path, observations=rows.astype(np.float32)) < 1e-5


def test_a_foreign_policy_gets_the_robots_pose_and_postures_unless_told_otherwise(go2, tmp_path):
    skills = {"mine": Skill(torch.nn.Linear(12, 12), inputs=["joint_angles"])}
    obs = go2.reset(seed=0)[0] | {"orientation": tilted(180)}
    for postures, fault in ((None, 1), ({}, 0)):
        policy = from_policies(skills, go2, postures=postures).adapt(go2, episodes=0)
        policy.export_onnx(tmp_path / "c.onnx")
        file = File(tmp_path / "c.onnx")
        assert [x["on_fault"] for x in file.json("actuators")] == pytest.approx(POSE)
        assert file(flatten(go2.observation_space, obs))["fault"] == fault


def test_servos_with_no_known_rest_pose_need_a_fault_action(tmp_path):
    policy = servos()[1]
    policy.config = policy.config.replace(robot=policy.config.robot.replace(rest=()))
    for given in (None, "hold", {"action_0": 0}):
        with pytest.raises(OptionZooError, match="no rest pose is known"):
            policy.export_onnx(tmp_path / "c.onnx", fault_action=given)
    policy.export_onnx(tmp_path / "c.onnx", fault_action=[0, 2], max_action_change=0.1)
    assert [x["neutral"] for x in File(tmp_path / "c.onnx").json("actuators")] == [0, 2]
