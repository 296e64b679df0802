"""The model q of the reward that the doubly robust estimate leans on. It learns row by row.

    q(i, x) = mᵢ + (u + vᵢ)ᵀx

mᵢ is the item's mean reward, drawn towards a typical item's, and x holds the features of the context and the
position. A Kalman filter with a diagonal covariance learns u and vᵢ, which are hashed into one table. A poor
model widens the estimate's interval, but cannot bias it.
"""

from collections.abc import Sequence

import numpy as np

from streamrep.core.types import Indices, Matrix, SparseRows, Vector
from streamrep.evaluation.candidate_policies import PRIOR_WEIGHT, RequestContext, add_reward, expected
from streamrep.native.compiled import kernel
from streamrep.recommender.catalogue.encoder import Encoder

_BITS = 18


def new_weights() -> Matrix:
    """Each weight's mean, and its variance as a share of the noise's."""
    return np.tile([0.0, 1 / PRIOR_WEIGHT], (1 << _BITS, 1))


def encode(encoder: Encoder, request_contexts: Sequence[RequestContext], count: int) -> SparseRows:
    """x for each of `count` rows, which is empty in a log with no scenes."""
    if not any(
        request_context.context or request_context.position is not None
        for request_context in request_contexts
    ):
        return SparseRows(np.zeros(count + 1, np.int64), np.zeros(0, np.int64), np.zeros(0), 0)
    places = [
        None if request_context.position is None else str(request_context.position)
        for request_context in request_contexts
    ]
    x = encoder.transform(
        [{**(s.context or {}), "": at} for s, at in zip(request_contexts, places, strict=True)]
    )
    return SparseRows(x.indptr.astype(np.int64), x.indices.astype(np.int64), x.data, encoder.width)


@kernel
def _place(item: int, column: int) -> int:
    """Where a weight of vᵢ lies in the table, or with item −1 a weight of u."""
    return int(((item + 1) * 1_000_003 + column) * 0x2545F4914F6CDD1D >> 40) & ((1 << _BITS) - 1)


@kernel
def predict(means: Matrix, weights: Matrix, item: int, columns: Indices, x: Vector) -> float:
    q = expected(means, item)
    for j in range(len(columns)):
        q += x[j] * (weights[_place(-1, columns[j]), 0] + weights[_place(item, columns[j]), 0])
    return float(q)


@kernel
def update_weights(
    means: Matrix, weights: Matrix, item: int, columns: Indices, x: Vector, reward: float
) -> None:
    add_reward(means, item, reward)
    residual, variance = reward - predict(means, weights, item, columns, x), 1.0
    for owner in (-1, item):
        for j in range(len(columns)):
            variance += weights[_place(owner, columns[j]), 1] * x[j] ** 2
    for owner in (-1, item):
        for j in range(len(columns)):
            at = _place(owner, columns[j])
            gain = weights[at, 1] * x[j] / variance
            weights[at, 0] += gain * residual
            weights[at, 1] *= 1 - gain * x[j]
