"""The value of each option at each place, from a model of how movement is paid.

With φ the high-level policy's features, Δ a step's movement and z the recent share of each option:

    signal ≈ Σ_d Δ_d φ·G_d + c        which way pays, here
    signal ≈ Σ_k z_k φ·Q_k + c        what each option earns, here

The first fit is almost free of noise. Times each option's usual move, it is the prior mean of the
second, which overrules it where the moves fail, as at a wall. Both need only sums over steps.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# The last columns of `Sums.slopes` and `Sums.values`: 1, the reward, and the reward's change.
TAIL = 3
OPPOSED = -0.5  # The cosine below which one move undoes another.


class Sums(NamedTuple):
    """Weighted sums of x xᵀ, for x = (φ ⊗ Δ, tail), x = (φ ⊗ z, tail) and x = (z, Δ); and of Δ²."""

    slopes: Tensor
    values: Tensor
    moves: Tensor
    squares: Tensor


def second_moments(x: Tensor, weights: Tensor) -> Tensor:
    return (x * weights[:, None]).T @ x


def sums_of(
    features: Tensor, moved: Tensor, shares: Tensor, tail: Tensor, weights: Tensor, novelty: Tensor
) -> Sums:
    """Of N steps. `novelty` weighs them in what concerns the options."""
    used = features.any(0)  # An episode comes near few of a grid's points.

    def crossed(other: Tensor, by: Tensor) -> Tensor:
        x = torch.cat([(features[:, used, None] * other[:, None]).flatten(1), tail], 1)
        at = torch.cat([used.repeat_interleave(other.shape[1]), used.new_ones(TAIL)])
        places, whole = at.nonzero(), x.new_zeros(len(at) ** 2)
        cells = (places * len(at) + places.T).flatten()
        return whole.index_copy_(0, cells, second_moments(x, by).flatten()).view(len(at), -1)

    return Sums(
        crossed(moved, weights),
        crossed(shares, weights * novelty),
        second_moments(torch.cat([shares, moved], 1), weights * novelty),
        weights @ moved.square(),
    )


def pooled(x: Tensor, weights: Tensor, group: Tensor) -> Tensor:
    """For each group of x [N, D], D rows with the same weighted sum of x xᵀ: [G, D, D]."""
    moments = x.new_zeros(int(group.max()) + 1, x.shape[1], x.shape[1], dtype=torch.float64)
    for start in range(0, len(x), 10_000):
        piece = slice(start, start + 10_000)
        rows = x[piece].double()
        weighted = rows * weights[piece, None]
        moments.index_add_(0, group[piece], weighted[:, :, None] * rows[:, None])
    sizes, axes = torch.linalg.eigh(moments)
    return (axes * sizes.clamp(min=0).sqrt()[:, None]).mT.to(x)


def usual_moves(sums: Tensor, options: int) -> Tensor:
    """Each option's movement in a step once it has taken over, [K, D], from `Sums.moves`."""
    penalty = 1e-3 * torch.eye(options).to(sums)
    return _solve(sums[:options, :options] + penalty, sums[:options, options:])


def option_values(
    sums: Sums, moves: Tensor, precision: Tensor, trust: Tensor | float, caution: float = 0
) -> tuple[Tensor, float]:
    """Q [F, K] in units of a typical option's best pay, and the share of variance that G explains.

    `precision` [F, F] is that of G's prior. Q's prior counts as `trust` steps at each feature, and
    is lowered by the share `caution`, so that what has worked beats what only should.
    The signal is the reward if it pays for moving, or its change if it pays for being somewhere.
    """
    slopes, values, _, squares = (each.double() for each in sums)
    moves, steps = moves.double(), slopes[-TAIL, -TAIL].clamp_min(1e-30)
    squares = (squares + 1e-9 * squares.sum()) / steps + 1e-30
    penalty = torch.block_diag(
        torch.kron(precision.to(slopes), squares.diag()), slopes.new_full([1], 1e-9)
    )
    fits = _solve(slopes[:-2, :-2] + penalty, slopes[:-2, -2:])

    of_mean = slopes[-TAIL, -2:].square() / steps
    explained = ((fits * slopes[:-2, -2:]).sum(0) - of_mean).clamp_min(0)
    total = slopes.diagonal()[-2:]
    # The second term is for a signal that never varies: its sums differ by rounding alone.
    shares = (explained / (total - of_mean + 1e-4 * total + 1e-30)).detach()
    signal = int(shares.argmax())
    pay, constant = fits[:-1, signal].view(len(precision), -1), fits[-1, signal]

    prior = (pay @ moves.T).flatten()
    prior = prior - caution * prior.relu()
    earned = values[:-TAIL, signal - 2] - constant * values[:-TAIL, -TAIL]
    at = values.diagonal()[:-TAIL].nonzero()[:, 0]  # Elsewhere the prior stands.
    gram = values.index_select(0, at).index_select(1, at) + trust * torch.eye(len(at)).to(slopes)
    value = prior.index_put((at,), _solve(gram, (earned + trust * prior)[at]))
    scale = explained[signal] / steps / squares.sum() * moves.square().sum(1).mean()
    value = value * (scale + 1e-30).rsqrt() if scale > 0 else 0 * value
    return value.view(-1, len(moves)).to(sums.values), float(shares[signal])


def with_foresight(values: Tensor, grid: tuple[int, ...], shifts: Tensor) -> Tensor:
    """Q [F, K] on a grid, lowered to what each option earns `shifts` [K, D] grid steps further on.

    So an option hands over before it meets a wall or passes the goal, which takes it a while.
    """
    ahead = values.T.unflatten(1, grid)
    for axis, size in enumerate(grid):
        points = torch.arange(size).to(values)
        targets = (points + shifts[:, axis, None]).clamp(0, size - 1)
        between = (1 - (targets[..., None] - points).abs()).relu()
        along = torch.einsum("kij,k...j->k...i", between, ahead.movedim(axis + 1, -1))
        ahead = along.movedim(-1, axis + 1)
    return torch.minimum(values, ahead.flatten(1).T)


def with_regret(values: Tensor, moves: Tensor, regret: float) -> Tensor:
    """Q [F, K], with each loss `regret` times as large where no option can undo the move.

    At a goal every option loses, and two that undo each other would otherwise look no better.
    """
    ways = moves / moves.norm(dim=1, keepdim=True).clamp_min(1e-30)
    final = (ways @ ways.T).amin(1) > OPPOSED
    return torch.where(final & (values < 0), regret * values, values)


def _solve(matrix: Tensor, right: Tensor) -> Tensor:
    """Damaged sums give values that are not finite, which the caller refuses."""
    factor, indefinite = torch.linalg.cholesky_ex(matrix)
    if indefinite:  # By rounding. Otherwise Cholesky's way takes half the time.
        return torch.linalg.solve_ex(matrix, right).result
    return torch.cholesky_solve(right.view(len(right), -1), factor).view_as(right)
