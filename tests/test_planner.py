"""Planning over options on counted transitions."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from tiny import KINDS, Corridor, Gamble, left_and_right, make_options, same_tensors, select

from option_zoo import OptionZooError, load_policy
from option_zoo.learning.maths.planning import best_values, counted_model, option_models
from option_zoo.methods import NaturalGradient, Planner, make_rule
from option_zoo.runtime.spec.config import Adaptation


def one_option_an_action(env):
    table, count = {**select("observation"), "kind": "table"}, env.action_space.n
    networks = dict.fromkeys(["sub_policy", "termination", "high_level"], table)
    options = make_options(env, int(count), scale=0, **networks)
    options.model.sub_policy.weight_0 += 20 * torch.eye(count)[:, None]
    options.model.termination.weight_0 += 20
    return options


def test_a_counted_model_by_hand():
    rewards, moves = counted_model(np.array([[[3.0, 1]]]), np.array([[2.0]]), 1.0, 8.0)
    assert (rewards.item(), moves.item()) == (2.0, 0.6)


@pytest.mark.parametrize("length", [None, 1, 3])
def test_values_equal_those_of_step_by_step_backups(length):
    rng = np.random.default_rng(0)
    rewards, moves = rng.normal(size=(5, 3)), rng.dirichlet(np.ones(6), (5, 3))[..., :5]
    pi, beta = rng.dirichlet(np.ones(3), (5, 2)), rng.random((5, 2))

    def back_up(after):
        return np.einsum("ska,sak->sk", pi, rewards[..., None] + 0.9 * moves @ after)

    q = np.zeros((5, 2))
    for _ in range(300):
        best = q.max(1, keepdims=True).repeat(2, 1)
        q = back_up(best if length else (1 - beta) * q + beta * best)
        for _ in range(1, length or 1):
            q = back_up(q)
    np.testing.assert_allclose(
        best_values(*option_models(rewards, moves, pi, length or beta, 0.9)), q
    )


@pytest.mark.parametrize(("odds", "action"), [(0.2, 4), (0.85, 5)])
def test_a_lucky_or_unlucky_try_does_not_settle_a_random_transition(odds, action):
    env = Gamble(odds)
    policies = (
        one_option_an_action(env).adapt(env, episodes=40, seed=seed, method="planner")
        for seed in range(8)
    )
    assert [policy.predict(0, deterministic=True)[0] for policy in policies] == [action] * 8


@pytest.mark.slow
def test_it_crosses_the_slippery_lake():
    """The best policy gets across 74% of the time within the limit, and a random one 1.4%."""
    env = gym.make("FrozenLake-v1", is_slippery=True)
    method = Planner(discount=0.99, episodes_per_update=5, temperature=0.005)
    policy = one_option_an_action(env).adapt(env, episodes=300, method=method)
    assert policy.evaluate(env, episodes=100).mean_return > 0.6


def test_a_saved_policy_goes_on_as_if_it_had_never_stopped(tmp_path):
    env = Gamble(0.5)
    options = one_option_an_action(env)
    options.adapt(env, episodes=5, method="planner").save(tmp_path / "p")
    resumed = load_policy(tmp_path / "p").adapt(env, episodes=5, method="planner")
    assert same_tensors(resumed, options.adapt(env, episodes=10, method="planner"))
    assert resumed.model.experience.sum_counts.sum() == resumed.history[-1]["steps"]


def test_the_last_row_of_a_cut_log_is_not_taken_for_a_step_that_led_nowhere(tmp_path):
    env, log = Gamble(0.5), tmp_path / "log.csv"
    header = "policy,observation_0,observation_1,observation_2,action_0,option,decided,reward"
    rows = ["p,1,0,0,5,1,1,0,0,0", "p,0,1,0,4,0,1,1,1,0", "p,1,0,0,5,1,1,0,0,0"]
    log.write_text("\n".join([f"{header},terminated,truncated", *rows]))
    policy = one_option_an_action(env).adapt(env, episodes=0).update(log, method="planner")
    assert policy.model.experience.sum_counts.nonzero().tolist() == [[0, 1, 1], [1, 0, 3]]


@pytest.mark.filterwarnings("ignore:The budget was too small")
def test_another_method_can_take_over():
    env, options = KINDS["tabular"]()
    planned = options.adapt(env, episodes=2, method="planner")
    assert planned.adapt(env, episodes=4, method="gradient").history[-1]["episodes"] == 6


def test_what_it_cannot_plan_for_is_refused_before_any_step():
    with pytest.raises(OptionZooError, match="needs discrete actions"):
        left_and_right().adapt(env := Corridor(), method="planner")
    assert not env.steps


def test_a_checkpoint_gives_settings_for_other_methods():
    defaults = Adaptation(method="planner", others={"gradient": {"step_size": 7, "discount": 0.5}})
    assert make_rule(defaults, "gradient").step_size == 7
    assert make_rule(defaults, "natural_gradient") == NaturalGradient(discount=0.5)
    assert make_rule(defaults) == Planner()
