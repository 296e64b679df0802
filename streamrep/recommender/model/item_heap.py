"""The items in order of a changing number, so that a request finds the first few without a scan."""

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import inlined, integer, kernel, lean, monomorphic, routine, unsigned
from streamrep.native.growable import growable, lengthened
from streamrep.native.random import uniform
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Records
from streamrep.recommender.model.query import Arrays, Query

#: Node n has the n-th row of the heap and its key. Its `place` is the node of row n.
NODE = np.dtype([("key", np.float64), ("row", np.int32), ("place", np.int32)])
#: A search that has passed over this many items gives way to a scan of them all.
_PATIENCE = 1_500


def heap_of(keys: Vector | Floats) -> Records:
    """A binary heap of the rows, highest key first. A hash of the row breaks ties."""
    heap = growable((len(keys),), NODE)
    heap["key"], heap["row"] = keys, np.arange(len(keys))
    heap["place"] = heap["row"]
    _order(heap)
    return heap


def with_more_rows(heap: Records, rows: int) -> Records:
    """The heap with that many rows. The new ones have keys of 0."""
    _append(longer := lengthened(heap, rows), len(heap))
    return longer


@inlined
def _above(key: float, row: int, other_key: float, other_row: int) -> bool:
    return key > other_key or (key == other_key and uniform(row) > uniform(other_row))


@inlined
def _put(heap: Records, at: int, key: float, row: int) -> None:
    heap[at]["key"], heap[at]["row"], heap[unsigned(row)]["place"] = key, row, at


@inlined
def _sink(heap: Records, at: int, key: float, row: int) -> None:
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap):
            left, right = heap[child], heap[child + 1]
            child += _above(right["key"], right["row"], left["key"], left["row"])
        if not _above(heap[child]["key"], heap[child]["row"], key, row):
            break
        _put(heap, at, heap[child]["key"], heap[child]["row"])
        at = child
    _put(heap, at, key, row)


@kernel
def _order(heap: Records) -> None:
    for at in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, at, heap[at]["key"], heap[at]["row"])


@inlined
def _rise(heap: Records, at: int, key: float, row: int) -> int:
    """Move the gap at that node up to where the key belongs, and return that node."""
    while at and _above(key, row, heap[(at - 1) // 2]["key"], heap[(at - 1) // 2]["row"]):
        _put(heap, at, heap[(at - 1) // 2]["key"], heap[(at - 1) // 2]["row"])
        at = (at - 1) // 2
    return at


@kernel
def _append(heap: Records, held: int) -> None:
    for row in range(held, len(heap)):
        _put(heap, _rise(heap, row, 0.0, row), 0.0, row)


@routine
def set_key(heap: Records, row: int, key: float) -> None:
    _sink(heap, _rise(heap, integer(heap[row]["place"]), key, row), key, row)


_FRONTIER = np.dtype([("key", np.float64), ("row", np.int32), ("node", np.int32)])


class Search:
    """Proposes the first rows of a heap that a request allows."""

    def __init__(self) -> None:
        self._frontier = np.empty(_PATIENCE + 2, _FRONTIER)

    def propose(self, heap: Records, query: Query, count: int, least: float = -np.inf) -> None:
        """Up to `count` rows, of those whose keys are above `least`."""
        if not _search(heap, self._frontier, query.arrays, query.allowed, count, least):
            rows = heap["row"]
            passing = np.flatnonzero(query.allowed[rows] & (query.arrays.marks[rows] >= 0))
            keys, rows = heap["key"][passing], rows[passing]
            if len(keys) > count:
                first = keys >= np.partition(keys, -count)[-count]
                keys, rows = keys[first], rows[first]
            rows, keys = rows[keys > least], keys[keys > least]
            query.propose(rows[np.lexsort((rows.astype(np.uint32) * np.uint32(0x9E3779B1), -keys))[:count]])


@monomorphic
@lean
def _search(heap: Records, frontier: Records, q: Arrays, allowed: Mask, count: int, least: float) -> bool:
    """Best first, with `frontier` as a second heap. Returns whether it finished within that one's room."""
    size = 0
    if len(heap):
        frontier[0]["key"], frontier[0]["row"], frontier[0]["node"], size = (
            heap[0]["key"],
            heap[0]["row"],
            0,
            1,
        )
    for _ in range(len(frontier) - 2):
        if not (size and count and queries.is_open(q)) or frontier[0]["key"] <= least:
            return True
        row, node = frontier[0]["row"], integer(frontier[0]["node"])
        if queries.is_allowed(q, allowed, row):
            queries.propose(q, allowed, row)
            count -= 1
        # The gap sinks to a leaf. The last entry rises from there, and the node's children from the end.
        at, size = 0, size - 1
        while 2 * at + 1 < size:
            child = 2 * at + 1
            if child + 1 < size:
                left, right = frontier[child], frontier[child + 1]
                child += _above(right["key"], right["row"], left["key"], left["row"])
            frontier[at], at = frontier[child], child
        for turn in range(3):
            rising = integer(frontier[size]["node"]) if turn == 0 else 2 * node + turn
            if rising >= len(heap) or not (turn or size):
                continue
            if turn:
                at, size = size, size + 1
            key, row = heap[rising]["key"], heap[rising]["row"]
            while at and _above(key, row, frontier[(at - 1) // 2]["key"], frontier[(at - 1) // 2]["row"]):
                frontier[at], at = frontier[(at - 1) // 2], (at - 1) // 2
            frontier[at]["key"], frontier[at]["row"], frontier[at]["node"] = key, row, rising
    return False
