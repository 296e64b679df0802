"""What items' attributes predict of a quantity that each item learns, by empirical Bayes.

    valueᵢ ~ N(Wᵀxᵢ, τ),    W[f] ~ N(0, λ[attribute of f])

W takes a few steps of conjugate gradients at each refit. Each variance moves by MacKay's rule, toward the
squares that it explains over the degrees of freedom that it uses, so one that explains nothing shrinks away.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.sparse import csr_array

from streamrep.core.types import Indices, Matrix
from streamrep.native.growable import lengthened
from streamrep.recommender.model.item_features import NAMES, ItemFeatures
from streamrep.storage.schema import FINITE, Shape, Within

_STEPS = 3
#: λ starts at this share of τ, and stays within this multiple of that.
_SHARE, _LARGEST = 0.3, 30.0


@dataclass(slots=True, eq=False)
class AttributePrior:
    """W, with a column for each quantity; and λ, as multiples of where it starts."""

    weights: Annotated[Matrix, Shape("features", None), FINITE]
    variances: Annotated[Matrix, Shape(NAMES, None), Within(0, 1e30)]

    @classmethod
    def of_width(cls, width: int) -> Self:
        return cls(np.zeros((0, width)), np.ones((NAMES, width)))

    def describe(self, features: int, anew: bool) -> None:
        self.weights = lengthened(self.weights[: 0 if anew else None], features)

    def refit(
        self, features: ItemFeatures, rows: Indices, said: Matrix, precision: Matrix, tau: Matrix, most: float
    ) -> Matrix:
        """Improve W and λ, given what each of those rows' own evidence says, with that precision.

        No prediction moves by more than `most`. Returns how far each value still lies from its prediction.
        """
        x = features.take(rows)
        if not x.nnz:
            return said
        columns, places = np.unique(x.indices, return_inverse=True)
        x = csr_array((x.data, places, x.indptr), shape=(len(rows), len(columns)))
        names, start, before = features.names[columns], _SHARE * tau, self.weights[columns]
        variance, squared = start * self.variances[names], x.power(2)
        w = _ridge(x, said, precision, 1 / variance, squared.T @ precision, before.copy())
        w = self.weights[columns] = before + (w - before) / np.maximum(
            abs(x @ (w - before)).max(axis=0) / most, 1
        )
        information = variance * (squared.T @ precision)
        leverage = precision * (squared @ (variance / (1 + information)))
        # Correlated features would each claim the same degree of freedom, and an item has only one to give.
        used = information / (1 + information)
        used *= (leverage / (1 + leverage)).sum(0) / np.maximum(leverage.sum(0), 1e-300)
        by_name = np.eye(NAMES)[names].T
        self.variances = np.minimum(
            moved(self.variances, by_name @ w**2 / start, by_name @ used, 1.0), _LARGEST
        )
        return said - x @ w  # type: ignore[no-any-return]


def moved(variance: Matrix | float, squares: Matrix, used: Matrix, start: Matrix | float) -> Matrix:
    """MacKay's update, with the starting value as one more observation, and by a factor of 2 at most."""
    result: Matrix = np.clip((squares + start) / (used + 1), variance / 2, variance * 2)
    return result


def _ridge(
    x: csr_array, y: Matrix, precision: Matrix, penalty: Matrix, curvature: Matrix, w: Matrix
) -> Matrix:
    """Move `w` toward the minimum of Σ precision·(y − xw)² + Σ penalty·w², column by column."""
    diagonal, back = curvature + penalty, x.T
    gradient = back @ (precision * (y - x @ w)) - penalty * w
    direction = gradient / diagonal
    size = (gradient * direction).sum(axis=0)
    for _ in range(_STEPS):
        image = back @ (precision * (x @ direction)) + penalty * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-300)
        w += step * direction
        gradient -= step * image
        before, size = size, (gradient * gradient / diagonal).sum(axis=0)
        direction = gradient / diagonal + size / np.maximum(before, 1e-300) * direction
    return w
