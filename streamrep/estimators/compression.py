"""Keep a task's history short, however long the task.

Rotating observations into one another changes no posterior, since the noise is the same in every direction.
After a QR rotation only as many rows as columns say anything about θ, and the rest can go.
"""

import math

import numpy as np

from streamrep._compiled import add, inlined, kernel, routine
from streamrep._types import Matrix, Vector
from streamrep.estimators.posterior import Filter, History, solve_transposed

_EXACT_COLUMNS = 129
_WIDE_ROWS = 64


@inlined
def rows_kept(columns: int) -> int:
    return columns if columns <= _EXACT_COLUMNS else _WIDE_ROWS


@kernel
def row_limit(columns: int) -> int:
    """The length at which a history is compressed."""
    kept = rows_kept(columns)
    return max(32, kept + max(16, kept // 2))


@routine
def compress(history: History, count: int, columns: int, state: Filter) -> int:
    """Rewrite the first `count` rows as fewer, and return how many.

    A history too wide to keep whole keeps the combinations of rows that matter most under `state`'s prior:
    K⁻¹(y − Xμ), which fixes the posterior mean; XL, which is all that is known within the subspace; then
    the best-measured columns. What is dropped makes the posterior wider, and never wrong.
    """
    kept = rows_kept(columns)
    if count <= kept:
        return count
    guides = 0 if kept == columns else 1 + state.loadings.shape[1]
    table, norms = np.zeros((count, columns + 1 + guides)), np.zeros(columns + 1 + guides)
    for i in range(count):
        for j in range(columns):
            table[i, j] = history.rows[i, j]
            norms[j] += table[i, j] ** 2
        table[i, columns] = history.rewards[i]
    alpha, scratch = np.zeros(count), np.zeros(table.shape[1])
    if guides:
        add(alpha, 1.0, state.innovations, count)
        solve_transposed(state.cholesky, alpha, count)
        for i in range(count):
            table[i, columns + 1] = alpha[i]
            add(table[i, columns + 2 :], 1.0, state.loadings[i], guides - 1)
    for step in range(kept):
        pivot = step
        if step < guides:
            pivot = columns + 1 + step
        elif guides:
            for j in range(columns):
                pivot = j if norms[j] > norms[pivot] else pivot
        _reflect(table, step, pivot, scratch)
        for j in range(columns):
            history.rows[step, j] = table[step, j]
            norms[j] -= table[step, j] ** 2
        history.rewards[step] = table[step, columns]
    return kept


@inlined
def _reflect(table: Matrix, step: int, pivot: int, scratch: Vector) -> None:
    """A Householder reflection of the rows from `step` on, which clears column `pivot` below that row."""
    count, width = table.shape
    for j in range(width):
        scratch[j] = 0.0
    for i in range(step, count):
        add(scratch, table[i, pivot], table[i], width)
    if scratch[pivot] < 1e-290:
        return
    norm = math.copysign(math.sqrt(scratch[pivot]), table[step, pivot])
    add(scratch, norm, table[step], width)
    head = table[step, pivot] + norm
    for i in range(step, count):
        add(table[i], -(head if i == step else table[i, pivot]) / (norm * head), scratch, width)
        table[i, pivot] = -norm if i == step else 0.0
