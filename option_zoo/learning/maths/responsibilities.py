"""Which option was active, inferred from states and actions alone (IOPG; Smith et al., 2018)."""

import torch
from torch import Tensor

MOST_FOR_SCAN = 8


def infer_options(
    log_pi: Tensor, beta: Tensor, mu: Tensor, first: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """log π(a_t | h_t), [N], and the responsibilities P(ω_t | h_t), [N, K].

    `log_pi` is log π(a_t | s_t, ω), `beta` is β(s_t, ω) and `mu` is μ(ω | s_t), each [N, K].
    β must be 1 at the first step of every episode: that forgets the episode before, so one scan
    serves any number of them.

    The belief after step t is a prefix product of M_t = (diag(1 − β_t) + β_t μ_tᵀ) diag(π(a_t)).
    That costs K³ a step. For many options, given the flags `first` [N], a loop over time costs K.
    """
    log_pi, beta, mu = (x.T.contiguous() for x in (log_pi, beta, mu))  # Time runs fastest.
    shift = log_pi.detach().amax(0)
    pi = (log_pi - shift).clamp_min(-30).exp()
    if first is not None and len(mu) > MOST_FOR_SCAN:
        before = _beliefs_by_loop(pi.T, beta.T, mu.T, first).T
    else:
        stay = torch.eye(len(mu)).to(mu)[..., None] * (1 - beta)
        before = _beliefs_before((stay + beta[:, None] * mu) * pi)
    before = before / before.sum(0)
    responsibilities = before * (1 - beta) + (before * beta).sum(0) * mu
    return (responsibilities * pi).sum(0).log() + shift, responsibilities.T


def _beliefs_by_loop(pi: Tensor, beta: Tensor, mu: Tensor, first: Tensor) -> Tensor:
    """The same beliefs, [N, K], for all episodes at once and one time step after another."""
    episode, starts = first.cumsum(0) - 1, first.nonzero()[:, 0]
    time = torch.arange(len(first), device=first.device) - starts[episode]
    # By time, and then longest episode first: those still running are always the leading rows.
    order = (-episode.bincount()[episode]).argsort(stable=True)
    order = order[time[order].argsort(stable=True)]
    running = time.bincount().tolist()
    belief, beliefs = pi.new_ones(running[0], pi.shape[1]), []
    for pi_t, beta_t, mu_t in zip(*(x[order].split(running) for x in (pi, beta, mu)), strict=True):
        beliefs.append(belief := belief[: len(pi_t)])
        ended = belief * beta_t
        belief = (belief - ended + ended.sum(1, keepdim=True) * mu_t) * pi_t
        belief = belief / belief.detach().sum(1, keepdim=True).clamp_min(1e-35)
    return torch.cat(beliefs)[order.argsort()]


def _beliefs_before(matrices: Tensor) -> Tensor:
    """1ᵀ M_0 ⋯ M_{t−1} for every t, up to scale: [K, K, N] to [K, N], in O(N) work, log N depth.

    Multiply neighbours in pairs, solve that problem of half the length, and fill in the gaps.
    """
    options, _, length = matrices.shape
    if length == 1:
        return matrices.new_ones(options, 1)
    if length % 2:
        matrices = torch.cat([matrices, matrices[..., -1:]], -1)
    even, odd = (x.contiguous() for x in matrices.unflatten(-1, (-1, 2)).unbind(-1))
    pairs = sum(a[:, None] * b for a, b in zip(even.unbind(1), odd.unbind(0), strict=True))
    assert isinstance(pairs, Tensor)
    at_even = _beliefs_before(_rescaled(pairs))
    at_odd = _rescaled((at_even[:, None] * even).sum(0))
    return torch.stack([at_even, at_odd], -1).flatten(1)[:, :length]


def _rescaled(x: Tensor) -> Tensor:
    """Bring each step to a total of 1. The scale cancels in the end."""
    x = x * x.detach().flatten(0, -2).sum(0).clamp_min(1e-35).reciprocal()
    # This factor is 1. It drops the gradient along the scale, which is rounding error that would
    # add up over the whole batch. Differentiating the reciprocal does too, but can overflow.
    return x * (2 - x.flatten(0, -2).sum(0))
