"""Items as rows of the model: their ids, who is on offer, and what describes them."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Annotated, Any, cast

import numpy as np
from scipy.sparse import csr_array

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.types import Indices, Vector
from streamrep.native.growable import lengthened
from streamrep.recommender.catalogue.attributes import Attributes
from streamrep.recommender.catalogue.encoder import Encoder
from streamrep.recommender.catalogue.feature_blocks import VectorBlock
from streamrep.recommender.catalogue.filters import Filter
from streamrep.recommender.catalogue.named_values import Values
from streamrep.recommender.model.arrays import Mask, Records, zeros
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.response.impressions import TRIAL
from streamrep.storage.schema import FINITE, Index, Scope, Shape, Shared, Within, require, transient

MAX_ITEMS = 10_000_000
#: The name under which the rows of a dense matrix are kept, as vectors.
MATRIX = "features"
#: A retired item keeps its row, and all that it has learned, until more than this many have retired after
#: it, and more than are on offer. Rows are given up a quarter as many at a time.
_RETIRED = 1_000
#: The encoder is fitted again whenever the items described have doubled, until it has seen this many.
_SETTLED = 1_000
#: An item that comes late is owed about this many rewards' worth of impressions, and this many at most.
#: Each reward that it earns meanwhile brings one more reward's worth.
_OWED_REWARDS, _MOST_OWED = 3, 200
_FILTERS = 32


@dataclass(slots=True, eq=False)
class Items:
    model: Annotated[Model, Shared("learner")]
    #: Each row's id. None is a row that is free.
    ids: list[Id | None] = field(default_factory=list)
    #: How many more impressions each new item is owed, and how many items are owed any.
    owed: Annotated[Indices, Shape("items")] = field(default_factory=lambda: np.zeros(0, np.int64))
    owing: Annotated[int, Within(0)] = 0
    #: The rows of retired items, longest retired first, and the times at which others expire.
    retired: dict[Annotated[int, Index("items")], None] = field(default_factory=dict)
    expires: dict[Annotated[int, Index("items")], float] = field(default_factory=dict)
    #: When each item was first added, and the latest such time. Each call's items come after the last call's.
    added: Annotated[Vector, Shape(None), FINITE] = zeros(0, dtype=float)
    latest: float = 0.0
    attributes: Attributes = field(default_factory=Attributes)
    encoder: Encoder = field(default_factory=Encoder)
    #: How many rows the encoder was fitted to, and how many first got values with a scale since.
    fitted: Annotated[int, Within(0)] = 0
    since: Annotated[int, Within(0)] = 0
    #: If the features are the rows of a sparse matrix, the factor that gives those a norm of about 1.
    sparse: float | None = None
    #: An id as text to its row, retired ones too; the free rows, last first; and a heap of (expiry, row).
    rows: dict[str, int] = transient(factory=dict)
    _free: list[int] = transient(factory=list)
    _deadlines: list[tuple[float, int]] = transient(factory=list)
    #: What the latest filters let through, until an item changes.
    _passing: dict[object, Any] = transient(factory=dict)

    def after_loading(self, scope: Scope) -> None:
        model, named = self.model, np.array([item is not None for item in self.ids], np.bool_)
        self.rows = {str(item): row for row, item in enumerate(self.ids) if item is not None}
        require(len(self.ids) == model.count, "its ids are not one for each row")
        require(len(self.rows) == named.sum(), "it has an id twice")
        counts = model.on_offer, model.offered.sum(), (model.offered[: len(named)] & named).sum()
        require(
            set(counts) == {len(self.rows) - len(self.retired)},
            "its items are not each either on offer or retired",
        )
        self.added = lengthened(self.added, len(model.offered))[: len(model.offered)]
        self._free = np.flatnonzero(~named)[::-1].tolist()
        self._deadlines = sorted((time, row) for row, time in self.expires.items())

    def find(self, items: Iterable[Id]) -> Indices:
        """The rows of those that have one."""
        rows = self.rows
        return np.array([row for item in items if (row := rows.get(str(item))) is not None], np.int64)

    def row_of(self, item: str) -> int:
        """The row of an item, which may have retired."""
        if (row := self.rows.get(item)) is None:
            raise InputError(f"item {item!r} is not on offer; add it with add_items")
        return row

    def passing(self, where: Filter, argument: str = "where") -> Mask:
        """The rows on offer that meet the conditions. It is only to be read."""
        mask: Mask | None = self._passing.get(key := repr(where))
        if mask is None:
            mask, met = self.model.offered.copy(), self.attributes.matches(where, argument)
            mask[: len(met)] &= met
            self._keep(key, mask)
        return mask

    def among(self, allowed: Mask, own: Mask, inside: bool) -> Mask:
        """The allowed rows that are inside `own`, or outside it. Both are `passing` or the rows on offer."""
        if (held := self._passing.get(key := (id(allowed), id(own), inside))) is None:
            # With the two masks, whose ids then stay theirs.
            self._keep(key, held := (own & allowed if inside else own < allowed, allowed, own))
        return cast(Mask, held[0])

    def _keep(self, key: object, value: Any) -> None:
        if len(self._passing) >= _FILTERS:
            del self._passing[next(iter(self._passing))]
        self._passing[key] = value

    def check(self, ids: list[Id], described: Sequence[Values] | csr_array | None) -> None:
        if len(set(map(str, ids))) < len(ids):
            raise InputError("items holds the same id twice")
        if (count := self.model.on_offer + len(ids)) > MAX_ITEMS and count - len(self.find(ids)) > MAX_ITEMS:
            raise InputError(f"items: the limit is {MAX_ITEMS:,} on offer at once")
        if isinstance(described, Sequence):
            if self.sparse is not None and any(described):
                raise InputError(
                    "features: this recommender's items are rows of a sparse matrix, without names"
                )
            self.attributes.check(described, ids)

    def recycle(self, ids: list[Id]) -> Indices:
        """Before those are added, free the rows of the longest retired if there are many. Returns them."""
        kept, returning = max(_RETIRED, self.model.on_offer), set(self.find(ids).tolist())
        if len(self.retired) - len(returning) < kept + kept // 4:
            return np.zeros(0, np.int64)
        rows = [row for row in islice(self.retired, len(self.retired) - kept) if row not in returning]
        for row in rows:
            del self.retired[row], self.rows[str(self.ids[row])]
            self.ids[row] = None
        self._free = sorted([*self._free, *rows], reverse=True)
        self.model.recycle(np.array(rows, np.int64))
        return np.array(rows, np.int64)

    def add(
        self,
        ids: list[Id],
        described: Sequence[Values] | csr_array | None,
        expires: float | None,
        dim: int | None,
        now: float,
    ) -> None:
        """Put checked items on offer. A known one keeps its learning, and its attributes if none come."""
        model, new = self.model, [item for item in ids if str(item) not in self.rows]
        fresh = self._allot(new)
        self._passing.clear()
        if new:
            self.added[fresh] = self.latest = max(now, self.latest + 0.001)
        rows = fresh if len(new) == len(ids) else self.find(ids)
        model.on_offer += int(np.count_nonzero(~model.offered[rows]))
        model.offered[rows] = True
        for row in rows.tolist() if self.retired or self.expires or expires is not None else ():
            self.retired.pop(row, None)
            self.expires.pop(row, None)
            if expires is not None:
                self.expires[row] = expires
                heapq.heappush(self._deadlines, (expires, row))
        if model.choice.found or model.response.rewards:
            self.owed[fresh], self.owing = (
                min(_OWED_REWARDS * self._a_reward(), _MOST_OWED),
                self.owing + len(fresh),
            )
        if isinstance(described, Sequence):
            self.attributes.set(rows.tolist(), described)
            self._encode(rows, described, dim)
        elif described is not None:
            self._put_sparse(rows, described)
        model.response.solve(rows)
        model.response.ridge.offer(model.offered, model.on_offer)

    def _allot(self, ids: list[Id]) -> Indices:
        """A row for each new id: free ones first."""
        reused = [self._free.pop() for _ in range(min(len(self._free), len(ids)))]
        for row, item in zip(reused, ids, strict=False):
            self.ids[row] = item
            self.attributes.clear(row)  # only now, since clearing all that were freed together takes long
        self.ids += ids[len(reused) :]
        rows = np.concatenate([np.array(reused, np.int64), self.model.append(len(ids) - len(reused))])
        room = len(self.model.offered)
        self.owed, self.added = lengthened(self.owed, room), lengthened(self.added, room)
        self.attributes.reserve(self.model.count)
        self.rows.update(zip(map(str, ids), rows.tolist(), strict=True))
        return rows

    def update(self, row: int, changes: Values, dim: int | None) -> None:
        self.check([self.ids[row] or ""], [changes])
        self.attributes.merge([row], [changes])
        self._passing.clear()
        self._encode(np.array([row]), [self.attributes.get(row)], dim)
        self.model.response.solve(np.array([row]))

    def retire(self, rows: Iterable[int]) -> None:
        model = self.model
        self._passing.clear()
        for row in rows:
            if model.offered[row]:
                model.offered[row], self.retired[row], model.on_offer = False, None, model.on_offer - 1
                self.owing, self.owed[row] = self.owing - bool(self.owed[row]), 0
                self.expires.pop(row, None)
        model.response.ridge.offer(model.offered, model.on_offer)

    def expire(self, now: float) -> None:
        """Retire the items whose time has come."""
        deadlines = self._deadlines
        while deadlines and deadlines[0][0] <= now:
            time, row = heapq.heappop(deadlines)
            if self.expires.get(row) == time:
                self.retire([row])
        if len(deadlines) > 2 * len(self.expires) + 1_000:
            self._deadlines = sorted((time, row) for row, time in self.expires.items())

    def shown(self, impressions: Records) -> None:
        """Count a slate against what new items are owed.

        Too little is known of those to judge the model by.
        """
        if self.owing and (new := self.owed[rows := impressions["row"]] > 0).any():
            impressions["purpose"][new] = TRIAL
            self.owed[rows[new]] -= 1
            self.owing -= int(np.count_nonzero(self.owed[rows[new]] == 0))

    def rewarded(self, row: int) -> None:
        if self.owed[row]:
            self.owed[row] = min(self.owed[row] + self._a_reward(), _MOST_OWED)

    def _a_reward(self) -> int:
        """How many impressions usually bring one reward."""
        return int(1 / max(self.model.response.baseline.mean, 1 / _MOST_OWED))

    def _encode(self, rows: Indices, described: Sequence[Values], dim: int | None) -> None:
        if not self.attributes.columns and not self.encoder.width:
            return
        if self.fitted < _SETTLED:
            firsts = compress(described, np.diff(self.model.features.spans[rows])[:, 0] == 0)
            self.since += sum(not all(isinstance(value, str) for value in row.values()) for row in firsts)
        if anew := bool(self.fitted <= self.since and self.attributes.columns):
            if len(rows) < len(self.ids):
                rows = np.arange(len(self.ids))
                described = [
                    {} if id is None else self.attributes.get(row) for row, id in enumerate(self.ids)
                ]
            self.encoder = Encoder.fit(described, self.encoder.names)
            self.fitted, self.since = sum(map(bool, described)), 0
        self.model.describe(rows, self.encoder.transform(described), self.encoder.column_names, anew)
        part = self.encoder.parts.get(f"vector{dim}:{MATRIX}")
        block = part.block if part is not None and self.encoder.width == dim else None
        self.model.column_scales = 1 / block.scales if isinstance(block, VectorBlock) else None

    def _put_sparse(self, rows: Indices, x: csr_array) -> None:
        anew = self.sparse is None
        self.sparse = self.sparse or 1 / (float(np.linalg.norm(x.data)) / len(rows) ** 0.5 or 1.0)
        self.model.describe(rows, csr_array(x * self.sparse), np.zeros(x.shape[1], np.int64), anew)
        self.model.column_scales = np.full(x.shape[1], self.sparse)
