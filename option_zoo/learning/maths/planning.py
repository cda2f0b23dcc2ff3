"""Values of known options on a table of counted transitions. S states, A actions, K options."""

import numpy as np

from option_zoo.base import Array


def counted_model(
    counts: Array, rewards: Array, doubt: float, unknown: float
) -> tuple[Array, Array]:
    """Expected rewards [S, A] and transition probabilities [S, A, S], which may sum below 1.

    `counts` is [S, A, S + 1], the last for episodes that ended, and `rewards` their sums, [S, A].
    Every action gets `doubt` imagined tries that ended the episode with a reward of `unknown`.
    """
    tries = counts.sum(2) + doubt
    return (rewards + doubt * unknown) / tries, counts[..., :-1] / tries[..., None]


def option_models(
    rewards: Array, transitions: Array, pi: Array, ending: Array | int, discount: float
) -> tuple[Array, Array]:
    """Each option's return [K, S] and where it ends, discounted, [K, S, S] (Sutton et al., 1999).

    `pi` is [S, K, A], and `ending` is β [S, K] or a fixed number of steps.
    """
    reward = np.einsum("ska,sa->ks", pi, rewards)[..., None]
    move, eye = discount * (pi @ transitions).transpose(1, 0, 2), np.eye(len(pi))
    if isinstance(ending, int):
        ends = np.linalg.matrix_power(move, ending)
        return np.linalg.solve(eye - move, reward - ends @ reward)[..., 0], ends
    beta = ending.T[:, None]
    both = np.linalg.solve(eye - move * (1 - beta), np.concatenate([reward, move * beta], 2))
    return both[..., 0], both[..., 1:]


def best_values(returns: Array, ends: Array) -> Array:
    """The optimal Q [S, K] over `option_models`, by policy iteration."""
    states, choice = np.arange(returns.shape[1]), returns.argmax(0)
    while True:
        value = np.linalg.solve(np.eye(len(states)) - ends[choice, states], returns[choice, states])
        q = returns + ends @ value
        better = q.max(0) > value + 1e-9 * np.abs(q).max()
        if not better.any():
            return q.T
        choice = np.where(better, q.argmax(0), choice)
