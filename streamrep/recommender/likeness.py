"""How alike items are: a mean of the cosines of their choosers, their rewards and their attributes."""

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import integer, lean, monomorphic, unsigned
from streamrep.recommender.model.arrays import Floats, Rows
from streamrep.recommender.model.item_features import FeatureRows, entries
from streamrep.recommender.model.model import Model

#: Attributes count this much beside choices that are plentiful.
_ATTRIBUTES = 0.5


def likeness(model: Model, given: Rows, rows: Rows | None = None) -> Vector:
    """Up to 1, the mean likeness to the `given` rows of each of `rows`, or of every row.

    Choices and rewards count as far as there are enough of them.
    """
    choice, factors, x = model.choice, model.response.factors, model.features
    (vectors, shrinkage, scales), embedding = choice.affinity.geometry, choice.affinity.embedding
    which = slice(None) if rows is None else rows
    own = vectors[given] * shrinkage * scales[given, None]
    trust = np.sum(own * vectors[given], axis=1) * scales[given]
    loadings, own_loadings = (factors.loadings[each, 0, 1:] @ factors.axes for each in (which, given))
    sizes, own_sizes = (
        np.sqrt((each**2).sum(axis=1) + 0.05 * factors.variance) for each in (loadings, own_loadings)
    )
    sure = (own_loadings**2).sum(axis=1) / own_sizes**2 / 2
    described = _ATTRIBUTES * (np.diff(x.spans[given])[:, 0] > 0)
    shares = 1 / (len(given) * np.maximum(trust + sure + described, 1e-12))
    near, profile = np.zeros(len(vectors), np.float32), np.zeros(x.width, np.float32)
    np.add.at(near, embedding.neighbours[given], embedding.strengths[given] * (trust * shares)[:, None])
    chosen = vectors[which] @ (np.sqrt(trust) * shares @ own).astype(np.float32) * scales[which] + near[which]
    rewarded = loadings @ (sure * shares / own_sizes @ own_loadings) / sizes
    out: Vector = (np.minimum(chosen, trust @ shares) + rewarded).astype(np.float64)
    every = np.arange(len(vectors), dtype=np.int32) if rows is None else rows.copy()
    _add_cosines(x.view, given.copy(), (described * shares).astype(np.float64), every, profile, out)
    return out


@monomorphic
@lean
def _add_cosines(
    x: FeatureRows, given: Rows, shares: Vector, rows: Rows, profile: Floats, out: Vector
) -> None:
    for n in range(len(given)):
        squares = 1e-30
        for place in entries(x, integer(given[n])):
            squares += x.values[place] ** 2
        for place in entries(x, integer(given[n])):
            profile[unsigned(x.columns[place])] += shares[n] * x.values[place] / np.sqrt(squares)
    for n in range(len(rows)):
        squares, product = 1e-30, 0.0
        for place in entries(x, integer(rows[n])):
            squares += x.values[place] ** 2
            product += x.values[place] * profile[unsigned(x.columns[place])]
        out[n] += product / np.sqrt(squares)
