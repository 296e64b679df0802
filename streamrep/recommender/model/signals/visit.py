"""Where the user stands: how long ago their last choice was, and how much is known of them.

These are the same for every candidate. They tell the ranker when to trust which of the other signals.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from streamrep.native.compiled import lean, monomorphic
from streamrep.native.logarithm import log1p
from streamrep.recommender.model.arrays import Floats
from streamrep.recommender.model.choices import LONG_AGO, VISIT
from streamrep.recommender.model.query import CANDIDATES, CHOICES, DISTINCT, TIMED, Arrays, Query
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import stored


@stored("signal.visit")
@dataclass(slots=True, eq=False)
class Visit(Signal):
    name: ClassVar[str] = "visit"
    weights: ClassVar[dict[str, float]] = {"freshness": 0.0, "length": 0.0, "choices": 0.0, "repeats": 0.0}

    def features(self, query: Query, out: Floats) -> None:
        _features(query.arrays, out)


@monomorphic
@lean
def _features(q: Arrays, out: Floats) -> None:
    length, choices = 0, q.sizes[CHOICES]
    while length < choices and q.ages[length] < VISIT:
        length += 1
    age = min(q.ages[0], LONG_AGO) if q.sizes[TIMED] else LONG_AGO
    values = (
        (log1p(LONG_AGO / VISIT) - log1p(age / VISIT)) * np.float32(0.125),
        log1p(length) * np.float32(1 / 3),
        log1p(choices) * np.float32(0.25),
        np.float32(2 * (choices - q.sizes[DISTINCT]) / (choices + 5)),
    )
    for feature in range(4):
        for n in range(q.sizes[CANDIDATES]):
            out[feature, n] = values[feature]
