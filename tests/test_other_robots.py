"""The same robot, described otherwise: its motors, joints, limits and period."""

import re
from importlib.resources import files

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from marks import slow_except
from tiny import Corridor, File, Scripted, left_and_right, make_options

from option_zoo import (
    OptionZooError,
    OptionZooWarning,
    evaluate_onnx,
    from_policies,
    load,
    load_policy,
    make_env,
)
from option_zoo.envs.go2.model import _own

ANT, GO2 = "antmaze-v5-famp-4opt@v1", "go2-famp-7opt@v1"
XML = (files("gymnasium") / "envs/mujoco/assets/ant.xml").read_text()
MOTORS = re.findall(r" *<motor .*\n", XML)
LEGS = re.findall(r'(?s)      <body name="\w+_leg".*?\n      </body>\n', XML)
JOINTS = [f"{part}_{leg}" for leg in "1234" for part in ("hip", "ankle")]


def rotated(xml, parts, by):
    return xml.replace("".join(parts), "".join(parts[by:] + parts[:by]))


ANTS = {
    "motors": rotated(XML, MOTORS, 2),
    "legs": rotated(XML, LEGS, 1),
    "both": rotated(rotated(XML, MOTORS, 3), LEGS, 1),
    "named motors": re.sub(r'joint="(\w+)" gear', r'name="m\1" \g<0>', rotated(XML, MOTORS, 2)),
    "prefixed": re.sub(r'"(hip|ankle)_(\d)"', r'"ant/\1_\2_joint"', rotated(XML, MOTORS, 2)),
    "mislabelled": re.sub(
        r'joint="(\w+)(\d)" gear', lambda m: f'name="{m[1]}{5 - int(m[2])}" {m[0]}', XML
    ),
    "wider": XML.replace('"-1.0 1.0"', '"-3 3"'),
    "in newton metres": XML.replace('"-1.0 1.0"', '"-150 150"').replace('gear="150"', 'gear="1"'),
}


@pytest.fixture
def ant(tmp_path):
    def make(xml=XML, **settings):
        (tmp_path / "ant.xml").write_text(xml)
        settings = {"reset_noise_scale": 0, "max_episode_steps": 4} | settings
        return gym.make("Ant-v5", xml_file=str(tmp_path / "ant.xml"), **settings)

    return make


def pose(env):
    joints = map(env.unwrapped.data.joint, range(1, 9))
    angles = {re.search(r"[a-z]+_\d", each.name)[0]: each.qpos.item() for each in joints}
    return [angles[name] for name in JOINTS]


def one_option(env):
    """As a policy, since Ant-v5 has no goal for the checkpoint's own to read."""
    return load(ANT).adapt(env, episodes=0, fields=["height"], bounds=(0, 1))


@pytest.mark.parametrize("name", slow_except(ANTS, "motors", "both", "wider"))
def test_every_way_of_acting_moves_each_joint_as_on_the_usual_model(name, ant, tmp_path):
    usual, other = ant(), ant(ANTS[name])
    assert ANTS[name] != XML
    first = one_option(usual)
    first.evaluate(usual, episodes=1, deterministic=True)
    expected = pytest.approx(pose(usual), abs=1e-3)
    one_option(other).save(tmp_path / "policy")
    second = load_policy(tmp_path / "policy")

    for policy in (first, second):
        policy.export_onnx(tmp_path / "c.onnx")
        for env in (usual, other):
            policy.evaluate(env, episodes=1, deterministic=True)
            assert pose(env) == expected
            evaluate_onnx(tmp_path / "c.onnx", env, episodes=1)
            assert pose(env) == expected
    obs, state = other.reset(seed=0)[0], None
    for _ in range(4):
        action, state = second.predict(obs, state, deterministic=True)
        obs = other.step(action)[0]
    assert pose(other) == expected
    imported = from_policies({"south": load(ANT).option("south")}, other)
    for options in (load(ANT), imported):
        env = options.as_env(other, deterministic=True)
        env.reset(seed=0)
        while not any(env.step(0)[2:4]):
            pass
        assert pose(other) == expected


def test_a_file_and_its_log_name_each_motor_truly(ant, tmp_path):
    logs = []
    for i, env in enumerate((ant(), ant(ANTS["motors"]))):
        one_option(env).export_onnx(tmp_path / "c.onnx")
        evaluate_onnx(tmp_path / "c.onnx", env, episodes=1, log=tmp_path / f"{i}.csv")
        logs.append(np.genfromtxt(tmp_path / f"{i}.csv", delimiter=",", names=True))
    assert [x["name"] for x in File(tmp_path / "c.onnx").json("actuators")] == JOINTS
    for name in JOINTS:
        np.testing.assert_allclose(*(log[f"action_{name}"] for log in logs), atol=1e-4)


def test_likelihoods_follow_the_wiring(ant):
    xml = rotated(
        ANTS["in newton metres"], re.findall(r" *<motor .*\n", ANTS["in newton metres"]), 2
    )
    obs = torch.tensor(ant().reset(seed=0)[0][None], dtype=torch.float32)
    usual, other = (one_option(ant(x)).model.action_distribution(obs) for x in (XML, xml))
    torch.testing.assert_close(other.mean, 150 * usual.mean.roll(-2, -1))
    torch.testing.assert_close(other.stddev, 150 * usual.stddev.roll(-2, -1))


def test_other_names_are_refused_until_the_environment_states_ours(ant):
    env = ant(XML.replace("hip_", "shoulder_"))
    with pytest.raises(OptionZooError, match="its motors are .*env.actuator_names"):
        load(ANT).as_env(env)
    env.actuator_names = load(ANT).config.robot.actuators
    with pytest.raises(OptionZooError, match="its joints are .*env.joint_names"):
        load(ANT).as_env(env)
    env.joint_names = JOINTS
    load(ANT).as_env(env)
    env.actuator_names = JOINTS[:3]
    with pytest.raises(OptionZooError, match="8 different names"):
        load(ANT).as_env(env)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (MOTORS[0], "", r"found Box\(-1, 1, \(7,\)"),
        (MOTORS[0], MOTORS[2], r"its motors are \['hip_1', 'ankle_4', 'hip_1'"),
        ("<motor ", "<position ", "its actions are position targets"),
    ],
    ids=["missing", "doubled", "servos"],
)
def test_other_motors_are_refused(old, new, message, ant):
    with pytest.raises(OptionZooError, match=message):
        load(ANT).as_env(ant(XML.replace(old, new)))


@pytest.mark.parametrize(("gear", "gain"), [(450, 3), (-150, -1)])
def test_much_stronger_or_reversed_motors_are_refused_until_they_are_asked_for(gear, gain, ant):
    policy, env = one_option(ant()), ant(XML.replace('gear="150"', f'gear="{gear}"', 1))
    with pytest.raises(OptionZooError, match=f"hip_4 would give {gain} times the torque"):
        policy.evaluate(env)
    policy.adapt(env, episodes=0, action_limits="clip").evaluate(env, episodes=1)


def test_weaker_motors_warn_with_both_values(ant):
    with pytest.warns(OptionZooWarning, match=r"gears are \[75.*not \[150"):
        load(ANT).as_env(ant(XML.replace('gear="150"', 'gear="75"', 1)))


def test_the_members_of_a_vector_environment_must_be_alike(ant):
    for other, name in ((ant(frame_skip=10), "control periods"), (ant(ANTS["motors"]), "motors")):
        env = gym.vector.SyncVectorEnv([ant, lambda other=other: other])
        with pytest.raises(OptionZooError, match=f"differ in their {name}"):
            load(ANT).adapt(env, episodes=0)


def test_joints_in_another_order_are_refused_where_no_field_names_them(ant):
    options = make_options(ant())
    with pytest.raises(OptionZooError, match="lists the joint 'hip_1' in another place"):
        options.as_env(ant(ANTS["legs"]))


def test_another_period_is_refused_until_it_is_asked_for(ant, cli):
    slow = ant(frame_skip=10)
    with pytest.raises(OptionZooError, match="period is 0.1 s, not 0.05 s.*control_period=0.1"):
        load(ANT).as_env(slow)
    with pytest.raises(OptionZooError, match="period is 0.1 s, not 0.2 s"):
        load(ANT).as_env(slow, control_period=0.2)
    with pytest.raises(OptionZooError, match="number of seconds"):
        load(ANT).as_env(slow, control_period=True)
    load(ANT).as_env(slow, control_period=0.1)
    one_option(ant()).save("policy")
    command = [
        "evaluate",
        "./policy",
        "--env",
        "Ant-v5",
        "--env-arg",
        "frame_skip=10",
        "--max-episode-steps",
        "2",
    ]
    assert "--control-period" in cli(*command, status=1)
    assert "mean return" in cli(*command, "--control-period", 0.1)


def test_another_mass_warns_with_both_values(ant):
    with pytest.warns(OptionZooWarning, match=r"mass is 1\.8\d* kg, not 0\.91"):
        load(ANT).as_env(ant(XML.replace('density="5.0"', 'density="10"')))


@pytest.mark.parametrize(
    ("low", "high", "choice", "action"),
    [
        (-3, 3, None, np.tanh(-2)),
        (-3, 3, "rescale", 3 * np.tanh(-2)),
        (-0.5, 0.5, "clip", -0.5),
        (0, 10, "rescale", 5 + 5 * np.tanh(-2)),
        (-100, 100, "clip", np.tanh(-2)),
    ],
)
def test_other_limits(low, high, choice, action):
    env = Scripted(Corridor().observation_space, Box(low, high, (1,)))
    if choice and high != 3:
        with pytest.raises(OptionZooError, match=f"limits are {low} to {high}, not -1 to 1.*clip"):
            left_and_right().adapt(env, episodes=0)
    policy = left_and_right().adapt(env, episodes=0, action_limits=choice)
    policy.evaluate(env, episodes=1, deterministic=True)  # The policy keeps the choice.
    assert env.actions[0] == pytest.approx(action, abs=1e-5)


def test_limits_that_cannot_be_met_and_an_unknown_choice():
    env = Scripted(Corridor().observation_space, Box(2, 3, (1,)))
    for choice, message in (("clip", "leave out all"), ("map", "'clip' or 'rescale'")):
        with pytest.raises(OptionZooError, match=message):
            left_and_right().adapt(env, action_limits=choice)


@pytest.mark.parametrize("foot", ["{}", "{}_foot", "{}_foot_collision"])
def test_a_go2_with_other_ranges_and_feet_gets_the_same_targets_in_silence(foot, tmp_path):
    spec = _own("exact", False)
    for leg in ("FR", "FL", "RR", "RL"):
        spec.joint(f"{leg}_thigh_joint").range = -1.4, 2.5
        spec.geom(leg).name = foot.format(leg)
    (tmp_path / "go2.xml").write_text(spec.to_xml())
    env = make_env("option_zoo/Go2-v0", xml_file=tmp_path / "go2.xml")
    obs = env.reset(seed=0)[0]
    policies = load_policy(GO2), load(GO2).adapt(env, episodes=0)
    np.testing.assert_array_equal(*(x.predict(obs, deterministic=True)[0] for x in policies))


def test_a_robot_whose_joints_and_motors_are_in_two_orders_must_say_which_it_observes():
    class Mine(gym.Env):
        def __init__(self, real):
            self.observation_space, self.action_space = real.observation_space, real.action_space
            self.model = real.model
            trunk = self.model.actuator_trnid
            trunk[:6] = trunk[[3, 4, 5, 0, 1, 2]]
            self.actuator_names = [self.model.joint(i).name for i in trunk[:, 0]]

    env = Mine(make_env("option_zoo/Go2-v0").unwrapped)
    with pytest.raises(OptionZooError, match="Set env.joint_names"):
        load(GO2).as_env(env)
    env.joint_names = env.actuator_names
    fields = load(GO2).adapt(env, episodes=0).config.architecture.observation.fields
    assert fields["joint_angles"].order[:6] == (3, 4, 5, 0, 1, 2)


def test_starts_far_from_all_that_was_trained_on_are_pointed_out(ant):
    policy, env = one_option(ant()), ant()
    env.unwrapped.init_qvel[6:] = 200
    with pytest.warns(OptionZooWarning, match="start with joint_velocities far from"):
        policy.evaluate(env, episodes=1, max_episode_steps=1)
