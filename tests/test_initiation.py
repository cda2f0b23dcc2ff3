"""Where options may start and go on, and how fast their actions may move."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from tiny import File, make_options

from option_zoo import Options, Policy, from_policies

SLOW = {"within": {"observation": (-2, 2)}, "start": {"within": {"observation": (-1, 1)}}}
POSTURES = {
    "slow": SLOW | {"options": ["option_0", "option_1"]},
    "any": {"within": {"observation": (-9, 9)}, "options": ["option_2"], "last_resort": True},
}
# It leaves the first two options' posture, and they return only once they can start.
VALUES = [0, 1.5, 1.9, 2.1, 3, 1.9, 1.1, 0.9, 1.5, 0, -2.5, -1.5, 0, 0]
RESORTS = [0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 0, 0]


class Replay(gym.Env):
    """It observes VALUES, whatever is done."""

    observation_space, action_space = Box(-99, 99, (1,)), Box(-5, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return np.float32(VALUES[:1]), {}

    def step(self, action):
        self._time += 1
        obs = np.float32([VALUES[self._time % len(VALUES)]])
        return obs, float(action[0]), False, self._time == len(VALUES), {}


def restricted(favourite=2, **model):
    """Its high-level policy would always choose the `favourite`, which would never end."""
    limits = {"option_2": {"max_change": 0.25, "start": "observation"}}
    model = {"termination": {"kind": "fixed", "steps": 100}, "rate_limits": limits} | model
    options = make_options(Replay(), count=3, scale=0, **model)
    options.hierarchy.tensors["high_level.bias_0"][0, favourite] = 50
    options.hierarchy.tensors["sub_policy.bias_0"][:, 0] = -0.2, 0.2, 1
    layout = options.config.architecture.replace(postures=POSTURES)
    config = options.config.replace(architecture=layout)
    return Options(config, options.hierarchy._replace(architecture=layout))


def policy_of(options):
    return Policy(options.config, options.hierarchy)


def predictions(policy, values, deterministic=True):
    state, rows = None, []
    for value in values:
        action, state = policy.predict(np.float32([value]), state, deterministic=deterministic)
        rows.append((state[0, 0] - 1, action[0]))
    return np.transpose(rows)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("favourite", [0, 2])
def test_predict_takes_over_hands_back_and_keeps_to_the_rate(favourite, deterministic):
    options, actions = predictions(policy_of(restricted(favourite)), VALUES, deterministic)
    assert (options == 2).tolist() == RESORTS
    changes = abs(np.diff(actions))
    assert changes[np.equal(RESORTS[1:], 1)].max() == pytest.approx(0.25)
    assert changes.max() > 0.5


def test_the_first_step_must_be_able_to_start_and_moves_from_the_field():
    options, actions = predictions(policy_of(restricted(0)), [1.5, 1.5])
    assert options.tolist() == [2, 2]
    assert actions == pytest.approx([1.75, 2])


def test_an_option_that_cannot_be_chosen_has_no_probability():
    found = policy_of(restricted()).option_logits(np.float32([[0], [3]])).softmax(1)
    np.testing.assert_allclose(found, [[0.5, 0.5, 0], [0, 0, 1]], atol=1e-6)


def test_the_file_does_the_same_and_faults_only_where_nothing_can_run(tmp_path):
    (policy := policy_of(restricted())).export_onnx(tmp_path / "c.onnx", option_mask=True)
    file = File(tmp_path / "c.onnx")
    steps = [file([value], option_mask=[1, 1, 1]) for value in VALUES]
    found = [[each[name][0] for each in steps] for name in ("option", "action")]
    np.testing.assert_allclose(found, predictions(policy, VALUES), atol=1e-6)
    assert not any(each["fault"] for each in steps)
    cases = (0, [0, 0, 1], 2), (0, [0, 1, 1], 1), (3, [1, 1, 0], None), (10, [1, 1, 1], None)
    for value, mask, option in cases:
        file.reset()
        step = file([value], option_mask=mask)
        assert (None if step["fault"] else step["option"]) == option


@pytest.mark.parametrize("method", ["general", "natural_gradient", "gradient"])
def test_adapting_never_runs_an_option_where_it_cannot(method, monkeypatch):
    from option_zoo.rollout.collector import Collector

    batches, collect = [], Collector.collect
    monkeypatch.setattr(Collector, "collect", lambda *x: batches.append(collect(*x)) or batches[-1])
    with warnings.catch_warnings(action="ignore"):
        policy = restricted().adapt(Replay(), episodes=40, method=method, progress=False)
    options = np.concatenate([each.options for each in batches]).reshape(-1, len(VALUES))
    assert len(options) == 40
    assert (options[:, np.equal(RESORTS, 1)] == 2).all()
    assert (options[:, :3] != 2).all()
    assert (predictions(policy, VALUES)[0] == 2).tolist() == RESORTS


def test_as_env_says_what_can_run_and_replaces_what_cannot():
    env = restricted().as_env(Replay(), deterministic=True)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 1]
    *_, info = env.step(0)
    assert (info["option_length"], info["action_mask"].tolist()) == (3, [0, 0, 1])
    *_, info = env.step(0)
    assert info["option_length"] == 4
    assert np.diff(info["option_rewards"]) == pytest.approx(0.25)


def test_imported_again_they_keep_their_postures_and_their_rate():
    options, env = restricted(), Replay()
    apart = from_policies({x: options.option(x) for x in options.option_names}, env, duration=100)
    found = predictions(apart.adapt(env, episodes=0), VALUES)
    wanted = predictions(policy_of(restricted(0)), VALUES)
    assert found[0].tolist() == wanted[0].tolist()
    # On its own, an option knows no other's last action, and takes over from its field.
    assert found[1, 3:7] == pytest.approx(VALUES[3] + 0.25 * np.arange(1, 5))
    whole = from_policies({"all": policy_of(restricted(0))}, env).adapt(env, episodes=0)
    np.testing.assert_allclose(predictions(whole, VALUES)[1], wanted[1], atol=1e-5)
