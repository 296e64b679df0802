"""The default task-switch test: CUSUMs on the standardised residual, at three shift sizes and both signs."""

import numpy as np
from pydantic import Field

from streamrep.core.settings import Settings
from streamrep.core.types import Matrix, Vector
from streamrep.native.compiled import inlined
from streamrep.storage.schema import stored

SHIFTS = np.array([0.4, 1.2, 3.0, -0.4, -1.2, -3.0])
TESTS = len(SHIFTS)
SUM, AGE = range(2)

_CLIP = 4.0  # so that no single reward raises an alarm
#: The residuals after a wild one sum to a few times its size, over tens of rounds.
_DRAG, _EXCESS_KEPT = 3.0, 0.97
#: The residuals' histogram has bins of this width, and starts as if it held so many Gaussian ones.
_BIN, _ASSUMED = 0.25, 20
BINS = int(2 * _CLIP / _BIN) + 1
_CENTRES = np.linspace(-_CLIP, _CLIP, BINS)


@stored("cusum")
class Cusum(Settings):
    """Page's test (Biometrika 41, 1954), compiled into the default policy's update.

    For each shift δ of the standardised residual z, S ← max(0, S + δz − log E[exp δz]).

    Args:
        threshold: The log likelihood ratio that raises an alarm. One more makes false alarms about
            e times rarer.

    >>> Cusum(threshold=14).threshold
    14.0
    """

    threshold: float = Field(default=11.0, gt=0)


@inlined
def clip(residual: float, excess: float) -> tuple[float, float]:
    """The residual as the tests take it, and the excess that has been clipped off so far.

    One wild reward, such as a rare click, drags the predictions after it, and the next residuals then lean
    the other way. The excess is set against those, so that they raise no alarm.
    """
    repaid = min(abs(residual), abs(excess)) * np.sign(excess) if residual * excess < 0 else 0.0
    clipped = min(max(residual + repaid, -_CLIP), _CLIP)
    return clipped, _EXCESS_KEPT * (excess - repaid) + _DRAG * (residual + repaid - clipped)


@inlined
def step(tests: Matrix, drifts: Vector, residual: float) -> int:
    """S ← max(0, S + δz − log E[exp δz]) for each shift δ. Returns the test with the largest sum."""
    leader = 0
    for k in range(TESTS):
        total = tests[SUM, k] + SHIFTS[k] * residual - drifts[k]
        tests[SUM, k] = max(total, 0.0)
        tests[AGE, k] = tests[AGE, k] + 1 if total > 0 else 0.0
        leader = k if tests[SUM, k] > tests[SUM, leader] else leader
    return leader


@inlined
def since_change(residuals: Vector) -> int:
    """The k for which a shift of any size in the last k residuals is likeliest: it maximises (Σz)²/k.

    A test's own age is too long after a large shift, whenever the residual before it leant the same way.
    """
    best, top, total = 1, 0.0, 0.0
    for k in range(1, len(residuals) + 1):
        total += residuals[len(residuals) - k]
        if total * total / k > top:
            best, top = k, total * total / k
    return best


@inlined
def bin_of(residual: float) -> int:
    """It is used as an index, so a NaN gets a bin too."""
    clipped = min(residual, _CLIP) if residual > -_CLIP else -_CLIP
    return int((clipped + _CLIP) / _BIN + 0.5)


def drifts_for(histogram: Vector) -> Vector:
    """log E[exp δz] under the residuals seen, and at least its Gaussian value.

    With it exp(S) is a martingale whatever the noise, so clicks and heavy tails raise no more false alarms
    than Gaussian noise does.
    """
    gaussian = SHIFTS**2 / 2
    sums = np.exp(np.outer(SHIFTS, _CENTRES)) @ histogram + _ASSUMED * np.exp(gaussian)
    drifts: Vector = np.maximum(np.log(sums / (histogram.sum() + _ASSUMED)), gaussian)
    return drifts
