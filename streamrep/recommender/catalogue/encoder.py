"""Named values as sparse features, with no scale or width to set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np

from streamrep.core.types import Indices
from streamrep.recommender.catalogue.attribute_columns import grown
from streamrep.recommender.catalogue.feature_blocks import Block, NumberBlock, TermBlock, VectorBlock
from streamrep.recommender.catalogue.named_values import MAX_NAMES, Values, kind_of
from streamrep.storage.schema import Scope, Shape, require

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Past this many columns, or `MAX_NAMES` names, whatever would need another is left out until the next fit.
MAX_WIDTH = 2**17


@dataclass(slots=True, eq=False)
class _Part:
    """One name's values of one kind."""

    block: Block
    #: The name's place in `Encoder.names`.
    name: int
    #: The column of each of the block's first `placed` features.
    columns: Annotated[Indices, Shape(None)] = field(default_factory=lambda: np.zeros(0, np.int64))
    placed: int = 0


@dataclass(slots=True, eq=False)
class Encoder:
    """Each name gives a block of about unit norm, so a dot product of two rows sums a similarity for each.

    A gap gives zeros. A name or a category that the fit did not see gets new columns at the end, so earlier
    rows stay valid once padded with zeros. Such a name takes its scale from the rows that bring it, which
    may be few: fit again as a catalogue grows.

    >>> rows = [{"kind": "tea", "tags": ["hot", "dry"]}, {"kind": "tea"}, {"kind": "jam"}]
    >>> x = Encoder.fit(rows).transform(rows)
    >>> (x @ x.T).toarray().round(2).tolist()
    [[2.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """

    names: list[str] = field(default_factory=list)
    width: int = 0
    #: By the kind and then the name, as in "number:price" or "vector384:meaning".
    parts: dict[str, _Part] = field(default_factory=dict)

    def after_loading(self, scope: Scope) -> None:
        parts = self.parts.values()
        columns = sorted(column for part in parts for column in part.columns[: part.placed].tolist())
        whole = all(part.placed == part.block.width <= len(part.columns) for part in parts)
        require(whole and len(columns) == self.width, "its parts do not add up to its width")
        require(columns == list(range(self.width)), "its parts do not have a column for each feature")
        require(all(0 <= part.name < len(self.names) for part in parts), "a part has no name")

    @classmethod
    def fit(cls, rows: Sequence[Values], names: Sequence[str] = ()) -> Self:
        """Take the scales of numbers and vectors, and the weights of tags and words, from checked values.

        `names` come first, so that those of an earlier fit keep their numbers.
        """
        encoder = cls(list(names))
        for key, (_, values) in _by_part(rows):
            encoder._open(key, values)
        return encoder

    @property
    def column_names(self) -> Indices:
        """For each column, the place in `names` of the name that it describes."""
        numbers = np.zeros(self.width, np.int64)
        for part in self.parts.values():
            numbers[part.columns[: part.placed]] = part.name
        return numbers

    def transform(self, rows: Sequence[Values], *, grow: bool = True) -> "csr_array[np.float64]":
        """A row of `width` features for each row of checked values, with its columns in order.

        Args:
            grow: With False, what has no column yet is left out, and the encoder does not change.
        """
        from scipy.sparse import csr_array

        entries = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
        for key, (owners, values) in _by_part(rows):
            if grow and key not in self.parts:
                self._open(key, values)
            if (part := self.parts.get(key)) is None:
                continue
            if isinstance(part.block, TermBlock):
                places, features, sizes = part.block.encode(values, MAX_WIDTH - self.width if grow else 0)
                self._place(part)
            else:
                places, features, sizes = part.block.encode(values)
            entries.append((np.array(owners)[places], part.columns[features], sizes))
        owner, column, size = map(np.concatenate, zip(*entries, strict=True))
        order = np.argsort(owner, kind="stable")
        starts = np.searchsorted(owner[order], np.arange(len(rows) + 1))
        matrix = csr_array((size[order], column[order], starts), shape=(len(rows), self.width))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def _open(self, key: str, values: list[Any]) -> None:
        kind, _, name = key.partition(":")
        if name not in self.names and len(self.names) >= MAX_NAMES:
            return
        block: Block
        if kind == "number":
            block = NumberBlock.fit(values)
        else:
            block = VectorBlock.fit(values) if kind.startswith("vector") else TermBlock.fit(values)
        if self.width + block.width <= MAX_WIDTH:
            if name not in self.names:
                self.names.append(name)
            self.parts[key] = _Part(block, self.names.index(name))
            self._place(self.parts[key])

    def _place(self, part: _Part) -> None:
        """Give the next free columns to the features that have none."""
        if new := part.block.width - part.placed:
            part.columns = grown(part.columns, part.block.width, 0)
            part.columns[part.placed : part.block.width] = np.arange(self.width, self.width + new)
            part.placed, self.width = part.block.width, self.width + new


def _by_part(rows: Sequence[Values]) -> list[tuple[str, tuple[list[int], list[Any]]]]:
    """The rows that have each part, and their values. Sorted, so that the order of names does not matter."""
    parts: dict[tuple[str, str], tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for row, named in enumerate(rows):
        for name, value in named.items():
            if value is not None:
                kind: str = kind_of(value)
                if isinstance(value, list) and kind == "vector":
                    kind += str(len(value))
                owners, values = parts[kind, name]
                owners.append(row)
                values.append(value)
    return [(":".join(key), parts[key]) for key in sorted(parts)]
