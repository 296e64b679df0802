"""A choice is an item that a user picked: a row of a history, an item that they found, or a click."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.growable import lengthened, room_for
from streamrep.recommender.model.arrays import Mask, Records, Rows
from streamrep.storage.schema import Scope, Shape, Within, require

HOUR, DAY = 3_600.0, 86_400.0
#: Choices that are closer together than this belong to one visit.
VISIT = 1_800.0
#: Ages beyond this are all alike to the signals.
LONG_AGO = 100 * DAY
#: The time of a choice whose time is not known. It is older than any other, and has no order.
UNTIMED = -np.inf
#: A user keeps this many of their latest choices.
MAX_CHOICES = 2_000
#: A signal may look this many of a user's choices back from the one that it is counting.
WINDOW = 30

#: A choice as the signals count it.
CHOICE = np.dtype(
    [
        # A hash of the user's id, or 0 for an anonymous visitor.
        ("user", np.int64),
        ("time", np.float64),
        ("item", np.int32),
        # How much of a choice it is; that times its visitor's influence; and the share of that which the
        # shared signals count, which is less for a click on the recommender's own slate.
        ("worth", np.float32),
        ("weight", np.float32),
        ("trending", np.float32),
        # For a reward: its decision's id, folded to 31 bits, plus 1. Its kind's number plus 1. Otherwise 0.
        ("decision", np.uint32),
        ("kind", np.uint8),
        # Whether the user had chosen the item before.
        ("repeat", np.bool_),
    ],
    align=True,
)

NO_CHOICES: Records = np.zeros(0, CHOICE)
NO_SEGMENTS: Rows = np.zeros(0, np.int32)

#: The log keeps the latest choices, so that memory stays flat: this many for each item, within these bounds.
_AN_ITEM, _FEWEST, _MOST = 500, 500_000, 20_000_000
CHUNK = 65_536


class Choices(NamedTuple):
    """Choices for the signals to count, which are those from `start` to `stop`. The others came before.

    Attributes:
        rows: Of type `CHOICE`. Each user's are in time order.
        previous: For each row, that of the same user's choice before it, or -1.
        segments: For each row, a hash of each value of the user's attributes, and then zeros.
    """

    rows: Records
    previous: Rows
    segments: Rows
    start: int
    stop: int

    @classmethod
    def of_one_user(cls, rows: Records, segments: Rows, start: int = 0) -> Self:
        previous = np.arange(-1, len(rows) - 1, dtype=np.int32)
        return cls(rows, previous, segments[None].repeat(len(rows), 0), start, len(rows))

    @classmethod
    def of_many(cls, rows: Records, segments: Rows | None = None) -> Self:
        order = np.argsort(rows["user"], kind="stable").astype(np.int32)
        users, previous = rows["user"][order], np.full(len(rows), -1, np.int32)
        follows = (users[1:] == users[:-1]) & (users[1:] != 0)
        previous[order[1:][follows]] = order[:-1][follows]
        segments = np.zeros((len(rows), 0), np.int32) if segments is None else segments
        return cls(rows, previous, segments, 0, len(rows))

    @property
    def new(self) -> Records:
        return self.rows[self.start : self.stop]


@dataclass(slots=True, eq=False)
class ChoiceLog:
    """Choices are numbered from 0 as they come. `chunks` has those from `start` to `end`.

    A choice is taken back by a later one of negative weight. One that was erased is all zeros.
    """

    chunks: list[Annotated[Records, Shape(None, dtype=CHOICE)]] = field(default_factory=list)
    start: Annotated[int, Within(0)] = 0
    end: Annotated[int, Within(0)] = 0
    #: The length just after the last history. No fewer are kept, since a history may be in any order.
    given: Annotated[int, Within(0)] = 0
    #: How many times it has changed other than by growing.
    version: Annotated[int, Within(0)] = 0

    def after_loading(self, scope: Scope) -> None:
        lengths, count = [len(chunk) for chunk in self.chunks], len(self)
        whole = len(lengths) == -(-count // CHUNK) and set(lengths[:-1]) <= {CHUNK} and sum(lengths) >= count
        require(whole, "its choices do not fit their numbers")
        for chunk in self.chunks:
            require(0 <= chunk["item"].min() <= chunk["item"].max() < scope["items"], "a choice has no item")

    def __len__(self) -> int:
        return self.end - self.start

    def add(self, choices: Records) -> None:
        while len(choices):
            if not (used := len(self) % CHUNK):
                self.chunks.append(np.zeros(0, CHOICE))
            part, choices = choices[: CHUNK - used], choices[CHUNK - used :]
            room = min(room_for(used + len(part), len(self.chunks[-1])), CHUNK)
            self.chunks[-1] = lengthened(self.chunks[-1], room)
            self.chunks[-1][used : used + len(part)] = part
            self.end += len(part)

    def trim(self, items: int) -> None:
        kept = min(max(_AN_ITEM * items, _FEWEST, self.given), _MOST)
        if dropped := max(len(self) - kept, 0) // CHUNK:
            self.chunks, self.start = self.chunks[dropped:], self.start + dropped * CHUNK
            self.version += 1

    def rows(self, user: int | None = None) -> Records:
        """Everyone's choices or one user's, in time order, without those that were taken back."""
        parts = self.chunks if user is None else [chunk[chunk["user"] == user] for chunk in self.chunks]
        rows = np.concatenate(
            [np.zeros(0, CHOICE), *(part[part["weight"] != 0] for part in parts if len(part))], dtype=CHOICE
        )
        kept, taken = rows["weight"] > 0, Counter[tuple[int, float, int]]()
        for n in np.flatnonzero(np.isin(rows["user"], rows["user"][~kept]))[::-1].tolist():
            choice = rows[n].item()[:3]
            if not kept[n] or taken[choice]:
                taken[choice] += -1 if kept[n] else 1
                kept[n] = False
        return rows[kept][np.argsort(rows["time"][kept], kind="stable")]

    def erase(self, user: int) -> None:
        self._blank(lambda chunk: chunk["user"] == user)

    def clear(self, rows: Indices, items: int) -> None:
        """Those rows will pass to other items."""
        gone = np.zeros(items, np.bool_)
        gone[rows] = True
        self._blank(lambda chunk: gone[chunk["item"]] & (chunk["weight"] != 0))

    def fade(self, kept: float) -> None:
        for chunk in self.chunks:
            chunk["weight"] *= kept
        self.version += 1

    def _blank(self, chosen: Callable[[Records], Mask]) -> None:
        for chunk in self.chunks:
            if len(places := np.flatnonzero(chosen(chunk))):
                chunk[places], self.version = np.zeros((), CHOICE), self.version + 1


def joined(*parts: Records) -> Records:
    """Choices, one after another. NumPy's own way goes field by field."""
    data = bytearray().join([part.tobytes() for part in parts])
    # `frombuffer` would give each user a memoryview, and those bring on long passes of the cycle collector.
    return np.ndarray(len(data) // CHOICE.itemsize, CHOICE, data)
