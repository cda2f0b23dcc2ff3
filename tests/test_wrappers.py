"""What wrappers do is found out, and only what they really change is lost."""

import socket
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from tiny import Corridor, File, Repeat, left_and_right

from option_zoo import OptionZooError, OptionZooWarning, load, load_policy, make_env
from option_zoo.envs.go2.figures import POSE
from option_zoo.rollout.goals import Goals
from option_zoo.rollout.robots import describe_robot

GO2, NAME = "option_zoo/Go2-v0", "go2-famp-7opt@v1"
ORDER = np.array([3, 4, 5, 9, 10, 11, 0, 1, 2, 6, 7, 8])  # It is not its own inverse.


class Same(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


class Errand(gym.Wrapper):
    """A task as an owner writes it: its own goal, sensor and pay, from the robot's internals."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = Dict({**env.observation_space, "ranges": Box(0, 2, (3,))})

    def reset(self, **how):
        obs, info = self.env.reset(**how)
        self.goal = obs["achieved_goal"] + self.np_random.uniform(-1, 1, 2)
        return self.see(obs), info

    def step(self, action):
        obs, _, _, truncated, info = self.env.step(action)
        pay = self.unwrapped.compute_reward(obs["achieved_goal"], self.goal, info)
        return self.see(obs), pay + self.unwrapped.data.qvel[0], info["fallen"], truncated, info

    def see(self, obs):
        return obs | {"desired_goal": self.goal, "ranges": np.ones(3, np.float32)}


class Reordered(gym.Wrapper):
    """Its action i, and with `joints` its joint i too, is the inner one's `ORDER[i]`."""

    def __init__(self, env, joints=False):
        super().__init__(env)
        self.keys = ("joint_angles", "joint_velocities") * joints
        self.action_space = Box(env.action_space.low[ORDER], env.action_space.high[ORDER])

    def reset(self, **how):
        obs, info = self.env.reset(**how)
        return self.see(obs), info

    def step(self, action):
        obs, *rest = self.env.step(action[ORDER.argsort()])
        return self.see(obs), *rest

    def see(self, obs):
        return obs | {key: obs[key][ORDER] for key in self.keys}


def changing(key, function):
    return lambda env: wrappers.TransformObservation(
        env, lambda obs: obs | {key: function(obs[key])}, None
    )


def exported(env, tmp_path, **settings):
    load(NAME).adapt(env, episodes=0).export_onnx(tmp_path / "c.onnx", **settings)
    return File(tmp_path / "c.onnx")


def ranged(file):
    return {x["name"] for x in file.json("fields") if x["units"] and (x["high"] or x["norm"])}


def walk(policy, env):
    """The joints' angles after a short walk, in the simulator's own order."""
    policy.evaluate(env, episodes=1, deterministic=True, max_episode_steps=12)
    return env.unwrapped.data.qpos.copy()


@pytest.fixture(scope="module")
def usual():
    return walk(load_policy(NAME), make_env(GO2))


@pytest.mark.parametrize("wrap", [Same, Errand, lambda env: Same(Errand(env))])
def test_a_task_wrapper_needs_no_word_and_keeps_every_range(wrap, tmp_path):
    env = wrap(make_env(GO2))
    file = exported(env, tmp_path)
    assert ranged(file) == set(load(NAME).config.sensors)
    obs = env.reset(seed=0)[0]
    for gyro, fault in ((0, 0), (1000, 1)):
        obs["gyro"][0] = gyro
        assert file(np.concatenate([obs[x["name"]] for x in file.json("fields")]))["fault"] == fault


@pytest.mark.parametrize(
    ("wrap", "lost"),
    [
        (changing("heading", np.degrees), {"heading"}),
        (changing("desired_goal", lambda goal: 1000 * goal), {"desired_goal"}),
        (changing("gyro", lambda gyro: gyro + np.random.normal(0, 0.05, 3)), set()),
        (lambda env: wrappers.DelayObservation(env, 20), set()),
        (lambda env: wrappers.FrameStackObservation(env, 3), set()),
    ],
)
def test_only_a_field_that_gets_another_meaning_loses_its_description(wrap, lost, tmp_path):
    env = Same(wrap(make_env(GO2)))
    with pytest.raises(OptionZooError, match="wrappers_in_controller"):
        exported(env, tmp_path)
    file = exported(env, tmp_path, wrappers_in_controller=True)
    assert ranged(file) == set(load(NAME).config.sensors) - lost
    assert len(file.json("wrappers")) == 1


def test_changing_what_the_options_read_is_pointed_out():
    env = changing("orientation", lambda q: np.roll(q, -1))(make_env(GO2))
    with pytest.warns(OptionZooWarning, match="TransformObservation changes orientation"):
        assert load(NAME).adapt(env, episodes=0).config.robot.changed_fields == ("orientation",)


@pytest.mark.parametrize("joints", [False, True])
def test_a_wrapper_that_reorders_gives_true_names_and_the_same_walk(joints, usual, tmp_path):
    env, own = Reordered(make_env(GO2), joints), np.array(load(NAME).config.robot.actuators)
    file = exported(env, tmp_path, wrappers_in_controller=True)
    assert [x["name"] for x in file.json("actuators")] == own[ORDER].tolist()
    angles = next(x for x in file.json("fields") if x["name"] == "joint_angles")
    assert angles["elements"] == (own[ORDER] if joints else own).tolist()
    policy = load(NAME).adapt(env, episodes=0)
    for each in (env, make_env(GO2)):
        np.testing.assert_allclose(walk(policy, each), usual, atol=1e-4)


def test_a_wrapper_that_mixes_actions_gives_no_names(tmp_path):
    env = wrappers.TransformAction(make_env(GO2), lambda x: (x + np.roll(x, 6)) / 2, None)
    with pytest.warns(OptionZooWarning, match="changes the actions"):
        file = exported(env, tmp_path, wrappers_in_controller=True)
    assert [x["name"] for x in file.json("actuators")] == [f"action_{i}" for i in range(12)]


def rescaled(env):
    return wrappers.RescaleAction(env, np.float32(-1), np.float32(1))


def about_the_pose(env):
    return wrappers.TransformAction(env, lambda x: POSE + x / 4, Box(-np.inf, np.inf, (12,)))


class Smoothed(gym.ActionWrapper):
    last = 0

    def action(self, action):
        self.last += 0.1 * (action - self.last)
        return self.last


@pytest.mark.parametrize(
    "wrap",
    [rescaled, about_the_pose, wrappers.ClipAction, lambda env: wrappers.ClipAction(rescaled(env))],
)
def test_rescaled_or_clipped_targets_reach_the_servos_as_they_were(wrap, usual):
    np.testing.assert_allclose(walk(load_policy(NAME), wrap(make_env(GO2))), usual, atol=1e-3)


def test_clipped_torques_are_the_same_torques():
    policy = left_and_right().adapt(wrappers.ClipAction(Corridor()), episodes=0)
    assert policy.predict([0, 0], deterministic=True)[0] == pytest.approx(np.tanh(-2))


def test_a_wrapper_that_moves_targets_far_is_refused_until_it_is_asked_for():
    env = wrappers.TransformAction(make_env(GO2), lambda x: POSE + x / 4, None)
    with pytest.raises(OptionZooError, match="TransformAction would move the target of FR_hip"):
        load(NAME).adapt(env, episodes=0)
    load(NAME).adapt(env, episodes=0, action_limits="clip").adapt(env, episodes=0)


def test_a_filter_is_not_taken_for_other_units():
    assert describe_robot(Smoothed(make_env(GO2))).rest == pytest.approx(POSE)
    env = wrappers.TransformAction(Corridor(), np.tanh, Box(-np.inf, np.inf, (1,)))
    with pytest.raises(OptionZooError, match="does not say in which units"):
        left_and_right().adapt(env)


def test_made_up_actions_reach_no_file_and_no_robot(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as robot:
        robot.bind(("127.0.0.1", 0))
        address = robot.getsockname()

        def send(action):
            with socket.socket(type=socket.SOCK_DGRAM) as link:
                link.sendto(action.tobytes(), address)
            return action

        def record(action):
            np.savetxt(tmp_path / "log", action)
            return action

        for function in (send, record):
            describe_robot(wrappers.TransformAction(Corridor(), function, None))
        send(np.float32([7]))
        assert robot.recv(4) == np.float32(7).tobytes()
    assert not (tmp_path / "log").exists()


def test_the_go2_lends_its_reward_from_another_process():
    with closing(AsyncVectorEnv([lambda: make_env(GO2)])) as env:
        rewards = Goals(env, "A test").rewards(np.zeros((2, 2)), np.eye(2) * [0.1, 9], [{}, {}])
    assert rewards.tolist() == [1, 0]


def test_finding_out_leaves_no_trace(tmp_path):
    class Counting(gym.Wrapper):
        def __init__(self, env, file):
            super().__init__(env)
            self.actions, self.file, self.inner_step = [], file, env.step

        def step(self, action):
            self.actions.append(action + np.random.random())
            self.unwrapped._goal = 0
            self.file.write("a step")
            return self.inner_step(action)

    with (tmp_path / "log").open("w") as file:
        env = wrappers.NormalizeObservation(Counting(Corridor(), file))
        np.random.seed(0)
        assert describe_robot(env).wrappers == ("NormalizeObservation",)
    core = env.unwrapped
    assert (core.steps, core.resets, core._goal, env.env.actions) == (0, 0, 2, [])
    assert not (tmp_path / "log").read_text()
    assert env.obs_rms.count < 1
    assert np.random.random() == np.random.RandomState(0).random()


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv, "outside"])
def test_wrappers_in_and_around_vector_environments_are_followed(kind):
    low, high = np.float32([0, 10])
    if kind == "outside":
        env = wrappers.vector.RescaleAction(SyncVectorEnv([Corridor] * 2), low, high)
    else:
        env = kind([lambda: Same(wrappers.RescaleAction(Corridor(), low, high))] * 2)
    policy = left_and_right().adapt(env, episodes=0)
    env.close()
    assert policy.config.robot.wrappers == ("RescaleAction",)
    assert policy.predict([0, 0], deterministic=True)[0] == pytest.approx(5 + 5 * np.tanh(-2))


@pytest.mark.parametrize("batched", [False, True])
def test_repeated_actions_are_another_period(batched):
    inner = Repeat(Corridor(length=18))
    env = SyncVectorEnv([lambda: inner]) if batched else inner
    with pytest.raises(OptionZooError, match="period is 0.4 s, not 0.1 s.*control_period=0.4"):
        left_and_right().adapt(env)
    assert inner.unwrapped.steps == 0
    further = left_and_right().adapt(env, control_period=0.4).adapt(env, episodes=4)
    assert further.config.robot.control_period == 0.4
    assert "step" not in vars(inner) | vars(inner.unwrapped)


def test_repeats_that_make_up_the_period_need_no_word():
    (fine := Corridor(length=80)).dt = 0.025
    assert left_and_right().adapt(Repeat(fine), episodes=0).config.robot.control_period == 0.1


def test_repeats_that_only_a_real_episode_shows_are_refused_too():
    class Shy(Repeat):
        def step(self, action):
            return super().step(action) if isinstance(self.env, Corridor) else 1 / 0

    policy = left_and_right().adapt(Corridor(), episodes=0)
    with pytest.raises(OptionZooError, match="period is 0.4 s, not 0.1 s"):
        policy.evaluate(Shy(Corridor()))
    assert len(policy.evaluate(Shy(Corridor()), episodes=1, control_period=0.4).returns) == 1


@pytest.mark.parametrize("wrap", [Same, lambda env: wrappers.TransformReward(env, abs)])
def test_commands_do_not_take_the_bare_environment_for_the_task(wrap, cli):
    policy = load("taxi-famp-4opt").adapt(wrap(make_env("option_zoo/Taxi-v0")), episodes=0)
    policy.save("policy")
    policy.export_onnx("c.onnx")
    for command in (["evaluate", "./policy"], ["evaluate", "c.onnx"], ["play", "./policy"]):
        assert "--env MODULE:FUNCTION" in cli(*command, status=1)
    assert "mean return" in cli("evaluate", "./policy", "--env", "option_zoo/Taxi-v0")
