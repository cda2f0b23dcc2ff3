import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from tiny import Corridor, left_and_right, make_options

from option_zoo import OptionZooError, make_env


def test_one_step_is_one_option():
    inner = Corridor(length=10)
    env = make_options(inner, termination={"kind": "fixed", "steps": 4}).as_env(inner)
    start = env.reset(seed=0)[0]
    steps = [env.step(option) for option in (0, np.int64(1), np.array(0))]
    assert [(s[4]["option_length"], s[3]) for s in steps] == [(4, False), (4, False), (2, True)]
    assert [s[1] for s in steps] == [sum(s[4]["option_rewards"]) for s in steps]
    assert sum(s[1] for s in steps) == pytest.approx(steps[-1][0][0] - start[0], abs=1e-5)
    assert inner.steps == 10


@pytest.mark.filterwarnings("ignore:.*(infinity|unwrapped|spec)")
def test_it_is_a_gymnasium_environment():
    env = left_and_right().as_env(Corridor())
    assert env.action_space == gym.spaces.Discrete(2)
    check_env(env)


def test_compute_reward_is_passed_on():
    inner = make_env("FetchReach-v4")
    env = make_options(inner).as_env(inner)
    assert env.compute_reward(np.zeros((2, 3)), np.eye(2, 3) * [0, 1, 1], {}).tolist() == [0, -1]
    assert not hasattr(left_and_right().as_env(Corridor()), "compute_reward")


def test_mistakes_name_their_cause():
    env = left_and_right().as_env(Corridor())
    with pytest.raises(OptionZooError, match="reset"):
        env.step(0)
    env.reset()
    with pytest.raises(OptionZooError, match="0 to 1, not 2"):
        env.step(2)
    with pytest.raises(OptionZooError, match="does not fit"):
        left_and_right().as_env(make_env("option_zoo/Taxi-v0"))


def test_ppo_learns_to_choose_options():
    env = left_and_right().as_env(Corridor(goal=-3.0))
    ppo = PPO("MlpPolicy", env, n_steps=128, learning_rate=3e-3, seed=0).learn(640)
    assert evaluate_policy(ppo, env, warn=False)[0] > 2
