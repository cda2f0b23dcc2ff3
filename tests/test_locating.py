"""Options run wherever what they read can be found."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, MultiBinary, Text, Tuple
from gymnasium.wrappers import FrameStackObservation, TransformObservation
from tiny import Corridor, File, Scripted, left_and_right

from option_zoo import OptionZooError, OptionZooWarning, load, load_policy, make_env

pytestmark = pytest.mark.filterwarnings("ignore:This may not be the robot")
STOCK, HEAVY, PAIR = "antmaze-v5-famp-4opt", "antmaze-famp-3opt", Box(-9, 9, (2,))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Ant-v5", {}),
        ("Ant-v5", {"include_cfrc_ext_in_observation": False}),
        ("AntMaze_UMaze-v4", {}),
        ("AntMaze_UMaze-v5", {"include_cfrc_ext_in_observation": False}),
    ],
)
def test_the_stock_ants_options_walk_on_its_other_environments(name, settings):
    env = load(STOCK).as_env(make_env(name, **settings), deterministic=True)
    env.reset(seed=0)
    data = getattr(env.unwrapped, "ant_env", env.unwrapped).data
    start, steps = data.qpos[0], 0
    while steps < 12:
        steps += env.step(1)[4]["option_length"]
    assert data.qpos[0] - start > 0.4  # East.


def test_of_stacked_frames_the_newest_is_read():
    plain = make_env("option_zoo/AntMaze-v0")
    frames = np.random.default_rng(0).normal(size=(4, 29))
    actions = [
        load(HEAVY).adapt(env, episodes=0, fields=["position"]).predict(obs, deterministic=True)[0]
        for env, obs in ((plain, frames[-1]), (FrameStackObservation(plain, 4), frames))
    ]
    np.testing.assert_array_equal(*actions)


def test_a_quaternion_of_the_other_sign_is_refused():
    obs = make_env("option_zoo/AntMaze-v0").reset(seed=0)[0]
    obs[3:7] /= np.linalg.norm(obs[3:7])
    load_policy(HEAVY).predict(obs)
    obs[3:7] *= -1
    with pytest.raises(OptionZooError, match="opposite sign"):
        load_policy(HEAVY).predict(obs)


def test_fields_say_where_the_checkpoints_fields_are():
    env = TransformObservation(Corridor(), lambda x: {"body": x[::-1].copy()}, Dict(body=PAIR))
    with pytest.raises(OptionZooError, match=r"say where, as in fields=\{'move': \('body', slice"):
        left_and_right().adapt(env)
    fields = {"position": ("body", slice(1, 2)), "move": ("body", slice(0, 1))}
    moved, plain = left_and_right().adapt(env, fields=fields), left_and_right().adapt(Corridor())
    assert moved.history == plain.history


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (Tuple([PAIR, MultiBinary(3)]), lambda x: (x, np.int8([x[0] > 0, 0, 1]))),
        (
            Dict(robot=Dict(observation=PAIR), task=Tuple([MultiBinary(1)])),
            lambda x: {"robot": {"observation": x}, "task": (np.int8([x[0] > 2]),)},
        ),
    ],
)
def test_tuples_nested_dicts_and_flags(space, show, tmp_path):
    env = TransformObservation(Corridor(), show, space)
    left_and_right().adapt(env, steps=2000, method="general").save(tmp_path / "p")
    policy = load_policy(tmp_path / "p")
    assert policy.evaluate(env, deterministic=True).mean_return > 1.3
    policy.export_onnx(tmp_path / "c.onnx", wrappers_in_controller=True)
    obs = env.reset(seed=0)[0]
    action = File(tmp_path / "c.onnx")(gym.spaces.flatten(space, obs))["action"]
    assert action == pytest.approx(policy.predict(obs, deterministic=True)[0])


def test_an_image_and_text_are_left_out_with_a_warning():
    space = Dict(observation=PAIR, camera=Box(0, 255, (64, 64, 3), np.uint8), order=Text(5))
    with pytest.warns(OptionZooWarning, match="leaves out 'camera'.*'order'"):
        policy = left_and_right().adapt(Scripted(space, Box(-1, 1, (1,))), episodes=0)
    assert policy.config.architecture.observation.size == 2


def test_a_one_hot_has_one_answer_or_a_clear_error(tmp_path):
    policy = load("taxi-famp-4opt").adapt(make_env("option_zoo/Taxi-v0", task=4))
    policy.export_onnx(tmp_path / "c.onnx")
    for obs in 0.999 * np.eye(72)[::5]:
        action = File(tmp_path / "c.onnx")(obs)["action"]
        assert action == policy.predict(obs, deterministic=True)[0]
    with pytest.raises(OptionZooError, match="must be one-hot"):
        policy.predict(np.ones(72))
