"""A column that few rows have a value in takes memory for those rows alone."""

from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np

from streamrep.core.types import Indices
from streamrep.recommender.catalogue.attribute_columns import Labels, Mask, Numbers, Texts, grown
from streamrep.storage.schema import Scope, Shape, Within, require, stored, transient

#: A column is packed once it has this many rows for each value, unless the gaps take less than `_SPARE`
#: numbers' room. It is spread out again at half as many.
_ROWS_A_VALUE, _SPARE = 8, 4_096


@stored("attributes.packed")
@dataclass(slots=True, eq=False)
class Packed:
    """`values` has an entry for each row that has ever had a value, and `owners` says which row."""

    values: Numbers | Labels
    owners: Annotated[Indices, Shape(None), Within(-1)] = field(default_factory=lambda: np.zeros(0, np.int64))
    _entries: dict[int, int] = transient(factory=dict)

    def after_loading(self, scope: Scope) -> None:
        self._entries = {row: entry for entry, row in enumerate(self.owners.tolist()) if row >= 0}
        require(list(self._entries.values()) == list(range(len(self._entries))), "a row has two values")

    @property
    def count(self) -> int:
        return self.values.count

    def get(self, row: int) -> Any:
        return None if (entry := self._entries.get(row)) is None else self.values.get(entry)

    def put(self, rows: list[int], values: list[Any]) -> None:
        entries = [self._entries.setdefault(row, len(self._entries)) for row in rows]
        self.owners = grown(self.owners, len(self._entries), -1)
        self.owners[entries] = rows
        self.values.put(entries, values)

    def remove(self, row: int) -> None:
        if (entry := self._entries.get(row)) is not None:
            self.values.remove(entry)


Column: TypeAlias = Numbers | Labels | Texts | Packed


def values_of(column: Column | None) -> Numbers | Labels | Texts | None:
    """What holds the values. `rows_of` gives the rows of its entries."""
    return column.values if isinstance(column, Packed) else column


def rows_of(column: Column, entries: Indices) -> Indices:
    return column.owners[entries] if isinstance(column, Packed) else entries


def by_row(column: Column, entries: Mask, size: int) -> Mask:
    if not isinstance(column, Packed):
        return entries
    mask = np.zeros(size, np.bool_)
    mask[column.owners[np.flatnonzero(entries)]] = True
    return mask


def with_values(column: Column, rows: list[int], values: list[Any]) -> Column:
    """Fill rows that are empty. The result is the column, or the same in a form that suits it better."""
    held = values_of(column)
    if isinstance(held, Numbers | Labels):
        packed, count = isinstance(column, Packed), column.count + len(rows)
        width = held.values[:1].size or np.size(values[0]) if isinstance(held, Numbers) else 1
        length = 1 + max(max(rows), int(column.owners.max()) if isinstance(column, Packed) else 0)
        gaps = (length - count * _ROWS_A_VALUE // (1 + packed)) * width
        if packed != (gaps > _SPARE) and (packed or length > held.length):
            entries = held.filled()
            rows = rows_of(column, entries).tolist() + rows
            values = [*map(held.get, entries.tolist()), *values]
            column = held.emptied() if packed else Packed(held.emptied())
    column.put(rows, values)
    return column
