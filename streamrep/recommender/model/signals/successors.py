"""What follows what: sequential rules (Ludewig and Jannach, 2018).

A choice of j adds to the pair (i, j) for each of the user's three choices i before it: less for each step
between them, and less the longer ago i was. With wᵢⱼ that sum and nᵢ the choices of i, the chance that j
follows i is about wᵢⱼ / (nᵢ + 3). The features are that chance from the last item and from the recent ones.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from streamrep.native.compiled import integer, lean, monomorphic, unsigned
from streamrep.native.logarithm import log1p
from streamrep.recommender.model import neighbour_lists as pairs
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Records, Rows
from streamrep.recommender.model.choices import DAY, Choices
from streamrep.recommender.model.neighbour_lists import Lists, NeighbourLists, Sums
from streamrep.recommender.model.query import CANDIDATES, TIMED, Arrays, Query
from streamrep.recommender.model.signals.pairs import PairSignal
from streamrep.storage.schema import stored

#: An item's list has this many places, and a choice follows this many before it. A request looks at this many
#: of the user's choices, and gets this many candidates.
_WIDTH, _STEPS, _DEPTH, _PROPOSED = 48, 3, 8, 48
_PRIOR = 3.0


@stored("signal.successors")
@dataclass(slots=True, eq=False)
class Successors(PairSignal):
    name: ClassVar[str] = "successors"
    weights: ClassVar[dict[str, float]] = {"last": 0.5, "recent": 0.5, "count": 0.0}
    reason: ClassVar[str] = "often follows {}"

    lists: NeighbourLists = field(default_factory=lambda: NeighbourLists.of_width(_WIDTH))

    def update(self, choices: Choices, sign: float) -> None:
        _count(self._view, choices.rows, choices.previous, choices.start, choices.stop, sign)

    def candidates(self, query: Query) -> None:
        _candidates(query.arrays, query.allowed, self._view, self._sums)

    def features(self, query: Query, out: Floats) -> None:
        _features(query.arrays, self._sums, out)

    def cause(self, query: Query, row: int) -> Floats:
        items = query.items[:_DEPTH]
        chances = self.lists.pull(items, row) / (self.lists.totals[items] + _PRIOR)
        return chances * query.arrays.recency[: len(items)]


@monomorphic
@lean
def _count(lists: Lists, choices: Records, previous: Rows, start: int, stop: int, sign: float) -> None:
    for n in range(start, stop):
        choice, back = choices[n], previous[n]
        row, time = choice["item"], choice["time"]
        if time == -np.inf or not choice["trending"]:
            continue
        pairs.add_total(lists, integer(row), sign * choice["trending"] * choice["weight"])
        for step in range(_STEPS):
            if back < 0 or choices[back]["time"] == -np.inf:
                break
            earlier, back = choices[back], previous[back]
            if earlier["item"] != row:
                weight = sign * choice["trending"] * min(choice["weight"], earlier["worth"]) / (1 + step)
                weight /= np.sqrt(np.sqrt(1 + (time - earlier["time"]) / DAY))
                owner = integer(earlier["item"])
                pairs.add_pair(lists, owner, row, weight)


@monomorphic
@lean
def _candidates(q: Arrays, allowed: Mask, lists: Lists, sums: Sums) -> None:
    pairs.empty(sums)
    for back in range(min(q.sizes[TIMED], _DEPTH)):
        row = unsigned(q.items[back])
        each, last = 1 / (lists.totals[row] + _PRIOR), back == 0
        pairs.add_list(
            sums,
            lists.rows[row],
            lists.weights[row],
            each * last,
            1.0 * last,
            0.0,
            each * max(q.recency[back], 1e-6),
        )
    if queries.is_open(q):
        for n in range(sums.used[0]):
            row = unsigned(sums.touched[n])
            queries.offer(q, allowed, row, sums.values[row, 3])
        queries.propose_best(q, allowed, _PROPOSED)


@monomorphic
@lean
def _features(q: Arrays, sums: Sums, out: Floats) -> None:
    last, recent, counts = out[0], out[1], out[2]
    for n in range(q.sizes[CANDIDATES]):
        values = sums.values[unsigned(q.rows[n])]
        last[n], counts[n], recent[n] = values[0], values[1], values[3]
    for n in range(q.sizes[CANDIDATES]):
        last[n] = log1p(np.float32(100) * last[n]) * np.float32(0.5)
        recent[n] = log1p(np.float32(100) * recent[n]) * np.float32(0.5)
        counts[n] = log1p(counts[n]) * np.float32(0.5)
