"""One task's Gaussian posterior, in the space of its own observations.

With prior N(μ, Σ), Σ = LLᵀ + diag(ψ), actions X and rewards y, everything follows from the triangular W with
WᵀW = K⁻¹, K = XΣXᵀ + σ²I. A reward adds one row to W. Nothing here is d × d, and only the columns that the
task has touched are read, so the cost follows the rank and the number of rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.estimators.prior_table import FACTOR, MEAN, VARIANCE, are_all, deviation, dot_rows, mix_rows
from streamrep.native.compiled import inlined, lean, routine, unsigned, view
from streamrep.native.random import bell
from streamrep.native.vectors import add, clear, combine, dot, project
from streamrep.native.views import part, row_at

# `statistics` writes a table of rows r with these weights before them.
SCORE, INFORMATION, GRADIENT, ROW = range(4)

#: Degrees of freedom of a task's likelihood. With a Gaussian, loud tasks pose as a new representation.
_FREEDOM = 12.0
#: A row whose weight has risen by less than this share is not worth sending again.
_LEAST_RISE = 0.02


class History(NamedTuple):
    """Observations: `rows[i, j]` belongs to the prior's column `columns[j]`, and `columns[0]` is the offset.

    `rewards` have had `base` taken off, so that a huge offset does not meet single-precision rows.
    """

    rows: NDArray[np.float32]
    columns: NDArray[np.int32]
    rewards: Vector
    base: float


class Filter(NamedTuple):
    """What one prior makes of a history. Each part from `whitener` on grows by one entry for each row.

    Attributes:
        prior: As prior_table.py lays it out.
        noise: σ².
        whitener: W, in blocks of eight rows, each block as wide as its last row. Keeping W, and not its
            inverse, the Cholesky factor, leaves no step waiting for the one before.
        innovations: e = W(y − Xμ), standard normal if the prior is right.
        log_volume: −log det W, for the rows up to and including each.
        loadings, gains: XL and WXL, transposed.
    """

    history: History
    prior: Matrix
    noise: float
    whitener: Vector
    innovations: Vector
    log_volume: Vector
    loadings: Matrix
    gains: Matrix


@inlined
def _whitener_size(rows: int) -> int:
    blocks = (rows + 7) // 8
    return 32 * blocks * (blocks + 1)


@lean
def filter_size(rows: int, rank: int) -> int:
    return _whitener_size(rows) + 2 * rows * (1 + rank)


@inlined
def filter_at(space: Vector, start: int, history: History, prior: Matrix, rank: int, noise: float) -> Filter:
    """The filter that lies in `space` from `start` on."""
    rows = len(history.rewards)
    whitener = part(space, start + 2 * rows * (1 + rank), _whitener_size(rows), np.float64)
    innovations, log_volume = (
        part(space, start, rows, np.float64),
        part(space, start + rows, rows, np.float64),
    )
    loadings = part(space, start + 2 * rows, (rank, rows), np.float64)
    gains = part(space, start + (2 + rank) * rows, (rank, rows), np.float64)
    return Filter(history, prior, noise, whitener, innovations, log_volume, loadings, gains)


@view
def _block(whitener: Vector, first: int) -> Matrix:
    """The eight rows of W from `first`, a multiple of eight."""
    block: Matrix = part(whitener, _whitener_size(first), (8, first + 8), np.float64)
    return block


@inlined
def precision(state: Filter, row: int) -> float:
    """One over the standard deviation with which that row's reward was predicted."""
    return float(_block(state.whitener, row - row % 8)[row % 8, row])


@inlined
def _whiten(whitener: Vector, values: Vector, count: int, out: Vector) -> None:
    """out = W values."""
    for first in range(0, count, 8):
        project(out[first:], _block(whitener, first), values, min(8, count - first), min(first + 8, count))


@routine
def extend(state: Filter, done: int, count: int, scratch: Vector) -> None:
    """Take in the rows from `done`, which is how many `state` holds, up to `count`.

    Only the last pass must wait for the row before, so the others are kept apart from it, and overlap.
    """
    history, prior, whitener, rank = state.history, state.prior, state.whitener, len(state.loadings)
    width, whole = len(history.columns), are_all(history.columns, prior)
    for row in range(done, count):  # XL, and y − Xμ where e will be
        x = row_at(history.rows, row, 0)
        dot_rows(scratch, prior[MEAN : FACTOR + rank], x, history.columns, whole)
        state.innovations[row] = history.rewards[row] - (scratch[0] - x[0] * history.base)
        for f in range(rank):
            state.loadings[f, row] = scratch[1 + f]
    for row in range(done, count):  # XΣXᵀ, where W will be
        x, line = row_at(history.rows, row, 0), row_at(_block(whitener, row - row % 8), row % 8, 0)
        for j in range(width):
            scratch[j] = prior[VARIANCE, j if whole else unsigned(history.columns[j])] * x[j]
        for f in range(rank):
            scratch[width + f] = state.loadings[f, row]
        project(line, history.rows, scratch, row + 1, width)
        combine(line, scratch[width:], state.loadings, rank, row + 1)
    for row in range(done, count):
        line, white = row_at(_block(whitener, row - row % 8), row % 8, 0), scratch[rank:]
        _whiten(whitener, line, row, white)
        # v = xᵀΣx − cᵀc + σ². Rounding could take the difference below zero, and the floor prevents that.
        scale = 1 / math.sqrt(max(line[row] - dot(white, white, row), 1e-12 * line[row]) + state.noise)
        clear(line, len(line))
        for first in range(0, row, 8):  # Wᵀc, in whole blocks, which need no mask
            combine(line, white[first:], _block(whitener, first), min(8, row - first), first + 8)
        project(scratch, state.gains, white, rank, row)
        for j in range(len(line)):
            line[j] = scale if j == row else -scale * line[j]
        state.innovations[row] = (state.innovations[row] - dot(white, state.innovations, row)) * scale
        for f in range(rank):
            state.gains[f, row] = (state.loadings[f, row] - scratch[f]) * scale
        state.log_volume[row] = (state.log_volume[row - 1] if row else 0.0) - math.log(scale)


@inlined
def log_likelihood(state: Filter, count: int) -> float:
    """Of the first `count` rows, up to a constant.

    It is Student's t and not the Gaussian, so that a task which is merely louder than most still fits.
    """
    if count == 0:
        return 0.0
    squares = dot(state.innovations, state.innovations, count)
    return float(-state.log_volume[count - 1] - (_FREEDOM + count) / 2 * math.log1p(squares / _FREEDOM))


@routine
def draw(
    state: Filter, count: int, spread: float, position: int, wanted: Indices, theta: Vector, scratch: Vector
) -> None:
    """Write the `wanted` features of a posterior draw, its spread scaled by `spread`, into `theta[1:]`.

    Matheron's rule corrects a prior draw δ and a noise draw η by the data:
    θ = μ + δ + ΣXᵀK⁻¹(y − Xμ − Xδ − η). Uses dim + 1 + rank + count random numbers from `position` on.
    """
    history, prior = state.history, state.prior
    width, rank, whole = len(history.columns), len(state.loadings), are_all(history.columns, prior)
    weights, local, size = scratch[1:], scratch[1 + rank :], prior.shape[1]
    alpha, white = local[width:], local[width + count :]
    for f in range(rank):
        weights[f] = spread * bell(position + size + f)
    clear(white, count)
    if spread:
        for j in range(width):
            local[j] = -deviation(prior, j if whole else unsigned(history.columns[j]), spread, position)
        project(alpha, history.rows, local, count, width)
        for f in range(rank):
            add(alpha, -weights[f], row_at(state.loadings, f, 0), count)
        for i in range(count):
            alpha[i] -= spread * math.sqrt(state.noise) * bell(position + size + rank + i)
        _whiten(state.whitener, alpha, count, white)
    add(white, 1.0, state.innovations, count)
    clear(alpha, count)
    for first in range(0, count, 8):  # α = Wᵀ white
        block = _block(state.whitener, first)
        combine(alpha, white[first:], block, min(8, count - first), min(first + 8, count))
    clear(local, width)
    combine(local, alpha, history.rows, count, width)
    for f in range(rank):
        weights[f] += dot(white, row_at(state.gains, f, 0), count)
    scratch[0] = 1.0  # the weight of μ
    mix_rows(theta, scratch, prior[MEAN : FACTOR + rank], wanted)
    every = len(wanted) == size - 1
    for k in range(len(wanted)):
        column = unsigned(k + 1 if every else wanted[k] + 1)
        theta[column] += deviation(prior, column, spread, position)
    for j in range(width):
        column = unsigned(j if whole else history.columns[j])
        theta[column] += prior[VARIANCE, column] * local[j]


@routine
def doubt(state: Filter, count: int, scale: float, wanted: Indices, out: Matrix, root: Matrix) -> None:
    """Write D, with ‖Dx‖ = `scale` × the posterior standard deviation of xᵀLw, for the `wanted` features.

    The covariance of w is I − (WXL)ᵀ(WXL). With its Cholesky factor R, kept in `root`, D = scale·(LR)ᵀ.
    """
    rank, prior = len(root), state.prior
    for g in range(rank):  # `root` holds Rᵀ
        pivot = 1.0
        for f in range(g, rank):
            entry = (f == g) - dot(row_at(state.gains, f, 0), row_at(state.gains, g, 0), count)
            for h in range(g):
                entry -= root[h, f] * root[h, g]
            pivot = math.sqrt(max(entry, 1e-12)) if f == g else pivot
            root[g, f] = pivot if f == g else min(max(entry / pivot, -1.0), 1.0)
    for g in range(rank):
        for f in range(g, rank):
            root[g, f] *= scale
        mix_rows(row_at(out, g, 0), row_at(root, g, g), prior[FACTOR + g : FACTOR + rank], wanted)
    for g in range(rank, len(out)):  # zeros
        mix_rows(row_at(out, g, 0), row_at(root, 0, 0), prior[:0], wanted)


@routine
def statistics(state: Filter, contributed: int, count: int, before: float, now: float, out: Matrix) -> int:
    """What `count` rows say about the prior, beyond what the first `contributed` said at weight `before`.

    With Z = WX, a = Zᵀe and A = ZᵀZ, the log likelihood has gradient a in μ and (aaᵀ − A)/2 in Σ. Each row
    r of `out` adds SCORE·rrᵀ to the second, INFORMATION·rrᵀ to A and GRADIENT·r to the first. `out` is zero
    on entry and has count + 2 rows; the number in use is returned.
    """
    width, used = out.shape[1] - ROW, 2
    for i in range(count):
        z = row_at(out, 2 + i, ROW)
        combine(z, row_at(_block(state.whitener, i - i % 8), i % 8, 0), state.history.rows, i + 1, width)
        add(row_at(out, 0, ROW), state.innovations[i], z, width)
        if i < contributed:
            add(row_at(out, 1, ROW), state.innovations[i], z, width)
    before = min(before, now)
    out[0, SCORE] = out[0, GRADIENT] = now
    out[1, SCORE] = out[1, GRADIENT] = -before
    for i in range(count):
        weight = now - before if i < contributed else now
        if weight > _LEAST_RISE * now:
            # The size of an innovation speaks of Σ only as far as Σ, and not the noise, made its variance.
            # Leaving out the rest keeps the mean at zero, and stops heavy tails from posing as structure.
            signal = 1 - state.noise * precision(state, i) ** 2
            for j in range(ROW, ROW + width):
                out[used, j] = out[2 + i, j]
            out[used, SCORE] = -weight * (signal + (1 - signal) * state.innovations[i] ** 2)
            out[used, INFORMATION] = weight
            used += 1
    return used
