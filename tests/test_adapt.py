import copy
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info
from tiny import KINDS, Corridor, Scripted, left_and_right, make_options, same_tensors

from option_zoo import OptionZooError, OptionZooWarning
from option_zoo.methods import METHODS, NaturalGradient


@pytest.mark.parametrize("goal", [-2.0, 2.0])
@pytest.mark.parametrize("method", ["natural_gradient", "gradient"])
def test_adapting_finds_the_goal(method, goal):
    options, env = left_and_right(), Corridor(goal)
    assert options.adapt(env, episodes=0).evaluate(env, episodes=30).mean_return < 0.5
    assert options.adapt(env, episodes=80, method=method).evaluate(env).mean_return > 1.3


@pytest.mark.filterwarnings("ignore:.*outside")
@pytest.mark.parametrize("kind", KINDS)
def test_only_the_high_level_policy_of_the_copy_changes(kind):
    env, options = KINDS[kind]()
    before = copy.deepcopy(options)
    policy = options.adapt(env, episodes=8, method="gradient")
    assert same_tensors(options, before)
    for name, tensor in policy.model.state_dict().items():
        unchanged = tensor.numpy().tobytes() == before.model.state_dict()[name].numpy().tobytes()
        assert unchanged != name.startswith("high_level."), name


@pytest.mark.parametrize("baseline", ["features", "rewards", "observation", "none"])
def test_every_baseline_learns(baseline):
    method = NaturalGradient(baseline=baseline, discount=0.8, ridge=1, local_scale=0.9, decay=0.01)
    env = Corridor(goal=-2.0)
    assert left_and_right().adapt(env, episodes=60, method=method).evaluate(env).mean_return > 1.3


def test_one_seed_gives_one_result():
    first, again, other = (left_and_right().adapt(Corridor(), seed=seed) for seed in (5, 5, 6))
    assert same_tensors(first, again)
    assert first.history == again.history
    assert not same_tensors(first, other)
    assert first.evaluate(Corridor()).summary() == again.evaluate(Corridor()).summary()


def test_adapting_in_two_calls_equals_one():
    options, env = left_and_right(), Corridor()
    half = options.adapt(env, episodes=8)
    whole, continued = options.adapt(env, episodes=16), half.adapt(env, episodes=8)
    assert same_tensors(whole, continued)
    assert whole.history == continued.history
    assert len(half.history) == 2


def test_budgets_are_never_exceeded():
    env, rows = Corridor(), []
    assert left_and_right().adapt(env, episodes=0).history == []
    assert env.resets == 0
    policy = left_and_right().adapt(env, steps=165, callback=rows.append)
    assert env.steps == 165
    assert rows == policy.history
    assert [(row["episodes"], row["steps"]) for row in rows] == [(4, 80), (8, 160), (9, 165)]
    assert rows[-1]["mean_return"] is None  # Its one episode was cut short.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 4, "steps": 80}, "not both"),
        ({"episodes": -1}, "episodes must be a whole number"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"seed": "a"}, "seed must be"),
        ({"method": "natural"}, "natural_gradient"),
        ({"method": 3}, "update"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"callback": []}, "callback"),
    ],
)
def test_bad_arguments_are_refused_before_any_step(arguments, message):
    env = Corridor()
    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(env, **arguments)
    assert env.resets == 0


def test_natural_gradient_refuses_hidden_layers():
    env, options = KINDS["fixed_length"]()
    with pytest.raises(OptionZooError, match="hidden layers"):
        options.adapt(env, method="natural_gradient")


class Breaking(Corridor):
    """Goes wrong at step 7 of its tenth episode."""

    def __init__(self, fault):
        super().__init__()
        self._fault = fault

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.steps == 187:
            obs, reward = self._fault(obs, reward)
        return obs, reward, *rest


def interrupt(obs, reward):
    raise KeyboardInterrupt


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (
            lambda o, r: (o * np.float32([1, np.nan]), r),
            OptionZooError,
            "nan in field 'move'.*step 7",
        ),
        (lambda o, r: (o, np.inf), OptionZooError, "reward of inf at step 7"),
        (lambda o, r: 1 / 0, ZeroDivisionError, None),
        (interrupt, KeyboardInterrupt, None),
    ],
)
def test_a_fault_keeps_the_last_good_policy(fault, kind, message, batched):
    def make(env):
        return gym.vector.SyncVectorEnv([lambda: env]) if batched else env

    with pytest.raises(kind, match=message) as caught:
        left_and_right().adapt(make(Breaking(fault)))
    assert same_tensors(caught.value.policy, left_and_right().adapt(make(Corridor()), episodes=8))


@pytest.mark.parametrize("method", ["natural_gradient", "gradient"])
@pytest.mark.parametrize(
    "kwargs", [{"reward": 0.0}, {"reward": -1.0}, {"reward": 1.0, "length": 1}]
)
def test_nothing_to_learn_from(kwargs, method):
    env = Scripted(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Box(-1, 1, (1,)), **kwargs)
    options = make_options(env)
    with pytest.warns(OptionZooWarning, match="Nothing was learned"):
        policy = options.adapt(env, method=method)
    assert same_tensors(policy, options)


@pytest.mark.parametrize("method", ["natural_gradient", "gradient"])
@pytest.mark.filterwarnings("ignore:The visited states filled")
def test_episodes_of_one_step_are_learned_from(method):
    env = Corridor(length=1)
    rule = METHODS[method](step_size=10 if method == "gradient" else 1, baseline="none")
    policy = left_and_right().adapt(env, episodes=200, method=rule)
    assert policy.evaluate(env, episodes=20).mean_return > 0.15  # Of 0.2, and 0 by chance.


def test_the_callers_threads_and_generators_are_left_alone():
    def settings():
        pools = [pool["num_threads"] for pool in threadpool_info()]
        states = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return torch.get_num_threads(), pools, states

    torch.set_num_threads(2)
    try:
        before, during = settings(), []
        policy = left_and_right().adapt(Corridor(), callback=lambda _: during.append(settings()))
        policy.evaluate(Corridor())
        policy.predict(np.zeros(2))
        assert settings() == before
        assert during[0][0] == 1
    finally:
        torch.set_num_threads(1)


def test_adapting_works_where_gradients_are_switched_off():
    expected = left_and_right().adapt(Corridor(), method="gradient")
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert same_tensors(left_and_right().adapt(Corridor(), method="gradient"), expected)


class Meddler:
    """A user's method that explores to the right, stops at x > 1 and tampers with its argument."""

    episodes_per_update = 3

    def __init__(self, result=lambda weights: weights):
        self.batches, self._result = [], result

    def steer(self, observations, logits):
        return logits + np.array([0, 50])

    def stop(self, observations):
        return observations[:, 0] > 1

    def update(self, policy, episodes):
        self.batches.append(episodes)
        policy.model.log_std.zero_()
        return self._result({k: v + 1 for k, v in policy.high_level_weights().items()})


@pytest.mark.parametrize("env", [Corridor(), gym.vector.SyncVectorEnv([Corridor] * 2)])
def test_a_users_method_steers_stops_and_updates(env):
    method = Meddler()
    policy = left_and_right().adapt(env, episodes=6, method=method)
    assert [len(batch) for batch in method.batches] == [3, 3]
    for batch in method.batches:
        assert set(batch.options) == {1}
        assert batch.observations[:, 0].max() <= 1 < batch.final_observations[:, 0].min()
        assert batch.truncated.sum() == 3
    assert (policy.high_level_weights()["weight_0"] == 2).all()
    assert (policy.model.log_std == -2).all()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda weights: None, "must return tensors"),
        (lambda weights: {}, "'weight_0' is missing"),
        (lambda weights: {"weight_0": weights["weight_0"] / 0}, "not finite"),
    ],
)
def test_a_bad_update_is_refused(result, message):
    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(Corridor(), method=Meddler(result))
