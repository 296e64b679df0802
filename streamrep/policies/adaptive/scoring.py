"""Kernels that score candidates: xᵀθ, plus a bonus ‖Dx‖ for what x would reveal within the subspace."""

import math

import numpy as np
from numba import carray

from streamrep._compiled import dot, inlined, integer, kernel, pointer
from streamrep._inputs import MAX_MAGNITUDE
from streamrep._types import Indices, Matrix, Vector

_BLOCK = 32  # candidates checked at a time, so that scoring finds them in the cache
_SHORTLIST = 128  # of more candidates, only about this many of the best are considered for the bonus


@inlined
def _all_bounded(values: Vector) -> bool:
    bad = 0
    for i in range(len(values)):
        bad += not abs(values[i]) <= MAX_MAGNITUDE
    return bad == 0


@kernel
def score_dense(rows: Matrix, theta: Vector, doubts: Matrix, scores: Vector) -> bool:
    """False if an entry is out of bounds. Column 0 of `theta` and `doubts` is the offset's."""
    count, dim = rows.shape
    flat, weights = carray(pointer(integer(rows.ctypes.data)), count * dim, np.float64), theta[1:]
    for start in range(0, count, _BLOCK):
        stop = min(start + _BLOCK, count)
        if not _all_bounded(flat[start * dim : stop * dim]):
            return False
        for i in range(start, stop):
            scores[i] = dot(rows[i], weights, dim)
    if len(doubts):
        bar = _shortlist_bar(scores)
        for i in range(count):
            if scores[i] >= bar:
                scores[i] += _bonus(rows[i], doubts)
    return True


@inlined
def _bonus(x: Vector, doubts: Matrix) -> float:
    """Four rows of `doubts` at a time, so that x is read once for the four."""
    total = 0.0
    for f in range(0, len(doubts), 4):
        one, two, three, four = doubts[f, 1:], doubts[f + 1, 1:], doubts[f + 2, 1:], doubts[f + 3, 1:]
        a = b = c = d = 0.0
        for j in range(len(x)):
            a += x[j] * one[j]
            b += x[j] * two[j]
            c += x[j] * three[j]
            d += x[j] * four[j]
        total += a * a + b * b + c * c + d * d
    return math.sqrt(total)


@inlined
def _shortlist_bar(scores: Vector) -> float:
    if len(scores) <= _SHORTLIST:
        return -math.inf
    low = high = scores[0]
    for i in range(len(scores)):
        low, high = min(low, scores[i]), max(high, scores[i])
    for _ in range(8):
        middle, above = (low + high) / 2, 0
        for i in range(len(scores)):
            above += scores[i] >= middle
        low, high = (middle, high) if above >= _SHORTLIST // 2 else (low, middle)
        if _SHORTLIST // 2 <= above <= _SHORTLIST:
            break
    return float(low)


@kernel
def score_sparse(starts: Indices, columns: Indices, values: Vector, theta: Vector, doubts: Matrix) -> Vector:
    scores = np.empty(len(starts) - 1)
    for i in range(len(scores)):
        mean = variance = 0.0
        for k in range(starts[i], starts[i + 1]):
            mean += values[k] * theta[columns[k] + 1]
        for f in range(len(doubts)):
            doubt = 0.0
            for k in range(starts[i], starts[i + 1]):
                doubt += values[k] * doubts[f, columns[k] + 1]
            variance += doubt * doubt
        scores[i] = mean + math.sqrt(variance)
    return scores
