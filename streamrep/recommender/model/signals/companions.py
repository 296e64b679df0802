"""What goes with what: the cosine of two items' being chosen close together.

A choice of j adds to the pairs (i, j) and (j, i) for each of the user's ten choices i before it, and for the
rest of the same visit. With wᵢⱼ that sum and nᵢ the choices of i, the cosine is wᵢⱼ / √((nᵢ + 3)(nⱼ + 3)).
These sums are the incremental covariance of the choices. The features are the cosine with the last item, and
its sums over the recent items, over this visit and over a longer past.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from streamrep.native.compiled import integer, lean, monomorphic, unsigned
from streamrep.native.logarithm import log1p
from streamrep.recommender.model import neighbour_lists as pairs
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Records, Rows
from streamrep.recommender.model.choices import DAY, VISIT, WINDOW, Choices
from streamrep.recommender.model.neighbour_lists import Lists, NeighbourLists, Sums
from streamrep.recommender.model.query import CANDIDATES, TIMED, Arrays, Query
from streamrep.recommender.model.signals.pairs import PairSignal
from streamrep.storage.schema import stored

#: An item's list has this many places, and a choice pairs with this many before it. A request looks at this
#: many of the user's choices, and gets this many candidates.
_WIDTH, _STEPS, _DEPTH, _PROPOSED = 96, 10, 24, 80
_PRIOR = 3.0


@stored("signal.companions")
@dataclass(slots=True, eq=False)
class Companions(PairSignal):
    name: ClassVar[str] = "companions"
    weights: ClassVar[dict[str, float]] = {"last": 0.3, "recent": 0.7, "visit": 0.3, "past": 0.5}
    reason: ClassVar[str] = "often goes with {}"

    lists: NeighbourLists = field(default_factory=lambda: NeighbourLists.of_width(_WIDTH))

    def update(self, choices: Choices, sign: float) -> None:
        _count(self._view, choices.rows, choices.previous, choices.start, choices.stop, sign)

    def candidates(self, query: Query) -> None:
        _candidates(query.arrays, query.allowed, self._view, self._sums)

    def features(self, query: Query, out: Floats) -> None:
        _features(query.arrays, self._view, self._sums, out)

    def cause(self, query: Query, row: int) -> Floats:
        items = query.items[:_DEPTH]
        cosines = self.lists.pull(items, row) / np.sqrt(self.lists.totals[items] + _PRIOR)
        return cosines * (query.arrays.recency[: len(items)] + 0.1)  # type: ignore[no-any-return]


@monomorphic
@lean
def _count(lists: Lists, choices: Records, previous: Rows, start: int, stop: int, sign: float) -> None:
    for n in range(start, stop):
        choice, back = choices[n], previous[n]
        row, time = integer(choice["item"]), choice["time"]
        if time == -np.inf or not choice["trending"]:
            continue
        pairs.add_total(lists, row, sign * choice["trending"] * choice["weight"])
        for step in range(WINDOW):
            if back < 0 or choices[back]["time"] <= (-np.inf if step < _STEPS else time - VISIT):
                break
            earlier, back = choices[back], previous[back]
            if earlier["item"] != row:
                weight = (
                    sign * choice["trending"] * min(choice["weight"], earlier["worth"]) / np.sqrt(1 + step)
                )
                weight /= np.sqrt(np.sqrt(1 + (time - earlier["time"]) / DAY))
                other = integer(earlier["item"])
                pairs.add_pair(lists, other, choice["item"], weight)
                pairs.add_pair(lists, row, earlier["item"], weight)


@monomorphic
@lean
def _candidates(q: Arrays, allowed: Mask, lists: Lists, sums: Sums) -> None:
    pairs.empty(sums)
    for back in range(min(q.sizes[TIMED], _DEPTH)):
        row = unsigned(q.items[back])
        each = max(q.weights[back], 1e-6) / np.sqrt(lists.totals[row] + _PRIOR)
        recent, visit = each * q.recency[back] / max(q.weights[back], 1e-6), each * (q.ages[back] < VISIT)
        pairs.add_list(sums, lists.rows[row], lists.weights[row], each * (back == 0), recent, visit, each)
    if queries.is_open(q):
        for n in range(sums.used[0]):
            row = unsigned(sums.touched[n])
            total = sums.values[row, 1] + np.float32(0.2) * (sums.values[row, 2] + sums.values[row, 3])
            queries.offer(q, allowed, row, total * total / (lists.totals[row] + np.float32(_PRIOR)))
        queries.propose_best(q, allowed, _PROPOSED)


@monomorphic
@lean
def _features(q: Arrays, lists: Lists, sums: Sums, out: Floats) -> None:
    count = q.sizes[CANDIDATES]
    for n in range(count):
        row = unsigned(q.rows[n])
        each = np.float32(1) / np.sqrt(lists.totals[row] + np.float32(_PRIOR))
        for part in range(4):
            out[part, n] = each * sums.values[row, part]
    for part in range(4):
        values, gain = out[part], np.float32(50 if part < 2 else 20)
        for n in range(count):
            values[n] = log1p(gain * values[n]) * np.float32(0.5)
