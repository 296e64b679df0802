"""The features that items had when they were shown, for rewards that come after those have changed."""

from bisect import bisect_left
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Annotated

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.growable import lengthened
from streamrep.recommender.model.arrays import Floats, Rows, zeros
from streamrep.recommender.model.item_features import FeatureRows, ItemFeatures
from streamrep.storage.schema import FINITE, Index, Shape

_LAST = attrgetter("last")


@dataclass(slots=True, eq=False)
class Version:
    #: The first decision of the last slate that showed the item so.
    last: int
    columns: Annotated[Rows, Shape("version"), Index("features")]
    values: Annotated[Floats, Shape("version"), FINITE]


@dataclass(slots=True, eq=False)
class FeatureVersions:
    """A slate is known by its first decision. Only slates with a context learn of features one by one."""

    #: By row, one more than the last such slate that showed its present features, or 0.
    shown: Annotated[Indices, Shape(None)] = zeros(0, dtype=np.int64)
    #: By row, oldest first. The row that changed longest ago comes first.
    earlier: dict[int, list[Version]] = field(default_factory=dict)
    #: No slate before this one still waits.
    closed: int = 0

    def show(self, rows: Indices, slate: int, closed: int, items: int) -> None:
        self.shown, self.closed = lengthened(self.shown, items), closed
        self.shown[rows] = slate + 1
        while self.earlier and self.earlier[row := next(iter(self.earlier))][-1].last < closed:
            del self.earlier[row]

    def keep(self, rows: Indices, features: ItemFeatures, anew: bool) -> None:
        """Those rows are about to get other features. With `anew`, the old ones will mean nothing."""
        if anew:
            return self.earlier.clear()
        rows = rows[rows < len(self.shown)]
        for row in rows[self.shown[rows] > self.closed].tolist():
            span, versions = slice(*features.spans[row]), self.earlier.pop(row, [])
            del versions[: bisect_left(versions, self.closed, key=_LAST)]
            old = Version(
                self.shown.item(row) - 1, features.columns[span].copy(), features.values[span].copy()
            )
            self.earlier[row], self.shown[row] = versions, 0
            versions.append(old)

    def as_shown(self, rows: Indices, slate: int | None, features: ItemFeatures) -> FeatureRows:
        """A row of features for each of `rows`, as they were in that slate, or with none, as they are."""
        x = features.view
        if slate is None or self.earlier.keys().isdisjoint(rows.tolist()):
            return x._replace(spans=x.spans[rows])
        parts = []
        for row in rows.tolist():
            span, versions = slice(*x.spans[row]), self.earlier.get(row, [])
            old = versions[at] if (at := bisect_left(versions, slate, key=_LAST)) < len(versions) else None
            parts.append((old.columns, old.values) if old else (x.columns[span], x.values[span]))
        ends = np.cumsum([0, *(len(columns) for columns, _ in parts)])
        columns, values = map(np.concatenate, zip(*parts, strict=True))
        return FeatureRows(np.column_stack([ends[:-1], ends[1:]]), x.names, columns, values)
