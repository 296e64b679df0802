"""How often each place of a slate is looked at: the position-based model (Chuklin et al., 2015).

It is fitted as a Poisson regression with an effect for each item:

    clicks ~ Poisson(exp(βₚ) · qᵢ · expected),    qᵢ ~ Gamma,    examination of place p = exp(βₚ − β₀)

Items that change places tell β from q. The model's own qualities cannot stand for q: they were learned under
the examination so far, and would confirm it.
"""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.native.growable import lengthened
from streamrep.recommender.model.arrays import Records, zeros
from streamrep.storage.schema import FINITE, Shape, Within

#: Places are pooled in bands that begin at these, counted from 0.
_BANDS = np.array([0, 1, 2, 3, 4, 6, 9, 14, 24, 50])
_BAND_OF = np.searchsorted(_BANDS, np.arange(_BANDS[-1] + 1), "right") - 1
_DEPTH = np.log1p(_BANDS)
#: The prior covariance of β: any level, a power of the place, and a random walk about it.
_PRIOR = 100 + 0.25 * np.outer(_DEPTH, _DEPTH) + 0.03 * np.minimum.outer(_DEPTH, _DEPTH)
#: Items past this many share their effects.
_ITEMS = 2_048
_LEAST = 0.02
#: A step comes once the clicks have grown by this share, or by that many. About `_MEMORY` are remembered.
_GROWTH, _EVERY, _MEMORY = 1 / 12, 300, 30_000


@dataclass(slots=True, eq=False)
class Examination:
    #: By item and band, the expected clicks apart from quality and place, and the clicks.
    sums: Annotated[Matrix, Shape(None, 2, len(_BANDS)), FINITE] = zeros(0, 2, len(_BANDS), dtype=float)
    #: β, and the examination of each place up to the last band's first.
    rates: Annotated[Vector, Shape(len(_BANDS)), FINITE] = zeros(len(_BANDS), dtype=float)
    shares: Annotated[Vector, Shape(len(_BAND_OF)), Within(_LEAST, 1)] = field(
        default_factory=lambda: np.ones(len(_BAND_OF))
    )
    #: The clicks in all, and since the last step.
    clicks: Annotated[float, Within(0)] = 0.0
    news: Annotated[float, Within(0)] = 0.0

    def of(self, places: Indices) -> Vector:
        return self.shares[np.minimum(places, len(self.shares) - 1)]

    def update(self, impressions: Records, items: int, size: float) -> None:
        """Memory is measured in clicks of that `size`."""
        if len(self.sums) < min(items, _ITEMS):
            if not (len(self.sums) or impressions["place"].any()):
                return  # a service that shows one item at a time has nothing to learn
            self.sums = lengthened(self.sums, min(items, _ITEMS))
        self.news += size * _add(impressions, self.shares, self.sums)
        if self.news > min(_GROWTH * self.clicks, _EVERY):
            self._step()

    def assume(self, rows: Indices, sums: Matrix, items: int) -> None:
        """Start from those rows' sums."""
        if len(rows):
            self.sums, self.clicks = lengthened(self.sums, min(items, _ITEMS)), float(sums[:, 1].sum())
            np.add.at(self.sums, rows % len(self.sums), sums)
            for _ in range(10):
                self._step()

    def _step(self) -> None:
        """Take a Newton step on β, with q integrated out."""
        sums, rates = self.sums[self.sums[:, 0].any(axis=1)], self.rates
        counts, expected = sums[:, 1], sums[:, 0] * np.exp(rates)
        shapes = 1 + counts.sum(axis=1, keepdims=True)
        expected *= shapes / (1 + expected.sum(axis=1, keepdims=True))
        information = np.diag(expected.sum(axis=0)) - expected.T @ (expected / shapes)
        pull = information @ rates + (counts - expected).sum(axis=0)
        step = _PRIOR @ np.linalg.solve(np.eye(len(rates)) + information @ _PRIOR, pull) - rates
        rates += step / max(np.abs(step).max(), 1.0)
        self.shares[:] = np.maximum(np.exp(np.minimum.accumulate(rates) - rates[0]), _LEAST)[_BAND_OF]
        self.sums *= np.exp(-self.news / _MEMORY)
        self.clicks, self.news = self.clicks + self.news, 0.0


@monomorphic
@lean
def _add(impressions: Records, shares: Vector, sums: Matrix) -> float:
    total = 0.0
    for n in range(len(impressions)):
        shown = impressions[n]
        place, clicks = min(shown["place"], len(shares) - 1), max(shown["clicks"], 0.0)
        own, band = sums[shown["row"] % len(sums)], _BAND_OF[place]
        own[0, band] += shown["base"] / shares[place] * shown["chance"] * shown["lift"]
        own[1, band] += clicks
        total += clicks
    return total
