"""Noticing that what people choose has changed: for one user, or for everyone.

The test is Page's CUSUM. It sets the model against one that knows nothing, and that expects as many rewards
in all. With p an impression's predicted rate and p̄ the mean of those, the log likelihood ratio is

    clicks · log(p̄ / p) − exposure · (p̄ − p)

A fall in all clicks leaves that near 0, so broken tracking or a crawl raises no alarm. Ratings have no
default, so for them p̄ is a few standard deviations below p. For an item that a user found, the ratio is its
share of all choices over its chance for that user. A model that has not yet done clearly better than knowing
nothing has no structure to lose, and raises no alarm either.
"""

import math
from dataclasses import dataclass
from typing import Annotated

from streamrep.core.types import Vector
from streamrep.native.compiled import inlined, lean, monomorphic
from streamrep.recommender.model.arrays import Records, zeros
from streamrep.recommender.model.response.impressions import TRIAL
from streamrep.storage.schema import FINITE, Shape

#: The log likelihood ratios that raise an alarm for a user and for everyone, and that establish a model.
_USER_ALARM, _SHARED_ALARM, _ESTABLISHED = 12.0, 22.0, 30.0
#: No click counts for more, and one user adds about `_INFLUENCE` at most to the shared test.
_MOST, _INFLUENCE = 2.5, 4.0
#: A share of the ratio's variance is taken off it, so that a model that is merely too sure raises no alarm.
_SLACK = 0.15
#: The fall in a rating that is looked for, in standard deviations: for one user, and for everyone.
_USER_FALL, _SHARED_FALL = 3.0, 2.0
#: p̄ is the mean over about this many clicks' worth of the user's impressions.
_MEMORY = 30.0
#: A test's entries: the statistic, the evidence for the model, and the sums of exposure · p and of exposure.
STATISTIC, _EARNED, _PREDICTED, _EXPOSURE, SIZE = range(5)
NONE, USER, SHARED = range(3)


@dataclass(slots=True, eq=False)
class Switches:
    """The shared test. Each user holds their own."""

    test: Annotated[Vector, Shape(SIZE), FINITE] = zeros(SIZE, dtype=float)

    def judge(self, impressions: Records, own: Vector, variance: float, rated: bool) -> int:
        """Take what some impressions earned. `own` is their user's test. Returns the alarm, if any."""
        return _judge(impressions, self.test, own, _MEMORY / min(variance, 1.0), rated)

    def judge_found(self, ratio: float, own: Vector) -> int:
        """Take the log likelihood ratio of an item that a user found. The last of `own` bounds their sum."""
        ratio = min(max(ratio, -_MOST), _MOST)
        if self.test[_EARNED] < _ESTABLISHED:
            self.establish(ratio)
        elif own[SIZE] < _INFLUENCE:
            self.test[STATISTIC] = max(self.test[STATISTIC] + ratio, 0.0)
        own[SIZE] = max(own[SIZE] + ratio, 0.0)
        return SHARED if self.test[STATISTIC] > _SHARED_ALARM else NONE

    def establish(self, ratio: float) -> None:
        """Take a ratio as evidence for the model alone, as those of a history are."""
        if self.test[_EARNED] < _ESTABLISHED:
            self.test[_EARNED] = max(self.test[_EARNED] - min(max(ratio, -_MOST), _MOST), 0.0)

    def restart(self) -> float:
        """After a shared alarm. Returns the statistic that raised it."""
        statistic, self.test[:] = self.test.item(STATISTIC), 0
        return statistic


def is_unlikely(impression: Records, own: Vector) -> bool:
    """Whether less was expected of it than of what its user is usually shown."""
    rate = (impression["chance"] * impression["quality"] * impression["lift"]).item()
    return bool(rate * own[_EXPOSURE] < own[_PREDICTED])


@inlined
def _step(test: Vector, ratio: float) -> None:
    if test[_EARNED] < _ESTABLISHED:
        test[_EARNED] = max(test[_EARNED] - ratio, 0.0)
    else:
        test[STATISTIC] = max(test[STATISTIC] + ratio, 0.0)


@inlined
def _ratio(clicks: float, exposure: float, rate: float, other: float) -> float:
    gap = math.log(other / rate)
    ratio = clicks * gap - exposure * (other - rate) - _SLACK * exposure * min(other, rate) * gap**2
    return min(max(ratio, -_MOST), _MOST)


@monomorphic
@lean
def _judge(impressions: Records, shared: Vector, own: Vector, memory: float, rated: bool) -> int:
    for n in range(len(impressions)):
        shown = impressions[n]
        if shown["purpose"] == TRIAL:
            continue
        clicks, exposure = max(shown["clicks"], 0.0), shown["base"]
        rate = shown["chance"] * shown["quality"] * shown["lift"]
        other = (own[_PREDICTED] + 1e-9 * rate) / (own[_EXPOSURE] + 1e-9)
        kept = math.exp(-exposure * rate / memory)
        own[_PREDICTED], own[_EXPOSURE] = (
            kept * own[_PREDICTED] + exposure * rate,
            kept * own[_EXPOSURE] + exposure,
        )
        if rated:
            deviation = min(1 / math.sqrt(exposure * rate + 1e-9), 0.3)
            ratio = _ratio(clicks, exposure, rate, rate * (1 - _SHARED_FALL * deviation))
            if own[SIZE] < _INFLUENCE:
                _step(shared, ratio)
            own[SIZE], other = max(own[SIZE] + ratio, 0.0), rate * (1 - _USER_FALL * deviation)
        own[STATISTIC] = max(own[STATISTIC] + _ratio(clicks, exposure, rate, other), 0.0)
    return SHARED if shared[STATISTIC] > _SHARED_ALARM else USER if own[STATISTIC] > _USER_ALARM else NONE
