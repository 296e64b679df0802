"""A recommender's log names items and lists no candidates. Follow its requests to rebuild each offer."""

import heapq
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrep.adapters.logs.readers.line_logs import BadRow, Entry, Row, number, position, probability
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id, as_ids
from streamrep.core.inputs import MAX_CANDIDATES
from streamrep.core.types import Indices, SparseRows
from streamrep.evaluation.candidate_policies import Change, RequestContext
from streamrep.recommender.catalogue.attribute_columns import grown
from streamrep.recommender.catalogue.attributes import Attributes
from streamrep.recommender.catalogue.named_values import Values, as_values
from streamrep.recommender.pages import MAX_PAGES

#: The types of line that `LoggedCatalogue.follow` takes.
FOLLOWED = (
    "recommend",
    "feedback",
    "add_items",
    "update_item",
    "retire_items",
    "set_user",
    "merge_users",
    "configure",
)

_SEEN = 1_000  # as many as a recommender remembers for `skip_seen`


class LoggedCatalogue:
    """The items of a log, numbered as they come, and which are on offer now.

    Args:
        worth: What each kind of event is worth.
        width: How many items the whole log has. To a policy over features, each id is one.

    Attributes:
        skipped: What cannot be replayed, by reason.
    """

    def __init__(self, worth: dict[str, float], width: int = 0) -> None:
        self.ids: list[Id] = []
        self.skipped = Counter[str]()
        self.worth, self._width = worth, width
        self._numbers: dict[str, int] = {}
        self._offered = np.zeros(0, np.bool_)
        self._attributes = Attributes()
        self._expiry: dict[int, float] = {}
        self._expiring: list[tuple[float, int]] = []
        self._seen: dict[str, array[int]] = {}
        self._liked: dict[str | None, set[int]] = {}
        self._pages: dict[tuple[str | None, str], list[int]] = {}
        self._changes: list[Change] = []

    def worth_of(self, record: dict[str, Any]) -> float:
        """A line's reward: a number, or a kind of event's worth, or the amount that stands in for that."""
        given, amount = record.get("reward"), record.get("amount")
        if not (isinstance(given, str) and given in self.worth):
            return number(given, "reward")
        return self.worth[given] if amount is None else number(amount, "amount")

    def forget(self, user: object) -> None:
        self._seen.pop(str(user), None)
        self._liked.pop(str(user), None)

    def expire(self, now: float) -> None:
        while self._expiring and self._expiring[0][0] <= now:
            time, item = heapq.heappop(self._expiring)
            if self._expiry.get(item) == time:
                self._retire_items({"items": [self.ids[item]]})

    def follow(self, record: dict[str, Any]) -> list[Entry]:
        try:
            return list(getattr(self, f"_{record['type']}")(record) or ())
        except InputError as error:
            raise BadRow(str(error)) from None

    def changes(self) -> tuple[Change, ...]:
        """What has happened to the items and users since the last call."""
        changes, self._changes = tuple(self._changes), []
        return changes

    def expiries(self) -> Iterator[Change]:
        """Calls that give the items on offer their expiry times. A replay retires them by the log's clock."""
        by_time = defaultdict[float, dict[Id, Values]](dict)
        for item, time in self._expiry.items():
            by_time[time][self.ids[item]] = self._attributes.get(item)
        return (methodcaller("add_items", items, expires=time) for time, items in by_time.items())

    def _add_items(self, record: dict[str, Any]) -> None:
        ids, given = as_ids(record.get("items"), "items"), record.get("features")
        if given is not None and not (isinstance(given, list) and len(given) == len(ids)):
            raise BadRow("features must hold an entry for each of items")
        values = [_named(entry) for entry in given or [{}] * len(ids)]
        self._attributes.check(values)
        expires = record.get("expires")
        times = expires if isinstance(expires, list) else [expires] * len(ids)
        ends = [None if time is None else number(time, "expires") for time in times]
        items = [self._number(one) for one in ids]
        fresh = {at: value for at, value in zip(items, values, strict=True) if given or not self._offered[at]}
        self._attributes.set(list(fresh), list(fresh.values()))
        self._offered[items] = True
        for item, end in zip(items, ends, strict=False):
            self._expiry.pop(item, None)
            if end is not None:
                self._expiry[item] = end
                heapq.heappush(self._expiring, (end, item))
        self._changes.append(methodcaller("add_items", {self.ids[at]: value for at, value in fresh.items()}))

    def _number(self, one: Id) -> int:
        item = self._numbers.setdefault(str(one), len(self.ids))
        if item == len(self.ids):
            self.ids.append(one)
            self._offered = grown(self._offered, item + 1, False)
            self._attributes.reserve(item + 1)
        return item

    def _find(self, ids: object, name: str) -> list[int]:
        return [item for one in as_ids(ids, name) if (item := self._numbers.get(str(one))) is not None]

    def _update_item(self, record: dict[str, Any]) -> None:
        values = as_values(record.get("attributes"), "attributes")
        for item in self._find([record.get("item")], "item"):
            if self._offered[item]:
                self._attributes.merge([item], [values])
                self._changes.append(methodcaller("update_item", self.ids[item], values))

    def _retire_items(self, record: dict[str, Any]) -> None:
        items = self._find(record.get("items"), "items")
        self._offered[items] = False
        for item in items:
            self._expiry.pop(item, None)
        self._changes.append(methodcaller("retire_items", [self.ids[item] for item in items]))

    def _set_user(self, record: dict[str, Any]) -> None:
        user = str(as_id(record.get("user"), "user"))
        self._changes.append(
            methodcaller("set_user", user, as_values(record.get("attributes"), "attributes"))
        )

    def _merge_users(self, record: dict[str, Any]) -> None:
        user, into = (str(as_id(record.get(name), name)) for name in ("user", "into"))
        if user != into:
            for item in self._seen.pop(user, ()):
                self._see(into, item)
            self._liked.setdefault(into, set()).update(self._liked.pop(user, ()))
            self._changes.append(methodcaller("merge_users", user, into))

    def _configure(self, record: dict[str, Any]) -> None:
        if not isinstance(kinds := record.get("rewards") or {}, dict):
            raise BadRow("rewards is not an object")
        self.worth |= {kind: number(worth, f"the worth of {kind!r:.60}") for kind, worth in kinds.items()}

    def _feedback(self, record: dict[str, Any]) -> Iterator[Entry]:
        user, reward, place = _user(record), self.worth_of(record), record.get("position")
        place = None if place is None else position(place, "position", MAX_CANDIDATES)
        request_context = RequestContext(_context(record), place, rest=True, found=place is None)
        for item in self._find([record.get("item")], "item"):
            self._see(user, item)
            if user is not None and reward > 0:
                self._liked.setdefault(user, set()).add(item)
            if self._offered[item]:
                yield Entry(self._row(user, np.array([item]), 0, reward, 1.0, 0.0, request_context))

    def _recommend(self, record: dict[str, Any]) -> Iterator[Entry]:
        """A row for each place, whose candidates are those that the places above it left."""
        shown, user, context = record.get("shown"), _user(record), _context(record)
        if not isinstance(shown, list) or not all(
            isinstance(place, list) and len(place) > 2 and type(place[0]) is int for place in shown
        ):
            raise BadRow("shown must list each place's id, item and propensity")
        chances = [probability(place[2], "propensity") for place in shown]
        items = self._find([place[1] for place in shown], "shown")
        if len(items) < len(shown) or not self._offered[items].all():
            self.skipped["slates of items that the log does not put on offer"] += 1
            return
        allowed, limits = self._allowed(record, user, items), self._limits(record.get("limit_per") or {})
        # A pinned place was no choice, and nor were those of a strategy, which has its own candidates.
        chosen = not record.get("bestsellers") and record.get("strategy", "personal") == "personal"
        allowed[self._find(record.get("pin") or [], "pin")] = False
        if "page" in record:
            allowed[on_page := self._pages.pop(page := (user, str(record["page"])), [])] = False
            self._pages[page] = on_page + items
            if len(self._pages) > MAX_PAGES:
                del self._pages[next(iter(self._pages))]
        for at, item in enumerate(items):
            weight = float(allowed[item] and chosen)
            allowed[item] = True
            offer, request_context = (
                np.flatnonzero(allowed),
                RequestContext(context, at if len(items) > 1 else None, rest=True),
            )
            row = self._row(
                user, offer, int(offer.searchsorted(item)), math.nan, chances[at], weight, request_context
            )
            yield Entry(row, shown[at][0])
            allowed[item] = False
            self._see(user, item)
            for groups, limit in limits:
                if groups[item] >= 0 and np.count_nonzero(groups[items[: at + 1]] == groups[item]) >= limit:
                    allowed[groups == groups[item]] = False

    def _allowed(self, record: dict[str, Any], user: str | None, shown: list[int]) -> NDArray[np.bool_]:
        allowed = self._offered[: len(self.ids)].copy()
        if record.get("eligible") is not None:
            allowed &= np.isin(np.arange(len(allowed)), self._find(record["eligible"], "eligible"))
        if record.get("where"):
            allowed &= self._attributes.matches(record["where"])
        allowed[self._find(record.get("exclude") or [], "exclude")] = False
        if record.get("skip_liked") or record.get("skip_seen"):
            allowed[self._find(record.get("recent_items") or [], "recent_items")] = False
        if record.get("skip_liked"):
            allowed[list(self._liked.get(user, set()).difference(shown))] = False
        if record.get("skip_seen") and user is not None and user in self._seen:
            seen = list(dict.fromkeys(reversed(self._seen[user])))[:_SEEN]
            if set(shown).isdisjoint(seen):
                allowed[seen] = False
            else:  # the recommender had forgotten this user
                self.forget(user)
        return allowed

    def _limits(self, limits: object) -> list[tuple[Any, float]]:
        if not isinstance(limits, dict):
            raise BadRow("limit_per is not an object")
        return [(self._attributes.groups(name), number(most, "limit_per")) for name, most in limits.items()]

    def _see(self, user: str | None, item: int) -> None:
        if user is not None:
            (seen := self._seen.setdefault(user, array("i"))).append(item)
            if len(seen) > 4 * _SEEN:
                seen[:] = array("i", list(dict.fromkeys(reversed(seen)))[_SEEN - 1 :: -1])

    def _row(self, user: str | None, items: Indices, *rest: Any) -> Row:
        ids = SparseRows(np.arange(len(items) + 1), items, np.ones(len(items)), self._width)
        return Row(user, ids, items, *rest)


def _user(record: dict[str, Any]) -> str | None:
    return None if record.get("user") is None else str(as_id(record["user"], "user"))


def _context(record: dict[str, Any]) -> Values | None:
    return as_values(record["context"], "context") if record.get("context") else None


def _named(entry: Any) -> Values:
    """An item's attributes. A row of numbers is one vector."""
    return as_values({"features": entry} if isinstance(entry, list) else entry or {}, "features")
