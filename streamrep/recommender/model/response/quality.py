"""How much more or less an item earns than its chance predicts, and what it is worth to find that out.

    quality = μ · (a + clicks) / (a + μ · expected clicks),    μ = exp(μ₀ + θ·x)

That is the mean of a gamma posterior. An item's attributes x predict μ, and its shape a is fitted to all
items: one for those that people have been seen to choose, whose chance already says most, and one for the
others. All anonymous visitors together count for a bounded number of clicks in what known users are shown.

The bonus is a factor of 1 + κ·γ(H / m) / √(a + clicks), where γ approximates the Gittins index (Brezzi and
Lai, 2002), m is the evidence so far and H what a good item can still expect. So exploration is in proportion
to an item's worth, and an untried item of small chance stays where its chance puts it. Where rewards are
rare and no choices rank the items, the first few clicks say little of how far items differ. An item then
scores at least the mean of its own rewards and of one more impression's. That one is a little above the usual
size, since after n items have been tried another is better than them all with a chance of about 1/n.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from scipy.special import gammaln

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import inlined, lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.random import bell
from streamrep.recommender.model.arrays import Floats, Records, zeros
from streamrep.recommender.model.item_features import FeatureRows, ItemFeatures, entries
from streamrep.recommender.model.item_heap import Search, heap_of, set_key, with_more_rows
from streamrep.recommender.model.query import CANDIDATES, Arrays, Query
from streamrep.recommender.model.response import rates
from streamrep.recommender.model.response.attribute_prior import AttributePrior
from streamrep.recommender.model.response.impressions import ANONYMOUS
from streamrep.recommender.model.response.rates import EXPOSURE, TOTAL
from streamrep.storage.schema import FINITE, Scope, Shape, Within, transient

#: The variance 1/a starts at these shares of the rewards' relative variance: for new and for chosen items.
_SHARES = np.array([0.25, 0.01])
#: A refit multiplies each by the likeliest of these.
_TRIED = np.array([1, 0.6, 0.85, 1.15, 1.6])
#: The most clicks for which anonymous visitors count, where the rewards are clicks.
_ANONYMOUS_INFLUENCE = 8.0
#: An item remembers this many impressions, and can expect at least this many if it proves good.
_MEMORY, _HORIZON = 5_000.0, 2_000.0
_ALARM = 8.0
#: That one more impression earns 1 + this / n times the usual, and at most twice.
_UNTRIED = 400.0
#: κ; the term in its square that a rare click's lopsided posterior adds; and the random part.
_INDEX, _SKEW, _DRAW = 0.8, 0.33, 0.15
#: The columns of `Quality.values`, for known users and again for anonymous visitors.
QUALITY, _BONUS, _SPREAD = range(3)
#: The entries of `Quality.prior`: μ₀, the two shares, the rewards' relative variance, H, the expected
#: clicks of one impression, and the quality of that one more impression.
_INTERCEPT, _NEW, _CHOSEN, _VARIANCE, _REACH, _IMPRESSION, _HOPED, _UNRANKED = range(8)


@dataclass(slots=True, eq=False)
class Quality:
    #: Each item's clicks over its expected clicks, from known users and from anonymous ones.
    sums: Annotated[Matrix, Shape("items", 2, rates.SIZE), FINITE] = zeros(0, 2, rates.SIZE, dtype=float)
    #: The impressions that each of those sums stands for.
    shown: Annotated[Floats, Shape("items", 2), Within(0, 1e30)] = zeros(0, 2)
    #: On a shard, the other shards' part of the first two sums.
    others: Annotated[Matrix, Shape(None, 2, 2), FINITE] = zeros(0, 2, 2, dtype=float)
    values: Annotated[Floats, Shape("items", 2, 3), FINITE] = zeros(0, 2, 3)
    prior: Annotated[Vector, Shape(8), FINITE] = field(
        default_factory=lambda: np.array([0, *_SHARES, 4.0, _HORIZON, 0.05, 1.0, 1.0])
    )
    attributes: AttributePrior = field(default_factory=lambda: AttributePrior.of_width(1))
    #: By which items are proposed: quality and bonus, times the root of their choices.
    keys: Annotated[Floats, Shape("items"), FINITE] = zeros(0)
    _heap: Records = transient()
    _search: Search = transient(factory=Search)

    def __post_init__(self) -> None:
        self._heap = heap_of(self.keys)

    def after_loading(self, scope: Scope) -> None:
        self.__post_init__()

    @property
    def unranked(self) -> float:
        return self.prior.item(_UNRANKED)

    def reserve(self, items: int) -> None:
        self.sums, self.shown = lengthened(self.sums, items), lengthened(self.shown, items)
        self.values, self.keys = lengthened(self.values, items), lengthened(self.keys, items)
        self._heap = with_more_rows(self._heap, items)

    def clear(self, rows: Indices) -> None:
        self.sums[rows] = self.shown[rows] = self.others[rows[rows < len(self.others)]] = 0

    def fade(self, kept: float) -> None:
        rows = np.flatnonzero(self.shown.any(axis=1))
        self.sums[rows, :, :2] *= kept
        self.sums[rows, :, 2:] = 0
        self.shown[rows] *= kept
        self.others *= kept

    def totals(self, rows: Indices) -> Matrix:
        """Those rows' clicks and expected clicks, by audience, on all shards together."""
        totals, shared = self.sums[rows, :, :2], rows < len(self.others)
        totals[shared] += self.others[rows[shared]]
        return totals

    def add(self, rows: Indices, anonymous: int, clicks: Vector, expected: Vector, shown: Vector) -> None:
        """Add to the sums of different rows, or take away. They must then be solved."""
        self.sums[rows, anonymous, TOTAL] += clicks
        self.sums[rows, anonymous, EXPOSURE] += expected
        self.shown[rows, anonymous] = np.maximum(self.shown[rows, anonymous] + shown, 0)

    def update(self, impressions: Records, audience: int, silent: bool) -> None:
        """Their rows must then be solved. Where most are `silent`, clicks are counted apart from their
        slates, so a run of them is no sign that an item has got better, and only a deep fall that it has got
        worse.
        """
        _update(
            impressions, int(audience == ANONYMOUS), silent, self.sums, self.shown, self.values, self.prior
        )

    def solve(self, rows: Indices, features: ItemFeatures, choices: Vector) -> None:
        """Bring those rows' values up to date. `choices` says how often each item was chosen."""
        weights = self.attributes.weights
        _solve(
            rows,
            self.sums,
            self.others,
            features.view,
            weights,
            choices,
            self.prior,
            self.values,
            self.keys,
            self._heap,
        )

    def candidates(self, query: Query, count: int) -> None:
        self._search.propose(self._heap, query, count)

    def score(self, query: Query, audience: int, draw: int, qualities: Floats, bonuses: Floats) -> None:
        _score(query.arrays, self.values, int(audience == ANONYMOUS), draw, qualities, bonuses)

    def rescale(self, variance: float, clicks: float, usual: float, unranked: float) -> None:
        """Take the rewards' relative variance, one impression's expected clicks, and the usual quality."""
        horizon, tried = max(float(self.shown.max(initial=0)), _HORIZON), int(np.count_nonzero(self.shown))
        hoped = usual * (1 + _UNTRIED / max(tried, _UNTRIED))
        self.prior[_VARIANCE:] = variance, horizon, clicks, hoped, unranked

    def refit(self, rows: Indices, features: ItemFeatures, choices: Vector) -> None:
        """One step for μ₀, θ and the two variances, from those rows.

        It is Fisher scoring of a negative binomial.
        """
        prior = self.prior
        clicks, exposure = self.totals(rows).sum(axis=1).clip(0).T
        newness, variances = _newness(choices[rows]), prior[[_NEW, _CHOSEN]] * prior[_VARIANCE]
        variance = newness * variances[0] + (1 - newness) * variances[1]
        along = (features.take(rows) @ self.attributes.weights)[:, 0]
        expected = exposure * np.exp((prior[_INTERCEPT] + along).clip(-10, 10)) + 1e-12
        precision, said = expected / (1 + expected * variance), clicks / expected - 1
        step = np.clip(precision @ said / (precision.sum() + 1), -0.5, 0.5)
        prior[_INTERCEPT], said = prior[_INTERCEPT] + step, (1 + said) * math.exp(-step) - 1
        tau = np.array([np.average(variance, weights=precision)])
        self.attributes.refit(features, rows, (along + said)[:, None], precision[:, None], tau, 0.7)
        for entry, own in (_NEW, newness >= 0.5), (_CHOSEN, newness < 0.5):
            shares = prior[entry] * _TRIED
            shapes, count, mean = (
                1 / (prior[_VARIANCE] * shares[:, None]),
                clicks[own],
                expected[own] * math.exp(step),
            )
            fits = (
                gammaln(shapes + count)
                - gammaln(shapes)
                - shapes * np.log1p(mean / shapes)
                - count * np.log(shapes + mean)
            )
            prior[entry] = shares[
                np.argmax(fits.sum(axis=1) - np.log(shares / _SHARES[entry - _NEW]) ** 2 / 2 / 0.7**2)
            ]


def converted(sums: Matrix, shift: float, stretch: float) -> Matrix:
    """Those sums, once each reward has grown by `shift` levels, and the level `stretch` times."""
    clicks, expected = sums[..., TOTAL], sums[..., EXPOSURE]
    return np.stack([stretch * (clicks + shift * expected), stretch**2 * expected], axis=-1)


def _newness(choices: Vector) -> Vector:
    return 1 / (1 + choices * choices / 2)


@inlined
def _boundary(s: float) -> float:
    """The Gittins index in posterior standard deviations."""
    if s <= 0.2:
        return math.sqrt(s / 2)
    if s <= 1:
        return 0.49 - 0.11 / math.sqrt(s)
    if s <= 5:
        return 0.63 - 0.26 / math.sqrt(s)
    if s <= 15:
        return 0.77 - 0.58 / math.sqrt(s)
    return math.sqrt(max(2 * math.log(s) - math.log(math.log(s)) - math.log(16 * math.pi), 0.385))


@monomorphic
@lean
def _update(
    impressions: Records,
    anonymous: int,
    silent: bool,
    sums: Matrix,
    counts: Floats,
    values: Floats,
    prior: Vector,
) -> None:
    rho = 1 / (1 + 2 * math.sqrt(min(prior[_VARIANCE], 1.0))) ** (1 + silent)
    for n in range(len(impressions)):
        shown = impressions[n]
        row, clicks = shown["row"], shown["influence"] * shown["clicks"]
        rate, exposure = sums[row, anonymous], shown["influence"] * shown["base"] * shown["chance"]
        kept = min(_MEMORY / max(counts[row, anonymous], 1.0), 1.0)
        rate[TOTAL], rate[EXPOSURE] = kept * rate[TOTAL], kept * rate[EXPOSURE]
        counts[row, anonymous] = kept * counts[row, anonymous] + shown["influence"] * shown["exposed"]
        before, expected = rate[EXPOSURE] + exposure, exposure * values[row, anonymous, QUALITY]
        if rates.track(rate, clicks, exposure, max(clicks, 0.0), expected, rho, _ALARM, not silent):
            counts[row, anonymous] *= min(rate[EXPOSURE] / max(before, 1e-12), 1.0)


@monomorphic
@lean
def _solve(
    rows: Indices, sums: Matrix, others: Matrix, x: FeatureRows, weights: Matrix, choices: Vector,
    prior: Vector, values: Floats, keys: Floats, heap: Records,
) -> None:  # fmt: skip
    rarity = min(max(prior[_VARIANCE] - 0.3, 0.0), 1.0)
    most = _ANONYMOUS_INFLUENCE / min(prior[_VARIANCE], 1.0)
    for n in range(len(rows)):
        row = rows[n]
        along, newness = prior[_INTERCEPT], 1 / (1 + choices[row] ** 2 / 2)
        for place in entries(x, row):
            along += x.values[place] * weights[x.columns[place], 0]
        mean = math.exp(min(max(along, -10.0), 10.0))
        shape = 1 / (prior[_VARIANCE] * (newness * prior[_NEW] + (1 - newness) * prior[_CHOSEN]))
        newness *= prior[_UNRANKED]
        wide = 1 / (
            prior[_VARIANCE] * (newness * prior[_NEW] + (1 - newness) * min(prior[_CHOSEN], prior[_NEW]))
        )
        known, exposure = sums[row, 0, TOTAL], sums[row, 0, EXPOSURE]
        anonymous, anonymous_exposure = sums[row, 1, TOTAL], sums[row, 1, EXPOSURE]
        if row < len(others):
            known, exposure = known + others[row, 0, TOTAL], exposure + others[row, 0, EXPOSURE]
            anonymous += others[row, 1, TOTAL]
            anonymous_exposure += others[row, 1, EXPOSURE]
        for audience in range(2):
            influence = 1.0 if audience else 1 / (1 + max(abs(anonymous), mean * anonymous_exposure) / most)
            clicks, evidence = (
                shape + known + influence * anonymous,
                shape / mean + max(exposure + influence * anonymous_exposure, 0.0),
            )
            # Dislikes can outweigh the prior, and the quality then only nears 0.
            clicks = clicks if clicks > shape else shape**2 / (2 * shape - clicks)
            deviation = 1 / math.sqrt(max(clicks - shape, 0.0) + wide)
            width, one = (
                _INDEX
                * _boundary(prior[_REACH] * prior[_IMPRESSION] / (evidence + max(wide - shape, 0.0) / mean))
                * deviation,
                prior[_IMPRESSION],
            )
            hope = (clicks - shape + one * max(prior[_HOPED] + mean - math.exp(prior[_INTERCEPT]), 0.0)) / (
                evidence - shape / mean + one
            )
            values[row, audience, QUALITY] = clicks / evidence
            values[row, audience, _BONUS] = max(
                width + _SKEW * width**2, newness * rarity * (hope * evidence / clicks - 1)
            )
            values[row, audience, _SPREAD] = _DRAW * min(deviation, 1.0) * (1.03 - shape / mean / evidence)
        keys[row] = values[row, 1, QUALITY] * (1 + values[row, 1, _BONUS]) * math.sqrt(1 + choices[row])
        set_key(heap, row, np.float64(keys[row]))


@monomorphic
@lean
def _score(q: Arrays, values: Floats, anonymous: int, draw: int, qualities: Floats, bonuses: Floats) -> None:
    for n in range(q.sizes[CANDIDATES]):
        own = values[unsigned(q.rows[n]), anonymous]
        qualities[n], bonuses[n] = own[QUALITY], own[_BONUS] + own[_SPREAD] * bell(draw + q.rows[n])
