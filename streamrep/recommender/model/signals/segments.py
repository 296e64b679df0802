"""What users with the same attributes choose.

A segment is one value of one attribute, such as a country. With c the other users of a segment who chose an
item, and E the number that the segment's share of all choices predicts, the feature is

    max(1 − n / 5, 0) · Σ log((c + α) / (E + α))

over the user's segments, where n is the number of the user's own items. So their choices soon take over, and
a segment of which little is known changes nothing. Segments are known only by a hash, and their counts share
one table, so memory is fixed and no value can be read back.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.compiled import inlined, integer, lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.logarithm import log
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Records, Rows, zeros
from streamrep.recommender.model.choices import Choices
from streamrep.recommender.model.query import CANDIDATES, DISTINCT, Arrays, Query
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import FINITE, Index, Scope, Shape, require, stored

#: α, and the number of their own items from which a user's segments say nothing more.
_PRIOR, _OWN = 4.0, 5
#: The table has about this many cells for each item, within these bounds.
_CELLS, _FEWEST, _MOST = 64, 2**14, 2**22
#: Each segment lists its most chosen items as candidates. Segments past this many share their lists.
_LISTS, _LISTED = 251, 16


@stored("signal.segments")
@dataclass(slots=True, eq=False)
class Segments(Signal):
    name: ClassVar[str] = "segments"
    weights: ClassVar[dict[str, float]] = {"lift": 0.8}
    reason: ClassVar[str] = "popular with similar users"
    segmented: ClassVar[bool] = True

    #: By a hash of a segment and a row; the row -1 has the segment's total. It is empty until it is needed.
    table: Annotated[Floats, Shape(None), FINITE] = zeros(0)
    #: How many users with attributes chose each item, and last the sum of those.
    choosers: Annotated[Floats, Shape("items+1"), FINITE] = zeros(1)
    #: One more than each listed row.
    listed: Annotated[Rows, Shape(_LISTS, _LISTED), Index("items+1")] = zeros(_LISTS, _LISTED, dtype=np.int32)

    def after_loading(self, scope: Scope) -> None:
        require(len(self.table).bit_count() <= 1, "its table's length is not a power of two")

    def reserve(self, items: int) -> None:
        self.choosers = np.append(lengthened(self.choosers[:-1], items), self.choosers[-1])

    def clear(self, rows: Indices) -> None:
        """Their cells cannot be found, but no count is believed beyond the item's choosers."""
        self.choosers[rows] = self.listed[np.isin(self.listed, rows + 1)] = 0

    def fade(self, kept: float) -> None:
        self.table *= kept
        self.choosers *= kept

    def update(self, choices: Choices, sign: float) -> None:
        if choices.segments.shape[1]:
            cells = min(max(1 << (_CELLS * len(self.choosers)).bit_length(), _FEWEST), _MOST)
            self.table = self.table if len(self.table) else np.zeros(cells, np.float32)
            _count(
                choices.new,
                choices.segments[choices.start : choices.stop],
                sign,
                self.table,
                self.choosers,
                self.listed,
            )

    def candidates(self, query: Query) -> None:
        if len(query.segments) and len(self.table):
            _candidates(query.arrays, query.allowed, query.segments, self.listed)

    def features(self, query: Query, out: Floats) -> None:
        _features(query.arrays, query.segments[: len(self.table)], self.table, self.choosers, out)


@inlined
def _cell(table: Floats, segment: int, row: int) -> int:
    mixed = (np.uint64(segment) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(row + 1)) * np.uint64(
        0xBF58476D1CE4E5B9
    )
    return unsigned(mixed >> np.uint64(32) & np.uint64(len(table) - 1))


@monomorphic
@lean
def _count(
    choices: Records, segments: Rows, sign: float, table: Floats, choosers: Floats, lists: Rows
) -> None:
    for n in range(len(choices)):
        row, weight = integer(choices[n]["item"]), sign * choices[n]["trending"] * choices[n]["weight"]
        if choices[n]["repeat"] or not segments[n, 0]:
            continue
        choosers[row], choosers[-1] = max(choosers[row] + weight, 0), max(choosers[-1] + weight, 0)
        for k in range(segments.shape[1]):
            segment = segments[n, k]
            if not segment:
                break
            for cell in _cell(table, segment, integer(-1)), _cell(table, segment, row):
                table[cell] = max(table[cell] + weight, 0)
            listed, least, lowest = lists[segment % _LISTS], -1, table[_cell(table, segment, row)]
            for at in range(_LISTED):
                count = table[_cell(table, segment, integer(listed[at] - 1))] if listed[at] else 0
                if listed[at] == row + 1:
                    least = -1
                    break
                if count < lowest:
                    least, lowest = at, count
            if least >= 0:
                listed[least] = row + 1


@monomorphic
@lean
def _candidates(q: Arrays, allowed: Mask, segments: Rows, lists: Rows) -> None:
    for k in range(len(segments)):
        for at in range(_LISTED):
            if lists[segments[k] % _LISTS, at]:
                queries.propose(q, allowed, lists[segments[k] % _LISTS, at] - np.int32(1))


@monomorphic
@lean
def _features(q: Arrays, segments: Rows, table: Floats, choosers: Floats, out: Floats) -> None:
    for n in range(q.sizes[CANDIDATES]):
        out[0, n] = 0
    for k in range(len(segments)):
        others = max(table[_cell(table, segments[k], integer(-1))] - q.sizes[DISTINCT], 0)
        share = min(others / max(choosers[-1], 1), 1)
        for n in range(q.sizes[CANDIDATES] if others else 0):
            row = integer(q.rows[n])
            own = q.owned[row] > 0
            count = max(min(table[_cell(table, segments[k], row)], choosers[row]) - own, 0)
            out[0, n] += log((count + _PRIOR) / (share * max(choosers[row] - own, 0) + _PRIOR))
    for n in range(q.sizes[CANDIDATES]):
        out[0, n] *= max(1 - q.sizes[DISTINCT] / _OWN, 0.0)
