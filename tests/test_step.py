"""The call-and-return step, `predict`, and the torch oracle."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from oracle import Noise, step
from stable_baselines3.common.evaluation import evaluate_policy
from tiny import KINDS, Corridor, Scripted, left_and_right, make_options

from option_zoo import OptionZooError
from option_zoo.runtime.actor import Actor


class Draws:
    """Hands the actor the draws that the oracle got."""

    def __init__(self, index):
        self.index = index

    def uniform(self, like):
        return self.noise[self.index].numpy()[: len(like), None]

    def flip(self, ops, logit):
        return self.uniform(logit) < ops.sigmoid(logit)

    def at(self, rows):
        return self

    def normal(self, like):
        return self.noise.action.numpy()


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_actor_equals_the_oracle(kind, sampled, rows):
    env, options = KINDS[kind]()
    model, layout, rng = options.model, options.config.architecture, torch.Generator()
    env.observation_space.seed(0)
    state, task = torch.zeros(rows, layout.state_size), np.zeros(rows, int)
    actor, seen = Actor(options.hierarchy, None), set()
    if sampled:
        actor._noise = tuple(map(Draws, range(3)))
    memory = actor.memory(rows)
    for t in range(80):
        obs = np.stack([layout.observation.flatten(env.observation_space.sample()) for _ in task])
        choice = torch.rand(1, generator=rng).expand(rows)
        normal = torch.randn(rows, layout.action.size, generator=rng)
        Draws.noise = Noise(
            torch.rand(rows, generator=rng),
            choice,
            normal if layout.action.kind == "box" else choice,
        )
        expected = step(model, torch.from_numpy(obs), state, Draws.noise if sampled else None)
        state = expected.state
        if t == 0:
            option = actor.start(obs, task, memory)
        else:
            assert actor.carry_on(obs, task, option, memory).tolist() == expected.decided.tolist()
        assert option.tolist() == expected.option.tolist()
        action = actor.for_env(actor.act(obs, option)).reshape(expected.action.shape)
        np.testing.assert_allclose(action, expected.action, atol=1e-4)
        seen.update(option.tolist())
    assert len(seen) > 1


def decisions(options, steps):
    state, decided = np.zeros((1, 2), np.float32), []
    for _ in range(steps):
        decided.append(Actor(options.hierarchy, None).step(np.zeros((1, 2)), state)[1].item())
    return np.flatnonzero(decided).tolist()


def test_deterministic_options_last_as_long_as_sampled_ones():
    options = left_and_right()
    options.model.termination.bias_0.fill_(np.log(0.11 / 0.89))
    starts = decisions(options, 910)
    assert starts[:3] == [0, 5, 14]
    assert np.diff(starts[1:]).mean() == pytest.approx(1 / 0.11, abs=0.02)


def test_blending_keeps_to_the_policys_proportions():
    options = make_options(
        Corridor(), 3, scale=0, blend=True, termination={"kind": "fixed", "steps": 1}
    )
    options.model.high_level.bias_0[0] = torch.tensor([0.2, 0.5, 0.3]).log()
    policy, state, chosen = options.adapt(Corridor(), episodes=0), None, []
    for _ in range(100):
        state = policy.predict([0, 0], state, deterministic=True)[1]
        chosen.append(int(state[0, 0]) - 1)
    assert chosen[:5] == [1, 2, 0, 1, 1]
    assert np.bincount(chosen).tolist() == [20, 50, 30]


def test_options_of_fixed_length():
    options = make_options(Corridor(), termination={"kind": "fixed", "steps": 4})
    assert decisions(options, 13) == [0, 4, 8, 12]


def test_a_tie_goes_to_the_lowest_option():
    policy = left_and_right().adapt(Corridor(), episodes=0)
    assert policy.predict(np.zeros(2), deterministic=True)[0] == pytest.approx(np.tanh(-2))


def test_bumps_are_normalised_gaussians_and_finite_far_away():
    network = left_and_right().model.high_level
    expected = np.exp(-0.5 * ((0.7 - np.arange(-4, 5)) / 0.875) ** 2)
    found = network.features(torch.tensor([[0.7, 0], [1e6, 0]]))
    np.testing.assert_allclose(found[0], expected / expected.sum(), atol=1e-6)
    assert found[1].tolist() == [0] * 8 + [1]


def test_predict_keeps_the_option_until_an_episode_starts():
    options = left_and_right()
    options.model.termination.bias_0.fill_(-30)
    policy, obs = options.adapt(Corridor(), episodes=0), np.zeros((2, 2))
    going_right = np.array([[2, 0], [2, 0]], np.float32)
    actions, state = policy.predict(obs, going_right, np.array([False, True]), deterministic=True)
    assert np.sign(actions).tolist() == [[1], [-1]]
    assert state[:, 0].tolist() == [2, 1]
    assert going_right[:, 0].tolist() == [2, 2]


def test_predict_repeats_under_its_own_seed():
    policy, runs = left_and_right().adapt(Corridor(), episodes=0), []
    for seed in (1, 1, 2):
        policy.seed(seed)
        runs.append(policy.predict(np.zeros((8, 2)))[0].tolist())
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(3),), r"shape \(2,\), not \(3,\)"),
        (((np.zeros(2), {}),), "to be 2 numbers"),
        ((np.array([0, np.nan]),), "not finite in field 'move'"),
        ((np.zeros(2), np.zeros((3, 2))), "state must be"),
        ((np.zeros(2), np.array([[7, 0]])), "state must be"),
        ((np.zeros((3, 2)), None, [True, False]), "3 flags"),
    ],
)
def test_predict_refuses_bad_input(arguments, message):
    with pytest.raises(OptionZooError, match=message):
        left_and_right().adapt(Corridor(), episodes=0).predict(*arguments)


def test_stable_baselines_can_evaluate_a_policy():
    policy = left_and_right().adapt(Corridor(), progress=False)
    assert evaluate_policy(policy, Corridor(), n_eval_episodes=3, warn=False)[0] > 1.2


def test_every_option_at_once():
    options = left_and_right()
    distribution = options.action_distribution(np.zeros((5, 2)))
    assert distribution.batch_shape == (5, 2)
    np.testing.assert_allclose(distribution.mean[0, :, 0], np.tanh([-2, 2]), rtol=1e-6)
    assert options.termination(np.zeros((5, 2))).tolist() == [[0.5, 0.5]] * 5


def test_discrete_actions_keep_their_start():
    env = Scripted(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(3, start=5))
    policy = make_options(env).adapt(env, method="gradient")
    assert set(env.actions) == set(policy.predict(np.zeros((200, 2)))[0]) == {5, 6, 7}


def test_actions_centre_on_their_box_and_infinite_limits_get_no_scale():
    space = gym.spaces.Box(np.float32([2, -np.inf]), np.float32([6, np.inf]))
    env = Scripted(gym.spaces.Box(-1, 1, (2,)), space)
    options = make_options(env, scale=0)
    options.model.sub_policy.bias_0[:, 1] = 30
    policy = options.adapt(env, episodes=0)
    assert policy.predict(np.zeros(2), deterministic=True)[0].tolist() == [4, 30]
    assert options.action_distribution(np.zeros(2)).stddev[0, 0].tolist() == [2, 1]
