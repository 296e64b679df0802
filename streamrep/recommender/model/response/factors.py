"""The low-rank part of users' responses, by incremental variational EM (Neal and Hinton, 1998).

    clicks / expected clicks = 1 + cᵤ + wᵢᵀzᵤ + noise,    z ~ N(0, I),    wᵢ ~ N(Wᵀxᵢ, diag τ)

This is the bare agent's θ = μ + Lz, with a row of L for each item, and the item's quality for μ. In the
arrays, a user's vector has c before z, and an item's has 0 before w. Each item keeps two sums over its users:

    Gᵢ = Σᵤ ω E[zzᵀ],    hᵢ = Σᵤ ω E[(y − c) z],    (Gᵢ + diag(τ)⁻¹) wᵢ = hᵢ + diag(τ)⁻¹ Wᵀxᵢ

Updating a user takes their old share out of those sums and puts the new one in. So a user can be revisited or
erased at any time. Directions that explain nothing shrink, which finds the rank.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import lean, monomorphic, routine, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.random import bell
from streamrep.recommender.model.arrays import Floats, Records, zeros
from streamrep.recommender.model.item_features import FeatureRows, ItemFeatures, entries
from streamrep.recommender.model.query import CANDIDATES, Arrays, Query
from streamrep.recommender.model.response.attribute_prior import AttributePrior, moved
from streamrep.recommender.model.response.quality import QUALITY
from streamrep.storage.schema import FINITE, Shape, Within, transient

RANK = 8
WIDTH = RANK + 1
_PAIRS = WIDTH * (WIDTH + 1) // 2
#: With z̃ = (1, z), an item's sums are h and G's lower triangle. A user's taste is E[z̃], E[z̃z̃ᵀ] likewise,
#: and E[c·z̃].
SUMS = WIDTH + _PAIRS
TASTE = SUMS + WIDTH
NO_TASTE: Floats = np.eye(1, TASTE, dtype=np.float32)[0]
#: Variances, as shares of the rewards' relative variance: where τ starts, and the least that it keeps, since
#: variational EM would prune a direction before the data could show it; of c; and of one user's own feeling.
_START, _LEAST = 0.02 * 0.85 ** np.arange(-1, RANK), 0.04 * 0.65 ** np.arange(-1, RANK)
_MOST = 0.4
_OFFSET, _OWN = 0.5, 0.02


@dataclass(slots=True, eq=False)
class Factors:
    sums: Annotated[Floats, Shape("items", SUMS), FINITE] = zeros(0, SUMS)
    #: On a shard, the other shards' part of them.
    others: Annotated[Floats, Shape(None, SUMS), FINITE] = zeros(0, SUMS)
    #: Each item's w, and its posterior variance.
    loadings: Annotated[Floats, Shape("items", 2, WIDTH), FINITE] = zeros(0, 2, WIDTH)
    shares: Annotated[Vector, Shape(WIDTH), Within(1e-12, 1e12)] = field(default_factory=_START.copy)
    variance: Annotated[float, Within(1e-30, 1e30)] = 4.0
    attributes: AttributePrior = field(default_factory=lambda: AttributePrior.of_width(WIDTH))
    #: The directions of the loadings that stand above the noise, strongest first.
    axes: Annotated[Matrix, Shape(RANK, None), FINITE] = zeros(RANK, 0, dtype=float)
    _work: Matrix = transient(factory=lambda: np.zeros((2 * WIDTH + 3, WIDTH)))
    _taste: Floats = transient(factory=lambda: np.zeros(TASTE, np.float32))

    def reserve(self, items: int) -> None:
        self.sums, self.loadings = lengthened(self.sums, items), lengthened(self.loadings, items)

    def clear(self, rows: Indices) -> None:
        self.sums[rows] = self.others[rows[rows < len(self.others)]] = 0

    def fade(self, kept: float) -> None:
        """Users' responses must fade alike."""
        self.sums[np.flatnonzero(self.sums[:, WIDTH])] *= kept
        self.others *= kept

    def update(self, responses: Records, taste: Floats, engagement: float, qualities: Floats) -> float:
        """Find a user's taste from their responses, and renew their share of the items' sums.

        Returns the expected sum of their squared residuals, which is their number if the dispersion is right.
        """
        return _update(
            responses,
            taste,
            engagement,
            qualities,
            self.variance,
            self.sums,
            self.loadings,
            self._work,
            self._taste,
        )

    def erase(self, responses: Records, taste: Floats) -> None:
        """Take those responses' share out of the sums."""
        rows, weights = responses["item"], responses["factor_weight"][:, None]
        self.sums[rows, WIDTH:] -= weights * taste[WIDTH:SUMS]
        self.sums[rows, :WIDTH] -= (
            responses["factor_residual"][:, None] * taste[:WIDTH] - weights * taste[SUMS:]
        )

    def solve(self, rows: Indices, features: ItemFeatures) -> None:
        """Bring those rows' loadings up to date."""
        weights = self.attributes.weights
        _solve(
            rows,
            self.sums,
            self.others,
            features.view,
            weights,
            self.shares,
            self.variance,
            self.loadings,
            self._work,
        )

    def score(self, query: Query, taste: Floats, out: Floats) -> None:
        _score(query.arrays, self.loadings, taste, out)

    def refit(self, rows: Indices, features: ItemFeatures, noise: float) -> None:
        """One step for W and τ, from those rows.

        `noise` is that of one impression, as a relative variance.
        """
        if not len(rows := rows[self.sums[rows, WIDTH] > 0]):
            return
        self.solve(rows, features)
        tau, (means, variances) = (
            self.shares * self.variance,
            self.loadings[rows].astype(np.float64).transpose(1, 0, 2),
        )
        sure, centres = (
            np.maximum(1 / variances - 1 / tau, 1e-4 / tau),
            features.take(rows) @ self.attributes.weights,
        )
        said, precision = centres + (means - centres) / (variances * sure), sure / (1 + sure * tau)
        said = self.attributes.refit(features, rows, said, precision, tau, np.inf)
        used = tau * precision
        shares = moved(self.shares, ((used * said) ** 2).sum(0) / self.variance, used.sum(0), _START)
        self.shares = shares.clip(_LEAST, _MOST)
        weights = np.minimum(self.sums[rows, WIDTH] * noise, 100)
        values, vectors = np.linalg.eigh((means[:, 1:].T * weights) @ means[:, 1:] / (weights.sum() + 10))
        self.axes = np.ascontiguousarray(vectors[:, values > 0.02 * noise][:, ::-1])


def taste_of(mean: Vector, covariance: Matrix, scale: float) -> Floats:
    """The taste of a user who has that posterior of (c, z), once c is multiplied by `scale`."""
    products, z = covariance + np.outer(mean, mean), np.r_[1, mean[1:]]
    offsets = scale * np.r_[mean[0], products[0, 1:]]
    products[0] = products[:, 0] = z
    return np.concatenate([z, products[np.tril_indices(WIDTH)], offsets], dtype=np.float32)


@routine
def _invert(work: Matrix) -> None:
    """From a precision's lower triangle in the first rows of `work`, the covariance in its place, and in the
    last row the mean for the target in the row before.
    """
    root, target, mean = work[WIDTH:], work[-2], work[-1]
    for i in range(WIDTH):
        for j in range(i + 1):
            rest = work[i, j]
            for k in range(j):
                rest -= work[i, k] * work[j, k]
            if j < i:
                work[i, j] = rest * root[j, j]
            else:
                root[i, i] = 1 / math.sqrt(max(rest, 1e-6 * work[i, i]))
        for j in range(i):
            rest = 0.0
            for k in range(j, i):
                rest -= work[i, k] * root[k, j]
            root[i, j] = rest * root[i, i]
    for i in range(WIDTH):
        for j in range(i + 1):
            rest = 0.0
            for k in range(i, WIDTH):
                rest += root[k, i] * root[k, j]
            work[i, j] = work[j, i] = rest
    for i in range(WIDTH):
        mean[i] = 0.0
        for j in range(WIDTH):
            mean[i] += work[i, j] * target[j]


@monomorphic
@lean
def _update(
    responses: Records, taste: Floats, engagement: float, qualities: Floats, variance: float, sums: Floats,
    loadings: Floats, work: Matrix, before: Floats,
) -> float:  # fmt: skip
    target, mean, x = work[-2], work[-1], work[-3]
    for i in range(WIDTH):
        target[i] = 0.0
        for j in range(WIDTH):
            work[i, j] = (i == j) * (1.0 if i else 1 / (_OFFSET * variance))
    x[0], squares = 1.0, 0.0
    for e in range(len(responses)):
        entry = responses[e]
        row = unsigned(entry["item"])
        expected = engagement * entry["exposure"] * qualities[row, 0, QUALITY]
        each = 1 / (1 + _OWN * variance * expected)
        weight, residual = each * expected, each * (entry["clicks"] - expected)
        squares += residual**2 / max(weight, 1e-9)
        for i in range(1, WIDTH):
            x[i] = loadings[row, 0, i]
            work[i, i] += weight * loadings[row, 1, i]
        for i in range(WIDTH):
            target[i] += residual * x[i]
            for j in range(i + 1):
                work[i, j] += weight * x[i] * x[j]
    _invert(work)
    for k in range(TASTE):
        before[k] = taste[k]
    pair = WIDTH
    for i in range(WIDTH):
        squares += 1 - (mean[i] ** 2 + work[i, i]) / (1.0 if i else _OFFSET * variance) - mean[i] * target[i]
        taste[i] = mean[i] if i else 1.0
        taste[SUMS + i] = mean[0] * taste[i] + (work[0, i] if i else 0.0)
        for j in range(i + 1):
            taste[pair] = taste[i] * taste[j] + (work[i, j] if j else 0.0)
            pair += 1
    for e in range(len(responses)):
        entry = responses[e]
        row = unsigned(entry["item"])
        expected = engagement * entry["exposure"] * qualities[row, 0, QUALITY]
        each = 1 / (1 + _OWN * variance * expected)
        own, old, old_residual = sums[row], entry["factor_weight"], entry["factor_residual"]
        entry["factor_weight"], entry["factor_residual"] = (
            each * expected,
            each * (entry["clicks"] - expected),
        )
        new, residual = entry["factor_weight"], entry["factor_residual"]
        for k in range(WIDTH):
            own[k] += (
                residual * taste[k]
                - new * taste[SUMS + k]
                - old_residual * before[k]
                + old * before[SUMS + k]
            )
        for k in range(WIDTH, SUMS):
            own[k] += new * taste[k] - old * before[k]
    return squares


@monomorphic
@lean
def _solve(
    rows: Indices, sums: Floats, others: Floats, x: FeatureRows, weights: Matrix, shares: Vector,
    variance: float, loadings: Floats, work: Matrix,
) -> None:  # fmt: skip
    target, mean, reach = work[-2], work[-1], 2 * math.sqrt(variance)
    for n in range(len(rows)):
        row = rows[n]
        own, shared = sums[row], np.float32(row < len(others))
        other = others[row] if shared else own
        known = own[WIDTH] + shared * other[WIDTH] > 0
        for i in range(WIDTH):
            # Loadings of zero would stay zero, so each starts from a small number of its own.
            mean[i] = 0.1 * math.sqrt(shares[i] * variance) * bell(row * WIDTH + i) if known and i else 0.0
            work[i, i] = shares[i] * variance
        for place in entries(x, row):
            for i in range(WIDTH):
                mean[i] += x.values[place] * weights[x.columns[place], i]
        if known:
            pair = WIDTH
            for i in range(WIDTH):
                for j in range(i + 1):
                    work[i, j] = (own[pair] + shared * other[pair]) * (j > 0)
                    pair += 1
                work[i, i] = max(work[i, i], 0.0) + 1 / (shares[i] * variance)
                target[i] = own[i] + shared * other[i] + mean[i] / (shares[i] * variance)
            _invert(work)
        for i in range(WIDTH):
            loadings[row, 0, i] = min(max(mean[i], -reach), reach) * (i > 0)
            loadings[row, 1, i] = min(work[i, i], shares[i] * variance)


@monomorphic
@lean
def _score(q: Arrays, loadings: Floats, taste: Floats, out: Floats) -> None:
    for n in range(q.sizes[CANDIDATES]):
        row, total = unsigned(q.rows[n]), np.float32(0)
        for k in range(WIDTH):
            total += loadings[row, 0, k] * taste[k]
        out[n] = total
