"""Environments as people really write and wrap them."""

import ctypes.util
import os
import subprocess
import sys

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics
from gymnasium.wrappers.vector import DictInfoToList
from tiny import Corridor, Scripted, left_and_right, make_options, same_tensors

from option_zoo import OptionZooError, OptionZooWarning, make_env
from option_zoo.envs.fetch import FetchVectorEnv, is_plain_fetch
from option_zoo.rollout.robots import describe_robot

pytestmark = pytest.mark.filterwarnings(
    "ignore:(Adapting has not|The budget was|The method .gradient)"
)


def test_a_vector_env_that_takes_one_seed():
    options, envs = make_options(gym.make("CartPole-v1")), gym.make_vec("CartPole-v1", 2)
    first, second = (options.adapt(envs, episodes=6, method="gradient") for _ in range(2))
    assert same_tensors(first, second)
    assert len(first.evaluate(envs, episodes=3).returns) == 3


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_infos_as_a_list_change_nothing(mode):
    def make():
        return SyncVectorEnv([lambda: RecordEpisodeStatistics(Corridor())] * 2, autoreset_mode=mode)

    policy = left_and_right().adapt(make())
    assert same_tensors(left_and_right().adapt(DictInfoToList(make())), policy)
    plain, listed = (policy.evaluate(x).episodes for x in (make(), DictInfoToList(make())))
    assert listed.infos[19]["episode"]["r"] == plain.infos[19]["episode"]["r"]


def answering(step=lambda *values: values, reset=lambda *values: values):
    class Changed(Corridor):
        def step(self, action):
            return step(*super().step(action))

        def reset(self, **arguments):
            return reset(*super().reset(**arguments))

    return Changed()


@pytest.mark.parametrize(
    "env",
    [
        answering(lambda *values: (*values[:4], None), lambda obs, info: (obs, None)),
        answering(lambda obs, reward, *rest: (obs, np.array([reward]), *rest)),
        answering(lambda obs, r, *rest: [obs, r, np.array([rest[0]]), np.array([rest[1]]), {}]),
    ],
)
def test_harmless_liberties_give_the_same_policy(env):
    assert same_tensors(left_and_right().adapt(env), left_and_right().adapt(Corridor()))


class Unseeded(Corridor):
    def reset(self):
        return super().reset()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (answering(lambda *values: values[:3] + values[4:]), "step must return .*4 values.*shimmy"),
        (answering(lambda *values: None), "step must return .*one NoneType"),
        (answering(reset=lambda obs, info: obs), r"reset must return \(observation, info\)"),
        (answering(reset=lambda obs, info: tuple(obs)), "reset must return"),
        (answering(lambda obs, reward, *rest: (obs, [1, 2], *rest)), "one number as the reward"),
        (answering(lambda obs, reward, *rest: (obs, None, *rest)), "one number as the reward"),
        (Unseeded(), "reset must take seed="),
    ],
)
def test_another_interface_is_named_with_its_mend(env, message):
    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(env)


def test_stable_baselines_vec_env_is_named():
    from stable_baselines3.common.vec_env import DummyVecEnv

    with pytest.raises(OptionZooError, match="Stable-Baselines3's VecEnv, pass one of its .envs"):
        left_and_right().adapt(DummyVecEnv([Corridor]))


def test_wrappers_in_other_processes_are_seen(tmp_path):
    def make():
        return RecordEpisodeStatistics(NormalizeObservation(gym.wrappers.TimeLimit(Corridor(), 9)))

    envs = AsyncVectorEnv([make] * 2)
    try:
        assert describe_robot(envs) == describe_robot(make())
        with pytest.warns(OptionZooWarning):
            policy = left_and_right().adapt(envs, episodes=2)
    finally:
        envs.close()
    with pytest.raises(OptionZooError, match="NormalizeObservation"):
        policy.export_onnx(tmp_path / "c.onnx")


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize(
    "space",
    [
        Box(-0.4, 0.1, (3,), np.float64),
        Box(-0.3, 0.7, (3,), np.float16),
        Box(np.array([0.1, -np.inf]), np.array([0.2, 0.3]), dtype=np.float64),
        Discrete(3, start=-1, dtype=np.int8),
    ],
)
def test_every_action_lies_in_the_users_space(space, many):
    def make():
        return Scripted(Box(-1, 1, (2,)), space)  # It asserts `contains`.

    env = SyncVectorEnv([make] * 2) if many else make()
    policy = make_options(make(), scale=30).adapt(env, episodes=3, method="gradient")
    assert len((env.envs[0] if many else env).actions) >= 5
    if space.dtype == np.float64:
        assert all(space.contains(policy.predict(x)[0]) for x in np.linspace((-1, 1), (1, -1), 20))


def position(obs):
    return obs["achieved_goal"] if isinstance(obs, dict) else obs[..., :2]


@pytest.fixture
def quiet_mujoco():
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda text: None)  # Or it writes a file.
    yield
    mujoco.set_mju_user_warning(before)


@pytest.mark.parametrize("name", ["AntMaze", "AntRoom", "ChangedFetch"])
@pytest.mark.parametrize("many", [False, True])
def test_a_diverged_step_ends_the_episode_where_it_was(name, many, quiet_mujoco):
    task = {"task": 0} if name == "AntMaze" else {}
    env = make_env(f"option_zoo/{name}-v0", **task)
    if many and name == "ChangedFetch":
        assert is_plain_fetch(env)
        env = FetchVectorEnv(env, 2, 50)
    elif many:
        env = gym.make_vec(f"option_zoo/{name}-v0", 2, **task)
    core, still = getattr(env.unwrapped, "_room", env.unwrapped), 0 * env.action_space.sample()
    for _ in range(2):
        before = position(env.reset(seed=0)[0])
        (core._batch.qvel[0] if hasattr(core, "_batch") else core.data.qvel)[-1] = 1e11
        obs, reward, terminated, truncated, _ = env.step(still)
        assert np.ravel(truncated).tolist() == [True, False][: 1 + many]
        assert not np.any(terminated)
        assert abs(np.ravel(reward)[0]) <= 1
        np.testing.assert_allclose(np.atleast_2d(position(obs))[0], np.atleast_2d(before)[0], 1e-5)
    env.reset(seed=0)
    assert not np.any(env.step(still)[3])


def test_a_heavy_block_falls_like_any_other():
    env = make_env("option_zoo/ChangedFetch-v0", block_mass=20).unwrapped
    env.reset(seed=0)
    env.data.joint("object0:joint").qpos[2] += 1
    env.data.qvel[:] = 0
    mujoco.mj_forward(env.model, env.data)
    assert env.data.joint("object0:joint").qacc[2] == pytest.approx(-9.81, abs=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems always have a display.")
def test_make_env_renders_with_no_display_and_leaves_the_environment_alone():
    script = """if True:
        import os, option_zoo
        before = dict(os.environ)
        env = option_zoo.make_env("FetchReach-v4", render_mode="rgb_array")
        env.reset()
        assert env.render().std() > 10
        env.close()
        assert not any("GL" in name for name in os.environ.keys() - before.keys())
    """
    if not ctypes.util.find_library("EGL"):
        pytest.skip("EGL is not installed.")
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and "GL" not in k}
    subprocess.run([sys.executable, "-c", script], env=bare, check=True)
