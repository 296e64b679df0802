"""Play a history in time order: each policy gives its list before an event, and then learns the event.

This is prequential evaluation (Dawid, 1984). A policy is handed a copy of the history, and after that one
request or one event at a time, so it holds nothing from which to read a later one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import Indices, Vector
from streamrep.recommender.model.choices import VISIT

#: About how many events are scored, unless the caller asks for another number.
SCORED = 4_000
_BLOCK = 1_024
#: The history's share of the work, for progress.
_HISTORY_WORK = 0.15

Mask = NDArray[np.bool_]


class Event(NamedTuple):
    """One row of a `Stream`. `first` says that no earlier row has its item."""

    user: int
    item: int
    time: float
    liked: bool
    reward: float
    kinds: tuple[str, ...]
    first: bool


@dataclass(frozen=True, slots=True, eq=False)
class Stream:
    """Events in time order, by column. The items' numbers must be in a random order, since they break ties.

    Attributes:
        liked: Whether a list should have held the item. Other events are only learned.
        kinds: For each event, a tuple of its kinds, such as click or purchase.
    """

    user: Indices
    item: Indices
    time: Vector
    liked: Mask
    reward: Vector
    kinds: NDArray[np.object_]

    @classmethod
    def of_likes(cls, user: Any, item: Any, time: Any) -> Self:
        kinds, ones = np.empty(len(user), object), np.ones(len(user))
        kinds.fill(())
        return cls(
            np.array(user, np.int64), np.array(item, np.int64), np.array(time, float), ones > 0, ones, kinds
        )

    def __len__(self) -> int:
        return len(self.user)

    def select(self, rows: Indices | Mask) -> Self:
        """A copy of those rows."""
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def events(self, start: int = 0) -> Iterator[Event]:
        columns = [*(getattr(self, column.name) for column in fields(self)), _firsts(self.item)]
        for at in range(start, len(self), _BLOCK):
            yield from map(Event, *(column[at : at + _BLOCK].tolist() for column in columns))


class Request(NamedTuple):
    """A request for `k` items, none of them `excluded`.

    Attributes:
        likes: The user's earlier likes, oldest first.
        shown: The list is served. Otherwise the policy is only asked what it would serve.
    """

    user: int
    time: float
    k: int
    likes: Indices
    excluded: Indices
    shown: bool


class LivePolicy(Protocol):
    def begin(self, history: Stream) -> None:
        """Learn what came before the first request."""

    def rank(self, request: Request) -> Indices:
        """Up to k items, best first."""

    def update(self, event: Event) -> None:
        """Learn an event, whether or not it was scored."""


@dataclass(frozen=True, slots=True, eq=False)
class Played:
    """The lists that were given. The arrays have an entry for each scored event.

    Attributes:
        rows: The event's place in the stream.
        counted: It counts in the main figure. The others are repeats that are scored apart.
        repeat: The user had had the item before.
        first_visit: The user had never yet paused for half an hour.
        simultaneous: The user's event before it has the same time, as in one order.
        repeat_share: The share of repeats among all the likes after the history.
    """

    stream: Stream
    start: int
    rows: Indices
    counted: Mask
    repeat: Mask
    first_visit: Mask
    simultaneous: Mask
    repeat_share: float
    lists: dict[str, list[Indices]]

    def gains(self, name: str) -> Vector:
        """The nDCG of each counted event: 1 / log₂(rank + 1), or 0 for a miss."""
        wanted = zip(self.lists[name], self.stream.item[self.rows].tolist(), strict=True)
        gains = [np.sum(1 / np.log2(np.flatnonzero(top == item) + 2)) for top, item in wanted]
        return np.array(gains, float)[self.counted]


def play(
    stream: Stream,
    start: int,
    policies: Mapping[str, LivePolicy],
    *,
    k: int = 10,
    repeats: bool = False,
    scored: int = SCORED,
    progress: Callable[[float], None] = lambda share: None,
) -> Played:
    """The rows before `start` are the history. Of the later likes, evenly spaced ones are scored.

    A list leaves out all the user's earlier items. Repeats are scored apart, against a list that leaves out
    only the last one and is not served. With `repeats`, every list is of that kind and is served.
    """
    users = _Users(stream)
    repeat = ~_firsts(stream.user * (stream.item.max() + 1) + stream.item)
    likes = stream.liked & (np.arange(len(stream)) >= start)
    possible = likes & ~users.same_as_previous(stream.item)
    counted = _spaced(possible if repeats else possible & ~repeat, scored)
    asked = counted if repeats else counted | _spaced(possible & repeat, scored // 2)
    for policy in policies.values():
        policy.begin(stream.select(np.arange(start)))
    progress(_HISTORY_WORK)
    lists: dict[str, list[Indices]] = {name: [] for name in policies}
    updates, share = (
        [policy.update for policy in policies.values()],
        (1 - _HISTORY_WORK) / (len(stream) - start),
    )
    for row, event in enumerate(stream.events(start), start):
        if asked[row]:
            past = users.before(row)
            own = stream.item[past]
            excluded = own[-1:] if repeats or repeat[row] else np.unique(own)
            request = Request(
                event.user, event.time, k, own[stream.liked[past]], excluded, bool(counted[row])
            )
            for name, policy in policies.items():
                lists[name].append(policy.rank(request))
        for update in updates:
            update(event)
        if (done := row + 1 - start) % _BLOCK == 0:
            progress(share * _BLOCK)
    progress(share * (done % _BLOCK))
    rows = np.flatnonzero(asked)
    return Played(
        stream,
        start,
        rows,
        counted[rows],
        repeat[rows],
        users.first_visits()[rows],
        users.same_as_previous(stream.time)[rows],
        float(repeat[likes].mean()) if likes.any() else 0.0,
        lists,
    )


class _Users:
    """A stream's rows, user by user."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._order = stream, np.argsort(stream.user, kind="stable")
        self._places = np.empty_like(self._order)
        self._places[self._order] = np.arange(len(stream))
        #: For each place in that order, the place of the same user's first row.
        self._heads = np.searchsorted(ordered := stream.user[self._order], ordered)

    def before(self, row: int) -> Indices:
        """The same user's earlier rows."""
        place = self._places[row]
        return self._order[self._heads[place] : place]

    def same_as_previous(self, column: NDArray[Any]) -> Mask:
        """Whether each row has the value of its user's row before it."""
        ordered = column[self._order]
        same: Mask = (ordered == np.roll(ordered, 1)) & (self._heads < np.arange(len(ordered)))
        return same[self._places]

    def first_visits(self) -> Mask:
        times = self._stream.time[self._order]
        pauses = np.cumsum(np.diff(times, prepend=times[0]) >= VISIT)
        first: Mask = pauses == pauses[self._heads]
        return first[self._places]


def _firsts(keys: Indices) -> Mask:
    """Whether each entry is the first with its value."""
    first = np.zeros(len(keys), np.bool_)
    first[np.unique(keys, return_index=True)[1]] = True
    return first


def _spaced(possible: Mask, count: int) -> Mask:
    """Every nth of the possible rows: all of them, or from `count` to twice as many."""
    rows, kept = np.flatnonzero(possible), np.zeros_like(possible)
    kept[rows[:: max(len(rows) // max(count, 1), 1)]] = True
    return kept
