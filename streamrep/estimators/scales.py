"""Units: the size of each feature, the variance of the noise, and the range in which rewards fall."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import inlined
from streamrep.storage.schema import Within

# A range is the two lowest and two highest rewards, fading counts of the rewards far outside them and of
# those far from their predictions, and the latest quiet run: rewards that lie much closer together than
# the noise allows. That has bounds, a length, a mark if a task began in it, and a length that is too long.
RANGE_SIZE = 11
LOW, NEXT_LOW, NEXT_HIGH, HIGH, FAR_COUNT, OUTLIERS = range(6)
QUIET_LOW, QUIET_HIGH, QUIET, QUIET_BEGUN, LONG_QUIET = range(6, RANGE_SIZE)
#: A reward is far if it is this many widths outside the range, which is more among the first few.
_FENCE, _EARLY_FENCE, _EARLY = 4.0, 1_000.0, 16
#: Units have grown if 4 of about the last 10 rewards were far, or 50 of about 200 were 4σ out.
_MOST_FAR, _FAR_KEPT, _MOST_OUTLIERS, _OUTLIERS_KEPT, _OUTLIER = 4, 0.9, 50, 0.995, 4
#: Features share a divisor within a factor of 3 in size, or of 100 before they have 12 values.
#: After 32 actions, a divisor must be wrong by a factor of 4 to move.
_ALIKE, _ALIKE_EARLY, _SIZED, _SETTLED, _WRONG = 3.0, 100.0, 12, 32, 4
#: The noise's estimate remembers this many rewards, times their kurtosis.
_NOISE_MEMORY = 700


def empty_range() -> Vector:
    seen = np.zeros(RANGE_SIZE)
    seen[[LOW, NEXT_LOW, LONG_QUIET]], seen[[NEXT_HIGH, HIGH]] = np.inf, -np.inf
    return seen


@inlined
def is_far(seen: Vector, count: int, reward: float) -> bool:
    """Whether a reward lies several widths outside the range of the `count` before it."""
    width = (seen[HIGH] - seen[LOW]) * (_FENCE if count >= _EARLY else _EARLY_FENCE)
    return bool(width > 0 and not seen[LOW] - width <= reward <= seen[HIGH] + width)


@inlined
def widen(seen: Vector, reward: float, far: bool) -> None:
    """Take in a reward. A far one doubles the range, so that large rewards which keep coming are believed."""
    seen[FAR_COUNT] = _FAR_KEPT * seen[FAR_COUNT] + far if far or seen[FAR_COUNT] > 0.01 else 0.0
    if far:
        width = seen[HIGH] - seen[LOW]
        reward = seen[HIGH] + width if reward > seen[HIGH] else seen[LOW] - width
    seen[NEXT_LOW] = min(seen[NEXT_LOW], max(seen[LOW], reward))
    seen[NEXT_HIGH] = max(seen[NEXT_HIGH], min(seen[HIGH], reward))
    seen[LOW], seen[HIGH] = min(seen[LOW], reward), max(seen[HIGH], reward)


@inlined
def compare(seen: Vector, reward: float, residual: float, noise: float) -> None:
    """Take in how a reward stands to the noise variance."""
    outlier, before = abs(residual) > _OUTLIER, seen[OUTLIERS]
    seen[OUTLIERS] = _OUTLIERS_KEPT * before + outlier if outlier or before > 0.01 else 0.0
    low, high = min(seen[QUIET_LOW], reward), max(seen[QUIET_HIGH], reward)
    if (high - low) ** 2 > noise:
        low = high = reward
        seen[QUIET] = seen[QUIET_BEGUN] = 0.0
    seen[QUIET] += low < reward < high  # so that a few values that repeat, such as no click, never count
    seen[QUIET_LOW], seen[QUIET_HIGH] = low, high


@inlined
def is_broken(seen: Vector, count: int) -> bool:
    """Whether the units are wrong: rewards have grown or shrunk, or one early reward made the whole range."""
    inner = seen[NEXT_HIGH] - seen[NEXT_LOW]
    grown = seen[FAR_COUNT] > _MOST_FAR or seen[OUTLIERS] > _MOST_OUTLIERS
    shrunk = seen[QUIET] > seen[LONG_QUIET] and seen[QUIET_BEGUN] > 0
    return bool(
        grown or shrunk or (count >= 8 and inner > 0 and seen[HIGH] - seen[LOW] > _EARLY_FENCE * inner)
    )


def feature_scales(squares: Vector, counts: Vector, actions: float, old: Vector) -> Vector:
    """Divisors that give an action a mean square norm near 1, from the squares of its non-zero entries.

    Features of about the same size share one divisor, so that a rotation of them changes nothing. A divisor
    moves only when it is clearly wrong, since what was learned for that feature moves with it.
    """
    seen = counts > 0
    if not seen.any():
        return old
    sizes = np.sqrt(squares[seen] / counts[seen])
    middle = np.sort(sizes)[len(sizes) // 2]
    tolerance = np.where(counts[seen] >= _SIZED, _ALIKE, _ALIKE_EARLY)
    alike = (sizes < middle * tolerance) & (sizes > middle / tolerance)
    common = np.sqrt(squares[seen][alike].sum() / counts[seen][alike].sum())
    active = np.sqrt(max(counts.sum() / actions, 1.0))
    wanted = np.full(len(old), common * active)
    wanted[seen] = np.where(alike, common, sizes) * active
    if actions <= _SETTLED:
        return wanted
    own = wanted.copy()
    own[seen] = sizes * active
    return np.where((own > _WRONG * old) | (own < old / _WRONG), wanted, old)


@dataclass(slots=True)
class NoiseScale:
    """The noise variance, corrected by the innovations that were mostly noise.

    Heavy tails lengthen the memory, so that a stretch without a click does not look free of noise.
    """

    variance: Annotated[float, Within(0)] = 1.0
    weight: float = 4.0
    kurtosis: float = 3.0

    def update(self, sums: Vector, floor: float) -> None:
        """Take sums over standardised innovations e of w, w·e² and w·e⁴."""
        weight, squares, fourths = sums.tolist()
        if weight > 0:
            self.weight = max(
                min(self.weight - 0.5 * weight, _NOISE_MEMORY * self.kurtosis), 0.5 * self.weight
            )
            self.weight += weight
            share = weight / self.weight
            ratio = 1 + share * (squares / weight - 1)
            kurtosis = ((1 - share) * self.kurtosis + share * fourths / weight) / ratio**2
            self.kurtosis = min(max(kurtosis, 3.0), 1000.0) if squares > 0.1 * weight else self.kurtosis
            self.variance *= ratio
        self.variance = max(self.variance, floor)
