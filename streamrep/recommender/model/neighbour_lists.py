"""A bounded list of related items for each item, and the sums of such lists over a user's past."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.compiled import inlined, routine, unsigned
from streamrep.native.growable import lengthened
from streamrep.recommender.model.arrays import Floats, Rows
from streamrep.storage.schema import Index, Shape, Within

#: A list remembers about this many choices of its item, so that later pairs weigh more.
_MEMORY = 200.0


class Lists(NamedTuple):
    """The fields of `NeighbourLists`, for kernels."""

    rows: Rows
    weights: Floats
    totals: Floats


@dataclass(slots=True, eq=False)
class NeighbourLists:
    """The heaviest pairs, found as in the Space-Saving sketch (Metwally et al., 2005).

    Attributes:
        rows, weights: Each item's neighbours. Those of weight 0 are none.
        totals: How often the item itself was counted.
    """

    rows: Annotated[Rows, Shape("items", None), Index("items")]
    weights: Annotated[Floats, Shape("items", None), Within(0, 1e30)]
    totals: Annotated[Floats, Shape("items"), Within(0, 1e30)]

    @classmethod
    def of_width(cls, width: int) -> "NeighbourLists":
        shape = 0, width
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(0, np.float32))

    @property
    def view(self) -> Lists:
        return Lists(self.rows, self.weights, self.totals)

    def reserve(self, items: int) -> None:
        self.rows, self.weights = lengthened(self.rows, items), lengthened(self.weights, items)
        self.totals = lengthened(self.totals, items)

    def clear(self, rows: Indices) -> None:
        self.weights[rows] = self.totals[rows] = 0
        drop_neighbours(self.rows, self.weights, np.flatnonzero(self.totals), rows)

    def fade(self, kept: float) -> None:
        used = np.flatnonzero(self.totals)
        self.weights[used] *= kept
        self.totals[used] *= kept

    def pull(self, owners: Rows, row: int) -> Floats:
        """The weight of that row in each owner's list."""
        return (self.weights[owners] * (self.rows[owners] == row)).sum(axis=1)  # type: ignore[no-any-return]


def drop_neighbours(lists: Rows, weights: Floats, owners: Indices, rows: Indices) -> None:
    gone = np.zeros(len(lists), np.bool_)
    gone[rows] = True
    weights[owners] *= ~gone[lists[owners]]


@inlined
def _less(before: np.float32, step: float) -> float:
    """What is left of a weight that was taken out again is only rounding."""
    return before + step if before + step > -1e-4 * step else 0.0  # type: ignore[return-value]


@inlined
def add_total(lists: Lists, owner: int, weight: float) -> None:
    lists.totals[owner] = _less(lists.totals[owner], weight)
    if lists.totals[owner] > 1.1 * _MEMORY:
        weights, lists.totals[owner] = lists.weights[owner], lists.totals[owner] / 1.1
        for k in range(len(weights)):
            weights[k] *= np.float32(1 / 1.1) * (weights[k] > 1e-12)


@routine
def add_pair(lists: Lists, owner: int, row: np.int32, weight: float) -> None:
    """A newcomer takes the lightest place, and half of its weight. A negative weight adds no neighbour."""
    rows, weights = lists.rows[owner], lists.weights[owner]
    bits, found, lightest = weights.view(np.int32), np.int32(-1), np.int32(2**31 - 1)
    # Positive floats are in the order of their bits, whose last few can then carry the place.
    for k in range(len(rows)):
        place = np.int32(k)
        found = max(found, place if (rows[k] == row) & (bits[k] > 0) else np.int32(-1))
        lightest = min(lightest, np.int32(np.int32(bits[k] & np.int32(-256)) | place))
    if found >= 0:
        weights[found] = _less(weights[found], weight)
    elif weight > 0:
        rows[lightest & 255], weights[lightest & 255] = row, weight + 0.5 * weights[lightest & 255]


class Sums(NamedTuple):
    """Scratch space: a few sums for each item, of which the last is positive for the `touched` ones alone."""

    values: Floats
    touched: Rows
    used: Indices

    @classmethod
    def for_items(cls, items: int, sums: int = 4) -> "Sums":
        return cls(np.zeros((items, sums), np.float32), np.zeros(items + 1, np.int32), np.zeros(1, np.int64))


@inlined
def empty(sums: Sums) -> None:
    for n in range(sums.used[0]):
        for k in range(4):
            sums.values[unsigned(sums.touched[n]), k] = 0
    sums.used[0] = 0


@inlined
def add_list(sums: Sums, rows: Rows, weights: Floats, a: float, b: float, c: float, d: float) -> None:
    """Add one list to the four sums, times a, b, c and d. `d` must be positive."""
    count, values, factors = (
        np.uint64(sums.used[0]),
        sums.values,
        (np.float32(a), np.float32(b), np.float32(c), np.float32(d)),
    )
    for k in range(len(rows)):
        row, weight = unsigned(rows[k]), weights[k]
        if weight > 1e-12:
            sums.touched[count] = row
            count += np.uint64(values[row, 3] == 0)
            for part in range(4):
                values[row, part] += factors[part] * weight
    sums.used[0] = count
