"""A prior as kernels read it: a column for the reward offset, and then one for each feature.

Dense actions use whole rows, which vectorise. Sparse ones read only their own columns.
"""

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.estimators.pca import Prior
from streamrep.native.compiled import inlined, routine, unsigned
from streamrep.native.random import bell
from streamrep.native.vectors import clear, combine, project

# The rows are ψ, √ψ, a spread that is explored even when the task is not, μ, and Lᵀ.
VARIANCE, SPREAD, UNSURE, MEAN, FACTOR = range(5)


def tabulate(prior: Prior, divisors: Vector, table: Matrix) -> None:
    """Write a prior over scaled features into `table`, in the features' own units."""
    table[MEAN] = prior.mean / divisors
    table[VARIANCE] = prior.variance / divisors**2
    table[SPREAD] = np.sqrt(table[VARIANCE])
    table[FACTOR : FACTOR + prior.factor.shape[1]] = prior.factor.T / divisors


@inlined
def are_all(columns: NDArray[np.int32], prior: Matrix) -> bool:
    """Whether a history's columns are the prior's own, in order."""
    misplaced = 0
    for j in range(len(columns)):
        misplaced |= columns[j] ^ j
    return misplaced == 0 and len(columns) == prior.shape[1]


@inlined
def deviation(prior: Matrix, column: int, spread: float, position: int) -> float:
    """One feature's own part of a prior draw."""
    return float((spread * prior[SPREAD, column] + prior[UNSURE, column]) * bell(position + column))


@inlined
def dot_rows(
    out: Vector, rows: Matrix, x: NDArray[np.float32], columns: NDArray[np.int32], whole: bool
) -> None:
    """out[:len(rows)] = rows[:, columns] @ x. `whole` is what `are_all` said."""
    if whole:
        project(out, rows, x, len(rows), len(x))
        return
    for f in range(len(rows)):
        total = 0.0
        for j in range(len(x)):
            total += rows[f, unsigned(columns[j])] * x[j]
        out[f] = total


@routine
def mix_rows(out: Vector, weights: Vector, rows: Matrix, wanted: Indices) -> None:
    """out = weights @ rows, for the offset and the `wanted` features, which are in order with none twice."""
    if len(wanted) == rows.shape[1] - 1:
        clear(out, len(out))
        combine(out, weights, rows, len(rows), len(out))
        return
    for k in range(-1, len(wanted)):
        column, total = unsigned(wanted[k] + 1 if k >= 0 else 0), 0.0
        for f in range(len(rows)):
            total += weights[f] * rows[f, column]
        out[column] = total
