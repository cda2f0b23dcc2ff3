"""FAMP's meta-gradient against finite differences of an objective worked out by enumeration.

The task has two states, two actions (the action is the next state), two options and three steps.
"""

import itertools
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from tiny import Scripted, make_options

from option_zoo import Episodes
from option_zoo.learning.model.likelihood import Batch
from option_zoo.methods import Gradient, NaturalGradient
from option_zoo.training.phases.famp import meta_objective

REWARDS = np.array([[[1.0, 0], [-1, 2]], [[0, -1], [3, 0.5]]])  # Task, state, action.
RIDGE = 0.3


def every_path():
    """States, decisions, options and actions, each [paths, 3]."""
    paths = []
    for options, actions, ends in itertools.product(
        *(itertools.product((0, 1), repeat=n) for n in (3, 3, 2))
    ):
        if all(ends[t] or options[t] == options[t + 1] for t in range(2)):
            paths.append([(0, *actions[:2]), (1, *ends), options, actions])
    return np.array(paths).transpose(1, 0, 2)


STATES, DECIDED, OPTIONS, ACTIONS = every_path()


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def probabilities(sub_policy, termination, high_level):
    beta = 1 / (1 + np.exp(-termination[OPTIONS[:, :-1], STATES[:, 1:], 0]))
    ending = np.where(DECIDED[:, 1:], beta, 1 - beta)
    choice = np.where(DECIDED, softmax(high_level)[STATES, OPTIONS], 1)
    return softmax(sub_policy)[OPTIONS, STATES, ACTIONS].prod(1) * ending.prod(1) * choice.prod(1)


def exact_objective(natural, inner_steps, sub_policy, termination, start, rate):
    total = 0
    for rewards in REWARDS[:, STATES, ACTIONS]:
        high_level, to_go = start, rewards[:, ::-1].cumsum(1)[:, ::-1].ravel()
        for _ in range(inner_steps):
            p = (probabilities(sub_policy, termination, high_level)[:, None] * DECIDED).ravel()
            surprise = np.eye(2)[OPTIONS] - softmax(high_level)[STATES]
            scores = (np.eye(2)[STATES][..., None] * surprise[..., None, :]).reshape(-1, 4)
            direction = (p * to_go) @ scores
            if natural:
                centred = to_go - np.average(to_go, weights=p)
                target = centred / np.sqrt(np.average(centred**2, weights=p))
                fisher = scores.T * p @ scores + RIDGE * np.eye(4)
                direction = np.linalg.solve(fisher, (p * target) @ scores)
            high_level = high_level + rate * direction.reshape(2, 2)
        total += probabilities(sub_policy, termination, high_level) @ rewards.sum(1)
    return total


def enumerated_batch(sub_policy, termination, high_levels):
    count = 2 * len(STATES)
    states, decided, options, actions = (
        np.tile(x.ravel(), 2) for x in (STATES, DECIDED, OPTIONS, ACTIONS)
    )
    episodes = Episodes(
        observations=np.eye(2)[states],
        actions=actions,
        options=options,
        decided=decided.astype(bool),
        rewards=REWARDS[:, STATES, ACTIONS].ravel(),
        lengths=np.full(count, 3),
        final_observations=np.eye(2)[actions[2::3]],
        ended_by_task=np.ones(count, bool),
        out_of_budget=np.zeros(count, bool),
    )
    weights = np.concatenate([probabilities(sub_policy, termination, h) for h in high_levels])
    assert weights.sum() == pytest.approx(2)
    return Batch.of(episodes, np.arange(2).repeat(len(STATES)), weights)


@pytest.mark.parametrize("inner_steps", [1, 2])
@pytest.mark.parametrize("natural", [False, True], ids=["gradient", "natural_gradient"])
def test_meta_gradient_matches_finite_differences(natural, inner_steps):
    table = {"kind": "table", "inputs": [{"kind": "select", "fields": ["observation"]}]}
    env = Scripted(gym.spaces.Discrete(2), gym.spaces.Discrete(2))
    options = make_options(env, scale=1, sub_policy=table, termination=table, high_level=table)
    model = options.model.double().requires_grad_()
    rate = torch.tensor(0.9, dtype=torch.float64, requires_grad=True)
    tensors = [model.sub_policy.weight_0, model.termination.weight_0, rate]
    sub_policy, termination, step_size = values = [x.detach().numpy().copy() for x in tensors]
    start = model.high_level.weight_0[0].detach().numpy()

    settings = {"discount": 1, "gae_lambda": 1, "baseline": "none"}
    rule = NaturalGradient(ridge=RIDGE, **settings) if natural else Gradient(**settings)

    def sample(high_level, is_last):
        return enumerated_batch(sub_policy, termination, high_level["weight_0"].detach().numpy())

    value = meta_objective(
        model,
        rule,
        {"weight_0": rate},
        sample,
        2,
        inner_steps,
        1.0,
        lambda b: rule.advantages(model, b),
    )
    for gradient, array in zip(torch.autograd.grad(value, tensors), values, strict=True):
        expected = np.zeros_like(array)
        for index in np.ndindex(array.shape):
            for change, sign in ((1e-5, 1), (-2e-5, -1), (1e-5, 0)):
                array[index] += change
                exact = exact_objective(
                    natural, inner_steps, sub_policy, termination, start, step_size
                )
                expected[index] += sign * exact / 2e-5
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_without_its_second_order_term_it_is_the_gradient_under_the_adapted_policies():
    table = {"kind": "table", "inputs": [{"kind": "select", "fields": ["observation"]}]}
    env = Scripted(gym.spaces.Discrete(2), gym.spaces.Discrete(2))
    options = make_options(env, scale=1, sub_policy=table, termination=table, high_level=table)
    model, adapted = options.model.double().requires_grad_(), []
    tensors = model.sub_policy.weight_0, model.termination.weight_0
    sub_policy, termination = (x.detach().numpy().copy() for x in tensors)
    rule = Gradient(discount=1, gae_lambda=1, baseline="none")

    def sample(high_level, is_last):
        adapted[:] = high_level["weight_0"].detach().numpy()
        return enumerated_batch(sub_policy, termination, adapted)

    def exact(shift):
        odds = [probabilities(sub_policy + shift, termination, each) for each in adapted]
        return (odds * REWARDS[:, STATES, ACTIONS].sum(2)).sum()

    advantages = partial(rule.advantages, model)
    meta_objective(model, rule, {"weight_0": 0.9}, sample, 2, 1, 1.0, advantages, False).backward()
    shift = 1e-6 * np.random.default_rng(0).standard_normal(sub_policy.shape)
    found = (tensors[0].grad.numpy() * shift).sum()
    assert found == pytest.approx((exact(shift) - exact(-shift)) / 2, rel=1e-4)
