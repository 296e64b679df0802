"""What a user's latest responses say of similar items: a Gaussian process on their residuals.

A residual is an item's clicks from the user less those that the other parts expected. With w those expected
clicks, the weights are α = (K + diag(1/w))⁻¹ (residuals / w), and the term for an item is Σⱼ αⱼ K(item, j).
The kernel K is the sum of three: the covariance of who chooses the two items, the similarity of their
attributes, and a term for the same item again. This is what serves a new user after a few rewards.
The first two shrink as the user's own finds grow, since the choice model then knows what they like.

An item that a user has had is also worth less as exploration, since less is left to learn of their feeling.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import inlined, integer, lean, monomorphic, unsigned
from streamrep.recommender.model.arrays import Floats, Records, dot
from streamrep.recommender.model.embedding import DIRECTIONS
from streamrep.recommender.model.item_features import FeatureRows, entries, project
from streamrep.recommender.model.query import CANDIDATES, Arrays
from streamrep.recommender.model.response.factors import SUMS, WIDTH
from streamrep.recommender.model.response.impressions import COMPANY, FACTORS, LIKENESS, OWN
from streamrep.recommender.model.response.quality import QUALITY

#: The three variances at a weight of 1, as shares of the rewards' relative variance.
_COMPANY, _LIKENESS, _OWN = 1.0, 0.1, 0.1

#: This many items that a user has found halve what is left to learn of them.
_FOUND = 2.0

Variances: TypeAlias = tuple[float, float, float]


@monomorphic
@lean
def doubt_of(choices: Records, reach: float) -> float:
    """The share of a user's likes that is left to learn. Finding an item says little of its rating."""
    found = 0.0
    for n in range(len(choices)):
        found += choices[n]["worth"] * (choices[n]["decision"] == 0)
    return 1 / (1 + reach**4 * found / _FOUND)


def variances_of(variance: float, doubt: float, reach: float) -> Variances:
    """For a user of whom that share is left to learn. Who chooses an item says little of how it is rated."""
    return variance * doubt * reach**2 * _COMPANY, variance * doubt * _LIKENESS, variance * _OWN


class Kernel(NamedTuple):
    """What makes items similar, and room for a user's sums over each.

    Attributes:
        vectors, shrinkage, scales: The covariance of i and j is scaleᵢ·scaleⱼ·Σₖ
        shrinkageₖ·vectorᵢₖ·vectorⱼₖ. importance: The weight of each attribute.
    """

    vectors: Floats
    shrinkage: Floats
    scales: Floats
    importance: Floats
    direction: Floats
    profile: Floats

    @classmethod
    def of(
        cls, vectors: Floats, shrinkage: Floats, scales: Floats, importance: Floats, features: int
    ) -> "Kernel":
        room = np.zeros(DIRECTIONS, np.float32), np.zeros(features, np.float32)
        return cls(vectors, shrinkage, scales, importance, *room)


@inlined
def _add(k: Kernel, x: FeatureRows, row: int, alpha: np.float32) -> None:
    size, vector = alpha * k.scales[row], k.vectors[row]
    if size:
        for d in range(DIRECTIONS):
            k.direction[d] += size * k.shrinkage[d] * vector[d]
    for place in entries(x, row):
        column = unsigned(x.columns[place])
        k.profile[column] += alpha * x.values[place] * k.importance[unsigned(x.names[column])]


@inlined
def _empty(k: Kernel, x: FeatureRows, responses: Records) -> None:
    for d in range(DIRECTIONS):
        k.direction[d] = 0
    for e in range(len(responses)):
        for place in entries(x, integer(responses[e]["item"])):
            k.profile[unsigned(x.columns[place])] = 0


@monomorphic
@lean
def update(
    responses: Records, k: Kernel, x: FeatureRows, qualities: Floats, loadings: Floats, taste: Floats,
    weights: Vector, variances: Variances, engagement: float, sweeps: int,
) -> None:  # fmt: skip
    """Sweeps of dual coordinate ascent on α (Shalev-Shwartz and Zhang, 2013), latest response first."""
    company, likeness = variances[0] * weights[COMPANY], variances[1] * weights[LIKENESS]
    own = variances[2] * weights[OWN]
    for e in range(len(responses)):
        _add(k, x, integer(responses[e]["item"]), responses[e]["alpha"])
    for _ in range(sweeps):
        for e in range(len(responses) - 1, -1, -1):
            entry = responses[e]
            row, alpha, alike, factors = integer(entry["item"]), entry["alpha"], 0.0, 0.0
            for place in entries(x, row):
                alike += x.values[place] ** 2 * k.importance[x.names[x.columns[place]]]
            for d in range(WIDTH):
                factors += loadings[row, 0, d] * taste[d]
            mean = taste[SUMS] + own * alpha + likeness * project(x, row, k.profile)
            squares = np.float32(0)
            if k.scales[row]:
                for d in range(DIRECTIONS):
                    squares += k.shrinkage[d] * k.vectors[row, d] ** 2
                mean += company * k.scales[row] * dot(k.direction, k.vectors[row])
            diagonal = own + likeness * alike + company * squares * k.scales[row] ** 2
            expected = engagement * entry["exposure"] * qualities[row, 0, QUALITY]
            residual = entry["clicks"] - expected * (1 + weights[FACTORS] * factors + mean)
            step = np.float32((residual - alpha) / (1 + expected * diagonal))
            entry["alpha"] = alpha + step
            _add(k, x, row, step)
    _empty(k, x, responses)


@monomorphic
@lean
def score(
    q: Arrays, responses: Records, k: Kernel, x: FeatureRows, weights: Vector, variances: Variances,
    terms: Floats, bonuses: Floats,
) -> None:  # fmt: skip
    """Fill in the three terms for each candidate, and lower the bonuses of those that the user has had."""
    own = variances[2] * weights[OWN]
    for e in range(len(responses)):
        entry = responses[e]
        _add(k, x, integer(entry["item"]), entry["alpha"])
        n = q.marks[unsigned(entry["item"])] - 1
        if n >= 0:
            terms[OWN, n] = variances[2] * entry["alpha"]
            bonuses[n] -= math.sqrt(own / (1 + own)) * (1 - 1 / math.sqrt(1 + own * entry["exposure"]))
    company, likeness = np.float32(variances[0]), np.float32(variances[1])
    for n in range(q.sizes[CANDIDATES]):
        row = unsigned(q.rows[n])
        if k.scales[row]:
            terms[COMPANY, n] = company * k.scales[row] * dot(k.direction, k.vectors[row])
        terms[LIKENESS, n] = likeness * project(x, integer(row), k.profile)
    _empty(k, x, responses)
