"""The items on offer: their ids, and their features as rows that the agent can choose among."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_ids
from streamrep.core.types import Candidates, Indices, SparseRows, count_of
from streamrep.storage.schema import Index, Scope, Shape, Size, Within, require

_LEAST_ROOM = 256


def split(items: Any, features: Any) -> tuple[list[Id], Any]:
    """Ids and their features (None for bare ids), from a mapping, or from ids with or without a matrix."""
    if isinstance(items, Mapping):
        if features is not None:
            raise InputError("features: the items are a mapping, which holds the features already")
        features = list(items.values()) or None
    elif getattr(items, "ndim", 1) == 2:
        raise InputError("items must be ids; pass a table of features as `features`, beside its ids")
    return as_ids(items, "items"), features


def width(ids: list[Id], features: Any) -> int:
    """The `dim` that an agent needs for these first items."""
    if features is None:
        return min(max(2 * len(ids), _LEAST_ROOM), inputs.MAX_DIM)
    shape = getattr(features, "shape", None) or inputs.as_floats(features, "features").shape
    if len(shape) != 2:
        raise InputError(f"features must be a row of numbers for each item, not of shape {shape}")
    return int(shape[1])


def is_frame(features: Any) -> bool:
    return hasattr(features, "columns") and hasattr(features, "shape")


def check_features(ids: list[Id], features: Any, dim: int) -> Candidates:
    """A matrix with a row for each id. A bad number is named by its item and its column."""
    rows = inputs.as_candidates(features, dim, "features")
    if (count := count_of(rows)) != len(ids):
        raise InputError(f"features has {count:,} rows for {len(ids):,} items")
    values = rows.values if isinstance(rows, SparseRows) else rows.ravel()
    if len(bad := np.flatnonzero(~(np.abs(values) <= inputs.MAX_MAGNITUDE))):
        row, column = divmod(int(bad[0]), dim)
        if isinstance(rows, SparseRows):
            row, column = int(np.searchsorted(rows.starts, bad[0], "right")) - 1, int(rows.columns[bad[0]])
        name = repr(features.columns[column]) if is_frame(features) else column
        raise InputError(
            f"{inputs.bad_entries('features')}: item {ids[row]!r} has {values[bad[0]]} in column {name}"
        )
    return rows


@dataclass(slots=True, eq=False)
class Catalogue:
    """Row n belongs to `items[n]`. Dense rows are `values`; sparse ones also have `starts` and `columns`."""

    dim: Annotated[int, Size("dim")]
    items: list[Id] = field(default_factory=list)
    #: An id as text, so that 7 and "7" are one item, to its row.
    places: dict[str, int] = field(default_factory=dict)
    values: Any = None
    starts: Annotated[Indices | None, Shape(None)] = None
    columns: Annotated[Indices | None, Shape(None), Index("dim")] = None
    #: Whether ids are the features. The first item settles it.
    bare: bool | None = None
    #: For bare ids: how many columns have had an item, and those of retired items, longest retired first.
    used: Annotated[int, Within(0, "dim")] = 0
    retired: dict[str, Annotated[int, Index("dim")]] = field(default_factory=dict)

    def after_loading(self, scope: Scope) -> None:
        count, values, starts, columns = len(self.items), self.values, self.starts, self.columns
        require(
            self.places == {str(item): row for row, item in enumerate(self.items)}, "its ids are mixed up"
        )
        require(len(self.places) == count, "it has an id twice")
        if values is None:
            return require(not count and starts is None and columns is None, "its items have no features")
        require(values.dtype == np.float64, "its features are not of type float64")
        if starts is None or columns is None:
            return require(values.shape == (count, self.dim), "its features are not a row for each item")
        require(len(starts) == count + 1 and starts[0] == 0, "its sparse rows are not one for each item")
        ordered = (starts[1:] >= starts[:-1]).all()
        require(
            ordered and values.shape == columns.shape == (starts[-1],), "its sparse rows overlap or overrun"
        )

    @property
    def rows(self) -> Candidates:
        if self.starts is None or self.columns is None:
            dense: Candidates = self.values
            return dense
        return SparseRows(self.starts, self.columns, self.values, self.dim)

    def find(self, items: list[Id]) -> list[int]:
        """The rows of those of `items` that are on offer."""
        return [place for item in items if (place := self.places.get(str(item))) is not None]

    def take(self, places: Indices) -> Candidates:
        rows = self.rows
        if not isinstance(rows, SparseRows):
            return rows[places]
        if self.bare:
            return self._one_hot(rows.columns[places])
        counts = rows.starts[places + 1] - rows.starts[places]
        starts = np.concatenate([[0], np.cumsum(counts)])
        entries = np.arange(starts[-1]) + np.repeat(rows.starts[places] - starts[:-1], counts)
        return SparseRows(starts, rows.columns[entries], rows.values[entries], self.dim)

    def add(self, items: list[Id], features: Any) -> list[int]:
        """Add items, or replace their features. Returns the columns that passed to another item."""
        if len({str(item) for item in items}) < len(items):
            raise InputError("items holds the same id twice")
        if not items:
            return []
        if self.bare is not None and self.bare != (features is None):
            kind = "bare ids, so new ones take no" if self.bare else "described by features, so new ones need"
            raise InputError(f"features: this recommender's items are {kind} features")
        new = [item for item in items if str(item) not in self.places]
        if len(self.items) + len(new) > inputs.MAX_CANDIDATES:
            raise InputError(f"items: the limit is {inputs.MAX_CANDIDATES:,} on offer at once")
        if features is None:
            columns, reused = self._allot([str(item) for item in new])
            self._append(new, self._one_hot(np.array(columns, np.int64)))
        else:
            rows, reused = check_features(items, features, self.dim), []
            self.retire(items)
            self._append(items, rows)
        self.bare = features is None
        return reused

    def retire(self, items: list[Id]) -> None:
        gone = self.find(items)
        if not gone:
            return
        if self.bare and self.columns is not None:
            self.retired.update({str(self.items[place]): int(self.columns[place]) for place in gone})
        kept = np.delete(np.arange(len(self.items)), gone)
        self._keep(self.take(kept))
        self.items = [self.items[place] for place in kept.tolist()]
        self.places = {str(item): place for place, item in enumerate(self.items)}

    def _allot(self, names: list[str]) -> tuple[list[int], list[int]]:
        """A column for each: its own if it is returning, else an unused one, else the longest retired."""
        if (wanted := len(self.items) + len(names)) > self.dim:
            raise InputError(
                f"items: there is room for {self.dim:,} bare ids at once, not {wanted:,}; "
                "retire some, or start with a larger dim"
            )
        columns = {name: self.retired.pop(name) for name in names if name in self.retired}
        reused = []
        for name in names:
            if name in columns:
                continue
            if self.used < self.dim:
                columns[name] = self.used
                self.used += 1
            else:
                columns[name] = self.retired.pop(next(iter(self.retired)))
                reused.append(columns[name])
        return [columns[name] for name in names], reused

    def _one_hot(self, columns: Indices) -> SparseRows:
        return SparseRows(np.arange(len(columns) + 1), columns, np.ones(len(columns)), self.dim)

    def _append(self, items: list[Id], rows: Candidates) -> None:
        self._keep(_stack([self.rows, rows] if self.items else [rows]))
        self.places.update({str(item): place for place, item in enumerate(items, len(self.items))})
        self.items += items

    def _keep(self, rows: Candidates) -> None:
        if isinstance(rows, SparseRows):
            self.starts, self.columns, self.values = rows[:3]
        else:
            self.starts, self.columns, self.values = None, None, rows


def _stack(parts: list[Candidates]) -> Candidates:
    """A private copy of all the rows, sparse if any part is."""
    if not any(isinstance(part, SparseRows) for part in parts):
        return np.concatenate(parts)  # type: ignore[arg-type]
    sparse = [part if isinstance(part, SparseRows) else _compress(part) for part in parts]
    return SparseRows(
        np.concatenate([[0], *(np.diff(part.starts) for part in sparse)]).cumsum(),
        np.concatenate([part.columns for part in sparse]),
        np.concatenate([part.values for part in sparse]),
        sparse[0].dim,
    )


def _compress(dense: Any) -> SparseRows:
    owners, columns = np.nonzero(dense)
    starts = np.searchsorted(owners, np.arange(len(dense) + 1))
    return SparseRows(starts, columns, dense[owners, columns], dense.shape[1])
