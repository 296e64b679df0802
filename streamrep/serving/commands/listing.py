"""Items and users in pages. A search of any length lets other requests through."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Literal

from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_ids
from streamrep.core.text import fold
from streamrep.ledger.base_agent import lock_of
from streamrep.ledger.tasks import Task
from streamrep.ledger.user_cache import UserCache
from streamrep.native.threads import in_turns
from streamrep.recommender.default_state import CatalogueState
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Deferred, Query, Target
from streamrep.serving.commands.fields import Many, Whole
from streamrep.storage.decision_log import Record

MAX_PAGE = 1_000
#: An entry, after its place in the order of all.
_Entry = tuple[int, Record]


class _Listing(Query):
    slow = True

    search: str | None = None
    ids: Many[Id] | None = None
    after: Whole | None = None
    limit: Whole = 100

    def check(self, target: Target) -> Record:
        target.need_shop(self.type)
        if not isinstance(self.limit, int) or not 0 < self.limit <= MAX_PAGE:
            raise InputError(f"limit must be from 1 to {MAX_PAGE:,}, not {self.limit!r:.60}")
        return {} if self.ids is None else {"ids": list(map(str, as_ids(self.ids, "ids")))}

    def entries(self, shop: CatalogueState, after: int) -> Iterator[_Entry | None]:
        """Those past that place, in order. None is a step that found nothing."""
        raise NotImplementedError

    def ask(self, target: Target) -> Deferred:
        entries = self.entries(target.need_shop(self.type), -1 if self.after is None else self.after)
        return Deferred(
            lambda: self._page(list(islice(in_turns(entries, lock_of(target.base)), self.limit + 1)))
        )

    def matches(self, *values: Any) -> bool:
        """Whether each word of the search is in one of the values. Case does not matter."""
        text = fold(" ".join(_words(list(values)))) if self.search else ""
        return all(word in text for word in fold(self.search or "").split())

    def combine(self, results: list[Any]) -> Record:
        entries = chain.from_iterable(zip(each["places"], each["entries"], strict=True) for each in results)
        return self._page(
            sorted(entries, key=lambda entry: entry[0]), any(each["next"] is not None for each in results)
        )

    def reply(self, result: Any) -> Record:
        return {"type": "page", "entries": replies.exact(result["entries"]), "next": result["next"]}

    def _page(self, entries: list[_Entry], more: bool = False) -> Record:
        """Users of several shards may share a place, and then share a page."""
        page = [entry for entry in entries if entry[0] <= entries[: self.limit][-1][0]]
        places, found = [place for place, _ in page], [entry for _, entry in page]
        return {
            "entries": found,
            "places": places,
            "next": places[-1] if more or len(page) < len(entries) else None,
        }


class ListItems(_Listing):
    """A page of the items on offer, each with its attributes. To get the next, give `next` as `after`.

    `search` keeps those whose id, text or categories hold each of its words, and `ids` those that it names.
    With `retired`, the items that are known but not on offer are listed too.
    """

    reply_form = replies.Page

    type: Literal["list_items"] = "list_items"
    retired: bool = False

    def entries(self, shop: CatalogueState, after: int) -> Iterator[_Entry | None]:
        shop.expire()
        catalogue, attributes = shop.catalogue, shop.catalogue.attributes
        rows = range(len(catalogue.ids)) if self.ids is None else sorted({*catalogue.find(self.ids).tolist()})
        for row in rows[max(after + 1, 0) :] if self.ids is None else (row for row in rows if row > after):
            item, offered = catalogue.ids[row], bool(shop.model.offered[row])
            if (
                item is None
                or not (offered or self.retired)
                or not self.matches(item, attributes.words(row) if self.search else ())
            ):
                yield None
            else:
                about = {
                    "offered": offered,
                    "expires": catalogue.expires.get(row),
                    "attributes": attributes.get(row),
                }
                yield row, {"item": item} | about


class ListUsers(_Listing):
    """A page of the users, those on disk included, oldest first. To get the next, give `next` as `after`.

    `search` keeps those whose id or attributes hold each of its words, and `ids` those that it names.
    """

    reply_form = replies.Page
    everywhere = True

    type: Literal["list_users"] = "list_users"

    def entries(self, shop: CatalogueState, after: int) -> Iterator[_Entry | None]:
        users = shop.ledger.user_cache
        assert isinstance(users, UserCache)
        for serial, task in users.rows(after, self.ids):
            wanted = task is not None and self.matches(task.name, task.state.attributes)
            yield (serial, _about(task, shop)) if wanted and task is not None else None


def _about(task: Task, shop: CatalogueState) -> Record:
    likes = len(set(task.state.choices["item"].tolist()))
    seen = task.seen - shop.ledger.ahead
    return {
        "user": task.name,
        "last_seen": seen,
        "likes": likes,
        "attributes": dict(task.state.attributes or {}),
    }


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _words(part)
    elif isinstance(value, str | int):
        yield str(value)
