"""One attribute's values for every row, held in arrays so that a filter is a few NumPy calls."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrep.core.errors import InputError
from streamrep.core.text_parsing import read_number
from streamrep.core.types import Indices, Vector
from streamrep.storage.schema import Index, Scope, Shape, Size, Within, require, stored, transient

Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int32]
_Entries: TypeAlias = Annotated[Codes, Shape("label entries")]
_RUNS = Shape("label runs")

#: How many labels of one attribute keep a ready mask, at a byte for each row.
_KEPT_MASKS = 64
#: A filter that lists more labels than this scans the column once, instead of joining a mask for each.
_FEW_LABELS = 48


def grown(array: NDArray[Any], length: int, fill: Any) -> NDArray[Any]:
    """The array, or a copy that is at least `length` long. It grows by half, so growth takes linear time."""
    if length <= len(array):
        return array
    larger = np.full((max(length, len(array) * 3 // 2), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


@stored("attributes.numbers")
@dataclass(slots=True, eq=False)
class Numbers:
    """A number for each row, or a vector if `values` has two dimensions. NaN marks a gap."""

    values: Vector
    #: How many rows have a value.
    count: int = 0

    @property
    def length(self) -> int:
        return len(self.values)

    def filled(self) -> Indices:
        return np.flatnonzero(~np.isnan(self.values if self.values.ndim == 1 else self.values[:, 0]))

    def emptied(self) -> "Numbers":
        return Numbers(np.zeros((0, *self.values.shape[1:])))

    def get(self, row: int) -> Any:
        return self.values[row].tolist() if self._has(row) else None

    def put(self, rows: list[int], values: list[Any]) -> None:
        """Fill rows that are empty."""
        self.values = grown(self.values, max(rows) + 1, np.nan)
        self.values[rows] = values
        self.count += len(rows)

    def remove(self, row: int) -> None:
        if self._has(row):
            self.values[row] = np.nan
            self.count -= 1

    def between(self, low: float, high: float) -> Mask:
        return (self.values >= low) & (self.values <= high)

    def any_of(self, numbers: list[float]) -> Mask:
        return np.equal(self.values, numbers[0]) if len(numbers) == 1 else np.isin(self.values, numbers)

    def _has(self, row: int) -> bool:
        return row < len(self.values) and not np.isnan(self.values[row].flat[0])


@stored("attributes.texts")
@dataclass(slots=True, eq=False)
class Texts:
    texts: dict[int, str] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.texts)

    def get(self, row: int) -> Any:
        return {"text": self.texts[row]} if row in self.texts else None

    def put(self, rows: list[int], values: list[Any]) -> None:
        self.texts.update((row, value["text"]) for row, value in zip(rows, values, strict=True))

    def remove(self, row: int) -> None:
        self.texts.pop(row, None)


@stored("attributes.labels")
@dataclass(slots=True, eq=False)
class Labels:
    """A category or some tags for each row, as runs of entries in one array.

    A removed run stays as a hole until holes are half of the array. Then the runs are packed, and labels
    that no row has are forgotten, so memory follows the rows that are there now.
    """

    labels: Annotated[list[str], Size("labels")] = field(default_factory=list)
    #: For each entry: its place in `labels`, or -1 in a hole, and its row.
    codes: Annotated[_Entries, Index("labels", low=-1)] = field(default_factory=lambda: np.zeros(0, np.int32))
    owners: Annotated[_Entries, Within(0)] = field(default_factory=lambda: np.zeros(0, np.int32))
    #: For each row: where its run starts, how long it is, and whether it came as a list.
    starts: Annotated[Indices, _RUNS] = field(default_factory=lambda: np.zeros(0, np.int64))
    lengths: Annotated[Codes, _RUNS] = field(default_factory=lambda: np.zeros(0, np.int32))
    listed: Annotated[Mask, _RUNS] = field(default_factory=lambda: np.zeros(0, np.bool_))
    used: Annotated[int, Within(0, "label entries")] = 0
    holes: int = 0
    count: int = 0
    _places: dict[str, int] | None = transient()
    #: The rows that have each of the codes lately filtered on, least recent first.
    _masks: dict[int, Mask] | None = transient()
    #: The number or date that each of the first labels spells, or NaN.
    _numbers: Vector | None = transient()

    def after_loading(self, scope: Scope) -> None:
        owners = self.owners[: self.used][self.codes[: self.used] >= 0]
        lengths = np.bincount(owners[owners < len(self.lengths)], minlength=len(self.lengths))
        require(lengths.sum() == len(owners) and (lengths == self.lengths).all(), "its runs do not add up")

    @property
    def length(self) -> int:
        return len(self.lengths)

    def filled(self) -> Indices:
        return np.flatnonzero(self.lengths)

    def emptied(self) -> "Labels":
        return Labels()

    def get(self, row: int) -> Any:
        labels = [self.labels[code] for code in self._run(row).tolist()]
        return None if not labels else labels if self.listed[row] else labels[0]

    def put(self, rows: list[int], values: list[Any]) -> None:
        """Fill rows that are empty."""
        runs = [[value] if isinstance(value, str) else value for value in values]
        entries, places = [label for run in runs for label in run], self._known()
        for label in dict.fromkeys(entries):
            if label not in places:
                places[label] = len(self.labels)
                self.labels.append(label)
        lengths, span = np.array([len(run) for run in runs]), slice(self.used, self.used + len(entries))
        self._reserve(max(rows) + 1, span.stop)
        self.codes[span], self.owners[span] = [places[label] for label in entries], np.repeat(rows, lengths)
        self.starts[rows], self.lengths[rows] = self.used + lengths.cumsum() - lengths, lengths
        self.listed[rows] = [not isinstance(value, str) for value in values]
        self.used, self.count = span.stop, self.count + len(rows)
        self._mark(self.codes[span], self.owners[span].tolist(), True)

    def remove(self, row: int) -> None:
        run = self._run(row)
        if not len(run):
            return
        self._mark(run, [row] * len(run), False)
        run[:], self.lengths[row] = -1, 0
        self.holes, self.count = self.holes + len(run), self.count - 1
        if self.holes > self.used // 2 + 64:
            self._pack()

    def any_of(self, labels: list[str]) -> Mask:
        places = self._known()
        codes = [places[label] for label in dict.fromkeys(labels) if label in places]
        if len(codes) > _FEW_LABELS:
            return self._scan(codes)
        mask = np.zeros(len(self.starts), np.bool_)
        for code in codes:
            mask |= self._mask(code)
        return mask

    def between(self, low: float, high: float) -> Mask:
        """The rows with a label that spells a number or a date in this range."""
        numbers = self._as_numbers()
        return self._scan(np.flatnonzero((numbers >= low) & (numbers <= high)))

    def has_numbers(self) -> bool:
        return not np.isnan(self._as_numbers()).all()

    def firsts(self) -> tuple[Indices, Codes]:
        """The rows that have a value, and the code of each one's first label."""
        rows = self.filled()
        return rows, self.codes[self.starts[rows]]

    def _scan(self, codes: Any) -> Mask:
        wanted = np.zeros(len(self.labels) + 1, np.bool_)  # a hole reads the last place
        wanted[codes] = True
        mask = np.zeros(len(self.starts), np.bool_)
        mask[self.owners[np.flatnonzero(wanted.take(self.codes[: self.used]))]] = True
        return mask

    def _as_numbers(self) -> Vector:
        known = np.zeros(0) if self._numbers is None else self._numbers
        if len(known) < len(self.labels):
            known = self._numbers = np.append(known, list(map(_number_in, self.labels[len(known) :])))
        return known

    def _run(self, row: int) -> Codes:
        if row >= len(self.starts):
            return self.codes[:0]
        return self.codes[self.starts[row] :][: self.lengths[row]]

    def _known(self) -> dict[str, int]:
        if self._places is None:
            self._places = {label: place for place, label in enumerate(self.labels)}
        return self._places

    def _reserve(self, rows: int, entries: int) -> None:
        if rows > len(self.starts):
            self.starts, self.lengths = grown(self.starts, rows, 0), grown(self.lengths, rows, 0)
            self.listed, self._masks = grown(self.listed, rows, False), None
        self.codes, self.owners = grown(self.codes, entries, -1), grown(self.owners, entries, 0)

    def _mask(self, code: int) -> Mask:
        masks = self._masks = self._masks or {}
        if (mask := masks.pop(code, None)) is None:
            mask = np.zeros(len(self.starts), np.bool_)
            mask[self.owners[np.flatnonzero(self.codes[: self.used] == code)]] = True
            if len(masks) == _KEPT_MASKS:
                del masks[next(iter(masks))]
        masks[code] = mask
        return mask

    def _mark(self, codes: Codes, rows: list[int], present: bool) -> None:
        if self._masks:
            for code, row in zip(codes.tolist(), rows, strict=True):
                if code in self._masks:
                    self._masks[code][row] = present

    def _pack(self) -> None:
        live = np.flatnonzero(self.codes[: self.used] >= 0)
        kept, codes = np.unique(self.codes[live], return_inverse=True)
        self.labels = [self.labels[code] for code in kept.tolist()]
        self.codes, self.owners = codes.astype(np.int32), self.owners[live]
        heads = np.flatnonzero(np.diff(self.owners, prepend=-1))
        self.starts[self.owners[heads]] = heads
        self.used, self.holes, self._places, self._masks = len(live), 0, None, None
        self._numbers = None


def _number_in(label: str) -> float:
    with suppress(InputError):
        if (number := read_number(label)) is not None:
            return number
    return np.nan
