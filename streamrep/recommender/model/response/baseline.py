"""What an impression is expected to earn whichever item it shows: the level, and the visitor's engagement.

    level = Σ reward / Σ (engagement · examination · chance · quality)
    engagement = (1/v + clicks) / (1/v + expected clicks)

The level is measured from the first rewards, and again whenever they plainly rise or fall. So broken tracking
or a crawl lowers the level, and then counts against no item. In between it stands still: the qualities would
make up for any drift, and evidence from different times would no longer agree. A robot lowers its own
engagement instead. Anonymous visitors have a level of their own in the place of an engagement.

The same sums give the dispersion φ = Σ (reward − prediction)² / Σ prediction, and the rewards' relative
variance.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.recommender.model.arrays import Floats, Records, zeros
from streamrep.recommender.model.response import rates
from streamrep.recommender.model.response.impressions import ANONYMOUS, AUDIENCES, FOUND, IMPRESSION, KNOWN
from streamrep.recommender.model.response.rates import EXPOSURE, TOTAL
from streamrep.storage.schema import FINITE, Shape, Within

#: A level is measured from as many rewards as had come before, within these limits.
_FEWEST, _MOST = 10.0, 300.0
#: How many rewards a user's engagement remembers, and the moments do.
_USER_MEMORY, _MEMORY = 30.0, 1_000.0
#: After the entries of its rate, a level has its audience's rewards, and how many more it is to be measured
#: from.
_REWARDS, _WANTED = rates.SIZE, rates.SIZE + 1
_FIRST_LEVEL, _CHANGE, _ALARM = 0.05, 0.4, 12.0
#: The variance v of engagements is this share of the rewards' relative variance, and at most 1.
_ENGAGEMENT = 0.25
#: The most that the relative variance counts for, since it only says how rare clicks are.
_WIDEST = 2.5
#: Fading sums over impressions: 1, the reward, its square, and the square of the error.
_COUNT, _SUM, _SQUARES, _ERRORS = range(4)


@dataclass(slots=True, eq=False)
class Baseline:
    levels: Annotated[Matrix, Shape(AUDIENCES, _WANTED + 1), FINITE] = zeros(
        AUDIENCES, _WANTED + 1, dtype=float
    )
    moments: Annotated[Vector, Shape(4), FINITE] = zeros(4, dtype=float)
    #: From those: each audience's level, then φ, the relative variance, and the mean reward. Last is the
    #: width of the rewards' range.
    values: Annotated[Vector, Shape(AUDIENCES + 4), Within(0, 1e30)] = zeros(AUDIENCES + 4, dtype=float)

    def __post_init__(self) -> None:
        if not self.values.any():
            self.values[:] = *[_FIRST_LEVEL] * AUDIENCES, 1.0, _WIDEST, 0.0, 1.0
            self.levels[:, _WANTED] = _FEWEST

    def level(self, audience: int) -> float:
        return self.values.item(audience)

    @property
    def usual_audience(self) -> int:
        """The one with the most rewards."""
        return int(self.levels[:, _REWARDS].argmax())

    @property
    def rewards(self) -> float:
        return float(self.levels[:, _REWARDS].sum())

    def for_another_placement(self) -> "Baseline":
        """One that starts from these moments and this level, which its own rewards soon outweigh."""
        other, audience = Baseline(), KNOWN if self.usual_audience == FOUND else self.usual_audience
        other.moments[:], other.values[:] = (
            self.moments * min(_FEWEST / (self.moments[_SUM] or 1), 1),
            self.values,
        )
        other.levels[audience, :2] = self.level(self.usual_audience) * 2, 2
        other._settle()
        return other

    @property
    def dispersion(self) -> float:
        return self.values.item(AUDIENCES)

    @property
    def variance(self) -> float:
        """The rewards' variance over their squared mean, by which every prior is scaled."""
        return self.values.item(AUDIENCES + 1)

    @property
    def mean(self) -> float:
        return self.values.item(AUDIENCES + 2)

    @property
    def noise(self) -> float | None:
        """The standard deviation of a reward about its prediction."""
        return math.sqrt(self.dispersion * self.mean) if self.mean else None

    @property
    def engagement_prior(self) -> float:
        """1/v, in clicks."""
        return 1 / min(_ENGAGEMENT * self.values.item(AUDIENCES + 1), 1.0)

    def engagement(self, sums: Vector) -> float:
        """`sums` are a user's clicks and expected clicks."""
        prior = self.engagement_prior
        return (prior + sums.item(0)) / (prior + sums.item(1))

    def count(self, impressions: int) -> None:
        """With a default reward, impressions count for the moments at once. Clicks come before the defaults,
        and would otherwise look like rewards that hardly vary.
        """
        self.moments[_COUNT] += impressions

    def update(
        self,
        impressions: Records,
        audience: int,
        engagement: float,
        sums: Vector,
        examination: Vector,
        qualities: Floats,
        counted: bool,
    ) -> None:
        """Fill in each impression's `base` and `clicks`, and learn from them. `count` may have had them."""
        _update(
            impressions,
            audience,
            engagement,
            sums,
            examination,
            qualities,
            counted,
            self.levels,
            self.moments,
            self.values,
        )

    def assume(self, audience: int, count: float, mean: float, variance: float, noise: float) -> None:
        """Take that many past impressions, which say at most as much as a memory's worth of live ones."""
        level, rewards = self.levels[audience], count * mean**2 / (variance + mean**2 or 1.0)
        count = min(count, _MEMORY / max(mean, 1e-9))
        self.moments += count * np.array([1, mean, variance + mean**2, noise])
        if level[_WANTED] > 0:
            level[:2] += count * mean, count
        level[[_REWARDS, _WANTED]] += rewards, -rewards
        self._settle()

    def scale_noise(self, factor: float) -> float:
        """Multiply the dispersion by about that much. Returns the factor by which clicks then change."""
        before = self.dispersion
        self.moments[_ERRORS] *= factor
        self._settle()
        return before / self.dispersion

    def convert(self, shift: float, factor: float, width: float) -> None:
        """What was a reward of y is now one of `shift` + `factor` · y."""
        m, self.values[-1] = self.moments, width
        m[_SQUARES] = factor**2 * m[_SQUARES] + 2 * shift * factor * m[_SUM] + shift**2 * m[_COUNT]
        m[_SUM] = max(factor * m[_SUM] + shift * m[_COUNT], 0)
        m[_ERRORS] *= factor**2
        self.levels[:, TOTAL] = np.maximum(
            factor * self.levels[:, TOTAL] + shift * self.levels[:, EXPOSURE], 0
        )
        self.levels[:, 2 : rates.SIZE] = 0
        self._settle()

    def _settle(self) -> None:
        _update(
            np.zeros(0, IMPRESSION),
            KNOWN,
            1.0,
            np.zeros(2),
            np.ones(1),
            np.ones((0, 2, 3), np.float32),
            False,
            self.levels,
            self.moments,
            self.values,
        )


@monomorphic
@lean
def _update(
    impressions: Records, audience: int, engagement: float, sums: Vector, examination: Vector,
    qualities: Floats, counted: bool, levels: Matrix, moments: Vector, values: Vector,
) -> None:  # fmt: skip
    level, dispersion, earned, exposure = values[audience], values[AUDIENCES], 0.0, 0.0
    for n in range(len(impressions)):
        shown = impressions[n]
        seen = examination[min(shown["place"], len(examination) - 1)]
        reward, share = (
            max(shown["reward"], 0.0),
            seen * shown["chance"] * qualities[shown["row"], int(audience == ANONYMOUS), 0],
        )
        shown["base"] = level * engagement * seen * shown["exposed"] / dispersion
        shown["clicks"] = shown["reward"] / dispersion
        predicted = min(level * engagement * share * shown["lift"], 1.0)
        earned, exposure = earned + reward, exposure + share * shown["exposed"]
        kept = 1 - min(reward, 1.0) / min(_MEMORY, 20 + 2 * moments[_SUM])
        for k in range(4):
            moments[k] *= kept
        moments[_COUNT] += shown["exposed"] * (not counted)
        moments[_SUM] += reward
        moments[_SQUARES] += reward**2
        moments[_ERRORS] += reward**2 - 2 * reward * predicted + predicted**2 * shown["exposed"]
    if len(impressions):
        kept = math.exp(-earned / _USER_MEMORY)
        sums[0], sums[1] = (
            kept * sums[0] + earned / dispersion,
            kept * sums[1] + level * exposure / dispersion,
        )
        rate, expected, rewards = levels[audience], level * engagement * exposure, 0.0
        before = rate[TOTAL], rate[EXPOSURE]
        rate[_REWARDS], rate[_WANTED] = rate[_REWARDS] + (earned > 0), rate[_WANTED] - (earned > 0)
        for other in range(AUDIENCES):
            rewards += levels[other, _REWARDS]
        # One visit says only so much of everyone, however much it earns, and no impression more than a click.
        unit = max(dispersion, values[AUDIENCES + 2])
        clicks = min(earned / unit, 3 + 2 * expected / unit)
        if rates.track(
            rate,
            earned,
            engagement * exposure,
            clicks,
            expected / unit,
            _CHANGE,
            _ALARM,
            len(impressions) > 0,
        ):
            rate[TOTAL], rate[_WANTED] = rate[TOTAL] + 0.5 * unit, min(max(rewards, _FEWEST), _MOST)
        elif 2 * rate[_REWARDS] < rewards:
            # The qualities hardly follow a lesser audience, so its level is free to move.
            kept = math.exp(-(earned + expected) / (2 * unit * _MOST))
            rate[TOTAL], rate[EXPOSURE] = kept * rate[TOTAL], kept * rate[EXPOSURE]
        elif rate[_WANTED] < 0:
            rate[TOTAL], rate[EXPOSURE] = before
    # A level of which little is known yet is that of the other audiences.
    total, count = _FIRST_LEVEL, 1.0
    for other in range(AUDIENCES):
        total, count = total + levels[other, TOTAL], count + levels[other, EXPOSURE]
    for other in range(AUDIENCES):
        values[other] = (levels[other, TOTAL] + 0.5 * total / count) / (levels[other, EXPOSURE] + 0.5)
    if moments[_SUM] > 0:
        # A tenth of the range's square counts as one more reward.
        guess = 0.1 * values[AUDIENCES + 3] ** 2
        mean = moments[_SUM] / max(moments[_COUNT], moments[_SUM], 1.0)
        variance = (max(moments[_SQUARES] - mean * moments[_SUM], 0.0) + guess) / (moments[_COUNT] + 1)
        noise = (max(moments[_ERRORS], 0.0) + guess) / (moments[_COUNT] + 1)
        values[AUDIENCES] = (variance if counted else min(max(noise, 1e-3 * variance), variance)) / mean
        values[AUDIENCES + 1], values[AUDIENCES + 2] = min(variance / mean**2, _WIDEST), mean
