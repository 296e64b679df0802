"""Kernels that score candidates: xᵀθ, plus a bonus ‖Dx‖ for what x would reveal within the subspace."""

import math

import numpy as np

from streamrep._compiled import array_at, inlined, integer, lean
from streamrep._inputs import MAX_MAGNITUDE
from streamrep._types import Indices, Matrix, Vector
from streamrep._vectors import four_dots, project, row_at

_BLOCK = 64  # candidates checked at a time, so that scoring finds them in the cache
_SHORTLIST = 128  # of more candidates, only about this many of the best are considered for the bonus


@inlined
def _all_bounded(values: Vector) -> bool:
    bad = 0
    for i in range(len(values)):
        bad += not abs(values[i]) <= MAX_MAGNITUDE
    return bad == 0


@lean
def score_dense(rows: Matrix, table: Matrix, scores: Vector, checked: bool) -> bool:
    """False if an entry is out of bounds, unless already `checked`.

    `table` is θ above D, and its column 0 is the offset's.
    """
    count, dim = rows.shape
    flat, theta = array_at(integer(rows.ctypes.data), count * dim, np.float64), row_at(table, 0, 1)
    both = len(table) > 1 and count <= _SHORTLIST
    for start in range(0, count, _BLOCK):
        stop = min(start + _BLOCK, count)
        if not (checked or _all_bounded(flat[start * dim : stop * dim])):
            return False
        if both:
            for i in range(start, stop):
                scores[i] = _score(row_at(rows, i, 0), table)
        else:
            project(scores[start:], rows[start:], theta, stop - start, dim)
    if len(table) > 1 and not both:
        bar = _shortlist_bar(scores)
        for i in range(count):
            if scores[i] >= bar:
                scores[i] = _score(row_at(rows, i, 0), table)
    return True


@inlined
def _score(x: Vector, table: Matrix) -> float:
    """Four rows of the table at a time, so that x is read once for the four."""
    mean, b, c, d = four_dots(
        x, row_at(table, 0, 1), row_at(table, 1, 1), row_at(table, 2, 1), row_at(table, 3, 1), len(x)
    )
    variance = b * b + c * c + d * d
    for f in range(4, len(table), 4):
        a, b, c, d = four_dots(
            x,
            row_at(table, f, 1),
            row_at(table, f + 1, 1),
            row_at(table, f + 2, 1),
            row_at(table, f + 3, 1),
            len(x),
        )
        variance += a * a + b * b + c * c + d * d
    return mean + math.sqrt(variance)


@inlined
def _shortlist_bar(scores: Vector) -> float:
    if len(scores) <= _SHORTLIST:
        return -math.inf
    low = high = scores[0]
    for i in range(0, len(scores), 8):
        low, high = min(low, scores[i]), max(high, scores[i])
    middle = 0.2 * low + 0.8 * high
    for _ in range(8):
        above = 0
        for i in range(len(scores)):
            above += scores[i] >= middle
        low, high = (middle, high) if above >= _SHORTLIST // 2 else (low, middle)
        if _SHORTLIST // 2 <= above <= _SHORTLIST:
            break
        middle = (low + high) / 2
    return float(low)


@lean
def score_sparse(starts: Indices, columns: Indices, values: Vector, table: Matrix, scores: Vector) -> bool:
    for i in range(len(scores)):
        mean = variance = 0.0
        for k in range(starts[i], starts[i + 1]):
            mean += values[k] * table[0, columns[k] + 1]
        for f in range(1, len(table)):
            doubt = 0.0
            for k in range(starts[i], starts[i + 1]):
                doubt += values[k] * table[f, columns[k] + 1]
            variance += doubt * doubt
        scores[i] = mean + math.sqrt(variance)
    return _all_bounded(values)
