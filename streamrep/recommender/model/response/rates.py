"""A rate, as a total over an exposure, that starts afresh when it has plainly changed.

The test is Page's CUSUM for a Poisson rate, against a fall to ρ times the rate and a rise to 1/ρ times. At an
alarm only what has come since the change is kept.
"""

import math

from streamrep.core.types import Vector
from streamrep.native.compiled import routine

#: A rate's entries. After these two, each direction has its statistic, and the total and exposure behind
#: that.
TOTAL, EXPOSURE, SIZE = 0, 1, 8


@routine
def track(
    rate: Vector,
    total: float,
    exposure: float,
    clicks: float,
    expected: float,
    rho: float,
    alarm: float,
    rises: bool,
) -> bool:
    """Add a total and an exposure, which brought `clicks` where `expected` were due. Returns the alarm.

    Without `rises`, only a fall raises one.
    """
    rate[TOTAL] += total
    rate[EXPOSURE] += exposure
    for at in range(2, 6 if rises else 3, 3):
        ratio = rho if at == 2 else 1 / rho
        rate[at] += clicks * math.log(ratio) - (ratio - 1) * expected
        rate[at + 1] += total
        rate[at + 2] += exposure
        if rate[at] <= 0:
            rate[at] = rate[at + 1] = rate[at + 2] = 0.0
        elif rate[at] > alarm:
            rate[TOTAL], rate[EXPOSURE] = rate[at + 1], rate[at + 2]
            for entry in range(2, SIZE):
                rate[entry] = 0.0
            return True
    return False
