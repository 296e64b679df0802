"""Item features: bare ids, or the numbers, categories and `a|b` lists of an items table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from streamrep.adapters.logs.log import Items, LogOptions
from streamrep.core.inputs import as_candidates
from streamrep.core.types import SparseRows
from streamrep.recommender.catalogue.named_values import MAX_LABEL_LENGTH
from streamrep.tables.attributes import Described
from streamrep.tables.columns import Kind
from streamrep.tables.names import is_label, plain

#: Text in which more than this share of the values are all different describes items without relating them.
_UNIQUE = 0.9
_DENSE_UP_TO = 64
_NAMED = 10


def named_values(table: Described) -> dict[str | int, dict[str, Any]]:
    """Each id's attributes, as a `Recommender` takes them. What is too long for a category is text."""
    rows: list[dict[str, Any]] = table.rows()
    for name, (kind, cells) in table.columns.items():
        if kind == "text" or any(isinstance(x, str) and len(x) > MAX_LABEL_LENGTH for x in cells):
            for row in rows:
                row.update({name: {"text": row[name]}} if name in row else {})
    return dict(zip(table.ids, rows, strict=True))


def bare_items(ids: list[str | int], labels: Sequence[str] | None = None) -> Items:
    rows = SparseRows(np.arange(len(ids) + 1), np.arange(len(ids)), np.ones(len(ids)), len(ids))
    titles = list(labels or map(str, ids))
    return Items(ids, titles, rows, titles, True, lambda: {item: {} for item in ids})


class ItemTable:
    """An items table in memory, as a block of features for each column.

    Attributes:
        places: Each id's row.
        notes: What was made of the columns, where that is not obvious.
    """

    def __init__(self, options: LogOptions, table: Described) -> None:
        self.table, self.name, self.notes = table, table.name, list(table.summary.notes)
        self._options = options
        self._blocks: list[sparse.coo_array] = []
        self._features: list[str] = []
        self._kinds: list[str] = []
        self._labels = list(map(str, table.ids))
        self.places = {item: place for place, item in enumerate(self._labels)}
        declared = set(map(plain, options.for_tables().named("categorical", "items") or ()))
        for name in sorted(table.columns, key=plain):
            self._add_column(name, *table.columns[name], plain(name) in declared)
        if self._kinds:
            more = f" and {len(self._kinds) - _NAMED:,} more" if len(self._kinds) > _NAMED else ""
            self.notes.insert(0, f"Item features: {', '.join(self._kinds[:_NAMED])}{more}.")

    def _add_column(self, name: str, kind: Kind, cells: list[Any], categorical: bool) -> None:
        present = [cell for cell in cells if cell is not None]
        if not present or (kind == "category" and len(set(cells)) == 1):
            return
        if kind == "text":
            self._kinds.append(f"{name} (text, for the catalogue policy alone)")
            if is_label(name):
                self._labels = [cell or label for cell, label in zip(cells, self._labels, strict=True)]
        elif kind in ("number", "vector"):
            mean = np.mean(present, axis=0)
            values = np.array([mean if cell is None else cell for cell in cells]).reshape(len(cells), -1)
            if missing := len(cells) - len(present):
                self.notes.append(f"{name!r} has empty cells ({missing:,}), which take its mean.")
            names = [name] if kind == "number" else [f"{name}[{place}]" for place in range(mean.size)]
            what = "a number" if kind == "number" else f"{mean.size:,} numbers"
            self._add(sparse.coo_array(values), names, f"{name} ({what})")
        else:
            lists = [(cell,) if isinstance(cell, str) else cell or () for cell in cells]
            counts = Counter(part for parts in lists for part in parts)
            if len(counts) > _UNIQUE * counts.total() and not categorical:
                self.notes.append(f"{name!r} differs for nearly every item, so it is no feature.")
                return
            places = {part: place for place, part in enumerate(sorted(counts))}
            owners = np.repeat(np.arange(len(lists)), [len(parts) for parts in lists])
            entries = np.array([places[part] for parts in lists for part in parts], np.int64)
            block = sparse.coo_array((np.ones(len(owners)), (owners, entries)), (len(lists), len(places)))
            self._add(block, [f"{name}={part}" for part in places], f"{name} ({len(places):,} categories)")

    def _add(self, block: sparse.coo_array, features: list[str], kind: str) -> None:
        self._kinds.append(kind)
        self._blocks.append(block)
        self._features += features

    def items(self, first: list[str | int]) -> Items:
        """Every item, starting with these."""
        logged = set(map(str, first))
        ids = [*first, *(item for item in self.table.ids if str(item) not in logged)]
        order = [self.places[str(item)] for item in ids]
        labels = [self._labels[place] for place in order]

        def described() -> dict[str | int, dict[str, Any]]:
            rows = list(named_values(self.table).values())
            return {item: rows[place] for item, place in zip(ids, order, strict=True)}

        if not self._features:
            self.notes += (
                [] if self._kinds else ["The items table holds no feature, so the ids are the features."]
            )
            return replace(bare_items(ids, labels), described=described)
        blocks, features = [block.tocsr()[order] for block in self._blocks], self._features
        if self._options.keep_ids:
            blocks, features = [*blocks, sparse.eye_array(len(ids), format="csr")], features + labels
        matrix = sparse.csr_array(sparse.hstack(blocks))
        spreads = np.sqrt(np.maximum(matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2, 0))
        dense = len(features) <= _DENSE_UP_TO or 4 * matrix.nnz > len(ids) * len(features)
        rows = as_candidates(matrix.toarray() if dense else matrix, len(features), self.name)
        return Items(ids, labels, rows, features, False, described, spreads)
