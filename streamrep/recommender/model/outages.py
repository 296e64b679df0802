"""Noticing that rewards have stopped, as when tracking breaks or a crawler is all the traffic.

The test is Page's CUSUM for a fall to a quarter of the usual number of rewards for each slate. The usual
number is learned only while there is no such fall, or as rewards keep coming at the lower rate.
"""

import math
from dataclasses import dataclass
from typing import Annotated

from streamrep.storage.schema import Within

_FALL, _ALARM = 0.25, 20.0
#: The usual rate is that of about this many rewards, and is not trusted before `_LEAST` have come.
_MEMORY, _LEAST = 300.0, 20.0


@dataclass(slots=True)
class Outages:
    """Fading sums of rewards and slates up to the latest reward; the slates since; and the statistic."""

    rewards: Annotated[float, Within(0)] = 0.0
    slates: Annotated[float, Within(0)] = 0.0
    silent: Annotated[float, Within(0)] = 0.0
    statistic: Annotated[float, Within(0)] = 0.0
    stopped: bool = False

    @property
    def usual(self) -> float:
        return self.rewards / max(self.slates, 1.0)

    def shown(self, slates: float) -> bool:
        """That many more slates have had their chance.

        Returns whether rewards have just been found to stop.
        """
        self.silent += slates
        if self.rewards >= _LEAST:
            # A slate counts as one reward at most, since its rewards come together.
            step = (1 - _FALL) * min(self.usual, 1.0) * slates
            self.statistic = min(self.statistic + step, _ALARM)
        news = self.statistic >= _ALARM and not self.stopped
        self.stopped |= news
        return news

    def rewarded(self) -> None:
        self.statistic = max(self.statistic + math.log(_FALL), 0.0)
        self.stopped &= self.statistic > 0
        kept, silent = 1 - 1 / _MEMORY, self.silent
        if self.stopped:
            silent = min(silent, 10 / self.usual)
        self.rewards, self.slates, self.silent = kept * self.rewards + 1, kept * self.slates + silent, 0.0
