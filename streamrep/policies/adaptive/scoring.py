"""Kernels that score candidates: xᵀθ, plus a bonus ‖Dx‖ for what x would reveal within the subspace.

`table` is θ above D, and its column 0 is the offset's, which counts in D alone.
Its length is 1, or a multiple of four.
"""

import math

import numpy as np

from streamrep.core.inputs import MAX_MAGNITUDE
from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import inlined, lean, unsigned
from streamrep.native.vectors import dot, four_combines, project, within
from streamrep.native.views import part, row_at

#: Of more candidates, only about this many of the best are considered for the bonus.
SHORTLIST = 128
#: Candidates taken at a time, so that a second pass finds them in the cache.
BLOCK = 32


@inlined
def _all_bounded(rows: Matrix) -> bool:
    return within(part(rows, 0, rows.size, np.float64), MAX_MAGNITUDE)


@lean
def score_dense(rows: Matrix, table: Matrix, scores: Vector, room: Vector) -> bool:
    """False if an entry is out of bounds. `room` has (dim + 1 + BLOCK) × len(table) + BLOCK numbers."""
    (count, dim), depth = rows.shape, len(table)
    means_first = depth == 1 or count > SHORTLIST
    for first in range(0, count, BLOCK):
        block = rows[first : first + BLOCK]
        if means_first:  # before the check, so that the wait for memory is spent on arithmetic
            project(scores[first:], block, row_at(table, 0, 1), len(block), dim)
        if not _all_bounded(block):
            return False
    if depth == 1:
        return True
    chosen, products = part(room, 0, BLOCK, np.int64), part(room, BLOCK, (BLOCK, depth), np.float64)
    turned = part(room, BLOCK * (1 + depth), (dim + 1, depth), np.float64)
    for f in range(0, depth, 4):
        for j in range(dim + 1):  # the table transposed, with the offset's column last
            for g in range(4):
                row_at(turned, j, f)[g] = row_at(table, f + g, j + 1 if j < dim else 0)[0]
    turned[dim, 0] = 0.0
    bar, done = _shortlist_bar(scores), 0
    while done < count:
        held = 0
        while held < BLOCK and done < count:  # no branch on the score, which could not be predicted
            chosen[unsigned(held)] = done
            held += (not means_first) | (scores[unsigned(done)] >= bar)
            done += 1
        _score_chosen(rows, chosen[:held], turned, products, scores)
    return True


@inlined
def _score_chosen(rows: Matrix, chosen: Indices, turned: Matrix, products: Matrix, scores: Vector) -> None:
    """Four candidates at a time, so that the table is read once for the four."""
    last, depth = len(chosen) - 1, turned.shape[1]
    for k in range(0, len(chosen), 4):
        one, two = row_at(rows, chosen[k], 0), row_at(rows, chosen[min(k + 1, last)], 0)
        three, four = row_at(rows, chosen[min(k + 2, last)], 0), row_at(rows, chosen[min(k + 3, last)], 0)
        four_combines(products[k:], one, two, three, four, turned)
    for k in range(len(chosen)):
        doubts = row_at(products, k, 1)
        scores[chosen[k]] = products[k, 0] + math.sqrt(dot(doubts, doubts, depth - 1))


@inlined
def _shortlist_bar(scores: Vector) -> float:
    if len(scores) <= SHORTLIST:
        return -math.inf
    low = high = scores[0]
    for i in range(0, len(scores), 8):
        low, high = min(low, scores[i]), max(high, scores[i])
    middle = 0.2 * low + 0.8 * high
    for _ in range(8):
        above = 0
        for i in range(len(scores)):
            above += scores[i] >= middle
        low, high = (middle, high) if above >= SHORTLIST // 2 else (low, middle)
        if SHORTLIST // 2 <= above <= SHORTLIST:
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
            doubt = table[f, 0]
            for k in range(starts[i], starts[i + 1]):
                doubt += values[k] * table[f, columns[k] + 1]
            variance += doubt * doubt
        scores[i] = mean + math.sqrt(variance)
    return _all_bounded(values)
