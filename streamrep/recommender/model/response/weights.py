"""How much each term of the lift counts on this site, and how much the choice model's chance does.

    lift = 1 + Σ weightₖ · termₖ

The weights are a ridge regression of the clicks on the terms as they stood when each slate was made. So a
term that does not predict a site's rewards loses its influence. The exponent β of scoring.py starts at 1 for
clicks, and lower for ratings, which vary less. It then follows the slope of the residuals on the chance.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.recommender.model.arrays import Records, zeros
from streamrep.recommender.model.response.impressions import TERMS, TRIAL
from streamrep.storage.schema import FINITE, Shape, Within

#: The prior mean and standard deviation of each weight, and last of an intercept.
_MEANS = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.0])
_DEVIATIONS = np.array([0.3, 1.0, 1.0, 3.0, 0.5, 0.5, 1.0])
_LARGEST = 30.0
#: The sums remember about a third of all clicks so far, within these limits.
_LEAST_MEMORY, _MOST_MEMORY = 100.0, 10_000.0
#: The prior standard deviation of β over its starting value, and its limits.
_DOUBT, _FLATTEST, _STEEPEST = 0.3, 0.05, 2.0
#: The entries of `Weights.slope`: β over its start, what is known of it, the mean log chance, and the clicks.
_RATIO, _INFORMATION, _CENTRE, _CLICKS = range(4)


@dataclass(slots=True, eq=False)
class Weights:
    values: Annotated[Vector, Shape(TERMS + 1), Within(-1e6, 1e6)] = field(default_factory=_MEANS.copy)
    #: The regression's Gram matrix, and in the last row its moments.
    sums: Annotated[Matrix, Shape(TERMS + 2, TERMS + 1), FINITE] = zeros(TERMS + 2, TERMS + 1, dtype=float)
    slope: Annotated[Vector, Shape(4), FINITE] = field(default_factory=lambda: np.array([1.0, 0, 0, 0]))

    @property
    def ratio(self) -> float:
        """β over its starting value."""
        return self.slope.item(_RATIO)

    def fade(self, kept: float) -> None:
        self.sums *= kept
        self.slope[[_INFORMATION, _CLICKS]] *= kept
        np.minimum(self.values, _MEANS, out=self.values)

    def assume(self, term: int, weight: float, clicks: float) -> None:
        """Take a term's weight as known from about that many clicks."""
        self.values[term], self.sums[term, term], self.sums[-1, term] = weight, clicks, clicks * weight

    def update(self, impressions: Records, reach: float, size: float) -> None:
        """Memory is measured in clicks of that `size`."""
        _update(impressions, reach, size, self.values, self.sums, self.slope)


@monomorphic
@lean
def _update(
    impressions: Records, reach: float, size: float, values: Vector, sums: Matrix, slope: Vector
) -> None:
    for n in range(len(impressions)):
        shown = impressions[n]
        if shown["purpose"] == TRIAL:
            continue
        terms, clicks = shown["terms"], shown["influence"] * shown["clicks"]
        weight = shown["influence"] * shown["base"] * shown["chance"] * shown["quality"]
        expected = weight * shown["lift"]
        slope[_CLICKS] += size * expected
        kept = math.exp(-size * expected / min(_LEAST_MEMORY + slope[_CLICKS] / 3, _MOST_MEMORY))
        # Each counts by its precision, which is less where more clicks are due.
        each = 1 / max(shown["lift"], 1.0)
        for i in range(TERMS + 1):
            own = each * (terms[i] if i < TERMS else 1.0)
            sums[-1, i] = kept * sums[-1, i] + (clicks - weight) * own
            for j in range(TERMS + 1):
                sums[i, j] = kept * sums[i, j] + weight * own * (terms[j] if j < TERMS else 1.0)
        part = max(shown["chance"] - 1 + reach, 0.05 * reach)
        x = math.log(part / reach) / slope[_RATIO] * part / max(shown["chance"], part) - slope[_CENTRE]
        slope[_CENTRE] += x * min(size * expected / min(slope[_CLICKS] + 1e-9, _LEAST_MEMORY), 1.0)
        slope[_INFORMATION] = kept * slope[_INFORMATION] + expected * x * x
        step = (clicks - expected) * x / (slope[_INFORMATION] + 1 / _DOUBT**2)
        slope[_RATIO] = min(max(slope[_RATIO] + min(max(step, -0.1), 0.1), _FLATTEST), _STEEPEST)
    for i in range(TERMS + 1):
        rest, penalty = sums[-1, i], 1 / _DEVIATIONS[i] ** 2
        for j in range(TERMS + 1):
            rest -= sums[i, j] * values[j] * (j != i)
        value = (rest + penalty * _MEANS[i]) / (sums[i, i] + penalty)
        values[i] = min(max(value, 0.0 if i < TERMS else -_LARGEST), _LARGEST)
