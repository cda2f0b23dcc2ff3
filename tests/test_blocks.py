"""FetchBlocks, and skills that are offered once for each object."""

import tomllib

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from tiny import File, make_options
from tiny_beacons import BEACONS_RECIPE, GOALS_PHASE, Beacons

from option_zoo import OptionZooError, load, make_env
from option_zoo.envs.blocks import spots
from option_zoo.envs.blocks.layouts import place, stack
from option_zoo.training import train
from option_zoo.training.phases.option_goals import Condition

BLOCKS = "option_zoo/FetchBlocks-v0"


@pytest.fixture(scope="module")
def env():
    return make_env(BLOCKS, task="stack")


@pytest.mark.filterwarnings("ignore:.*(infinity|normalized)")
def test_it_is_a_gymnasium_environment(env):
    check_env(env.unwrapped, skip_render_check=True)
    assert env.spec.max_episode_steps == 150


def test_layouts_keep_their_distances_and_the_order_of_a_stack_is_drawn():
    rng, on_top = np.random.default_rng(0), []
    for _ in range(100):
        for layout, count in ((place, 4), (stack, 3)):
            starts, goals = layout(rng)
            points = np.vstack([starts, goals])[:count, :2]
            gaps = np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(count, 1)]
            assert gaps.min() >= 0.1
            assert abs(points - (1.3419, 0.7491)).max() <= 0.15
        np.testing.assert_allclose(abs(goals[0] - goals[1]), [0, 0, 0.05], atol=1e-12)
        on_top.append(goals[:, 2].argmax())
    assert 35 < sum(on_top) < 65


@pytest.mark.parametrize(
    ("top", "gripper", "on_table", "stacked"),
    [
        ((0, 0, 0.05), (0, 0, 0.2), -1, 0),
        ((0.04, 0, 0.05), (0, 0, 0.2), -1, 0),
        ((0, 0, 0.09), (0, 0, 0.2), -1, -1),  # Within 5 cm, but not within 3 cm in height.
        ((0, 0, 0.05), (0, 0, 0.09), -2, -1),
        ((0.2, 0, 0.04), (0, 0, 0.2), 0, -1),
    ],
)
def test_rewards_by_hand(env, top, gripper, on_table, stacked):
    achieved = np.r_[0, 0, 0, top, gripper]
    goals = np.array([np.r_[0, 0, 0, second, 0, 0, 0] for second in ((0.2, 0, 0), (0, 0, 0.05))])
    rewards = env.unwrapped.compute_reward(np.stack([achieved] * 2), goals, None)
    assert rewards.tolist() == [on_table, stacked]
    assert env.unwrapped.compute_reward(achieved, goals[1], {}) == stacked


def test_the_gripper_moves_as_the_stock_one_does(env):
    stock, rng = make_env("FetchPickAndPlace-v4"), np.random.default_rng(0)
    for each in (env, stock):
        each.reset(seed=0)
    for action in rng.uniform((-1, -1, 0, -1), (1, 1, 0.5, 1), (10, 4)):
        ours, theirs = (each.step(action)[0]["observation"] for each in (env, stock))
        np.testing.assert_allclose(ours[[0, 1, 2, 6, 7]], theirs[[0, 1, 2, 9, 10]], atol=2e-3)


def test_a_batch_equals_its_members(env):
    batch, action = gym.make_vec(BLOCKS, 2, task="stack"), np.float32([1, -1, -1, 1])
    batch.reset(seed=4)
    env.reset(seed=5)
    for _ in range(8):
        many, one = batch.step(np.stack([action] * 2)), env.step(action)
    for key, values in one[0].items():
        np.testing.assert_array_equal(many[0][key][1], values)
    assert (many[1][1], many[4]["is_success"][1]) == (one[1], one[4]["is_success"])


def test_a_task_of_ones_own_that_starts_solved():
    env = make_env(BLOCKS, task=lambda rng: [spots(rng, 2)] * 2)
    env.reset(seed=0)
    assert env.step(np.zeros(4))[1::3] == (0, {"is_success": True})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "stak"}, "Did you mean 'stack'"),
        ({"held": 2}, "share from 0 to 1"),
        ({"task": lambda rng: spots(rng, 2)}, "the starts and the goals"),
        ({"task": lambda rng: np.zeros((2, 2, 3))}, "inside the table"),
        ({"task": lambda rng: np.ones((2, 2, 3))}, "inside the other"),
    ],
)
def test_bad_tasks_are_refused(settings, message):
    with pytest.raises(OptionZooError, match=message):
        make_env(BLOCKS, **settings).reset(seed=0)


def trained(folder, **overrides):
    (path := folder / "r.toml").write_text(BEACONS_RECIPE, "utf-8")
    overrides = {"phases": [GOALS_PHASE], **overrides}
    return train(path, folder / "run", overrides=overrides, progress=False)


def test_each_skill_reaches_its_own_goal_at_either_object_and_ends_there(tmp_path):
    options = trained(tmp_path)
    env, good = options.as_env(gym.wrappers.TimeLimit(Beacons(), 15), deterministic=True), 0
    for seed in range(40):
        env.reset(seed=seed)
        obs, _, _, timed_out, _ = env.step(option := seed % 4)
        good += abs(obs[0] - obs[1 + option // 2] - 0.6 * (option % 2)) < 0.2 and not timed_out
    assert good >= 36
    assert load(tmp_path / "run/checkpoint").hierarchy.tensors["sub_policy.bias_0"].shape == (2, 16)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.options": 6}, "3 goals"),
        ({"model.options": 3}, "multiple of 2"),
        ({"model.termination": {"kind": "fixed", "steps": 3}}, "learned terminations"),
        ({"phases.0.hindsight_field": "b"}, "some condition's at"),
        ({"phases.0.goals.0.conditions.0.at": "c"}, "Unknown field 'c'"),
        ({"phases.0.goals.0.conditions.0.offset": [1, 2]}, "need 1 values"),
        ({"phases.0.goals.0.conditions.0.via": [1]}, "a funnel"),
    ],
)
def test_bad_recipes_are_refused(tmp_path, change, message):
    with pytest.raises(OptionZooError, match=message):
        trained(tmp_path, **change)


def test_a_funnel_pays_for_coming_in_from_its_side():
    spec = load("fetchblocks-mocher-6opt").config.architecture.observation
    goal = Condition(field="gripper", within=0.1, reach=1, via=(0, 0, 0.2), funnel=0.3)
    obs = torch.zeros(3, spec.size)
    obs[:, spec.columns("gripper")] = torch.tensor([[0, 0, 0], [0.3, 0, 0.2], [0.3, 0, -0.2]])
    by_hand = [1, (0.7 + 1 / 10) / 2, (0.5 + 1 / 26) / 2]
    assert goal.nearness(spec, obs).tolist() == pytest.approx(by_hand)


def test_a_repeated_option_reads_its_own_object_alone_in_torch_and_in_the_file(tmp_path):
    options = make_options(Beacons(), count=4, **tomllib.loads(BEACONS_RECIPE)["model"])
    obs = torch.tensor([[0.1, 0.5, -0.7], [0.1, -0.7, 0.5], [0.1, 0.5, 0.9]])
    actions = options.model.action_distribution(obs).mean[..., 0].detach()
    torch.testing.assert_close(actions[0], actions[1, [2, 3, 0, 1]])
    torch.testing.assert_close(actions[0, :2], actions[2, :2])
    assert len(set(actions[0].tolist())) == 4
    options.adapt(Beacons(), episodes=0).export_onnx(tmp_path / "c.onnx", option_mask=True)
    for option in range(4):
        found = File(tmp_path / "c.onnx")(obs[0].numpy(), option_mask=np.eye(4)[option])
        assert found["action"] == pytest.approx(actions[0, option].item(), abs=1e-5)


def test_the_zoos_skills_stack_the_blocks_when_they_come_in_the_right_order():
    options, stacked = load("fetchblocks-mocher-6opt"), 0
    env = options.as_env(make_env(BLOCKS, task="stack"), deterministic=True)
    for seed in range(5):
        heights = env.reset(seed=seed)[0]["desired_goal"][[2, 5]]
        steps = [env.step(3 * block + skill) for block in heights.argsort() for skill in range(3)]
        stacked += steps[-1][4]["is_success"]
    assert stacked >= 4
