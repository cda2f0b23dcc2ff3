import gymnasium as gym
import numpy as np
import pytest
from tiny import Corridor, left_and_right, make_options, wrap
from tiny_goals import Point, compass

import option_zoo
from option_zoo import OptionZooError
from option_zoo.envs.fetch import FetchVectorEnv, is_plain_fetch
from option_zoo.learning.hindsight import HindsightReplay, goal_sources, relabel
from option_zoo.rollout.goals import Goals


def episodes_of(env, count=3, seed=0, **limits):
    options = make_options(env if isinstance(env, gym.Env) else Point())
    return (
        options.adapt(env, episodes=0).evaluate(env, episodes=count, seed=seed, **limits).episodes
    )


def relabelled(env, batch, strategy="future", copies=3):
    return relabel(Goals(env, "A test"), batch, strategy, copies, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("future", {5, 6, 7}), ("final", {7}), ("episode", {4, 5, 6, 7})],
)
def test_where_each_strategy_takes_its_goals(strategy, expected):
    sources = goal_sources(episodes_of(Point(length=4)), strategy, 200, np.random.default_rng(0))
    assert set(sources[:, 5]) == expected


class Clocked(gym.Wrapper):
    """A reward that needs the step's info and the distance in raw units, one step at a time."""

    def compute_reward(self, achieved, desired, info):
        return info["time"] - float(np.linalg.norm(achieved - desired))

    def step(self, action):
        obs, _, *ends, info = self.env.step(action)
        return (
            obs,
            self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info),
            *ends,
            info,
        )


def clocked():
    return Clocked(Point())


@pytest.mark.parametrize(
    "make",
    [
        clocked,
        lambda: gym.vector.SyncVectorEnv([clocked] * 2),
        lambda: gym.wrappers.vector.RecordEpisodeStatistics(
            gym.vector.SyncVectorEnv([clocked] * 2)
        ),
        lambda: gym.vector.AsyncVectorEnv([clocked] * 2),
    ],
)
def test_relabelling_uses_the_wrappers_function_and_each_steps_info(make):
    env = make()
    batch = episodes_of(env)
    new, places = relabelled(env, batch), batch.next_observations[:, :3]
    expected = batch.time + 1 - np.linalg.norm(places - places[new.sources], axis=-1)
    np.testing.assert_allclose(new.rewards, expected, atol=1e-5)
    env.close()


class OnlyStep(Clocked):
    def compute_reward(self, achieved, desired, info):
        return self.env.compute_reward(achieved, desired, info)

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + 0.5, *rest


class OnlyFunction(Clocked):
    def step(self, action):
        return self.env.step(action)


@pytest.mark.parametrize("wrapper", [OnlyStep, OnlyFunction])
def test_a_wrapper_that_changes_only_one_of_the_two_is_caught(wrapper):
    env = wrapper(Point())
    with pytest.raises(OptionZooError, match="must change compute_reward to match"):
        relabelled(env, episodes_of(env))


def test_a_goal_on_the_edge_of_success_is_not_taken_for_a_wrapper():
    env = Point(size=1, gain=0, radius=1.4 - 1e-9)  # In float32 the goal is at 1.39999998.
    assert (relabelled(env, episodes_of(env)).rewards == 0).all()


def test_terminal_flags_are_per_row_on_point_maze_and_absent_on_fetch():
    env = option_zoo.make_env("PointMaze_UMaze-v3", continuing_task=False)
    batch = episodes_of(env, max_episode_steps=150)
    new = relabelled(env, batch)
    assert 0.05 < new.terminated.mean() < 0.95
    assert (new.terminated == (new.rewards == 1)).all()
    env = option_zoo.make_env("FetchReach-v4")
    new = relabelled(env, episodes_of(env, 1, max_episode_steps=10))
    assert (new.rewards == 0).any()
    assert not new.terminated.any()


def test_a_vector_environment_with_no_way_to_its_reward_is_refused():
    class Opaque(gym.vector.VectorEnv):
        single_observation_space = Point().observation_space
        single_action_space, num_envs = Point().action_space, 2

    with pytest.raises(OptionZooError, match="compute_reward.*Opaque has none"):
        compass(Point()).adapt(Opaque(), method="graph")


def test_replayed_steps_are_real_after_the_ring_wraps():
    env, rng = Point(length=5, gain=1), np.random.default_rng(0)
    goals = Goals(env, "A test")
    replay = HindsightReplay(goals, capacity=40)
    for seed, length in enumerate([5, 3, 4, 2, 5, 4, 1, 3]):
        batch = episodes_of(env, 3, 10 * seed, max_episode_steps=length)
        replay.add_relabelled(
            batch, batch.actions.clip(-1, 1), relabelled(env, batch, "episode"), np.ones(3)
        )
        obs, _, actions, rewards, after, _ = (x.numpy() for x in replay.sample(300, 0.8, rng))
        np.testing.assert_allclose(after[:, :3], obs[:, :3] + actions, atol=1e-5)
        assert (rewards == env.compute_reward(after[:, :3], obs[:, 3:6], {})).all()
    assert len(replay.state_dict()["obs"]) <= 40


def test_episodes_are_replayed_in_proportion_to_their_weights():
    env = Point()
    replay, batch = HindsightReplay(Goals(env, "A test"), 100), episodes_of(env, 2)
    replay.add_relabelled(batch, batch.actions, relabelled(env, batch), np.array([1, 4]))
    goals = replay.sample(4000, 0, np.random.default_rng(0)).obs[:, 3].numpy()
    assert (goals == batch.observations[-1, 3]).mean() == pytest.approx(0.8, abs=0.02)


def test_equal_options_and_an_option_always_chosen_are_reported_as_collapsed(cli):
    env, options = Corridor(), left_and_right()
    assert not options.adapt(env, episodes=0).evaluate(env).collapsed
    options.model.high_level.weight_0[..., 1] = 20
    result = options.adapt(env, episodes=0).evaluate(env)
    assert result.collapsed == ("option 1 takes 100% of the steps",)
    assert result.option_durations.tolist() == pytest.approx([0, 2], abs=0.3)
    options = left_and_right()
    options.model.sub_policy.bias_0[:] = 2
    wrap(options.model, options.config.robot).save("equal")
    printed = cli("evaluate", "./equal", "--env", "test_hindsight:Corridor-v0", "--compare")
    assert "option_0 and option_1 act alike" in printed
    assert "each option alone does about as well" in printed


gym.register("Corridor-v0", Corridor)


@pytest.mark.parametrize(
    ("id", "changes"),
    [
        ("FetchReachDense-v4", {}),
        ("FetchPickAndPlace-v4", {}),
        ("option_zoo/ChangedFetch-v0", {"friction": 0.2, "block_mass": 8}),
    ],
)
def test_batched_fetch_equals_the_original(id, changes):
    env = option_zoo.make_env(id, **changes)
    assert is_plain_fetch(env)
    assert not is_plain_fetch(gym.wrappers.ClipAction(env))
    batch, rng = FetchVectorEnv(option_zoo.make_env(id, **changes), 2, 50), np.random.default_rng(0)
    ours, theirs = batch.reset(seed=[4, 5])[0], env.reset(seed=5)[0]
    start = theirs["achieved_goal"]
    for _ in range(30):
        actions = rng.uniform(-1, 1, (2, 4)).astype(np.float32)
        if "Reach" not in id:  # Into the block.
            actions[:, :3] = 0.3 * actions[:, :3] + 20 * ours["observation"][:, 6:9]
        (ours, rewards, *_, infos), (theirs, reward, *_, info) = (
            batch.step(actions),
            env.step(actions[1]),
        )
        for key, value in theirs.items():
            np.testing.assert_allclose(ours[key][1], value, atol=1e-9)
        assert (rewards[1], infos["is_success"][1]) == pytest.approx((reward, info["is_success"]))
    assert np.linalg.norm(theirs["achieved_goal"] - start) > 0.005


def test_changed_fetch_changes_what_it_says():
    def slide(**changes):
        env = option_zoo.make_env("option_zoo/ChangedFetch-v0", **changes)
        start = env.reset(seed=0)[0]
        env.unwrapped.data.joint("object0:joint").qvel[1] = 0.3
        moved = [env.step(np.zeros(4, np.float32))[0] for _ in range(5)][-1]
        return (moved["achieved_goal"] - start["achieved_goal"])[1], start["desired_goal"][1]

    (stock, goal), (slippery, far) = slide(), slide(friction=0.1, goal_offset=(0, 0.2))
    assert slippery > 3 * stock > 0
    assert far == pytest.approx(goal + 0.2)
    for changes in ({"friction": -1}, {"task": "FetchReach-v4"}, {"goal_offset": 1}):
        with pytest.raises(OptionZooError, match=next(iter(changes))):
            option_zoo.make_env("option_zoo/ChangedFetch-v0", **changes)


def test_only_rewards_that_never_vary_even_in_hindsight_warn():
    def warnings_of(env):
        with pytest.warns(option_zoo.OptionZooWarning) as caught:
            compass(Point()).adapt(env, episodes=40, method="general")
        return " ".join(str(each.message) for each in caught)

    assert "every reward" not in warnings_of(Point(length=6))  # Every real one is −1.
    assert "every reward was 0" in warnings_of(Point(radius=99))
