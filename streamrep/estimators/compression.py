"""Keep a task's history short, however long the task.

Rotating observations into one another changes no posterior, since the noise is the same in every direction.
After a QR rotation only as many rows as columns say anything about θ, and the rest can go.
"""

from collections.abc import Callable

import numpy as np

from streamrep.core.types import Matrix
from streamrep.native.compiled import lean

#: A history of up to this many columns is kept exactly, and a wider one as this many rows.
_EXACT_COLUMNS, _WIDE_ROWS = 129, 64
_LEAST_GAIN = 24  # rows that a compression must free, to be worth its cost


@lean
def row_limit(columns: int) -> int:
    """The length at which a history is compressed."""
    kept = columns if columns <= _EXACT_COLUMNS else _WIDE_ROWS
    return max(32, kept + max(_LEAST_GAIN, kept // 2))


def most_rows(size: int) -> int:
    """No history of that many columns needs room for more."""
    return row_limit(min(size, _EXACT_COLUMNS)) + _LEAST_GAIN


def compress(table: Matrix, guides: Callable[[], Matrix]) -> Matrix:
    """Fewer rows for a `table` of actions beside their rewards.

    One too wide to keep whole keeps the combinations of rows that `guides` gives, and then its best-measured
    columns. What is dropped makes the posterior wider, and never wrong.
    """
    if (columns := table.shape[1] - 1) <= _EXACT_COLUMNS:
        return np.asarray(np.linalg.qr(table, mode="r"))[:columns]
    best = np.argsort(-np.sum(table[:, :-1] ** 2, axis=0), kind="stable")[:_WIDE_ROWS]
    basis: Matrix = np.linalg.qr(np.hstack([guides(), table[:, best]])[:, :_WIDE_ROWS])[0]
    return basis.T @ table
