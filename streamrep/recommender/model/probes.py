"""Telling a change in tastes from a loss of clicks, by experiment.

Both lower the rewards, and the best items alone cannot tell them apart. So when rewards keep coming at under
half their usual rate, a share s of the places go to other candidates at random. If such a probe earns r times
what a ranked item does, a click falls on a probe with chance

    s·r / (s·r + 1 − s)

Wald's sequential test sets the r that the model predicts against one that is several times as high. If the
latter wins, what was learned no longer holds. The fall itself is found by Page's CUSUM on
the slates between two rewards. One long gap says little there, so an outage starts no experiment.
"""

import math
from dataclasses import dataclass
from typing import Annotated

from streamrep.recommender.model.arrays import Records
from streamrep.recommender.model.response.impressions import CONTROL, PROBE
from streamrep.storage.schema import FINITE, Within

#: The share of the places that probes have during an experiment.
SHARE = 0.4
#: The fall that is looked for, the log ratio that starts an experiment, and the most that a gap counts for,
#: in usual gaps.
_FALL, _ALARM, _LONGEST = 0.45, 9.0, 6.0
#: The usual gap is the mean of about this many, and is not trusted before `_LEAST` have come.
_MEMORY, _LEAST = 300.0, 30.0
#: The least r that the model is trusted with, and how many times higher r is after a switch.
_USUAL, _SWITCHED = 0.3, 2.7
#: The log ratios that end an experiment each way, and the clicks after which it ends anyway.
_REJECTED, _ACCEPTED, _CLICKS = -3.5, 4.5, 150


@dataclass(slots=True)
class Probes:
    #: Fading sums of the gaps between rewards, in slates, and of their number; the open gap; and the CUSUM.
    slates: Annotated[float, Within(0)] = 0.0
    gaps: Annotated[float, Within(0)] = 0.0
    gap: Annotated[float, Within(0)] = 0.0
    fall: Annotated[float, Within(0)] = 0.0
    running: bool = False
    #: In the experiment: the predicted rates' sums over ranked places and probes; the clicks; the log ratio.
    ranked: Annotated[float, Within(0)] = 0.0
    probed: Annotated[float, Within(0)] = 0.0
    clicks: Annotated[float, Within(0)] = 0.0
    log_ratio: Annotated[float, FINITE] = 0.0

    @property
    def active(self) -> bool:
        """An experiment pauses while no rewards come at all."""
        return self.running and self.gap * self.gaps < 4 * _LONGEST * self.slates

    def shown(self, impressions: Records) -> None:
        rates = impressions["chance"] * impressions["quality"] * impressions["lift"]
        self.ranked += float(rates[impressions["purpose"] == CONTROL].sum())
        self.probed += float(rates[impressions["purpose"] == PROBE].sum())

    def rewarded(self, purpose: int) -> bool:
        """Take a click. Returns whether tastes have been found to have changed."""
        if self.running:
            self.gap = 0.0
            return purpose in (CONTROL, PROBE) and self._judge(purpose == PROBE)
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
        self.running = False

    def _judge(self, probe: bool) -> bool:
        odds = max(self.probed / (self.ranked + 1e-9), _USUAL * SHARE / (1 - SHARE))
        step = probe * math.log(_SWITCHED) - math.log((1 + _SWITCHED * odds) / (1 + odds))
        self.clicks, self.log_ratio = self.clicks + 1, self.log_ratio + step
        if self.log_ratio < _REJECTED or self.clicks > _CLICKS:
            self.restart()
        return self.log_ratio > _ACCEPTED
