"""The items that each page has had, so that its later slates repeat none. Memory is bounded."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np

from streamrep.core.types import Indices, Vector
from streamrep.recommender.model.arrays import Rows
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.model.user import key_of
from streamrep.storage.schema import As, Index, Shape, Within

#: The most pages, and items in all of them, that are remembered; and the seconds for which an idle one is.
MAX_PAGES, MAX_ITEMS, LIFE = 100_000, 2_000_000, 86_400.0


@dataclass(slots=True, eq=False)
class Pages:
    """A page belongs to its user, and its id is only kept as a hash."""

    #: By the user's key and the page's: when it was last used, and its rows. Least recently used first.
    held: OrderedDict[tuple[int, int], tuple[float, bytes]] = field(default_factory=OrderedDict)
    size: int = 0

    def rows(self, user: int, page: str, now: float) -> Rows:
        rows = self._held((user, key_of(page)), now)
        return np.frombuffer(bytearray(rows), np.int32) if rows else NO_ROWS

    def add(self, user: int, page: str, rows: Rows, now: float) -> None:
        self._put(key := (user, key_of(page)), now, self._held(key, now) + rows.tobytes())
        while len(self.held) > 1:
            oldest, (time, _) = next(iter(self.held.items()))
            if len(self.held) <= MAX_PAGES and self.size <= MAX_ITEMS and now < time + LIFE:
                break
            self._pop(oldest)

    def move(self, user: int, into: int | None) -> None:
        """Give the user's pages to another, or with None drop them."""
        for key in [key for key in self.held if key[0] == user]:
            time, rows = self._pop(key)
            if into is not None:
                self._put((into, key[1]), time, self._pop((into, key[1]))[1] + rows)

    def _held(self, key: tuple[int, int], now: float) -> bytes:
        time, rows = self.held.get(key, (now, b""))
        return rows if now < time + LIFE else b""

    def _put(self, key: tuple[int, int], time: float, rows: bytes) -> None:
        self._pop(key)
        self.held[key], self.size = (time, rows), self.size + len(rows) // 4

    def _pop(self, key: tuple[int, int]) -> tuple[float, bytes]:
        entry = self.held.pop(key, (0.0, b""))
        self.size -= len(entry[1]) // 4
        return entry


@dataclass(slots=True, eq=False)
class _Stored:
    keys: Annotated[Indices, Shape("pages", 2)]
    times: Annotated[Vector, Shape("pages")]
    lengths: Annotated[Indices, Shape("pages"), Within(0)]
    rows: Annotated[Rows, Shape(None), Index("items")]

    @classmethod
    def of(cls, pages: Pages) -> Self:
        entries = pages.held.values()
        return cls(
            np.array(list(pages.held), np.int64).reshape(-1, 2),
            np.array([time for time, _ in entries], np.float64),
            np.array([len(rows) for _, rows in entries], np.int64),
            np.frombuffer(b"".join([rows for _, rows in entries]), np.int32),
        )

    def restore(self) -> Pages:
        data, ends = self.rows.tobytes(), np.cumsum(self.lengths // 4 * 4).tolist()
        entries = zip(self.times.tolist(), map(data.__getitem__, map(slice, [0, *ends], ends)), strict=True)
        return Pages(OrderedDict(zip(map(tuple, self.keys.tolist()), entries, strict=True)), len(self.rows))


StoredPages = Annotated[Pages, As(_Stored)]
