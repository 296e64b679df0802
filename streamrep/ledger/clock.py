"""The clock of timeouts. It follows the system clock, but not through a step that time itself did not take.

The monotonic clock says how much time has really passed. A step of the system clock becomes a *skew*, which
is added to every later reading. So the time neither leaps nor stands still.
"""

import math
import time
from collections.abc import Callable

from streamrep.core import inputs

#: The clocks may disagree by this many seconds between two readings, and a caller's may go back by that many.
TOLERANCE, _JITTER = 2.0, 60.0


class SteadyClock:
    """Args:
    source: A caller's clock, in the place of the system's. Nothing contradicts its steps forward.
    believed: The longest step forward of the system clock that is followed, in seconds.
    """

    def __init__(self, source: Callable[[], float] | None = None, believed: float = TOLERANCE) -> None:
        self._source = None if source is time.time else source
        self._low, self._high = (-TOLERANCE, believed) if self._source is None else (-_JITTER, math.inf)
        self._skew = self._monotonic = self._asleep = 0.0
        self._latest: float | None = None

    @property
    def ahead(self) -> float:
        """How far its readings are ahead of the date. A date that leapt forward is not believed."""
        return max(self._skew, 0.0)

    def date(self) -> float:
        return time.time() if self._source is None else inputs.as_number(self._source(), "the clock's time")

    def begin(self, earliest: float) -> None:
        """Count from now, so that the time until the first reading passes even if the date is behind."""
        if self._source is None:
            self._latest, self._monotonic = max(self.date(), earliest), time.monotonic()
            self._asleep = _time_asleep()

    def read(self, earliest: float) -> tuple[float, float]:
        """The time, from `earliest` on, and the seconds of any step that has just been left out of it."""
        date, monotonic = self.date(), time.monotonic() if self._source is None else 0.0
        if self._latest is None:  # nothing tells how long the program was stopped
            expected, self._asleep = max(date, earliest), _time_asleep()
        else:
            expected = self._latest + (monotonic - self._monotonic)
        if (step := date + self._skew - expected) > self._high:
            slept, self._asleep = _time_asleep() - self._asleep, _time_asleep()
            expected, step = expected + slept, step - slept
        if self._low <= step <= self._high:
            step = 0.0
        else:
            self._skew = expected - date if abs(expected - date) > TOLERANCE else 0.0
        self._latest, self._monotonic = date + self._skew, monotonic
        return max(self._latest, earliest), step


def _time_asleep() -> float:
    """How long the machine has been suspended, which Linux leaves out of the monotonic clock."""
    if not hasattr(time, "CLOCK_BOOTTIME"):
        return 0.0
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
