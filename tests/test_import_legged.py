"""What legged policies read, as typed or as their files say it, against loops written by hand."""

import runpy
from collections import deque
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from foreign import Remembering, graph_file, stand_in_g1
from gymnasium.spaces import Box, Dict
from scipy.spatial.transform import Rotation
from tiny import File, Scripted

from option_zoo import (
    COMMAND,
    GRAVITY,
    LAST_OUTPUT,
    Clock,
    Input,
    OptionZooError,
    Skill,
    evaluate_onnx,
    from_policies,
    load,
)
from option_zoo.export.c.compiled import find_compiler
from option_zoo.rollout.robots import describe_robot
from option_zoo.runtime.actor import Actor, given
from option_zoo.runtime.ops import NUMPY

MOTORS, JOINTS, ORDER = ["a", "b", "c"], ["b", "c", "a"], [1, 2, 0]
POSE, SCALE = np.array([0.1, -0.2, 0.3]), np.array([0.25, 0.5, -0.4])


def robot(names=MOTORS, observed=None, **more):
    sizes = {"gyro": 3, "orientation": 4, "joint_angles": 3, "joint_velocities": 3} | more
    env = Scripted(
        Dict({k: Box(-2, 2, (n,)) for k, n in sizes.items()}), Box(-50, 50, (3,)), length=9
    )
    env.dt, env.actuator_names, env.joint_names = 0.02, names, observed
    return env


def observations(env, count=12):
    env.observation_space.seed(0)
    return [env.observation_space.sample() for _ in range(count)]


def down(obs):
    return Rotation.from_quat(obs["orientation"], scalar_first=True).inv().apply([0, 0, -1])


def network(path, width, **metadata):
    """Its file, and the same as a function."""
    weight = np.float32(np.random.default_rng(0).normal(0, width**-0.5, (width, 3)))
    model = onnx.load(graph_file(path, [("MatMul", "x w", "y")], {"w": weight}, {"x": [1, width]}))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path, lambda x: x @ weight


def actions_of(options, env, rows):
    policy, state, actions = options.adapt(env, episodes=0, progress=False), None, []
    for obs in rows:
        action, state = policy.predict(obs, state, deterministic=True)
        actions.append(action)
    return np.array(actions)


def by_hand(net, terms, rows, frames=None, order="term", start="first", clip=np.inf):
    """`terms(obs, step, last output)` lists a frame's terms. Returns the motors' targets."""
    last, stacks, targets = np.zeros(3), None, np.zeros((len(rows), 3))
    for step, obs in enumerate(rows):
        now = list(map(np.array, terms(obs, step, last)))
        lengths = np.broadcast_to(frames or 1, len(now)).tolist()
        stacks = stacks or [
            deque([x * (start == "first")] * n, n) for x, n in zip(now, lengths, strict=True)
        ]
        for stack, values in zip(stacks, now, strict=True):
            stack.append(values)
        groups = stacks if order == "term" else zip(*stacks, strict=True)
        last = net(np.concatenate([values for group in groups for values in group]))
        targets[step, ORDER] = np.clip(POSE + SCALE * last, -clip, clip)
    return targets


def usual_terms(obs, step, last):
    angles, speeds = obs["joint_angles"][ORDER], obs["joint_velocities"][ORDER]
    return [obs["gyro"] * 0.25, down(obs), (0.5, 0, -0.1), angles - POSE, speeds * 0.05, last]


def typed(source, **more):
    inputs = [Input("gyro", scale=0.25), GRAVITY, COMMAND, Input("joint_angles", offset=POSE)]
    inputs += [Input("joint_velocities", 0.05), LAST_OUTPUT, Clock(0.13)]
    settings = {"command": (0.5, 0, -0.1), "action_scale": SCALE, "action_offset": POSE}
    return Skill(source, inputs=inputs, joints=JOINTS, **settings | more)


def with_clock(obs, step, last):
    phase = 2 * np.pi * step * 0.02 / 0.13
    return [*usual_terms(obs, step, last), (np.sin(phase), np.cos(phase))]


@pytest.mark.parametrize("order", ["term", "frame"])
@pytest.mark.parametrize("start", ["first", "zeros"])
def test_typed_inputs_and_both_layouts_of_history(order, start, tmp_path):
    path, net = network(tmp_path / "p.onnx", 60)
    skill = typed(path, history=3, history_order=order, history_start=start)
    from_policies({"walk": skill}, env := robot()).save(tmp_path / "o")
    wanted = by_hand(net, with_clock, rows := observations(env), 3, order, start)
    np.testing.assert_allclose(actions_of(load(tmp_path / "o"), env, rows), wanted, atol=1e-5)


def test_joints_are_found_wherever_the_environment_lists_them(tmp_path):
    path, net = network(tmp_path / "p.onnx", 20)
    wanted = by_hand(net, with_clock, rows := observations(robot()))
    other = robot(["go/c_joint", "go/b_joint", "go/a_joint"], observed=["b", "a", "c"])
    moved = [{k: v[[1, 0, 2]] if "joint" in k else v for k, v in x.items()} for x in rows]
    for imported_for in (robot(), other):
        options = from_policies({"walk": typed(path)}, imported_for)
        np.testing.assert_allclose(actions_of(options, other, moved), wanted[:, ::-1], atol=1e-5)
    with pytest.raises(OptionZooError, match="no actuator drives its joint 'c'"):
        from_policies({"walk": typed(path)}, robot(["a", "b", "d"]))


def test_actuators_that_a_policy_does_not_drive_stay_at_rest(tmp_path):
    path, net = network(tmp_path / "p.onnx", 20)
    env = robot(["a", "arm", "b", "c"], joint_angles=4, joint_velocities=4)
    env.action_space = Box(-50, 50, (4,))
    with pytest.raises(OptionZooError, match="drives 3 of the 4 .*rest_action"):
        from_policies({"walk": typed(path)}, env)
    env.rest_action, rows = [0, 0.7, 0, 0], observations(env)
    legs = [{k: v[[0, 2, 3]] if "joint" in k else v for k, v in x.items()} for x in rows]
    wanted = np.insert(by_hand(net, with_clock, legs), 1, 0.7, axis=1)
    found = actions_of(from_policies({"walk": typed(path)}, env), env, rows)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def deployment(path, change=lambda file: None):
    scales = {"base_ang_vel": 0.25, "projected_gravity": 1, "velocity_commands": 1}
    scales |= {"joint_pos_rel": 1, "joint_vel_rel": 0.05, "last_action": 1}
    pose = POSE.tolist()  # Written twice, so as an alias.
    ranges = {
        "lin_vel_x": [-0.5, 1],
        "lin_vel_y": [-0.3, 0.3],
        "ang_vel_z": [-0.2, 0.2],
        "heading": None,
    }
    action = {"clip": None, "scale": SCALE.tolist(), "offset": pose, "joint_ids": slice(None)}
    file = {
        "joint_ids_map": ORDER,
        "step_dt": 0.02,
        "stiffness": [10, 20, 30],
        "damping": [1, 2, 3],
        "default_joint_pos": pose,
        "commands": {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": action},
        "observations": {
            name: {"params": {}, "clip": None, "scale": [scale] * 3, "history_length": 2}
            for name, scale in scales.items()
        },
    }
    change(file)
    path.write_text(yaml.dump(file, sort_keys=False))
    return path


def described(tmp_path, change=lambda file: None, width=36, env=None, **settings):
    path, net = network(tmp_path / "p.onnx", width)
    description = deployment(tmp_path / "deploy.yaml", change)
    skill = Skill(path, description=description, command=(0.5, 0, -0.1))
    return from_policies({"walk": skill}, env or robot(), **settings), net


@pytest.mark.parametrize(
    "motors",
    [{}, {"joint_ids_map": [1, 3, 0], "stiffness": [10, 20, 0, 30], "damping": [1, 2, 0, 3]}],
)
def test_unitree_s_description(motors, tmp_path, capsys):
    options, net = described(tmp_path, lambda file: file.update(motors))
    wanted = by_hand(net, usual_terms, rows := observations(robot()), 2)
    np.testing.assert_allclose(actions_of(options, robot(), rows), wanted, atol=1e-5)
    assert (options.config.robot.kp, options.config.robot.kd) == ((10, 20, 30), (1, 2, 3))
    assert "18:24  (joint_angles − (0.1, -0.2, 0.3)), 2 frames" in capsys.readouterr().err


def test_a_description_s_clips_and_lengths_of_history(tmp_path):
    def change(file):
        file["actions"]["JointPositionAction"]["clip"] = [[-0.3, 0.3]] * 3
        file["observations"]["base_ang_vel"] |= {"clip": (-1, 1), "history_length": 3}
        file["observations"]["joint_vel_rel"] |= {
            "params": {"asset_cfg": {"joint_ids": [2]}},
            "scale": [0.05],
        }

    def terms(obs, step, last):
        gyro, *others, speeds, last = usual_terms(obs, step, last)
        return [gyro.clip(-0.25, 0.25), *others, speeds[2:], last]

    options, net = described(tmp_path, change, 35)
    wanted = by_hand(net, terms, rows := observations(robot()), [3, 2, 2, 2, 2, 2], clip=0.3)
    assert 0.1 < (abs(wanted) == 0.3).mean() < 0.9
    np.testing.assert_allclose(actions_of(options, robot(), rows), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["observations"].update(height_scan={"params": {}}), "height_scan"),
        (lambda file: file.update(step_dt=0.01), "control period is 0.02 s, not 0.01"),
        (lambda file: file.update(joint_ids_map=[0, 1, 1]), "joint_ids_map"),
        (lambda file: file.pop("stiffness"), "stiffness"),
        (lambda file: file.update(actions={"JointVelocityAction": {}}), "JointVelocityAction"),
        (
            lambda file: file["commands"]["base_velocity"]["ranges"].update(lin_vel_x=[0, 0.4]),
            "0 to 0.4",
        ),
        (lambda file: file.update(default_joint_pos=print), "default_joint_pos"),
    ],
)
def test_a_description_that_does_not_fit(change, message, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        described(tmp_path, change)


def test_other_gains_than_the_environment_s(tmp_path):
    import mujoco

    def servos(gains):
        spec, env = mujoco.MjSpec(), robot()
        for name, kp in zip(MOTORS, gains, strict=True):
            body = spec.worldbody.add_body()
            body.add_joint(name=name), body.add_geom(size=[1, 0, 0])
            spec.add_actuator(name=name, target=name, trntype=0).set_to_position(kp=kp, kv=kp / 10)
        env.model = spec.compile()
        return env

    described(tmp_path, env=servos([10, 20, 30]))
    with pytest.raises(OptionZooError, match=r"gives b a stiffness \(kp\) of 20, .* is 30"):
        described(tmp_path, env=servos([10, 30, 20]))


METADATA = {
    "joint_names": "b_joint,c_joint,a_joint",
    "joint_stiffness": "20.000,30.000,10.000",
    "joint_damping": "2.000,3.000,1.000",
    "default_joint_pos": "0.100,-0.200,0.300",
    "action_scale": "0.250,0.500,-0.400",
    "command_names": "twist",
    "observation_names": "base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions",
    "observation_terms_history_length": "2.000,0.000,0.000,3.000,0.000,0.000",
    "observation_terms_clip": ",".join(["-inf;inf"] * 6),
}


@pytest.mark.parametrize("gyro", ["0.250", "0.250;0.250;0.250", "[0.25, 0.25, 0.25]"])
def test_mjlab_s_metadata(gyro, tmp_path):
    scales = {"observation_terms_scale": f"{gyro},1.000,1.000,1.000,0.050,1.000"}
    path, net = network(tmp_path / "p.onnx", 27, **METADATA | scales)
    options = from_policies({"walk": Skill(path, command=(0.5, 0, -0.1))}, robot())
    wanted = by_hand(net, usual_terms, rows := observations(robot()), [2, 1, 1, 3, 1, 1])
    np.testing.assert_allclose(actions_of(options, robot(), rows), wanted, atol=1e-5)
    assert options.config.robot.kp == (10, 20, 30)


def test_a_term_that_we_lack_is_named_or_read_from_its_key(tmp_path):
    path, net = network(tmp_path / "p.onnx", 6, observation_names="base_lin_vel,base_ang_vel")
    with pytest.raises(OptionZooError, match="reads base_lin_vel, which"):
        from_policies({"walk": path}, robot())
    rows = observations(env := robot(base_lin_vel=3))
    wanted = [net(np.r_[obs["base_lin_vel"], obs["gyro"]]) for obs in rows]
    found = actions_of(from_policies({"walk": path}, env), env, rows)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.fixture(scope="module")
def commanded():
    """A recurrent joystick policy that reads two frames, its module, and three more commands."""
    module = Remembering(inputs=40, outputs=3)
    skill = typed(module, history=2, history_order="term", command_ranges=[(-1, 1)] * 3)
    more = {"creep": (0.2, 0, 0), "drive": "stick", "back": (-1, 0, 0)}
    return from_policies({"walk": skill}, robot()).with_commands(more), module


def test_commands_share_one_network_and_its_state(commanded, tmp_path):
    (options, module), env = commanded, robot(stick=3)
    options.save(tmp_path / "o")
    policy = load(tmp_path / "o").adapt(env, episodes=0)
    assert policy.option_names == ("walk", "creep", "drive", "back")
    policy.export_onnx(tmp_path / "c.onnx", option_mask=True)
    file, rows, chosen = File(tmp_path / "c.onnx"), observations(env), [0, 0, 1, 2, 2, 3] * 2
    flatten = policy.config.architecture.observation.flatten
    found = [
        file(flatten(x), option_mask=np.eye(4)[k])["action"]
        for x, k in zip(rows, chosen, strict=True)
    ]

    def terms(obs, step, last):
        values = with_clock(obs, step, last)
        values[2] = [values[2], (0.2, 0, 0), obs["stick"].clip(-1, 1), (-1, 0, 0)][chosen[step]]
        return values

    with torch.no_grad():
        wanted = by_hand(lambda x: module(torch.tensor(np.float32([x])))[0].numpy(), terms, rows, 2)
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    bank = (layout := policy.config.architecture).sub_policy
    assert len(bank.programs) == 1
    assert [bank.command_field(k, layout) for k in range(4)] == [None, None, "stick", None]


@pytest.mark.parametrize("deterministic", [True, False])
def test_one_row_is_stepped_as_a_batch_is(deterministic, commanded):
    policy = commanded[0].adapt(env := robot(stick=3), episodes=0)
    actor, rng = Actor(policy.hierarchy, None), np.random.default_rng(0)
    one, two = (
        np.zeros((1, actor.state_size), np.float32),
        np.zeros((2, actor.state_size), np.float32),
    )
    for obs in observations(env, 45):
        row, draws = actor.observation.flatten(obs)[None], rng.random((1, 5), np.float32)
        (action, decided), (actions, all_decided) = (
            actor.step(
                row.repeat(n, 0),
                state,
                None if deterministic else given(draws.repeat(n, 0), NUMPY.columns, 5),
            )
            for n, state in ((1, one), (2, two))
        )
        assert decided[0] == all_decided[0]
        np.testing.assert_allclose(np.c_[action, one], np.c_[actions, two][:1], atol=1e-5)


@pytest.mark.filterwarnings("ignore:Adapting keeps the starting policy")
def test_recurrent_options_adapt_and_learn_from_logs(commanded, tmp_path):
    policy = commanded[0].adapt(env := robot(stick=3), episodes=0)
    policy.export_onnx(tmp_path / "c.onnx", noise="options")
    evaluate_onnx(tmp_path / "c.onnx", env, episodes=4, log=tmp_path / "log.csv")
    assert policy.update(tmp_path / "log.csv").history[-1]["steps"] == 36
    assert policy.adapt(env, episodes=4, progress=False).history[-1]["episodes"] == 4


@pytest.mark.slow
@pytest.mark.skipif(not find_compiler(), reason="There is no C compiler.")
def test_recurrent_options_pass_the_check_of_their_c(commanded, tmp_path):
    commanded[0].adapt(robot(stick=3), episodes=0).export_c(tmp_path / "robot.c")
    assert "robot_step" in (tmp_path / "robot.h").read_text()


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ({"dash": (1.5, 0, 0)}, "1.5, outside the skill's range of -1 to 1"),
        ({"dash": (1, 0)}, "3 values"),
        ({"dash": "orientation"}, "3 values"),
        ({"dash": (np.nan, 0, 0)}, "finite"),
        ({"walk": (1, 0, 0)}, "already"),
        ([(1, 0, 0)], "a name"),
    ],
)
def test_commands_that_are_refused(commands, message, commanded):
    with pytest.raises(OptionZooError, match=message):
        commanded[0].with_commands(commands)


def test_which_skill_is_commanded(tmp_path):
    path = network(tmp_path / "p.onnx", 20)[0]
    skills = {"walk": typed(path), "run": typed(path, command=(2, 0, 0))}
    assert (
        from_policies(skills, robot()).with_commands({"stop": (0, 0, 0)}).option_names[2] == "stop"
    )
    options = from_policies(skills | {"hop": typed(path, action_scale=1)}, robot())
    with pytest.raises(OptionZooError, match="like='walk' or 'hop'"):
        options.with_commands({"stop": (0, 0, 0)})
    more = options.with_commands({"same": (0.5, 0, -0.1)}, like="hop")
    means = more.action_distribution(observations(robot())[0]).mean[0]
    assert torch.equal(means[3], means[2]) and not torch.equal(means[3], means[0])
    with pytest.raises(OptionZooError, match="no commanded skill"):
        load("taxi-famp-4opt").with_commands({"stop": (0, 0, 0)})


def test_the_humanoid_s_environment_stands_on_servos_and_knows_a_fall(tmp_path):
    stand_in_g1(tmp_path)
    g1 = runpy.run_path(str(Path(__file__).parents[1] / "examples/g1.py"))
    env = g1["Dock"](tmp_path / "g1_12dof.xml")
    assert describe_robot(env).kp == tuple(g1["KP"])
    obs = env.reset(seed=0)[0]
    assert obs in env.observation_space
    assert env.step(g1["POSE"])[1:3] == (0, False)
    env.goal, env.goal_heading = obs["achieved_goal"], obs["heading"][0] + 0.3
    assert env.step(g1["POSE"])[1:3] == (1, False)
    env.data.qpos[3:7] = 0, 1, 0, 0
    assert env.step(g1["POSE"])[1:3] == (0, True)


TOML = """\
env = "test_import_legged:robot"

[skills.described]
source = "p.onnx"
description = "deploy.yaml"
command = [0.5, 0, -0.1]

[skills.typed]
source = "q.onnx"
inputs = [
    { value = "gyro", scale = 0.25 }, "GRAVITY", "COMMAND",
    { value = "joint_angles", offset = [0.1, -0.2, 0.3] },
    { value = "joint_velocities", scale = 0.05 },
    "LAST_OUTPUT", { clock = 0.13 },
]
command = [0.5, 0, -0.1]
joints = ["b", "c", "a"]
history = 2
history_order = "frame"
action_scale = [0.25, 0.5, -0.4]
action_offset = [0.1, -0.2, 0.3]
"""


def test_the_command_line_has_them_too_and_shows_the_layout(cli, tmp_path):
    nets = described(tmp_path)[1], network(tmp_path / "q.onnx", 40)[1]
    (tmp_path / "s.toml").write_text(TOML)
    assert "3:6  gravity, from orientation" in cli("import", "s.toml", "--out", "o")
    means = load("./o").action_distribution(obs := observations(robot())[0]).mean[0]
    wanted = (
        by_hand(nets[0], usual_terms, [obs], 2),
        by_hand(nets[1], with_clock, [obs], 2, "frame"),
    )
    np.testing.assert_allclose(means, np.vstack(wanted), atol=1e-5)
    (tmp_path / "s.toml").write_text(TOML.replace("scale = 0.25", "scael = 0.25"))
    assert "Did you mean 'scale'" in cli("import", "s.toml", "--out", "o", status=1)
