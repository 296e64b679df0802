"""The slates that were served, as compact records in pages of a few hundred."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from streamrep.core.types import Indices, Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.native.growable import lengthened
from streamrep.recommender.model.arrays import Mask, Records, records, zeros
from streamrep.recommender.model.response.crosses import NO_CONTEXT, SLOTS, TERM
from streamrep.recommender.model.response.impressions import IMPRESSION, TERMS
from streamrep.recommender.model.response.response_model import Occasion
from streamrep.storage.schema import FINITE, Scope, Shape, Size, require, transient

#: A place's flags: it awaits a reward; the model has counted the impression; it has had its whole reward; its
#: user was erased, or its item has lost its row. Above those are the impression's purpose and promotion.
OPEN, EXPOSED, REWARDED, VOID, _PURPOSE, _PROMOTION = 1, 2, 4, 8, 16, 128
#: A place has the logs of its chance, quality and lift, and its terms, each in this many parts of 1. The
#: first is divided by the `ratio` of weights.py, so that a reward is judged by the exponent as it then is.
#: Slates that are still to be learned from would otherwise go on asking for a change that has been made.
PLACE = np.dtype([("row", np.int32), ("values", np.int16, (3 + TERMS,)), ("flags", np.uint16)])
_PARTS = 2_048
#: The columns of a slate's head: its first decision; where its places begin and how many they are; its user's
#: key; and the first decision of that user's slate before it, or -1.
FIRST, START, COUNT, KEY, PREVIOUS, _COLUMNS = range(6)
_SLATES = 256


@dataclass(slots=True, eq=False)
class Page:
    """Its arrays have room for more slates than `users` lists."""

    #: Each slate's user. It is None for an anonymous visitor, and for one who has been ended or erased.
    users: Annotated[list[str | None], Size("slates")] = field(default_factory=list)
    heads: Annotated[Indices, Shape("room", _COLUMNS)] = zeros(0, _COLUMNS, dtype=np.int64)
    times: Annotated[Vector, Shape("room"), FINITE] = zeros(0, dtype=float)
    places: Annotated[Records, Shape(None, dtype=PLACE)] = zeros(0, dtype=PLACE)
    #: By a slate's first decision, its context while it waits; and by decision, a bit for each kind it has
    #: had.
    contexts: dict[int, Annotated[Records, Shape(None, dtype=TERM)]] = field(default_factory=dict)
    kinds: dict[int, int] = field(default_factory=dict)
    placement: int = 0
    #: By a slate's first decision, the arm of a service's experiment that it was served for.
    arms: dict[int, str] = field(default_factory=dict)

    def after_loading(self, scope: Scope) -> None:
        heads, rows = self.heads[: len(self.users)], self.places["row"]
        require(
            0 < len(self.users) <= len(self.heads) and heads[:, : COUNT + 1].min() >= 0,
            "a page has no slates",
        )
        ordered = (heads[1:, FIRST] >= (heads[:, FIRST] + heads[:, COUNT])[:-1]).all() and heads[
            :, COUNT
        ].all()
        require(ordered and (heads[:, START] + heads[:, COUNT]).max() <= len(rows), "a page's slates overlap")
        require(
            0 <= rows.min() <= rows.max() < scope["items"], "a pending decision does not fit the catalogue"
        )
        slots = np.concatenate([np.zeros(1, np.int32), *(terms["slot"] for terms in self.contexts.values())])
        require(0 <= slots.min() <= slots.max() < SLOTS, "a pending decision's context has no slot")

    def slate(self, number: int) -> "Slate":
        first, start, count, _, _ = self.heads[number].tolist()
        return Slate(self, number, first, self.places[start : start + count])

    @property
    def end(self) -> int:
        """One more than its last decision."""
        first, _, count, _, _ = self.heads[len(self.users) - 1].tolist()
        return int(first + count)


class Slate(NamedTuple):
    """One slate of a page. `places` is a view."""

    page: Page
    number: int
    first: int
    places: Records

    @property
    def end(self) -> int:
        return self.first + len(self.places)

    @property
    def user(self) -> str | None:
        return self.page.users[self.number]

    @property
    def key(self) -> int:
        return self.page.heads.item(self.number, KEY)

    @property
    def time(self) -> float:
        return self.page.times.item(self.number)

    @property
    def context(self) -> Records:
        return self.page.contexts.get(self.first, NO_CONTEXT)

    @property
    def arm(self) -> str | None:
        return self.page.arms.get(self.first)

    @property
    def occasion(self) -> Occasion:
        return Occasion(self.context, self.first, self.page.placement)

    def promotion(self, place: int) -> int:
        return int(self.places["flags"].item(place) // _PROMOTION)

    def impressions(self, ratio: float) -> Records:
        out = records(len(self.places), IMPRESSION)
        _unpack(self.places, out, ratio, False)
        return out

    def expose(self, ratio: float) -> Records:
        """The impressions that await a reward and have not been counted, which from now on have been."""
        out = records(len(self.places), IMPRESSION)
        return out[: _unpack(self.places, out, ratio, True)]

    def close(self, most: int) -> int:
        """End the wait of its first places that still wait, `most` at most. Returns how many."""
        return _close(self.places, most)

    def close_run(self, end: int, time: float, most: int) -> tuple[int, int, int]:
        """End the waits of its page's slates from this one on, that end by `end` and were made by `time`.

        It begins none after `most` places. Returns the last one's end, the places, and how many waited.
        """
        page = self.page
        arrays = page.heads, page.times, page.places
        stop, places, waiting = _close_run(*arrays, self.number, len(page.users), end, time, most)
        if page.contexts:
            for first in page.heads[self.number : stop, FIRST].tolist():
                page.contexts.pop(first, None)
        return page.heads.item(stop - 1, FIRST) + page.heads.item(stop - 1, COUNT), places, waiting


@dataclass(slots=True, eq=False)
class Slates:
    """In the order of their decisions' ids. Old ones are dropped by the page."""

    pages: list[Page] = field(default_factory=list)
    #: Each page's first decision; and by a user's key, the first decision of their latest slate.
    _firsts: list[int] = transient(factory=list)
    _latest: dict[int, int] = transient(factory=dict)
    #: The latest few answers of `from_decision`. The oldest slates are asked for until they are due.
    _found: dict[int, Slate] = transient(factory=dict)

    def after_loading(self, scope: Scope) -> None:
        self._firsts = [page.heads.item(0, FIRST) for page in self.pages]
        require(
            all(page.end <= first for page, first in zip(self.pages, self._firsts[1:], strict=False)),
            "its pages overlap",
        )
        self._latest = {}
        for page in self.pages:
            firsts, keys = page.heads[: len(page.users), [FIRST, KEY]].T.tolist()
            self._latest.update(
                (key, first)
                for key, first, user in zip(keys, firsts, page.users, strict=True)
                if user is not None
            )

    def add(
        self,
        first: int,
        time: float,
        user: str | None,
        key: int,
        impressions: Records,
        ratio: float,
        context: Records,
        placement: int,
    ) -> bool:
        """Returns whether it began a page."""
        if begins := not self.pages or len(self.pages[-1].users) >= _SLATES:
            self.pages.append(Page(placement=placement))
            self._firsts.append(first)
        page, count = self.pages[-1], len(impressions)
        number = len(page.users)
        start = number and page.heads.item(number - 1, START) + page.heads.item(number - 1, COUNT)
        if number == len(page.heads) or start + count > len(page.places):
            room = min(4 * number + 4, _SLATES)
            self._found.clear()
            page.heads, page.times = lengthened(page.heads, room), lengthened(page.times, room)
            page.places = lengthened(
                page.places,
                start + count + (room - number - 1) * min(count, (start + count) // (number + 1) + 1),
            )
        _pack(impressions, page.places[start : start + count], ratio)
        page.heads[number], page.times[number] = (first, start, count, key, self._latest.get(key, -1)), time
        if len(context):
            page.contexts[first] = context
        if user is not None:
            self._latest[key] = first
        page.users.append(user)
        return begins

    def from_decision(self, number: int) -> Slate | None:
        """The slate that has that decision, or else the first one after it."""
        if (slate := self._found.get(number)) is not None:
            return slate
        start = max(bisect_right(self._firsts, number) - 1, 0)
        for page in self.pages[start : start + 2]:
            if (at := _find(page.heads, len(page.users), number)) < len(page.users):
                if len(self._found) > 8:
                    self._found.clear()
                slate = self._found[number] = page.slate(at)
                return slate
        return None

    def of_user(self, key: int) -> Iterator[Slate]:
        """Their slates since they were last ended, latest first, as far back as an unbroken run is kept."""
        first = self._latest.get(key, -1)
        while first >= 0 and (slate := self.from_decision(first)) is not None and slate.first == first:
            yield slate
            first = slate.page.heads.item(slate.number, PREVIOUS)

    def all_of_user(self, key: int) -> list[Slate]:
        return [
            page.slate(n) for page in self.pages for n in np.flatnonzero(page.heads[:, KEY] == key).tolist()
        ]

    def forget_user(self, key: int, slates: list[Slate]) -> None:
        """Take the user's name off those slates."""
        self._latest.pop(key, None)
        for slate in slates:
            slate.page.users[slate.number] = None

    def erase_user(self, key: int) -> int:
        """Void all of their slates. Returns how many places were waiting."""
        slates, waiting = self.all_of_user(key), 0
        self.forget_user(key, slates)
        for slate in slates:
            waiting += slate.close(len(slate.places))
            slate.places[:], slate.page.heads[slate.number, KEY] = np.zeros((), slate.places.dtype), 0
            slate.places["flags"] = VOID
            slate.page.contexts.pop(slate.first, None)
            slate.page.arms.pop(slate.first, None)
            for number in range(slate.first, slate.end):
                slate.page.kinds.pop(number, None)
        return waiting

    def move_user(self, key: int, into: int, name: str) -> None:
        """Give one user's slates to another, among whose own they take their places in time."""
        if not (moved := list(self.of_user(key))):
            return
        own = list(self.of_user(into))
        del self._latest[key]
        self._latest[into] = -1
        for slate in sorted([*moved, *own], key=lambda slate: slate.first):
            slate.page.users[slate.number] = name
            slate.page.heads[slate.number, [KEY, PREVIOUS]] = into, self._latest[into]
            self._latest[into] = slate.first

    def void(self, gone: Mask) -> int:
        """Void the places of those rows. Returns how many of them were waiting."""
        waiting = 0
        for page in self.pages:
            flags, places = page.places["flags"], np.flatnonzero(gone[page.places["row"]])
            waiting += int(np.count_nonzero(flags[places] & OPEN))
            flags[places] = VOID
        return waiting

    def drop_before(self, number: int) -> None:
        """Drop the pages that end by that decision."""
        while self.pages and self.pages[0].end <= number:
            page, _ = self.pages.pop(0), self._firsts.pop(0)
            self._unlist(page, np.arange(len(page.users)))

    def thin_out(self, number: int) -> None:
        """Of the page before that decision's, keep only the slates that still wait."""
        if (at := bisect_right(self._firsts, number) - 2) < 0:
            return
        page = self.pages[at]
        # By columns, since an object for each slate would bring on a long pass of Python's cycle collector.
        waiting = np.r_[0, np.cumsum(page.places["flags"] & OPEN)]
        starts, counts = page.heads[: len(page.users), [START, COUNT]].T
        if (waits := waiting[starts + counts] > waiting[starts]).all():
            return
        self._unlist(page, np.flatnonzero(~waits))
        kept = [page.slate(n) for n in np.flatnonzero(waits).tolist()]
        if not kept:
            del self.pages[at], self._firsts[at]
            return
        numbers, sizes = [slate.number for slate in kept], [len(slate.places) for slate in kept]
        page.users, page.heads, page.times = (
            [slate.user for slate in kept],
            page.heads[numbers],
            page.times[numbers],
        )
        page.places, page.heads[:, START] = (
            np.concatenate([slate.places for slate in kept]),
            np.cumsum([0, *sizes[:-1]]),
        )
        page.contexts = {slate.first: slate.context for slate in kept if len(slate.context)}
        self._firsts[at] = kept[0].first

    def _unlist(self, page: Page, numbers: Indices) -> None:
        self._found.clear()
        for first, key in zip(*page.heads[numbers][:, [FIRST, KEY]].T.tolist(), strict=True):
            if self._latest.get(key) == first:
                del self._latest[key]


@monomorphic
@lean
def _find(heads: Indices, count: int, number: int) -> int:
    """The first of the slates that ends after that decision, or `count`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if heads[middle, FIRST] + heads[middle, COUNT] <= number:
            low = middle + 1
        else:
            high = middle
    return low


@monomorphic
@lean
def _pack(impressions: Records, places: Records, ratio: float) -> None:
    for n in range(len(places)):
        shown, place = impressions[n], places[n]
        place["row"], place["flags"] = (
            shown["row"],
            OPEN + _PURPOSE * shown["purpose"] + _PROMOTION * shown["promotion"],
        )
        for k in range(3 + TERMS):
            factor = shown["chance"] if k == 0 else shown["quality"] if k == 1 else shown["lift"]
            value = math.log(max(factor, 1e-30)) if k < 3 else shown["terms"][k - 3]
            value /= ratio if k == 0 else 1.0
            place["values"][k] = math.floor(min(max(value * _PARTS, -32_767.0), 32_767.0) + 0.5)


@monomorphic
@lean
def _unpack(places: Records, out: Records, ratio: float, exposing: bool) -> int:
    count = 0
    for n in range(len(places)):
        place, shown = places[n], out[count]
        values, uncounted = place["values"], place["flags"] & (OPEN | EXPOSED) == OPEN
        if exposing and not uncounted:
            continue
        place["flags"] |= EXPOSED * exposing
        shown["row"], shown["place"], shown["exposed"] = place["row"], n, uncounted
        shown["purpose"], shown["promotion"] = (
            place["flags"] % _PROMOTION // _PURPOSE,
            place["flags"] // _PROMOTION,
        )
        shown["chance"], shown["quality"] = math.exp(ratio * values[0] / _PARTS), math.exp(values[1] / _PARTS)
        shown["lift"] = math.exp(values[2] / _PARTS)
        for term in range(TERMS):
            shown["terms"][term] = values[3 + term] / _PARTS
        count += 1
    return count


@monomorphic
@lean
def _close(places: Records, most: int) -> int:
    count = 0
    for n in range(len(places)):
        if count < most and places[n]["flags"] & OPEN:
            places[n]["flags"] -= OPEN
            count += 1
    return count


@monomorphic
@lean
def _close_run(
    heads: Indices, times: Vector, places: Records, at: int, slates: int, end: int, time: float, most: int
) -> tuple[int, int, int]:
    passed = waiting = 0
    while at < slates and passed < most and times[at] <= time and heads[at, FIRST] + heads[at, COUNT] <= end:
        for n in range(heads[at, START], heads[at, START] + heads[at, COUNT]):
            waiting += places[n]["flags"] & OPEN
            places[n]["flags"] -= places[n]["flags"] & OPEN
        at, passed = at + 1, passed + heads[at, COUNT]
    return at, passed, waiting
