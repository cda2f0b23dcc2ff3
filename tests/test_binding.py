"""Fitting options to an environment: spaces, fields, bounds and other robots."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from tiny import Corridor, Scripted, left_and_right, make_options, same_tensors

from option_zoo import OptionZooError, OptionZooWarning, load_policy, make_env

UNIT = Box(-1, 1, (1,))


class Goals(Corridor):
    """The corridor with a new, visible goal in each episode."""

    def __init__(self):
        super().__init__()
        self.observation_space = Dict(
            observation=self.observation_space, desired_goal=Box(-2, 2, (1,))
        )

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed)
        self._goal = self.np_random.choice([-2.0, 2.0])
        return self._show(obs), info

    def step(self, action):
        obs, *rest = super().step(action)
        return self._show(obs), *rest

    def _show(self, obs):
        return {"observation": obs, "desired_goal": np.float32([self._goal])}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Scripted(Box(-1, 1, (3,)), UNIT), "observation to have 2 values, found 3"),
        (Scripted(Box(-1, 1, (2,)), Box(-1, 1, (2,))), r"\(1,\)\), found Box\(-1, 1, \(2,\)"),
        (Scripted(Box(-1, 1, (2,)), Box(-np.inf, np.inf, (1,))), "limits are -inf to inf"),
        (Scripted(Box(-1, 1, (2,)), Discrete(1)), r"found Discrete\(1\)"),
        (Scripted(Dict(state=Box(-1, 1, (2,))), UNIT), r"only the keys \['state'\]"),
        (Scripted(MultiDiscrete([2, 2]), UNIT), "FlattenObservation"),
        ("option_zoo/Taxi-v0", "Make one with"),
        (Corridor, "Expected a Gymnasium Env"),
    ],
)
def test_a_wrong_environment_is_refused(env, message):
    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(env)


def test_reach_options_on_push_name_the_key_and_both_sizes():
    options = make_options(make_env("FetchReach-v4"))
    with pytest.raises(OptionZooError, match=r"\['observation'\] to have 10 values, found 25"):
        options.adapt(make_env("FetchPush-v4"))


def test_another_dtype_makes_no_difference():
    class Doubles(Corridor):
        def __init__(self):
            super().__init__()
            self.observation_space = Box(-np.inf, np.inf, (2,), np.float64)
            self.action_space = Box(-1, 1, (1,), np.float64)

        def step(self, action):
            assert action.dtype == np.float64
            obs, *rest = super().step(action)
            return obs.astype(np.float64), *rest

    assert same_tensors(left_and_right().adapt(Doubles()), left_and_right().adapt(Corridor()))


def test_dict_entries_are_bound_by_key():
    parts = [("a", Box(-1, 1, (2,))), ("b", Box(-1, 1, (3,)))]
    options = make_options(Scripted(Dict(parts), UNIT))
    obs, actions = {"a": [0.1, 0.2], "b": [0.3, 0.4, 0.5], "c": [9]}, []
    for space in (Dict(parts), Dict([("c", UNIT), *parts[::-1]])):
        policy = options.adapt(Scripted(space, UNIT), episodes=0)
        actions.append(policy.predict(obs, deterministic=True)[0])
    assert actions[0] == actions[1]


def test_an_unread_goal_warns_and_fields_mend_it(tmp_path):
    with pytest.warns(OptionZooWarning, match="'desired_goal' that no network reads"):
        blind = left_and_right().adapt(Goals(), episodes=60, method="natural_gradient")
    fields, bounds = ["position", "desired_goal"], {"desired_goal": (-2, 2)}
    left_and_right().adapt(Goals(), episodes=60, fields=fields, bounds=bounds).save(tmp_path)
    assert blind.evaluate(Goals(), episodes=30).mean_return < 0.6
    assert load_policy(tmp_path).evaluate(Goals(), episodes=30).mean_return > 1.2


def test_fields_may_be_slices_of_a_longer_observation():
    env = Scripted(Box(-1, 1, (10,)), UNIT)
    policy = left_and_right().adapt(env, fields={"extra": slice(2, None)}, bounds=(0, 10))
    assert policy.model.high_level.weight_0.shape == (1, 8, 2)
    assert policy.model.high_level.mean.tolist() == policy.model.high_level.std.tolist() == [5] * 8
    assert len(policy.adapt(env, episodes=4).history) == 7


def test_states_outside_the_range_warn_and_bounds_mend_it():
    env = Corridor(goal=12, length=80)
    with pytest.warns(OptionZooWarning, match="lay outside.*Pass bounds"):
        left_and_right().adapt(env)
    assert left_and_right().adapt(env, bounds=(-16, 16)).evaluate(env).mean_return > 9
    with pytest.warns(OptionZooWarning, match="one small corner"):
        left_and_right().adapt(env, bounds=(-1000, 1000))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fields": ["positon"]}, "Did you mean 'position'"),
        ({"fields": []}, "at least one"),
        ({"fields": ["move"]}, "range of 'move' is unknown"),
        ({"fields": {"x": slice(0, 5)}}, "within 2 values"),
        ({"fields": {"x": 3}}, "must be a slice"),
        ({"fields": {"x": ("goal", slice(1))}}, "no key 'goal'"),
        ({"fields": {"move": slice(0, 2)}}, "another name"),
        ({"bounds": (4, -4)}, "low below high"),
        ({"bounds": ([0, 0], [1, 1])}, "1 finite values"),
        ({"bounds": {"move": (0, 1)}}, "does not read 'move'"),
    ],
)
def test_bad_fields_and_bounds(arguments, message):
    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(Corridor(), **arguments)
