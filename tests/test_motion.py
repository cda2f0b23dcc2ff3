"""The method 'motion', and the survey that measures its moves."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from tiny import KINDS, Corridor, left_and_right, same_tensors

from option_zoo import OptionZooError, OptionZooWarning, load_policy
from option_zoo.base.seeds import generator
from option_zoo.learning.maths.motion import (
    option_values,
    sums_of,
    usual_moves,
    with_foresight,
    with_regret,
)
from option_zoo.learning.model.likelihood import Batch
from option_zoo.methods import Motion
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.actor import Actor
from option_zoo.training import train

MOTION = Motion(lag=0.0, foresight=1, moves={"position": [[-0.19], [0.19]]})


class PaidForPlace(Corridor):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, -abs(self._goal - self._x), *rest


def distance_left(policy, goal):
    episodes = Collector(Corridor(goal)).collect(Actor(policy.hierarchy, generator(0)), range(5))
    return np.abs(episodes.final_observations[:, 0] - goal).mean()


def test_values_by_hand():
    """At the second of two places the pay is reversed and doubled, and option 1 is blocked."""
    place, option = torch.tensor([0, 0, 0, 1, 1, 1]), torch.tensor([0, 1, 1, 0, 0, 1])
    moved = torch.tensor([[-1.0], [2], [2], [-1], [-1], [0]])
    rewards, ones = moved[:, 0] * torch.tensor([3.0, -6])[place] - 0.5, torch.ones(6)
    tail = torch.stack([ones, rewards, 0 * ones], 1)
    sums = sums_of(torch.eye(2)[place], moved, torch.eye(2)[option], tail, ones, ones)
    np.testing.assert_allclose(usual_moves(sums.moves, 2), [[-1], [4 / 3]], rtol=1e-3)
    values, explained = option_values(sums, torch.tensor([[-1.0], [2]]), 1e-9 * torch.eye(2), 1.0)
    # The blocked option was seen once to earn 0, and its prior of -12 counts as much.
    unit = (rewards.var(correction=0) / moved.square().mean() * 2.5).sqrt()
    np.testing.assert_allclose(values * unit, [[-3, 6], [6, -6]], rtol=1e-4)
    assert explained == pytest.approx(1, abs=1e-3)
    # Caution halves the hopeful priors, each of which stands against two steps that earned 6.
    values = option_values(sums, torch.tensor([[-1.0], [2]]), 1e-9 * torch.eye(2), 1.0, 0.5)[0]
    np.testing.assert_allclose(values * unit, [[-3, 5], [5, -6]], rtol=1e-4)


def test_foresight_by_hand():
    """On a grid of 2 × 3, option 0 looks half a step along the rows, and option 1 a row back."""
    values = torch.tensor([[4.0, 2, 6, 1, 5, 3]] * 2).T
    found = with_foresight(values, (2, 3), torch.tensor([[0, 0.5], [-1, 0]]))
    assert found.T.tolist() == [[3, 2, 6, 1, 4, 3], [4, 2, 6, 1, 2, 3]]


def test_only_the_losses_that_no_option_undoes_are_regretted():
    moves = torch.tensor([[-0.1, -2], [0.1, 1], [3, -0.2]])  # South, north and east.
    values = torch.tensor([[-1.0, -2, -1], [1, -1, 2]])
    assert with_regret(values, moves, 3).tolist() == [[-1, -2, -3], [1, -1, 2]]


@pytest.mark.parametrize("make", [Corridor, PaidForPlace])
@pytest.mark.parametrize("method", [MOTION, MOTION.replace(moves={})], ids=["known", "estimated"])
@pytest.mark.parametrize("goal", [-2.0, 1.5])
def test_five_episodes_find_the_goal_and_stay(make, method, goal):
    policy = left_and_right().adapt(make(goal), episodes=5, method=method)
    assert distance_left(policy, goal) < 0.5


def test_the_scale_and_offset_of_rewards_do_not_matter():
    envs = Corridor(), gym.wrappers.TransformReward(Corridor(), lambda r: 1000 * r - 30)
    first, second = (left_and_right().adapt(env, episodes=1, method=MOTION) for env in envs)
    weights = [policy.high_level_weights()["weight_0"] for policy in (first, second)]
    torch.testing.assert_close(*weights, atol=0.01, rtol=0.01)


def test_a_saved_policy_goes_on_as_if_it_had_never_stopped(tmp_path):
    left_and_right().adapt(Corridor(), episodes=2, method=MOTION).save(tmp_path / "p")
    resumed = load_policy(tmp_path / "p").adapt(Corridor(), episodes=2, method=MOTION)
    assert same_tensors(resumed, left_and_right().adapt(Corridor(), episodes=4, method=MOTION))


def test_new_bounds_or_fields_drop_the_experience_and_still_learn():
    policy = left_and_right().adapt(Corridor(2.0), episodes=5, method=MOTION)
    for change in ({"bounds": (-4, 4)}, {"fields": {"x": slice(0, 1)}, "bounds": (-3, 3)}):
        again = policy.adapt(Corridor(-2.0), episodes=5, method=MOTION, **change)
        assert distance_left(again, -2.0) < 0.5


def test_it_learns_from_another_policys_episodes():
    start = left_and_right().adapt(Corridor(), episodes=0)
    logged = Collector(Corridor(-1.0)).collect(Actor(start.hierarchy, generator(0)), range(20))
    other = start.adapt(Corridor(3.0), episodes=40)
    assert distance_left(other.update(logged, method=MOTION), -1.0) < 0.5


def test_rewards_that_ignore_movement_are_reported():
    rng = np.random.default_rng(0)
    noisy = gym.wrappers.TransformReward(Corridor(length=400), lambda r: rng.normal())
    with pytest.warns(OptionZooWarning, match="hardly follows the movement of position"):
        left_and_right().adapt(noisy, episodes=1, method="motion", bounds=(-20, 20))


def test_constant_rewards_change_nothing():
    env = gym.wrappers.TransformReward(Corridor(), lambda r: 0.3)
    with pytest.warns(OptionZooWarning, match="Nothing was learned"):
        policy = left_and_right().adapt(env, episodes=3, method="motion")
    assert not policy.high_level_weights()["weight_0"].any()


@pytest.mark.parametrize(
    ("kind", "method", "message"),
    [
        ("tabular", Motion(), "'planner' for a table"),
        ("fixed_length", Motion(), "linear in bumps or fields"),
        ("continuous", Motion(moves={"place": [[1, 2]]}), "needs 3 rows"),
    ],
)
def test_what_it_cannot_adapt_is_refused_before_any_step(kind, method, message):
    env, options = KINDS[kind]()
    with pytest.raises(OptionZooError, match=message):
        options.adapt(env, method=method)
    assert not env.actions


def test_the_options_gradient_is_that_of_reweighing_the_episodes():
    """At λ = 1, DiCE differentiates as the likelihood ratio of each whole episode does."""
    model = left_and_right().model.double().requires_grad_()
    episodes = Collector(Corridor(length=6)).collect(
        Actor(left_and_right().hierarchy, generator(0)), range(4)
    )
    batch = Batch.of(episodes)
    batch = Batch(**vars(batch) | {k: getattr(batch, k).double() for k in ("obs", "weight")})
    weights, bias = model.high_level.weights(), model.termination.bias_0
    rule = MOTION.replace(decay=0)

    def outcome(batch, dice_lambda):
        return rule.step(model, weights, batch, rule.rates(weights), dice_lambda)["weight_0"][
            0, 4, 1
        ]

    def reweighed(change):
        beta, ended = 1 / (1 + np.exp(-change)), episodes.decided
        ratios = np.where(episodes.first, 1, 2 * np.where(ended, beta, 1 - beta)).reshape(4, 6)
        weight = torch.tensor(episodes.per_step(ratios.prod(1)))
        return outcome(Batch(**vars(batch) | {"weight": weight}), None).item()

    expected = (reweighed(1e-5) - reweighed(-1e-5)) / 2e-5
    assert abs(expected) > 1e-3
    assert torch.autograd.grad(outcome(batch, 1.0), bias)[0].sum() == pytest.approx(
        expected, rel=1e-4
    )


def test_a_survey_measures_the_moves_and_famp_learns_the_settings(
    corridor_recipe, corridor_run, tmp_path
):
    famp = {"kind": "famp", "updates": 2, "tasks_per_update": 2, "learn_step_size": True}
    overrides = {
        "adaptation": {
            "method": "motion",
            "settings": {"lag": 0, "foresight": 1},
            "others": {"gradient": {}},
        },
        "phases": [{"kind": "survey"}, famp],
    }
    options = train(
        corridor_recipe, tmp_path, init=corridor_run / "checkpoint", overrides=overrides
    )
    settings = options.config.adaptation.settings
    assert sorted(np.ravel(settings["moves"]["position"])) == pytest.approx([-0.18, 0.18], abs=0.03)
    assert settings["sharpness"] != Motion().sharpness
    assert settings["trust"] != Motion().trust
    assert distance_left(options.adapt(Corridor(-3.0), episodes=3), -3.0) < 0.7
