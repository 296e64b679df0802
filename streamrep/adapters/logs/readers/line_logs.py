"""What the readers of line-by-line logs share: checks that name the line, numbering, and batches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from streamrep.adapters.logs.log import BAD_ROWS, LogOptions
from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_MAGNITUDE
from streamrep.core.types import Candidates, Indices, SparseRows, TaskId
from streamrep.evaluation.candidate_policies import PLAIN, RequestContext, Rows
from streamrep.evaluation.offpolicy import MIN_PROPENSITY
from streamrep.tables.files import open_text
from streamrep.tables.table import SKIP_HINT

_MAX_ITEMS = 200_000
_BATCH = 256


class BadRow(InputError):
    """A fault in one row, which may be skipped. `Source.at` says where it is."""


@dataclass(slots=True)
class Source:
    """One pass through a text file."""

    path: Path
    options: LogOptions
    skipped: Counter[str] = field(default_factory=Counter)

    def lines(self) -> Iterator[tuple[int, str]]:
        with open_text(self.path, self.options.encoding) as file:
            yield from enumerate(file, 1)

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Name the line of a `BadRow` raised within, or count it if bad rows are to be skipped."""
        try:
            yield
        except BadRow as error:
            self.refuse(line, error)

    def refuse(self, line: int, error: BadRow) -> None:
        if not self.options.skip_bad_rows:
            raise InputError(f"{self.path}, line {line}: {error} {SKIP_HINT}") from None
        self.skipped[BAD_ROWS] += 1

    def nothing(self) -> InputError:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items() if count)
        return InputError(f"{self.path} has no row to replay" + (f"; it holds {reasons}" if reasons else ""))


def json_object(text: str) -> dict[str, Any]:
    try:
        value = from_json(text)
    except ValueError as error:
        raise BadRow(f"not valid JSON: {str(error).replace('line 1 ', '')}") from None
    if not isinstance(value, dict):
        raise BadRow("not a JSON object")
    return value


def number(value: object, name: str) -> float:
    if isinstance(value, str):
        raise BadRow(f"{name} is {value!r:.60}, which is text and not a number")
    if not isinstance(value, int | float) or not abs(value) <= MAX_MAGNITUDE:
        raise BadRow(f"{name} is {value!r:.60}, not a finite number")
    return float(value)


def probability(value: object, name: str) -> float:
    if not MIN_PROPENSITY <= (chance := number(value, name)) <= 1:
        raise BadRow(f"{name} is {value}; a propensity must be above 0 and at most 1")
    return chance


def position(value: object, name: str, count: int, first: int = 0) -> int:
    """A place among `count` candidates that are numbered from `first`, as an index."""
    place = number(value, name)
    if not (place.is_integer() and first <= place < first + count):
        raise BadRow(f"{name} is {value!r:.60}, but the candidates are {first} to {first + count - 1}")
    return int(place) - first


class Numbering:
    """Candidates with the same features are the same item. Past a limit, all new ones share one number."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def of(self, keys: Iterable[bytes | str]) -> Indices:
        numbers = self._numbers
        return np.array(
            [
                numbers.setdefault(key, len(numbers))
                if len(numbers) < _MAX_ITEMS
                else numbers.get(key, _MAX_ITEMS - 1)
                for key in map(hash, keys)
            ]
        )

    def notes(self) -> list[str]:
        full = (
            f"Only the first {_MAX_ITEMS:,} different candidates are counted, and told apart by popularity."
        )
        return [full] if len(self) == _MAX_ITEMS else []


class Row(NamedTuple):
    """One of `Rows`."""

    task: TaskId
    candidates: Candidates
    items: Indices
    shown: int
    reward: float
    propensity: float
    weight: float
    request_context: RequestContext = PLAIN


class End(NamedTuple):
    task: TaskId


class Entry(NamedTuple):
    """A row or an end, with the id under which a decision awaits its reward."""

    row: Row | End
    decision: int | None = None


def batched(stream: Iterable[Row | End]) -> Iterator[Rows]:
    """Gather rows. A batch stops short of any row for a task that has ended within it."""
    rows: list[Row] = []
    ended: dict[TaskId, None] = {}
    size = 0
    for entry in stream:
        if isinstance(entry, End):
            ended.update({entry.task: None} if rows else {})
            continue
        if len(rows) == _BATCH or size > 2_000_000 or entry.task in ended:
            yield Rows._make([*zip(*rows, strict=True), tuple(ended)])
            rows, ended, size = [], {}, 0
        rows.append(entry)
        size += (
            entry.candidates.values if isinstance(entry.candidates, SparseRows) else entry.candidates
        ).size
    if rows:
        yield Rows._make([*zip(*rows, strict=True), tuple(ended)])
