"""One task's Gaussian posterior, in the space of its own observations.

With prior N(μ, Σ), Σ = LLᵀ + diag(ψ), actions X and rewards y, everything follows from the Cholesky factor C
of K = XΣXᵀ + σ²I. A reward adds one row to C. Nothing here is d × d, and only the columns that the task has
touched are read, so the cost follows the rank and the number of rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrep._compiled import add, dot, inlined, routine
from streamrep._random import bell
from streamrep._types import Indices, Matrix, Vector

# A prior is a table with a row for the reward offset and then one for each feature. Its columns are μ, ψ,
# √ψ, a spread that is explored even when the task is not, and L.
MEAN, VARIANCE, SPREAD, UNSURE, FACTOR = range(5)

# A lesson is a table of rows r with these weights before them. See `lesson`.
SCORE, INFORMATION, GRADIENT, ROW = range(4)

_FREEDOM = 12.0


class History(NamedTuple):
    """Observations: `rows[i, j]` belongs to the prior's row `columns[j]`, and `columns[0]` is the offset.

    `rewards` have had `base` taken off, so that a huge offset does not meet single-precision rows.
    """

    rows: NDArray[np.float32]
    columns: NDArray[np.int32]
    rewards: Vector
    base: float


class Filter(NamedTuple):
    """What one prior makes of a history. Every part grows by one entry for each row.

    Attributes:
        cholesky: C, packed by rows, with its diagonal inverted.
        innovations: e = C⁻¹(y − Xμ), standard normal if the prior is right.
        log_volume: log det C, for the rows up to and including each.
        loadings: XL.
        gains: C⁻¹XL, transposed.
    """

    cholesky: Vector
    innovations: Vector
    log_volume: Vector
    loadings: Matrix
    gains: Matrix


@inlined
def _packed(cholesky: Vector, row: int) -> Vector:
    return cholesky[row * (row + 1) // 2 :]


@inlined
def precision(state: Filter, row: int) -> float:
    """One over the standard deviation with which that row's reward was predicted."""
    return float(_packed(state.cholesky, row)[row])


@routine
def extend(history: History, prior: Matrix, noise: float, state: Filter, row: int, scratch: Vector) -> None:
    """Take in one more row; `state` holds those before it."""
    x, loading = history.rows[row], state.loadings[row]
    width, rank = len(x), len(loading)
    for f in range(rank):
        loading[f] = 0.0
    residual = history.rewards[row]
    for j in range(width):
        scratch[j] = 0.0
        if x[j] != 0:
            entry = prior[history.columns[j]]
            scratch[j] = entry[VARIANCE] * x[j]
            residual -= x[j] * (entry[MEAN] - (history.base if j == 0 else 0.0))
            add(loading, float(x[j]), entry[FACTOR:], rank)
    line = _packed(state.cholesky, row)
    for i in range(row + 1):
        line[i] = dot(history.rows[i], scratch, width) + dot(state.loadings[i], loading, rank)
    _solve(state.cholesky, line, row)
    # v = xᵀΣx − cᵀc + σ². Rounding could take the difference below zero; the floor keeps K positive definite.
    variance = max(line[row] - dot(line, line, row), 1e-12 * line[row]) + noise
    line[row] = 1 / math.sqrt(variance)
    innovation = (residual - dot(line, state.innovations, row)) * line[row]
    state.innovations[row] = innovation
    for f in range(rank):
        state.gains[f, row] = (loading[f] - dot(line, state.gains[f], row)) * line[row]
    state.log_volume[row] = (state.log_volume[row - 1] if row else 0.0) + 0.5 * math.log(variance)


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
def _solve(cholesky: Vector, values: Vector, count: int) -> None:
    """values ← C⁻¹ values."""
    for i in range(count):
        line = _packed(cholesky, i)
        values[i] = (values[i] - dot(line, values, i)) * line[i]


@routine
def solve_transposed(cholesky: Vector, values: Vector, count: int) -> None:
    """values ← C⁻ᵀ values."""
    for i in range(count - 1, -1, -1):
        line = _packed(cholesky, i)
        values[i] *= line[i]
        add(values, -values[i], line, i)


@routine
def draw(
    history: History,
    count: int,
    prior: Matrix,
    noise: float,
    state: Filter,
    spread: float,
    position: int,
    wanted: Indices,
    theta: Vector,
    scratch: Vector,
) -> None:
    """Write the `wanted` features of a posterior draw, its spread scaled by `spread`, into `theta[1:]`.

    Matheron's rule corrects a prior draw δ and a noise draw η by the data:
    θ = μ + δ + ΣXᵀK⁻¹(y − Xμ − Xδ − η). Uses len(prior) + rank + count random numbers from `position` on.
    """
    width, rank = len(history.columns), state.loadings.shape[1]
    weights, local, alpha = scratch, scratch[rank:], scratch[rank + width :]
    for f in range(rank):
        weights[f] = spread * bell(position + len(prior) + f)
    for j in range(width):
        column = history.columns[j]
        local[j] = (spread * prior[column, SPREAD] + prior[column, UNSURE]) * bell(position + column)
    for i in range(count):
        alpha[i] = spread * math.sqrt(noise) * bell(position + len(prior) + rank + i)
        alpha[i] += dot(history.rows[i], local, width) + dot(state.loadings[i], weights, rank)
    _solve(state.cholesky, alpha, count)
    for i in range(count):
        alpha[i] = state.innovations[i] - alpha[i]
    solve_transposed(state.cholesky, alpha, count)
    for j in range(width):
        local[j] = 0.0
    for i in range(count):
        add(local, alpha[i], history.rows[i], width)
        add(weights, alpha[i], state.loadings[i], rank)
    for k in range(len(wanted)):
        column = wanted[k] + 1
        entry = prior[column]
        own = (spread * entry[SPREAD] + entry[UNSURE]) * bell(position + column)
        theta[column] = entry[MEAN] + own + dot(entry[FACTOR:], weights, rank)
    for j in range(width):
        column = history.columns[j]
        theta[column] += prior[column, VARIANCE] * local[j]


@routine
def doubt(
    prior: Matrix, state: Filter, count: int, scale: float, wanted: Indices, out: Matrix, root: Matrix
) -> None:
    """Write D, with ‖Dx‖ = `scale` × the posterior standard deviation of xᵀLw, for the `wanted` features.

    The covariance of w is I − (C⁻¹XL)ᵀ(C⁻¹XL). With its Cholesky factor R, kept in `root`, D = scale·(LR)ᵀ.
    """
    rank = len(root)
    for f in range(rank):
        for g in range(f + 1):
            entry = (f == g) - dot(state.gains[f], state.gains[g], count) - dot(root[f], root[g], g)
            root[f, g] = math.sqrt(max(entry, 1e-12)) if f == g else min(max(entry / root[g, g], -1.0), 1.0)
    for k in range(len(wanted)):
        column = wanted[k] + 1
        for g in range(rank):
            total = 0.0
            for f in range(g, rank):
                total += prior[column, FACTOR + f] * root[f, g]
            out[g, column] = scale * total
        for g in range(rank, len(out)):
            out[g, column] = 0.0


@routine
def lesson(
    history: History,
    noise: float,
    state: Filter,
    taught: int,
    count: int,
    before: float,
    now: float,
    out: Matrix,
) -> int:
    """What rows up to `count` say about the prior, beyond what the first `taught` said at weight `before`.

    With Z = C⁻¹X, a = Zᵀe and A = ZᵀZ, the log likelihood has gradient a in μ and (aaᵀ − A)/2 in Σ. Each row
    r of `out` adds SCORE·rrᵀ to the second, INFORMATION·rrᵀ to A and GRADIENT·r to the first. `out` is zero
    on entry and has count + 2 rows; the number in use is returned.
    """
    width = out.shape[1] - ROW
    used = 2
    for i in range(count):
        z, line = out[2 + i, ROW:], _packed(state.cholesky, i)
        add(z, line[i], history.rows[i], width)
        for j in range(i):
            add(z, -line[j] * line[i], out[2 + j, ROW:], width)
        add(out[0, ROW:], state.innovations[i], z, width)
        if i < taught:
            add(out[1, ROW:], state.innovations[i], z, width)
    before = min(before, now)
    out[0, SCORE] = out[0, GRADIENT] = now
    out[1, SCORE] = out[1, GRADIENT] = -before
    for i in range(count):
        weight = now - before if i < taught else now
        if weight > 0.02 * now:
            # The size of an innovation speaks of Σ only as far as Σ, and not the noise, made its variance.
            # Leaving out the rest keeps the mean at zero, and stops heavy tails from posing as structure.
            signal = 1 - noise * precision(state, i) ** 2
            for j in range(ROW, ROW + width):
                out[used, j] = out[2 + i, j]
            out[used, SCORE] = -weight * (signal + (1 - signal) * state.innovations[i] ** 2)
            out[used, INFORMATION] = weight
            used += 1
    return used
