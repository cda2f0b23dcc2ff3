import itertools
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from option_zoo.learning.maths.dice import loaded_dice, path_factor
from option_zoo.learning.maths.regression import ridge, softmax_scores, standardised
from option_zoo.learning.maths.responsibilities import infer_options
from option_zoo.learning.maths.returns import generalised_advantages, locally_scaled, sum_of_future


def flags(*values):
    return torch.tensor(values, dtype=torch.bool)


def random_case(lengths, options, seed):
    rng = torch.Generator().manual_seed(seed)
    log_pi, beta, mu = torch.randn(3, sum(lengths), options, generator=rng, dtype=torch.float64)
    beta = beta.sigmoid()
    beta[np.cumsum([0, *lengths[:-1]])] = 1
    return 2 * log_pi, beta, mu.softmax(1)


def by_enumeration(log_pi, beta, mu):
    """Sum over every sequence of options, for one episode."""
    steps, options = mu.shape
    joint = torch.zeros_like(mu)  # P(a_<t, ω_t)
    for t in range(steps):
        for path in itertools.product(range(options), repeat=t + 1):
            p = mu[0, path[0]]
            for i, (old, new) in enumerate(itertools.pairwise(path), 1):
                switch = beta[i, old] * mu[i, new] + (old == new) * (1 - beta[i, old])
                p = p * log_pi[i - 1, old].exp() * switch
            joint[t, path[-1]] += p
    return ((joint * log_pi.exp()).sum(1) / joint.sum(1)).log(), joint / joint.sum(1, keepdim=True)


@pytest.mark.parametrize(("lengths", "options"), [([5], 3), ([1], 2), ([3, 1, 4], 3), ([4, 2], 1)])
def test_responsibilities_equal_a_sum_over_every_option_path(lengths, options):
    case = random_case(lengths, options, seed=0)
    expected = [by_enumeration(*one) for one in zip(*(x.split(lengths) for x in case), strict=True)]
    for found, parts in zip(infer_options(*case), zip(*expected, strict=True), strict=True):
        assert_close(found, torch.cat(parts))


def test_likelihood_has_the_right_first_and_second_derivatives():
    log_pi, beta, mu = (x.requires_grad_() for x in random_case([3, 2], 2, seed=1))
    first = flags(1, 0, 0, 1, 0)[:, None]

    def likelihood(log_pi, beta, mu):
        return infer_options(log_pi, beta.masked_fill(first, 1), mu.softmax(1))[0]

    assert torch.autograd.gradcheck(likelihood, (log_pi, beta, mu))
    assert torch.autograd.gradgradcheck(likelihood, (log_pi, beta, mu))


def test_scan_in_float32_follows_a_plain_filter_over_long_episodes():
    log_pi, beta, mu = random_case([3000, 2001], 4, seed=2)
    log_pi = 2 * log_pi - 200
    belief, expected = mu[0], []
    for likelihood, ends, choice in zip(log_pi.exp(), beta, mu, strict=True):
        joint = (belief * (1 - ends) + belief @ ends * choice) * likelihood
        belief = joint / joint.sum()
        expected.append(joint.sum().log())
    found = infer_options(log_pi.float(), beta.float(), mu.float())[0]
    assert_close(found.double(), torch.stack(expected), atol=1e-3, rtol=0)


def test_rounding_in_the_scans_gradient_does_not_add_up_over_a_batch():
    case, slopes = random_case([20] * 2000, 4, seed=3), []
    for dtype in (torch.float32, torch.float64):
        log_pi, beta, mu = (x.to(dtype) for x in case)
        total = infer_options(log_pi.requires_grad_(), beta, mu)[0].sum()
        slopes.append(torch.autograd.grad(total, log_pi)[0].double())
    assert_close(*slopes, atol=3e-6, rtol=0)


def test_returns_stop_at_the_end_of_each_episode():
    found = sum_of_future(torch.tensor([1.0, 2, 4, 8, 16]), 0.5, flags(0, 0, 1, 0, 1))
    assert found.tolist() == [3, 4, 4, 16, 16]


def test_advantages_bootstrap_after_truncation_but_not_after_termination():
    r_t, v_t, v_tp1 = torch.tensor([[1.0, 2, 1, 2], [1, 4, 1, 4], [4, 8, 4, 8]])
    found = generalised_advantages(r_t, v_t, v_tp1, flags(0, 1, 0, 0), flags(0, 1, 0, 1), 0.5, 0.5)
    # δ = (2, −2) with termination and (2, 2) without; γλ = 0.25.
    assert found.tolist() == [1.5, -2, 2.5, 2]


@pytest.mark.parametrize("dice_lambda", [0.0, 0.5, 1.0])
def test_loaded_dice_by_hand(dice_lambda):
    log_prob, advantages = torch.tensor([-1.0, -2]), torch.tensor([3.0, 5])

    def total(x):
        return loaded_dice(x, advantages, flags(1, 0), dice_lambda).sum()

    assert_close(torch.func.grad(total)(log_prob), advantages)
    cross = 5 * dice_lambda
    hessian = torch.autograd.functional.hessian(total, log_prob)
    assert_close(hessian, torch.tensor([[3.0, cross], [cross, 5]]))


def test_path_factor_fades_both_ways_within_an_episode():
    def factor(x):
        return path_factor(x, flags(1, 0, 0, 1), flags(0, 0, 1, 1), 0.5)

    assert factor(torch.ones(4)).tolist() == [1, 1, 1, 1]
    expected = [[1, 0.5, 0.25, 0], [0.5, 1, 0.5, 0], [0.25, 0.5, 1, 0], [0, 0, 0, 1]]
    assert torch.autograd.functional.jacobian(factor, torch.ones(4)).tolist() == expected


def test_local_scaling_by_hand():
    x, first, last = torch.tensor([3.0, 0, 2]), flags(1, 0, 1), flags(0, 1, 1)
    found = locally_scaled(x, 0.5, first, last, torch.tensor([0, 0, 1]))
    # A step counts twice in its own mean: (18 / 2.5, 4.5 / 2.5), whose mean is 4.5; and 4.
    assert found.tolist() == pytest.approx([3 / math.sqrt(7.2 + 0.09), 0, 2 / math.sqrt(4.08)])


def test_ridge_by_hand():
    x, y, weights = torch.tensor([[1.0], [2]]), torch.tensor([3.0, 5]), torch.tensor([1.0, 2])
    assert ridge(x, y, 1.0, weights).item() == pytest.approx((3 + 2 * 10) / (1 + 2 * 4 + 1))


def test_standardising_a_constant_gives_zeros():
    assert standardised(torch.full((3,), 0.0), torch.ones(3)).tolist() == [0, 0, 0]
    found = standardised(torch.tensor([0.0, 3]), torch.tensor([2.0, 1]))
    assert found.tolist() == pytest.approx([-1 / math.sqrt(2), math.sqrt(2)])


def test_scores_are_gradients_of_the_log_softmax():
    rng = torch.Generator().manual_seed(0)
    x, w = torch.randn(3, 2, generator=rng), torch.randn(2, 4, generator=rng)
    chosen = torch.tensor([3, 0, 1])
    expected = torch.func.jacrev(lambda w: (x @ w).log_softmax(1)[range(3), chosen])(w)
    assert_close(softmax_scores(x, (x @ w).softmax(1), chosen), expected.flatten(1))


def test_the_loop_over_time_equals_the_scan_to_the_second_order():
    rng, lengths = torch.Generator().manual_seed(0), torch.tensor([3, 7, 1, 7, 4])
    first = torch.zeros(22, dtype=torch.bool).index_fill(0, lengths.cumsum(0) - lengths, True)
    x = torch.randn(3, 22, 12, generator=rng, dtype=torch.float64, requires_grad=True)
    found = []
    for flags in (None, first):
        beta = x[1].sigmoid().masked_fill(first[:, None], 1)
        log_prob, responsibilities = infer_options(x[0], beta, x[2].softmax(1), flags)
        (slope,) = torch.autograd.grad(log_prob.sum(), x, create_graph=True)
        found.append(
            (log_prob, responsibilities, slope, torch.autograd.grad(slope.square().sum(), x))
        )
    torch.testing.assert_close(*found)


def test_a_ridge_regression_with_more_features_than_rows():
    rng = torch.Generator().manual_seed(0)
    x, y, weights = (torch.rand(shape, generator=rng).double() for shape in ((9, 600), (9,), (9,)))
    solution = ridge(x, y, 2.0, weights)
    torch.testing.assert_close(x.T @ (weights * (y - x @ solution)), 2.0 * solution)
