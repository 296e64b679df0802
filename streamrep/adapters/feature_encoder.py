"""Named features as sparse rows for a linear policy. Replay, river and coba all use this encoder."""

import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamrep.core.types import SparseRows

#: Stands for the context in the product of a feature with the constant 1.
CONSTANT = ()


class TooManyFeatures(Exception):
    """An encoder that does not hash has run out of columns."""


def crossed(context: Mapping[Any, float], action: Mapping[Any, float]) -> Iterator[tuple[Hashable, float]]:
    """The action's features, and their products with the context's.

    A feature of the context alone could not change a linear ranking.

    >>> dict(crossed({"hour": 0.5}, {"price": 4}))
    {((), 'price'): 4.0, ('hour', 'price'): 2.0}
    """
    for first, x in {CONSTANT: 1.0, **context}.items():
        for second, y in action.items():
            yield (first, second), x * y


class FeatureEncoder:
    """A feature takes the next free column when it is first seen.

    Args:
        room: The most columns.
        hashes: Whether further features share those columns by a hash. Rows are then always `room` wide.
    """

    def __init__(self, room: int, hashes: bool) -> None:
        self.columns: dict[Any, int] = {}
        self._room, self._hashes = room, hashes

    def encode(self, rows: Iterable[Iterable[tuple[Hashable, float]]]) -> SparseRows:
        starts, columns, values = [0], list[int](), list[float]()
        for row in rows:
            merged: dict[int, float] = {}
            for name, value in row:
                column = self.columns[name] if name in self.columns else self._new_column(name)
                merged[column] = merged.get(column, 0.0) + value
            columns += (ordered := sorted(merged))
            values += map(merged.__getitem__, ordered)
            starts.append(len(columns))
        width = self._room if self._hashes else len(self.columns)
        return SparseRows(np.array(starts), np.array(columns, np.int64), np.array(values, np.float64), width)

    def _new_column(self, name: Hashable) -> int:
        if len(self.columns) < self._room:
            return self.columns.setdefault(name, len(self.columns))
        if not self._hashes:
            raise TooManyFeatures
        return zlib.crc32(ascii(name).encode()) % self._room
