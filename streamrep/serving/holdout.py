"""An experiment that never stops: some users get the bestsellers, and the rest the recommender.

Each user is hashed to an arm, and to one of its buckets. Only each bucket's requests and reward are kept, so
memory is constant and no user can be found here. A user's requests are far from independent, but buckets
are, and the variance of an arm's reward a request is taken between them.

The interval is the asymptotic confidence sequence of Waudby-Smith et al., "Time-uniform central limit theory
and asymptotic confidence sequences": after n requests, the estimate ± its standard error times

    √((1 + m/n) log((1 + n/m) / α²)),

where m sets the n at which it is narrowest. Rare and large rewards are far from normal, so each arm's
interval is also lengthened by the Edgeworth term for its skewness. docs/reference/results.md measures it.
"""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrep.storage.schema import FINITE, Shape, Within

MODEL, BESTSELLERS = 0, 1
BUCKETS = 512

_ALPHA = 0.05
#: m, in requests of the smaller arm. The interval is narrowest at about ten times as many.
_SCALE = 1_000
#: With rewards in fewer of an arm's buckets, its variance cannot be trusted.
_LEAST_REWARDED = 20


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Arm(NamedTuple):
    requests: int
    reward: float


class Lift(NamedTuple):
    """The recommender's reward a request against the holdout's. An interval is None until there is enough."""

    model: Arm
    bestsellers: Arm
    difference: Interval | None
    #: As a share of the holdout's, once both are clearly above zero.
    relative: Interval | None


def _sums() -> NDArray[np.float64]:
    return np.zeros((2, BUCKETS))


@dataclass(slots=True, eq=False)
class Holdout:
    share: Annotated[float, Within(0, 1)]
    #: The first decision of the experiment. It also salts the hash, so that each experiment splits anew.
    first_id: Annotated[int, Within(0)]
    requests: Annotated[NDArray[np.float64], Shape(2, BUCKETS), FINITE, Within(0)] = field(
        default_factory=_sums
    )
    rewards: Annotated[NDArray[np.float64], Shape(2, BUCKETS), FINITE] = field(default_factory=_sums)

    def place(self, user: str) -> tuple[int, int]:
        """The user's arm and bucket."""
        digest = hashlib.blake2b(b"%d:%b" % (self.first_id, user.encode()), digest_size=8).digest()
        draw, bucket = divmod(int.from_bytes(digest), BUCKETS)
        return BESTSELLERS if draw < self.share * 2**64 / BUCKETS else MODEL, bucket

    def lift(self) -> Lift:
        model, bestsellers = map(Arm, map(int, self.requests.sum(axis=1)), self.rewards.sum(axis=1).tolist())
        if np.count_nonzero(self.requests * self.rewards, axis=1).min() < _LEAST_REWARDED:
            return Lift(model, bestsellers, None, None)
        n = min(model.requests, bestsellers.requests)
        z = math.sqrt((1 + _SCALE / n) * math.log((1 + n / _SCALE) / _ALPHA**2))
        a, b = (_mean(self.requests[arm], self.rewards[arm], z) for arm in (MODEL, BESTSELLERS))
        relative = None
        if a.low > 0 and b.low > 0:
            logs = _minus(Interval(*map(math.log, a)), Interval(*map(math.log, b)))
            relative = Interval(*map(math.expm1, logs))
        return Lift(model, bestsellers, _minus(a, b), relative)


def _mean(requests: NDArray[np.float64], rewards: NDArray[np.float64], z: float) -> Interval:
    """An arm's reward a request, give or take z standard errors, and more on the side of its long tail."""
    mean = float(rewards.sum() / requests.sum())
    # How far leaving out each bucket moves the mean: the jackknife.
    moves = (rewards - mean * requests) / (requests.sum() - requests)
    error = float(np.linalg.norm(moves))
    lean = error * float(np.sum((moves / error) ** 3)) * (2 * z * z + 1) / 6 if error else 0.0
    return Interval(mean, mean - z * error + min(lean, 0), mean + z * error + max(lean, 0))


def _minus(a: Interval, b: Interval) -> Interval:
    """The difference of two independent estimates, each end from theirs (the MOVER method)."""
    gap = a.value - b.value
    below, above = (
        math.hypot(a.value - a.low, b.high - b.value),
        math.hypot(a.high - a.value, b.value - b.low),
    )
    return Interval(gap, gap - below, gap + above)
