import gymnasium as gym
import numpy as np
import pytest
import torch

import option_zoo
from option_zoo import OptionZooError
from option_zoo.training import train
from option_zoo.training.run.recipe import RECIPES, read_recipe

NAME = "antmaze-v5-famp-4opt"
TURN = read_recipe(RECIPES / f"{NAME}.toml").model.symmetry
SPANS = read_recipe(RECIPES / f"{NAME}.toml").model.fields


def turned(values, order):
    return values[..., np.abs(order) - 1] * np.sign(order)


def turned_body(body):
    body = body.copy()
    for name, order in TURN.fields.items():
        span = slice(SPANS[name].start, SPANS[name].stop)
        body[..., span] = turned(body[..., span], order)
    return body


def test_the_recipes_turn_is_a_symmetry_of_the_stock_ant_and_the_room_is_that_ant():
    rng = np.random.default_rng(0)
    stock = [option_zoo.make_env("AntMaze_Open-v5") for _ in range(2)]
    room = gym.make("option_zoo/AntRoom-v0")
    assert (room.observation_space, room.action_space) == (
        stock[0].observation_space,
        stock[0].action_space,
    )
    for env in (*stock, room):
        env.reset(seed=1)
    room.unwrapped._room._qpos[0, 3:7] = 1, 0, 0, 0
    room.unwrapped._room._qvel[:], room.unwrapped._room._steps_left[:] = 0, 99
    for action in rng.uniform(-0.5, 0.5, (8, 8)).astype(np.float32):
        first, inside = (env.step(action)[0]["observation"][:27] for env in (stock[0], room))
        second = stock[1].step(turned(action, TURN.action))[0]["observation"][:27]
        np.testing.assert_allclose(second, turned_body(first), atol=1e-4)
        np.testing.assert_allclose(inside, first, atol=1e-4)


def test_options_stay_turns_of_one_another_through_training(tmp_path):
    warm = {"kind": "warm_start", "updates": 1, "batches_per_update": 3, "steps_per_batch": 8}
    famp = {"kind": "famp", "updates": 1, "tasks_per_update": 1, "inner_method": "gradient"}
    overrides = {"phases": [{**warm, "learning_rate": 0.03}, famp], "tasks.max_episode_steps": 6}
    options = train(NAME, tmp_path, overrides=overrides)
    body = np.random.default_rng(0).normal(0, 0.5, (5, 105))
    goals = dict.fromkeys(("achieved_goal", "desired_goal"), np.zeros((5, 2)))
    before, after = ({**goals, "observation": x} for x in (body, turned_body(body)))
    old, new = map(options.action_distribution, (before, after))
    np.testing.assert_allclose(
        new.mean.roll(-1, 1), turned(old.mean.numpy(), TURN.action), atol=1e-4
    )
    np.testing.assert_allclose(
        new.stddev.roll(-1, 1), abs(turned(old.stddev.numpy(), TURN.action)), atol=1e-5
    )
    torch.testing.assert_close(options.termination(after).roll(-1, 1), options.termination(before))
    assert (old.mean[:, 0] - old.mean[:, 1]).abs().max() > 0.1
    assert options.termination(before).std() > 1e-3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.options": 3, "model.option_names": []}, "3 turns"),
        ({"model.symmetry.fields.velocity": [1, 1, 3]}, "each of 1 to 3 once"),
        ({"model.symmetry.turns": [0, 1, 1, 2]}, "4 different numbers"),
        ({"model.symmetry.fields.velocty": [1]}, "Did you mean 'velocity'"),
    ],
)
def test_a_wrong_symmetry_is_refused(overrides, message, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        train(NAME, tmp_path, overrides=overrides)


def test_the_batched_room_equals_single_ones_and_keeps_final_observations():
    tasks = [{"layout": 1}, {"layout": 2}]
    settings = {"tasks": tasks, "max_episode_steps": 3, "autoreset_mode": "SameStep"}
    rooms, room = (
        gym.make_vec("option_zoo/AntRoom-v0", 2, **settings),
        gym.make("option_zoo/AntRoom-v0", layout=2),
    )
    rooms.reset(seed=[8, 9])
    room.reset(seed=9)
    for actions in np.random.default_rng(0).uniform(-1, 1, (3, 2, 8)).astype(np.float32):
        (_, rewards, *_, infos), (obs, reward, *_) = rooms.step(actions), room.step(actions[1])
        assert rewards[1] == reward
    np.testing.assert_equal(infos["final_obs"][1], obs)


def test_options_may_fill_part_of_the_circle_in_any_order(tmp_path):
    phase = {"kind": "warm_start", "updates": 1, "batches_per_update": 2, "steps_per_batch": 8}
    overrides = {"phases": [{**phase, "tasks": [0], "learning_rate": 0.03}]}
    options = train("antmaze-famp-3opt", tmp_path, overrides=overrides)
    body, actions = np.random.default_rng(0).normal(0, 0.5, (5, 27)), []
    for option in (0, 2, 1):  # South, east and north, each a turn on from the last.
        means = options.action_distribution(np.pad(body, [(0, 0), (2, 0)])).mean
        actions.append(means[:, option].numpy())
        body = turned_body(body)
    np.testing.assert_allclose(actions[1:], turned(np.array(actions[:2]), TURN.action), atol=1e-4)
