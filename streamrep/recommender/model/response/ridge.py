"""How the context moves each item's reward in a small catalogue, where effects need not be linear.

Each item has a ridge regression with a full covariance and an upper confidence bound (Li et al., 2010). Its
inputs φ are the context's terms and random Fourier features of them (Rahimi and Recht, 2007). It predicts the
item's whole reward from an impression of usual exposure, and its term is how far that exceeds the quality.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.compiled import inlined, kernel, lean, monomorphic
from streamrep.native.growable import lengthened
from streamrep.native.random import bell, uniform
from streamrep.recommender.model.arrays import Floats, Mask, Records, Rows, add_scaled, dot, zeros
from streamrep.recommender.model.query import CANDIDATES, Arrays, Query
from streamrep.recommender.model.response.crosses import SLOTS
from streamrep.storage.schema import FINITE, Index, Shape, transient

#: It is used while at most this many items are on offer. An item gets one after this many impressions.
MAX_ITEMS, _EARNED = 100, 4
_WAVES, _LINEAR = 192, 127
#: The first input is this constant.
_BIAS = 0.5
INPUTS = 1 + _WAVES + _LINEAR
#: The inverse length scale of the kernel, the penalty, and the bound's width in standard deviations.
_FREQUENCY, _PENALTY, _WIDTH = 1.4, 0.1, 0.3
#: Each impression returns this share of the prior variance, so that effects may drift.
_DRIFT = 1e-5


@dataclass(slots=True, eq=False)
class Ridge:
    #: Each regression's mean, and I − its covariance.
    means: Annotated[Floats, Shape("ridges", INPUTS), FINITE] = zeros(0, INPUTS)
    explained: Annotated[Floats, Shape("ridges", INPUTS, INPUTS), FINITE] = zeros(0, INPUTS, INPUTS)
    #: For each item, one more than the number of its regression; or minus its impressions, until it has one.
    numbers: Annotated[Rows, Shape("items"), Index("ridges+1", -_EARNED)] = zeros(0, dtype=np.int32)
    active: bool = True
    _inputs: Floats = transient(factory=lambda: np.zeros((2, INPUTS), np.float32))

    def reserve(self, items: int) -> None:
        self.numbers = lengthened(self.numbers, items)

    def clear(self, rows: Indices) -> None:
        self.numbers[rows] = 0

    def offer(self, offered: Mask, count: int) -> None:
        """Keep regressions only for the items on offer, and none if those are too many."""
        self.active = count <= MAX_ITEMS
        if len(self.means):
            self.numbers[~offered | (not self.active)] = 0
        if not self.active:
            self.means, self.explained = self.means[:0].copy(), self.explained[:0].copy()

    def fade(self, kept: float) -> None:
        self.means *= kept
        self.explained *= kept

    def doubt(self) -> None:
        """A number's scale has changed, so the weights must be free to follow."""
        self.explained *= 0.9

    def shift(self, reward: float) -> None:
        """Add that much to every prediction."""
        self.means[:, 0] += reward / _BIAS

    def update(self, impressions: Records, context: Records, dispersion: float, usual: float) -> None:
        """`usual` is the reward of an impression of usual exposure."""
        for row in impressions["row"][self.numbers[impressions["row"]] <= 0].tolist():
            self.numbers[row] = max(self.numbers[row] - 1, -_EARNED)
            if self.numbers[row] == -_EARNED and len(
                free := np.setdiff1d(np.arange(1, MAX_ITEMS + 1), self.numbers)
            ):
                number = self.numbers[row] = free[0]
                self.means, self.explained = (
                    lengthened(self.means, number),
                    lengthened(self.explained, number),
                )
                self.means[number - 1] = self.explained[number - 1] = 0
        _expand(context, _waves(), self._inputs[0])
        _update(impressions, dispersion, usual, self.numbers, self.means, self.explained, self._inputs)

    def score(
        self,
        query: Query,
        context: Records,
        usual: float,
        weight: float,
        qualities: Floats,
        out: Floats,
        bonuses: Floats,
    ) -> None:
        _expand(context, _waves(), self._inputs[0])
        _score(
            query.arrays,
            usual,
            weight,
            self.numbers,
            self.means,
            self.explained,
            self._inputs,
            qualities,
            out,
            bonuses,
        )


@cache
def _waves() -> Floats:
    """Each slot's frequencies, and then the phases. They are the same in every release, as weights need."""
    return _draw_waves(np.empty((SLOTS + 1, _WAVES), np.float32))


@kernel
def _draw_waves(waves: Floats) -> Floats:
    for k in range(_WAVES):
        for slot in range(SLOTS):
            waves[slot, k] = _FREQUENCY * bell(slot * _WAVES + k)
        waves[SLOTS, k] = 2 * math.pi * uniform(SLOTS * _WAVES + k)
    return waves


@monomorphic
@lean
def _expand(context: Records, waves: Floats, phi: Floats) -> None:
    for k in range(INPUTS):
        phi[k] = 0
    for t in range(len(context)):
        term = context[t]
        phi[1 + _WAVES + term["slot"] % _LINEAR] += term["value"]
        add_scaled(phi[1 : 1 + _WAVES], term["smooth"], waves[term["slot"]])
    for k in range(_WAVES):
        phi[1 + k] = math.sqrt(2 / _WAVES) * math.cos(phi[1 + k] + waves[SLOTS, k])
    phi[0] = _BIAS


@inlined
def _variance(explained: Floats, inputs: Floats) -> float:
    """φᵀPφ, leaving Pφ in `inputs[1]`."""
    phi, image = inputs[0], inputs[1]
    for k in range(INPUTS):
        image[k] = phi[k]
    for j in range(INPUTS):
        if phi[j] != 0:
            add_scaled(image, -phi[j], explained[j])
    return max(float(dot(phi, image)), 0.0)


@monomorphic
@lean
def _score(
    q: Arrays, usual: float, weight: float, numbers: Rows, means: Floats, explained: Floats, inputs: Floats,
    qualities: Floats, out: Floats, bonuses: Floats,
) -> None:  # fmt: skip
    for n in range(q.sizes[CANDIDATES]):
        number, expected = numbers[q.rows[n]] - 1, usual * qualities[n]
        variance = _variance(explained[number], inputs) if number >= 0 else dot(inputs[0], inputs[0])
        out[n] = dot(means[number], inputs[0]) / expected - 1 if number >= 0 else 0.0
        bonuses[n] += weight * _WIDTH * math.sqrt(variance) / expected


@monomorphic
@lean
def _update(
    impressions: Records,
    dispersion: float,
    usual: float,
    numbers: Rows,
    means: Floats,
    explained: Floats,
    inputs: Floats,
) -> None:
    for n in range(len(impressions)):
        shown = impressions[n]
        number = numbers[shown["row"]] - 1
        if number < 0:
            continue
        exposure, total = (
            shown["influence"] * shown["base"] * shown["chance"] * dispersion / usual,
            shown["influence"] * shown["reward"],
        )
        spread, image = _PENALTY + exposure * _variance(explained[number], inputs), inputs[1]
        add_scaled(means[number], (total - exposure * dot(means[number], inputs[0])) / spread, image)
        kept = np.float32(1 - _DRIFT * min(exposure, 1.0))
        for j in range(INPUTS):
            if image[j] != 0:
                row, size = explained[number, j], np.float32(image[j] * exposure / spread)
                for k in range(INPUTS):
                    row[k] = kept * (row[k] + size * image[k])
