"""Discounted sums and advantages. `first` and `last` mark the ends of each episode."""

import torch
from torch import Tensor


def sum_of_past(x: Tensor, decay: float, first: Tensor) -> Tensor:
    """y_t = x_t + decay · y_{t−1} within each episode, in log T passes, along axis 0."""
    carry = decay * (~first).to(x)
    reach = 1
    while reach < len(x) and carry.any():
        x = torch.cat([x[:reach], x[reach:] + carry[reach:] * x[:-reach]])
        carry = torch.cat([torch.zeros_like(carry[:reach]), carry[reach:] * carry[:-reach]])
        carry = torch.threshold(carry, 1e-30, 0)
        reach *= 2
    return x


def sum_of_future(x: Tensor, decay: float, last: Tensor) -> Tensor:
    """y_t = x_t + decay · y_{t+1} within each episode. With rewards, the discounted return."""
    return sum_of_past(x.flip(0), decay, last.flip(0)).flip(0)


def locally_scaled(x: Tensor, decay: float, first: Tensor, last: Tensor, group: Tensor) -> Tensor:
    """x over its root mean square nearby in time, where a step k away counts decay^k. All are [N].

    A fiftieth of its group's mean square is added, so that mere noise is not blown up.
    """

    def nearby(values: Tensor) -> Tensor:
        return sum_of_past(values, decay, first) + sum_of_future(values, decay, last)

    local = nearby(x.square()) / nearby(torch.ones_like(x))
    typical = (group.bincount(local) / group.bincount()).to(x)[group]
    return x * (local + 0.02 * typical + 1e-12).rsqrt()


def generalised_advantages(
    r_t: Tensor,
    v_t: Tensor,
    v_tp1: Tensor,
    terminated: Tensor,
    last: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """A_t = Σ_k (γλ)^k δ_{t+k}, with δ_t = r_t + γ V(s_{t+1}) − V(s_t) (Schulman et al., 2015).

    An episode that ends without terminating bootstraps from its last `v_tp1`. All are [N].
    """
    delta = r_t + discount * v_tp1 * ~terminated - v_t
    return sum_of_future(delta, discount * gae_lambda, last)
