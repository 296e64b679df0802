"""Telling a change in tastes from a loss of clicks, by experiment.

Both lower the rewards. So when rewards keep coming at well under their usual rate, a share s of the places go
to other candidates at random. If such a probe earns r times what a ranked item does, a click falls on a probe
with chance

    s·r / (s·r + 1 − s)

Wald's sequential test sets the r that the model predicts against one that is several times as high. Lost
clicks also lower every ranked item alike, and new tastes do not. So with even odds the second hypothesis also
multiplies each such item's rate by a gamma variable of mean 1 and shape a. With c an item's clicks and m its
predicted share of them all, that makes the clicks more likely by

    Π Γ(a + c) · aᵃ · eᵐ / (Γ(a) · (a + m)ᵃ⁺ᶜ)

If the second hypothesis wins, what was learned no longer holds. The fall itself is found by Page's CUSUM on
the slates between two rewards. One long gap says little there, so an outage starts no experiment.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import gammaln

from streamrep.core.types import Vector
from streamrep.recommender.model.arrays import Records, zeros
from streamrep.recommender.model.response.impressions import CONTROL, PROBE
from streamrep.storage.schema import FINITE, Shape, Within

#: The share of the places that probes have during an experiment.
SHARE = 0.4
#: The fall that is looked for, the log ratio that starts an experiment, and the most that a gap counts for,
#: in usual gaps.
_FALL, _ALARM, _LONGEST = 0.55, 8.0, 6.0
#: The usual gap is the mean of about this many, and is not trusted before `_LEAST` have come.
_MEMORY, _LEAST = 300.0, 30.0
#: The least r that the model is trusted with, and how many times higher r is after a switch.
_USUAL, _SWITCHED = 0.3, 2.7
#: The log ratios that end an experiment each way, and the clicks after which it ends anyway.
_REJECTED, _ACCEPTED, _CLICKS = -5.0, 3.0, 300
#: a; the cells that items share, and that users do; and the most clicks of one user that count.
_SHAPE, _CELLS, _INFLUENCE = 4.0, 512, 4
#: A user has this many of an experiment's slates, and this share of the rest. One who had many more, and
#: clicked nothing, would make their own items seem to have lost their clicks.
_OWN_SLATES, _OWN_SHARE = 3, 0.03


@dataclass(slots=True)
class Probes:
    #: Fading sums of the gaps between rewards, in slates, and of their number; the open gap; and the CUSUM.
    slates: Annotated[float, Within(0)] = 0.0
    gaps: Annotated[float, Within(0)] = 0.0
    gap: Annotated[float, Within(0)] = 0.0
    fall: Annotated[float, Within(0)] = 0.0
    running: bool = False
    #: In the experiment: the predicted rates' sums over ranked places and probes; the clicks; and the log
    #: ratio of those that fell on probes.
    ranked: Annotated[float, Within(0)] = 0.0
    probed: Annotated[float, Within(0)] = 0.0
    clicks: Annotated[float, Within(0)] = 0.0
    log_ratio: Annotated[float, FINITE] = 0.0
    #: By cell: the ranked items' predicted rates and their clicks, and users' slates and clicks.
    predicted: Annotated[Vector, Shape(_CELLS), Within(0)] = zeros(_CELLS, dtype=float)
    earned: Annotated[Vector, Shape(_CELLS), Within(0)] = zeros(_CELLS, dtype=float)
    served: Annotated[Vector, Shape(_CELLS), Within(0)] = zeros(_CELLS, dtype=float)
    given: Annotated[Vector, Shape(_CELLS), Within(0)] = zeros(_CELLS, dtype=float)

    @property
    def active(self) -> bool:
        """An experiment pauses while no rewards come at all."""
        return self.running and self.gap * self.gaps < 4 * _LONGEST * self.slates

    @property
    def evidence(self) -> float:
        """The log of how much likelier the experiment's clicks are after a switch."""
        a, c = _SHAPE, self.earned
        m = self.predicted * (c.sum() / (self.predicted.sum() or 1.0))
        uneven = (gammaln(a + c) - gammaln(a) + a * math.log(a) + m - (a + c) * np.log(a + m)).sum()
        return self.log_ratio + float(np.logaddexp(0, uneven)) - math.log(2)

    def admits(self, key: int) -> bool:
        """Whether the next slate of the user with that key may be part of the experiment."""
        return not key or bool(self.served[key % _CELLS] < _OWN_SLATES + _OWN_SHARE * self.served.sum())

    def shown(self, impressions: Records, examination: Vector, key: int) -> None:
        self.served[key % _CELLS] += np.isin(impressions["purpose"], (CONTROL, PROBE)).any()
        rates = impressions["chance"] * impressions["quality"] * impressions["lift"]
        ranked = impressions["purpose"] == CONTROL
        self.ranked += float(rates[ranked].sum())
        self.probed += float(rates[impressions["purpose"] == PROBE].sum())
        np.add.at(self.predicted, impressions["row"][ranked] % _CELLS, (rates * examination)[ranked])

    def rewarded(self, purpose: int, row: int, key: int) -> bool:
        """Take a click by the user with that key. Returns whether tastes have been found to have changed."""
        if self.running:
            self.gap = 0.0
            return self._judge(purpose, row, key)
        if self.gap >= 1:
            usual, kept = self.slates / self.gaps if self.gaps >= _LEAST else math.inf, 1 - 1 / _MEMORY
            gap, self.gap = min(self.gap, _LONGEST * usual), 0.0
            self.fall = max(self.fall + math.log(_FALL) + (1 - _FALL) * gap / usual, 0.0)
            self.slates, self.gaps = kept * self.slates + gap, kept * self.gaps + 1
            self.running = self.fall > _ALARM
        return False

    def restart(self) -> None:
        """The usual gap is then measured anew."""
        self.slates = self.gaps = self.fall = self.ranked = self.probed = self.clicks = self.log_ratio = 0.0
        self.predicted[:] = self.earned[:] = self.served[:] = self.given[:] = 0
        self.running = False

    def _judge(self, purpose: int, row: int, key: int) -> bool:
        self.clicks, probe = self.clicks + 1, purpose == PROBE
        # A slate of an earlier experiment may still be clicked.
        counts = probe or (purpose == CONTROL and self.predicted[row % _CELLS])
        if counts and (not key or self.given[key % _CELLS] < _INFLUENCE):
            self.given[key % _CELLS] += bool(key)
            odds = max(self.probed / (self.ranked + 1e-9), _USUAL * SHARE / (1 - SHARE))
            self.log_ratio += probe * math.log(_SWITCHED) - math.log((1 + _SWITCHED * odds) / (1 + odds))
            self.earned[row % _CELLS] += not probe
        if (ratio := self.evidence) > _ACCEPTED:
            return True
        if ratio < _REJECTED or self.clicks > _CLICKS:
            self.restart()
        return False
