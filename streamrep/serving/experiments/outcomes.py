"""The distribution of users' outcomes, kept so that outliers can be bounded afterwards.

Outcomes are sorted into bins by their sign and power of two, and a bin keeps only a count and sums of powers.
That is enough for the exact mean, variance and skewness under a cap at any power of two. So the cap can be
chosen from all arms together when a report is made, shards add up, and no user is named.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamrep.serving.experiments.intervals import Interval, around

#: The cap cuts the outcomes of at most this share of the users who have any, or else of this many.
_CAPPED_SHARE, _CAPPED_USERS = 0.01, 5
#: Anything smaller is what rounding leaves of a reward and its refund.
_NOTHING, _LARGEST = 1e-9, 1e90


@dataclass(slots=True, eq=False)
class Outcomes:
    """One arm's outcomes of one kind. The users whose outcome is 0 are not kept."""

    #: By sign and the least power of two that is no smaller: the count, and the sums of x, x² and x³.
    bins: dict[tuple[int, int], tuple[int, float, float, float]] = field(default_factory=dict)

    def move(self, old: float, new: float) -> None:
        """One user's outcome has changed."""
        for value, weight in (old, -1), (new, 1):
            if (size := min(abs(value), _LARGEST)) > _NOTHING:
                (mantissa, power), x = math.frexp(size), math.copysign(size, value)
                part = weight, weight * x, weight * x * x, weight * x * x * x
                self._add((1 if x > 0 else -1, power - (mantissa == 0.5)), part)

    def include(self, other: "Outcomes") -> None:
        for key, part in other.bins.items():
            self._add(key, part)

    @property
    def users(self) -> int:
        return sum(count for count, *_ in self.bins.values())

    def users_beyond(self, cap: float) -> int:
        return sum(count for (_, power), (count, *_) in self.bins.items() if 2.0**power > cap)

    def mean(self, users: int, cap: float, z: float) -> Interval:
        """Over that many users, with each outcome held within ±`cap`, which is a power of two or infinite."""
        users, sums = max(users, self.users, 1), [0.0, 0.0, 0.0]
        for (sign, power), (count, *own) in self.bins.items():
            for k in range(3):
                sums[k] += count * (sign * cap) ** (k + 1) if 2.0**power > cap else own[k]
        mean, square, cube = (total / users for total in sums)
        variance = square - mean**2 if square - mean**2 > 1e-12 * square else 0.0
        third = cube - 3 * mean * square + 2 * mean**3
        return around(mean, variance / max(users - 1, 1), third / users**2, z)

    def _add(self, key: tuple[int, int], part: tuple[int, float, float, float]) -> None:
        count, first, second, third = self.bins.pop(key, (0, 0.0, 0.0, 0.0))
        if count + part[0] > 0:
            self.bins[key] = count + part[0], first + part[1], second + part[2], third + part[3]


def cap_of(arms: Iterable[Outcomes]) -> float | None:
    """The least power of two that few users of all the arms exceed. None while there are too few to tell."""
    counts = Counter[int]()
    for arm in arms:
        for (_, power), (count, *_) in arm.bins.items():
            counts[power] += count
    allowed = max(_CAPPED_SHARE * counts.total(), _CAPPED_USERS)
    for power in sorted(counts, reverse=True):
        if (allowed := allowed - counts[power]) < 0:
            return 2.0**power
    return None
