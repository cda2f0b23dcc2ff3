import os
import subprocess
import sys
from ctypes.util import find_library

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from option_zoo import OptionZooError, make_env
from option_zoo.envs.taxi import make_trip

ANT, TAXI = "option_zoo/AntMaze-v0", "option_zoo/Taxi-v0"


@pytest.mark.filterwarnings("ignore:.*(infinity|dt)")
@pytest.mark.parametrize("id", [ANT, TAXI])
def test_gymnasium_accepts_the_environment(id):
    # Its render check would open a window for the ant's "human" mode.
    check_env(gym.make(id).unwrapped, skip_render_check=id == ANT)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("id", [ANT, TAXI])
def test_batched_form_equals_separate_environments(id, mode):
    tasks = [{"task": 2}, {"task": 9}]
    batched = gym.make_vec(id, 2, tasks=tasks, max_episode_steps=7, autoreset_mode=mode)
    makers = [lambda task=task: gym.make(id, max_episode_steps=7, **task) for task in tasks]
    separate = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    np.testing.assert_array_equal(batched.reset(seed=3)[0], separate.reset(seed=3)[0])
    batched.action_space.seed(0)
    for _ in range(20):
        actions = batched.action_space.sample()
        *found, info = batched.step(actions)
        *expected, expected_info = separate.step(actions)
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-9)
        if found[3].any() and mode is AutoresetMode.SAME_STEP:
            np.testing.assert_allclose(*(np.stack(i["final_obs"]) for i in (info, expected_info)))
        if found[3].any() and mode is AutoresetMode.DISABLED:
            for env in (batched, separate):
                env.reset(options={"reset_mask": found[3]})


def test_ant_reward_is_signed_velocity_less_action_cost():
    env = gym.make(ANT, task=1)  # The goal is east and south.
    assert env.unwrapped.model.body_mass.sum() == pytest.approx(37.6, abs=0.05)
    assert env.spec.max_episode_steps == 1000
    before = env.reset(seed=0)[0]
    after, reward, *_ = env.step(np.array([0.5] * 7 + [9], np.float32))
    dx, dy = after[:2] - before[:2]
    assert reward == pytest.approx((dx - dy) / 0.025 - 0.1 * (7 * 0.25 + 1))
    assert env.unwrapped.data.time == pytest.approx(0.025)


def test_ant_ceilings():
    ceilings = [gym.make(ANT, task=task).unwrapped.ceiling for task in range(13)]
    assert (np.mean(ceilings[:9]), np.mean(ceilings[9:])) == (1840, 2480)


@pytest.mark.parametrize(("cells", "passes"), [([3], False), ([3, 4], True)])
def test_closed_cells_stop_the_ant(cells, passes):
    env = gym.make(ANT, cells=cells, goal=(8, 0))
    env.reset(seed=0)
    data = env.unwrapped.data
    data.qpos[0], data.qpos[2], data.qvel[0] = 14, 2, 10
    furthest = max(env.step(np.zeros(8, np.float32))[0][0] for _ in range(20))
    assert (furthest > 16.4) == passes


def test_only_the_training_aid_ends_an_episode_on_a_flip():
    outcomes = []
    for penalty in (None, 20.0):
        env = gym.make(ANT, flip_penalty=penalty)
        env.reset(seed=0)
        env.unwrapped.data.qpos[3:7] = (0, 1, 0, 0)
        outcomes.append(env.step(np.zeros(8, np.float32))[1:3])
    assert outcomes[1] == (pytest.approx(outcomes[0][0] - 20), True)
    assert not outcomes[0][1]


def test_best_taxi_returns_are_the_known_ones():
    best = {}
    for task in (0, 4, 8, 13, 17, 21, 26, 30, 34, 39, 43, 47):
        trip, values = make_trip(task), np.zeros(72)
        for _ in range(60):
            values = np.where(trip.delivered, 2, -0.1 + 0.95 * values[trip.successor]).max(1)
        best[task] = values[trip.start_state]
    found = [best[0], best[26], np.mean(list(best.values()))]
    assert found == pytest.approx([0.2752, 0.0534, -0.2696], abs=1e-4)


def test_a_taxi_trip_by_hand():
    env = gym.make(TAXI, task=0)  # From R to the passenger at Y, and back.
    assert env.reset()[0].argmax() == 0
    steps = [env.step(action) for action in [5, 1, *[3] * 5, 2, 5, *[4] * 5, 5]]
    assert [s[0].argmax() for s in steps[:9]] == [0, 0, 1, 2, 3, 4, 5, 5, 41]
    assert [s[1:3] for s in steps] == [(-0.1, False)] * 14 + [(2, True)]
    assert gym.make(TAXI, task=48).reset()[0].argmax() == 41


@pytest.mark.parametrize(
    ("id", "kwargs", "message"),
    [
        (ANT, {"task": 13}, "from 0 to 12"),
        (ANT, {"cells": [3, 4]}, "both cells"),
        (ANT, {"task": 1, "cells": [3], "goal": (8, 0)}, "either task"),
        (ANT, {"cells": [4], "goal": (24, 0)}, "starts in cell 3"),
        (ANT, {"cells": [3, 9], "goal": (8, 0)}, "from 0 to 8"),
        (ANT, {"cells": [3, 5], "goal": (40, 0)}, "outside the cells that the ant can reach"),
        (ANT, {"cells": [3], "goal": (np.nan, 0)}, "outside"),
        (ANT, {"cells": [3], "goal": 8}, r"goal=\(x, y\)"),
        (ANT, {"physics": "fsat"}, "Did you mean 'fast'"),
        (TAXI, {"task": -1}, "from 0 to 59"),
        (TAXI, {"tsak": 1}, "tsak"),
        ("option_zoo/AntMaz-v0", {}, "AntMaze"),
    ],
)
def test_bad_arguments_name_the_cause(id, kwargs, message):
    with pytest.raises(OptionZooError, match=message):
        make_env(id, **kwargs)


def test_fetch_runs():
    env = make_env("FetchPush-v4")
    env.reset(seed=0)
    assert env.step(np.zeros(4, np.float32))[1] == -1


def test_taxi_frames_follow_the_taxi():
    env = gym.make_vec(TAXI, 2, render_mode="rgb_array")
    env.reset()
    env.step(np.array([0, 3]))
    stayed, moved = env.render()
    assert stayed[12, 24].tolist() == moved[60, 24].tolist() == [20, 20, 20]
    assert moved[12, 24].tolist() != [20, 20, 20]


RENDER = f"""
import gymnasium as gym, option_zoo
mode = dict(render_mode="rgb_array")
one, batch = gym.make("{ANT}", task=9, **mode), gym.make_vec("{ANT}", 2, task=9, **mode)
one.reset(seed=1)
batch.reset(seed=0)
frame, (other, same) = one.render(), batch.render()
print(frame.shape, frame.std() > 10, (frame == same).all(), (frame == other).all())
one.close()
batch.close()
"""


@pytest.mark.skipif(not find_library("EGL"), reason="Drawing with no display needs EGL.")
def test_with_no_display_the_ant_gives_frames():
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    printed = subprocess.check_output([sys.executable, "-c", RENDER], env=env, text=True)
    assert printed == "(480, 480, 3) True True False\n"


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_with_no_way_to_draw_the_ant_says_what_to_install(make, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    monkeypatch.setitem(sys.modules, "mujoco.egl", None)
    env = make(ANT, render_mode="rgb_array")
    env.reset(seed=0)
    with pytest.raises(OptionZooError, match="install EGL.*or OSMesa"):
        env.render()
