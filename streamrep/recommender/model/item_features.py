"""The items' encoded attributes: sparse rows that can be replaced one at a time."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamrep.core.types import Indices
from streamrep.native.compiled import inlined, lean, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.prefetch import prefetch
from streamrep.recommender.model.arrays import Floats, Rows, zeros
from streamrep.storage.schema import FINITE, Index, Scope, Shape, require, transient

#: Each attribute has weights of its own, up to this many. Further attributes share them.
NAMES = 8


class FeatureRows(NamedTuple):
    """The fields of `ItemFeatures`, for kernels."""

    spans: Indices
    names: Rows
    columns: Rows
    values: Floats


@dataclass(slots=True, eq=False)
class ItemFeatures:
    """Row n is `columns` and `values` from `spans[n, 0]` to `spans[n, 1]`. New rows go at the end."""

    spans: Annotated[Indices, Shape("items", 2)] = zeros(0, 2, dtype=np.int64)
    #: The attribute that each column belongs to.
    names: Annotated[Rows, Shape("features"), Index(NAMES)] = zeros(0, dtype=np.int32)
    columns: Annotated[Rows, Shape("nonzeros"), Index("features")] = zeros(0, dtype=np.int32)
    values: Annotated[Floats, Shape("nonzeros"), FINITE] = zeros(0)
    #: How much of `columns` and `values` is written.
    used: int = 0
    #: The same arrays, for kernels.
    view: FeatureRows = transient()

    def __post_init__(self) -> None:
        self.renew_view()

    def renew_view(self) -> None:
        """After any of the arrays has been replaced."""
        self.view = FeatureRows(self.spans, self.names, self.columns, self.values)

    def after_loading(self, scope: Scope) -> None:
        starts, stops = self.spans.T
        inside = ((starts >= 0) & (starts <= stops) & (stops <= self.used)).all()
        require(inside and 0 <= self.used <= len(self.values), "an item's features lie outside their arrays")
        self.renew_view()

    def reserve(self, items: int) -> None:
        self.spans = lengthened(self.spans, items)
        self.renew_view()

    @property
    def width(self) -> int:
        return len(self.names)

    def put(self, rows: Indices, matrix: csr_array, names: Indices, anew: bool) -> None:
        """With `anew`, the columns have changed their meanings, and no other row keeps its features."""
        if anew:
            self.spans[:], self.columns[:], self.used = 0, 0, 0
        if anew or len(names) != self.width:
            self.names = (names % NAMES).astype(np.int32)
        self.spans[rows] = 0
        if self.used + matrix.nnz > len(self.values):
            kept = int(self.spans[:, 1].sum() - self.spans[:, 0].sum())
            room = 2 * (kept + matrix.nnz) + len(self.spans) * bool(kept)
            self.columns, self.values = np.zeros(room, np.int32), np.zeros(room, np.float32)
            self.used = _compact(self.view, self.columns, self.values)
        self.renew_view()
        end = self.used + matrix.nnz
        self.columns[self.used : end], self.values[self.used : end] = matrix.indices, matrix.data
        self.spans[rows, 0], self.spans[rows, 1] = matrix.indptr[:-1], matrix.indptr[1:]
        self.spans[rows] += self.used
        self.used = end

    def take(self, rows: Indices) -> csr_array:
        starts, stops = self.spans[rows].T
        bounds = np.concatenate([[0], np.cumsum(stops - starts)])
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], stops - starts)
        parts = self.values[places].astype(np.float64), self.columns[places], bounds
        return csr_array(parts, shape=(len(rows), self.width))

    def within(self, rows: Indices, nonzeros: int) -> Indices:
        """The first of `rows`, as many as have that many features in all."""
        return rows[: max(1, int(np.searchsorted(np.cumsum(np.diff(self.spans[rows])), nonzeros)))]


@inlined
def entries(x: FeatureRows, row: int) -> range:
    """The places of an item's features in `columns` and `values`."""
    return range(np.uint64(x.spans[unsigned(row), 0]), np.uint64(x.spans[unsigned(row), 1]))


@lean
def _compact(x: FeatureRows, columns: Rows, values: Floats) -> int:
    """Move every row to those arrays, with no gaps. Returns how much of them is written."""
    used = 0
    for row in range(len(x.spans)):
        start = used
        for place in entries(x, row):
            columns[used], values[used] = x.columns[place], x.values[place]
            used += 1
        x.spans[row, 0], x.spans[row, 1] = start, used
    return used


@inlined
def prefetch_entries(x: FeatureRows, row: int) -> None:
    prefetch(x.columns, x.spans[unsigned(row), 0])
    prefetch(x.values, x.spans[unsigned(row), 0])


@inlined
def project(x: FeatureRows, row: int, weights: Floats) -> np.float32:
    """The product of an item's features with a weight for each column."""
    total = np.float32(0)
    for place in entries(x, row):
        total += x.values[place] * weights[unsigned(x.columns[place])]
    return total
