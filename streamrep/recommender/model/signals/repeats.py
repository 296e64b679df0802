"""What the user has chosen before, how often and how long ago, and whether it is a thing chosen again.

For an item that the user has chosen, the features are their count n; that count with a half-life of a month;
the time and the number of choices since the latest; the time since then over their usual time between two;
and the share of everyone's choices of the item that were repeats, r = (repeats + 2·r̄) / (choices + 2).
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.logarithm import log, log1p
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Records, zeros
from streamrep.recommender.model.choices import DAY, HOUR, VISIT, Choices
from streamrep.recommender.model.query import CANDIDATES, CHOICES, LONGEST, Arrays, Query
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import FINITE, Shape, stored, transient

_PROPOSED = 100
_MONTH, _LONGEST = 30 * DAY, 400 * DAY
#: The columns of a user's table, which has a row for each of their items.
_LATELY, _LAST, _FIRST, _BACK, _VISITS = range(5)


@stored("signal.repeats")
@dataclass(slots=True, eq=False)
class Repeats(Signal):
    name: ClassVar[str] = "repeats"
    weights: ClassVar[dict[str, float]] = {
        "chosen": 0.0, "count": 0.5, "lately": 0.5, "freshness": 0.0, "nearness": 0.0, "this visit": -1.0,
        "due": 0.0, "share": 0.0, "own habit": 0.0, "habit": 0.0,
    }  # fmt: skip
    reason: ClassVar[str] = "bought before"

    #: Each item's choices, and those of them that were repeats; and the sums of both.
    counts: Annotated[Matrix, Shape("items", 2), FINITE] = zeros(0, 2, dtype=float)
    totals: Annotated[Vector, Shape(2), FINITE] = zeros(2, dtype=float)
    _table: Floats = transient(factory=lambda: np.zeros((LONGEST, 5), np.float32))

    def reserve(self, items: int) -> None:
        self.counts = lengthened(self.counts, items)

    def clear(self, rows: Indices) -> None:
        self.counts[rows] = 0

    def update(self, choices: Choices, sign: float) -> None:
        _count(choices.new, sign, self.counts, self.totals)

    def candidates(self, query: Query) -> None:
        _candidates(query.arrays, query.allowed, self._table)

    def features(self, query: Query, out: Floats) -> None:
        _features(query.arrays, self._table, self.counts, self.totals, out)

    def applies(self, query: Query, row: int) -> bool:
        return bool(query.arrays.owned[row])


@monomorphic
@lean
def _count(choices: Records, sign: float, counts: Matrix, totals: Vector) -> None:
    for n in range(len(choices)):
        choice = choices[n]
        for part in range(1 + choice["repeat"]):
            counts[choice["item"], part] = max(
                counts[choice["item"], part] + sign * choice["trending"] * choice["weight"], 0.0
            )
            totals[part] = max(totals[part] + sign * choice["trending"] * choice["weight"], 0.0)


@monomorphic
@lean
def _candidates(q: Arrays, allowed: Mask, table: Floats) -> None:
    distinct, weight, weighed = 0, np.float32(1), np.float32(0)
    for back in range(q.sizes[CHOICES]):
        own, age = table[unsigned(q.places[back])], min(q.ages[back], np.float32(_LONGEST))
        if age != weighed:
            weight, weighed = np.exp2(-age / np.float32(_MONTH)), age
        if q.places[back] == distinct:
            distinct += 1
            own[_LATELY], own[_LAST], own[_FIRST], own[_VISITS] = 0, age, age, 1
            own[_BACK] = back if q.ages[back] < np.inf else np.inf
        own[_LATELY] += q.weights[back] * weight
        own[_VISITS] += age > own[_FIRST] + VISIT
        own[_FIRST] = age
    if queries.is_open(q):
        for n in range(distinct):
            score = table[n, _LATELY] + np.float32(0.2) * q.totals[n] + np.float32(2) / (1 + table[n, _BACK])
            queries.offer(q, allowed, q.distinct[n], score)
        queries.propose_best(q, allowed, _PROPOSED)


@monomorphic
@lean
def _features(q: Arrays, table: Floats, counts: Matrix, totals: Vector, out: Floats) -> None:
    count, usual = q.sizes[CANDIDATES], (totals[1] + 0.1) / (totals[0] + 1)
    for feature in range(9):
        for n in range(count):
            out[feature, n] = 0
    habits = out[9]
    for n in range(count):
        row = unsigned(q.rows[n])
        habits[n] = (counts[row, 1] + 2 * usual) / (counts[row, 0] + 2)
    for n in range(count):
        habits[n] = log((habits[n] + 0.01) / (usual + 0.01))
    for n in range(count):
        place = q.owned[unsigned(q.rows[n])]
        if place:
            own = table[place - 1]
            out[0, n], out[1, n], out[2, n] = 1, log(max(q.totals[place - 1], 0.1)), log1p(own[_LATELY])
            out[3, n] = (log1p(_LONGEST / HOUR) - log1p(own[_LAST] / HOUR)) * 0.2
            out[4, n], out[5, n] = 1 / np.sqrt(1 + own[_BACK]), own[_LAST] < VISIT
            if own[_VISITS] > 1:
                cycle = (own[_FIRST] - own[_LAST]) / (own[_VISITS] - 1)
                out[6, n] = log((own[_LAST] + 0.1 * cycle) / cycle) * 0.5
            out[7, n] = np.sqrt(10 * q.totals[place - 1] / (q.sizes[CHOICES] + 10))
            out[8, n] = habits[n]
