"""The items' attributes by row number, with the filter and the groups that a shop's rules need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamrep.core.errors import InputError
from streamrep.core.text_parsing import MAX_EXACT, read_number
from streamrep.recommender.catalogue.attribute_columns import (
    Codes,
    Labels,
    Mask,
    Numbers,
    Texts,
    grown,
)
from streamrep.recommender.catalogue.filters import Condition, as_filter
from streamrep.recommender.catalogue.named_values import (
    MAX_NAMES,
    Kind,
    Value,
    Values,
    exact_number,
    kind_of,
    with_numbers,
)
from streamrep.recommender.catalogue.sparse_columns import Column, by_row, rows_of, values_of, with_values
from streamrep.storage.schema import transient

_NAMES_LISTED = 30
_KIND_WORDS = {"number": "numbers", "labels": "categories or tags", "vector": "vectors", "text": "text"}


@dataclass(slots=True)
class _Groups:
    """A code for each value of one attribute, and for each row."""

    places: dict[float | str, int]
    codes: Codes


@dataclass(slots=True, eq=False)
class Attributes:
    """Checked named values by row. The caller numbers the rows, and may use a cleared one again.

    A change takes time in proportion to the rows changed. A name lasts as long as some row has it, and may
    be a number in one row and a category in another, as sizes are.

    >>> store = Attributes()
    >>> store.set([0, 1], [{"kind": "tea", "price": 4.5}, {"kind": "jam", "price": 12.0}])
    >>> store.merge([1], [{"price": 9.0}])
    >>> store.matches({"kind": ["jam", "oil"], "price": {"max": 10}}).tolist()
    [False, True]
    """

    #: One more than the highest row so far, and the length of every mask.
    size: int = 0
    columns: dict[str, dict[Kind, Column]] = field(default_factory=dict)
    _groups: dict[str, _Groups] | None = transient()

    @property
    def names(self) -> list[str]:
        return sorted(self.columns)

    def vector_lengths(self) -> dict[str, int]:
        held = ((name, values_of(kinds.get("vector"))) for name, kinds in self.columns.items())
        return {name: vectors.values.shape[1] for name, vectors in held if isinstance(vectors, Numbers)}

    def reserve(self, size: int) -> None:
        """Make masks and groups cover `size` rows, though the last ones may have no attributes."""
        self.size = max(self.size, size)

    def check(self, values: Sequence[Values], owners: Sequence[object] | None = None) -> None:
        """Raise what `set` and `merge` would: too many names, or vectors of two lengths under one name.

        Args:
            owners: The id of each row's item, for the message.
        """
        names, lengths = set(self.columns), self.vector_lengths()
        for place, row in enumerate(values):
            for name, value in row.items():
                if value is None:
                    continue
                names.add(name)
                length = len(value) if isinstance(value, list) and kind_of(value) == "vector" else 0
                if length and lengths.setdefault(name, length) != length:
                    owner = "" if owners is None else f"item {owners[place]!r}: "
                    raise InputError(
                        f"{owner}{name!r} has {length:,} entries, but other items have {lengths[name]:,}"
                    )
            if len(names) > MAX_NAMES:
                raise InputError(f"the items would have more than {MAX_NAMES:,} attribute names, the limit")

    def conform(self, values: Sequence[Values], owners: Sequence[object]) -> list[Values]:
        """Read "3.50" and "2024-03-14" as numbers, under the names that have numbers here or in `values`."""
        numeric = {name for name, kinds in self.columns.items() if "number" in kinds}
        numeric.update(name for row in values for name, value in row.items() if type(value) is float)
        rows = zip(values, owners, strict=True)
        return [with_numbers(row, f"item {owner!r}", numeric.__contains__) for row, owner in rows]

    def set(self, rows: Sequence[int], values: Sequence[Values]) -> None:
        """Replace all that these rows have. No row may be listed twice."""
        self.check(values)
        for row in rows:
            self.clear(row)
        self._put(rows, values)

    def merge(self, rows: Sequence[int], changes: Sequence[Values]) -> None:
        """Replace the named values and keep the others. None removes a value. No row may be listed twice."""
        self.check(changes)
        for row, change in zip(rows, changes, strict=True):
            self._remove(row, change)
        self._put(rows, changes)

    def clear(self, row: int) -> None:
        if row < self.size:
            self._remove(row, list(self.columns))

    def get(self, row: int) -> Values:
        """The row's values, in their checked form and in the order of their names."""
        return {name: value for name in self.names if (value := self._value(row, name)) is not None}

    def words(self, row: int) -> list[Value | None]:
        """The row's text, categories and tags."""
        return [
            kinds[kind].get(row)
            for kinds in self.columns.values()
            for kind in ("text", "labels")
            if kind in kinds
        ]

    def select(self, rows: Sequence[int], wanted: Callable[[str], bool]) -> dict[str, list[Value | None]]:
        """For each name that is `wanted`, the value that each of the rows has."""
        return {name: [self._value(row, name) for row in rows] for name in self.columns if wanted(name)}

    def matches(self, where: object, argument: str = "where") -> Mask:
        """Which rows meet every condition. Tags meet one if any of them does, and a gap meets only "not"."""
        mask = np.ones(self.size, np.bool_)
        for name, condition in as_filter(where, argument).items():
            if isinstance(condition, dict) and "not" in condition:
                mask &= ~self._meeting(name, condition["not"], argument)
            if not isinstance(condition, dict) or condition.keys() != {"not"}:
                mask &= self._meeting(name, condition, argument)
        return mask

    def _meeting(self, name: str, condition: Condition, argument: str) -> Mask:
        passed = np.zeros(self.size, np.bool_)
        for part in self._passing(name, condition, argument):
            passed[: len(part)] |= part[: self.size]
        return passed

    def groups(self, name: str) -> Codes:
        """A code for each row, equal where the values are, and -1 for a gap. Tags go by the first tag.

        The array is the store's own, to be read before the next change. Codes may differ between calls.
        """
        kinds = self._kinds(name, "limit_per")
        if "number" not in kinds and "labels" not in kinds:
            raise InputError(f"limit_per: {name!r} holds {_describe(kinds)}, which cannot group items")
        cached = self._groups = self._groups or {}
        if name not in cached:
            cached[name] = self._grouped(kinds)
        cached[name].codes = grown(cached[name].codes, self.size, -1)
        return cached[name].codes[: self.size]

    def _value(self, row: int, name: str) -> Value | None:
        found = (column.get(row) for column in self.columns[name].values())
        return next((value for value in found if value is not None), None)

    def _put(self, rows: Sequence[int], values: Sequence[Values]) -> None:
        parts: dict[tuple[str, Kind], tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for row, named in zip(rows, values, strict=True):
            for name, value in named.items():
                if value is not None:
                    owners, entries = parts[name, kind_of(value)]
                    owners.append(int(row))
                    entries.append(value)
        self.reserve(int(max(rows, default=-1)) + 1)
        for (name, kind), (owners, entries) in parts.items():
            kinds = self.columns.setdefault(name, {})
            kinds[kind] = with_values(kinds.get(kind) or _empty_column(kind, entries[0]), owners, entries)
            if self._groups and (groups := self._groups.get(name)) and kind in ("number", "labels"):
                keys = (entry[0] if isinstance(entry, list) else entry for entry in entries)
                groups.codes = grown(groups.codes, self.size, -1)
                groups.codes[owners] = [groups.places.setdefault(key, len(groups.places)) for key in keys]
                if len(groups.places) > 2 * self.size:  # mostly values that no row has any more
                    del self._groups[name]

    def _remove(self, row: int, names: Iterable[str]) -> None:
        cached = self._groups or {}
        for name in names:
            kinds = self.columns.get(name, {})
            for kind, column in list(kinds.items()):
                column.remove(row)
                if not column.count:
                    del kinds[kind]
            if not kinds:
                self.columns.pop(name, None)
                cached.pop(name, None)
            elif name in cached and row < len(cached[name].codes):
                cached[name].codes[row] = -1

    def _kinds(self, name: str, argument: str) -> dict[Kind, Column]:
        if name not in self.columns:
            known = ", ".join(map(repr, self.names[:_NAMES_LISTED])) or "none"
            more = len(self.columns) - _NAMES_LISTED
            raise InputError(
                f"{argument}: no item has the attribute {str(name)[:60]!r}; the known ones are {known}"
                + (f" and {more:,} more" if more > 0 else "")
            )
        return self.columns[name]

    def _passing(self, name: str, condition: Condition, argument: str) -> list[Mask]:
        kinds = self._kinds(name, argument)
        numbers, labels = values_of(kinds.get("number")), values_of(kinds.get("labels"))
        parts: dict[Kind, Mask] = {}
        if isinstance(condition, dict):
            ends = condition.get("min", -np.inf), condition.get("max", np.inf)
            if isinstance(numbers, Numbers):
                parts["number"] = numbers.between(*ends)
            if isinstance(labels, Labels) and labels.has_numbers():
                parts["labels"] = labels.between(*ends)
        else:
            if isinstance(labels, Labels):
                parts["labels"] = labels.any_of([x if isinstance(x, str) else _spelled(x) for x in condition])
            if isinstance(numbers, Numbers) and (wanted := _numbers(name, condition, labels is None)):
                parts["number"] = numbers.any_of(wanted)
        if condition != [] and not parts:
            about: Kind = "number" if isinstance(condition, dict) else kind_of(condition[0])
            raise InputError(
                f"{argument}: {name!r} holds {_describe(kinds)}, but the condition is on {_KIND_WORDS[about]}"
            )
        return [by_row(kinds[kind], passed, self.size) for kind, passed in parts.items()]

    def _grouped(self, kinds: dict[Kind, Column]) -> _Groups:
        keys: list[float | str] = []
        codes = np.full(self.size, -1, np.int32)
        if isinstance(labels := values_of(kinds.get("labels")), Labels):
            rows, firsts = labels.firsts()
            distinct, codes[rows_of(kinds["labels"], rows)] = np.unique(firsts, return_inverse=True)
            keys += [labels.labels[code] for code in distinct.tolist()]
        if isinstance(numbers := values_of(kinds.get("number")), Numbers):
            rows = numbers.filled()
            distinct, places = np.unique(numbers.values[rows], return_inverse=True)
            codes[rows_of(kinds["number"], rows)] = len(keys) + places
            keys += distinct.tolist()
        return _Groups({key: place for place, key in enumerate(keys)}, codes)


def _spelled(number: float) -> str:
    """A number as the category that a file would have for it."""
    return str(int(number)) if number.is_integer() and abs(number) < MAX_EXACT else repr(number)


def _numbers(name: str, choices: list[float | str], rounded: bool) -> list[float]:
    """Those of a condition's values that are numbers, or spell them. Long ids count only if `rounded`."""
    read = read_number if rounded else exact_number
    try:
        return [x for one in choices if (x := read(one) if isinstance(one, str) else one) is not None]
    except InputError as error:
        raise InputError(f"where: {name[:60]!r} {error}") from None


def _empty_column(kind: Kind, example: Any) -> Column:
    if kind in ("number", "vector"):
        return Numbers(np.zeros((0, *np.shape(example))))
    return Labels() if kind == "labels" else Texts()


def _describe(kinds: Iterable[Kind]) -> str:
    return " and ".join(_KIND_WORDS[kind] for kind in sorted(kinds))
