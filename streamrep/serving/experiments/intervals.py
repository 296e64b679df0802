"""Intervals and a test that stay valid however often one looks.

An interval is the asymptotic confidence sequence of Waudby-Smith et al., "Time-uniform central limit theory
and asymptotic confidence sequences": after n observations, the estimate ± its standard error times

    √((1 + m/n) log((1 + n/m) / α²)),

where m sets the n at which it is narrowest. Rare and large rewards are far from normal, so each arm's
interval is also lengthened by the Edgeworth term for its skewness. docs/reference/results.md measures it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05
#: With rewards from fewer of an arm's users, its variance cannot be trusted.
LEAST_REWARDED = 20

#: m. The interval is narrowest at about ten times as many observations.
_SCALE = 1_000
#: The chance that an experiment whose arms are filled fairly is ever said to have a mismatch.
_FALSE_MISMATCH = 0.001
_CONCENTRATION = 100.0


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def multiplier(n: float, alpha: float = ALPHA) -> float:
    """How many standard errors an interval reaches to each side."""
    return math.sqrt((1 + _SCALE / n) * math.log((1 + n / _SCALE) / alpha**2))


def around(mean: float, variance: float, third: float, z: float) -> Interval:
    """From the variance and the third cumulant of the mean. It is longer on the side of the long tail."""
    if variance <= 0:
        return Interval(mean, mean, mean)
    reach, lean = z * math.sqrt(variance), third / variance * (2 * z * z + 1) / 6
    return Interval(mean, mean - reach + min(lean, 0), mean + reach + max(lean, 0))


def difference(a: Interval, b: Interval) -> Interval:
    """Of two independent estimates, each end from theirs (the MOVER method)."""
    gap = a.value - b.value
    below = math.hypot(a.value - a.low, b.high - b.value)
    above = math.hypot(a.high - a.value, b.value - b.low)
    return Interval(gap, gap - below, gap + above)


def relative(a: Interval, b: Interval) -> Interval | None:
    """The difference as a share of the second, once both are clearly above zero."""
    if a.low <= 0 or b.low <= 0:
        return None
    logs = difference(Interval(*map(math.log, a)), Interval(*map(math.log, b)))
    return Interval(*map(math.expm1, logs))


def growth_needed(reach: float, wanted: float, n: float, alpha: float) -> float:
    """How many times the present sample would shrink an interval's reach to `wanted`."""
    factor = 1.0
    for _ in range(20):
        factor = max((reach / wanted * multiplier(n * factor, alpha) / multiplier(n, alpha)) ** 2, 1.0)
        factor = min(factor, 1e12)
    return factor


def is_mismatch(counts: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether the arms' sizes contradict their shares, by the sequential test of Lindon and Malek (2022).

    >>> is_mismatch([5_050, 4_950], [0.5, 0.5]), is_mismatch([5_300, 4_700], [0.5, 0.5])
    (False, True)
    """
    evidence = math.lgamma(_CONCENTRATION) - math.lgamma(_CONCENTRATION + sum(counts))
    for count, share in zip(counts, shares, strict=True):
        prior = _CONCENTRATION * share
        evidence += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return evidence > -math.log(_FALSE_MISMATCH)
