"""Ridge regressions: the linear value baseline and the natural gradient."""

import torch
from torch import Tensor


def ridge(x: Tensor, y: Tensor, penalty: float, weights: Tensor | None = None) -> Tensor:
    """argmin_w Σ_n weights_n (x_n·w − y_n)² + penalty |w|², for x [N, F] and y [N]."""
    x, y, dtype = x.double(), y.double(), x.dtype
    weighted = x if weights is None else x * weights[:, None]
    if x.shape[1] > max(len(x), 512):  # The same answer from the smaller system, [N, N].
        gram, y = weighted @ x.T, y if weights is None else y * weights
        diagonal = penalty + 1e-12 * gram.detach().diagonal()
        return (torch.linalg.solve(gram + diagonal.diag(), y) @ x).to(dtype)
    gram = weighted.T @ x
    # The second term keeps the solve regular where features are huge beside the penalty.
    diagonal = penalty + 1e-12 * gram.detach().diagonal()
    return torch.linalg.solve(gram + diagonal.diag(), y @ weighted).to(dtype)


def time_features(t: Tensor) -> Tensor:
    """1, t/100 and its square and cube (Duan et al., 2016): [N] to [N, 4]."""
    t = t / 100
    return torch.stack([torch.ones_like(t), t, t * t, t * t * t], 1)


def standardised(x: Tensor, weights: Tensor) -> Tensor:
    """x with weighted mean 0 and variance 1; zeros, if it varies by rounding alone."""
    share = weights / weights.sum()
    centred = x - share @ x
    return centred * (share @ centred.square() + 1e-8).rsqrt()


def softmax_scores(features: Tensor, mu: Tensor, chosen: Tensor) -> Tensor:
    """∇_W log softmax(features @ W)[chosen] for each row: [N, F], [N, K], [N] to [N, F·K]."""
    surprise = torch.nn.functional.one_hot(chosen, mu.shape[1]) - mu
    return (features[:, :, None] * surprise[:, None]).flatten(1)
