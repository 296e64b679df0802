"""Load a shop's tables into a running service. All is checked first, and only what differs is sent.

Every request is safe to send again, so an import that was cut short is finished by running it once more.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any, TypeVar

import numpy as np

from streamrep.client import Client
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.core.text import fold
from streamrep.recommender import requests
from streamrep.recommender.catalogue.named_values import Values, as_values
from streamrep.recommender.catalogue.sentence_embeddings import SUFFIX
from streamrep.recommender.history_rows import as_likes
from streamrep.recommender.model.choices import DAY
from streamrep.serving.commands.importing import MAX_ROWS
from streamrep.serving.commands.sizes import PART, size_of
from streamrep.storage.decision_log import Record
from streamrep.tables import History, TableOptions, read_exports
from streamrep.tables.attributes import Described
from streamrep.tables.id_matching import is_identifier, match_items
from streamrep.tables.kinds import worths_of

_Entry = TypeVar("_Entry")
#: One request has this many parts' worth of items, this many users, or this many requests of history.
_PARTS, _USERS, _HISTORIES = 20, 500, 40
#: The ranker learns from this many of a history's last rows, and the signals count them all.
_TRAINED = 20_000
#: An item that expires at this time is known, and never on offer.
_HIDDEN = 1.0


@dataclass(slots=True)
class Plan:
    """What an import would do.

    Attributes:
        notes: How the files were read.
        items: Those that are new or differ, each with its attributes and its expiry.
        counts: Items that are `new`, `changed` and `unchanged`, users `set` and `known`, and rows `unknown`.
    """

    notes: list[str]
    items: list[tuple[Id, Values, float | None]] = field(default_factory=list)
    retired: list[Id] = field(default_factory=list)
    users: list[tuple[Id, Values]] = field(default_factory=list)
    history: History | None = None
    #: The rows of the history whose items are known, and the reward of each row.
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    rewards: list[Any] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def size(self) -> int:
        return len(self.items) + len(self.retired) + len(self.users) + len(self.rows)


def plan(
    client: Client,
    items: Any,
    users: Any,
    history: Any,
    reading: TableOptions,
    sync: bool = False,
    force: bool = False,
) -> Plan:
    """Read the tables, and check them against the service. Nothing changes."""
    settings = client.configure()
    if "rewards" not in settings:
        raise InputError("an import needs a service that has the default recommender")
    files = read_exports(items, users, history, replace(reading, kinds=settings["rewards"]))
    held = {str(each["item"]): each for each in client.list_items(retired=True)} if items or history else {}
    found = Plan(files.brief())
    if files.items is not None:
        _plan_items(found, files.items, held, settings["text"], sync, force)
        for request in _adding(found.items):
            client.call("check_items", **{name: request[name] for name in ("items", "features")})
    if files.users is not None:
        _plan_users(found, files.users, client)
    if files.history is not None:
        _plan_history(found, files.history, held, files.items, settings["rewards"])
    return found


def apply(client: Client, plan: Plan, advance: Callable[[float], None]) -> int:
    """Returns how many rows of the history the service did not have."""
    learned = 0
    try:
        client.call("note_import", state="running", message=f"{plan.size:,} items, users and rows")
        for batch, size in _batches(plan):
            for reply in client.batch(request | {"key": None} for request in batch):
                if reply["type"] == "error":
                    raise InputError(reply["message"])
                learned += reply.get("learned", 0)
            advance(size)
    except BaseException as error:
        # The message may quote a user's id, which an erasure could not find there.
        with suppress(OSError, InputError):
            client.call("note_import", state="failed", message=f"it ended with {type(error).__name__}")
        raise
    client.call("note_import", state="done", message=f"{plan.size:,} items, users and rows")
    return learned


def _plan_items(
    plan: Plan, table: Described, held: dict[str, Record], text: list[str], sync: bool, force: bool
) -> None:
    names = {name for old in held.values() for name in _without_embeddings(old["attributes"])}
    hidden, rows = set(map(str, table.hidden)), _spelled_as(names, table.rows() or [{}] * len(table.ids))
    lost = set[str]()
    for item, row in zip(table.ids, rows, strict=True):
        given = as_values(row, f"item {item!r}", text)
        values: Values = {name: value for name, value in given.items() if value is not None}
        old, offered = held.get(str(item)), str(item) not in hidden
        same = (
            old is not None and old["offered"] == offered and values == _without_embeddings(old["attributes"])
        )
        plan.counts["new" if old is None else "unchanged" if same else "changed"] += 1
        if not same:
            expires = None if old is None else old["expires"]
            plan.items.append((item, values, expires if offered else _HIDDEN))
            lost.update(old["attributes"] if old else ())
    if lost := (lost & names).difference(*rows):
        listed = ", ".join(map(repr, sorted(lost)))
        plan.notes.append(f"{table.name} has no values for {listed:.200}, so its items lose theirs.")
    if sync:
        on_offer, staying = [id for id, old in held.items() if old["offered"]], set(map(str, table.ids))
        plan.retired = [id for id in on_offer if id not in staying]
        going = len(plan.retired) + len(hidden.intersection(on_offer))
        if 2 * going > len(on_offer) and not force:
            raise InputError(
                f"--sync would retire {going:,} of the {len(on_offer):,} items on offer. "
                f"If {table.name} really is the whole catalogue, give --force"
            )


def _plan_users(plan: Plan, table: Described, client: Client) -> None:
    rows = zip(table.ids, table.rows() or [{}] * len(table.ids), strict=True)
    checked = [(as_id(user, "user"), requests.as_context(row, f"user {user!r}") or {}) for user, row in rows]
    for some in _in_runs(checked, _USERS):
        held = {
            each["user"]: each["attributes"] for each in client.list_users(ids=[user for user, _ in some])
        }
        spelled = _spelled_as(set().union(*held.values()), [row for _, row in some])
        for (user, _), row in zip(some, spelled, strict=True):
            if not _has_all(held.get(str(user), {}), row):
                plan.users.append((user, row))
    plan.counts.update(set=len(plan.users), known=len(checked) - len(plan.users))


def _plan_history(
    plan: Plan, history: History, held: dict[str, Record], table: Described | None, kinds: dict[str, float]
) -> None:
    ids = list({**dict.fromkeys(held), **dict.fromkeys(map(str, table.ids if table else ()))})
    names = {name for old in held.values() for name in old["attributes"] if is_identifier(name)}
    identifiers = {name: [held.get(id, {}).get("attributes", {}).get(name) for id in ids] for name in names}
    plan.history = history = match_items(history, ids, identifiers)
    listed = set(ids)
    known = np.array([str(item) in listed for item in history.items])
    if not known.any():
        raise InputError(
            f"the service has no item of the history, such as {str(history.items[0])!r:.60}; give --items too"
        )
    if history.time is not None and history.time.max() > time.time() + DAY:
        raise InputError(
            "the history has times more than a day from now; is their format or their unit right?"
        )
    for user in history.users:
        as_id(user, "user")
    plan.rows, plan.notes = np.flatnonzero(known[history.item]), plan.notes + history.notes
    plan.counts["unknown"] = len(history) - len(plan.rows)
    if history.kind is not None and (kinds or history.reward is None):
        spelled, worths = {fold(kind): kind for kind in kinds}, worths_of(history.kinds, kinds)
        each = [
            spelled.get(fold(kind), float(worth > 0))
            for kind, worth in zip(history.kinds, worths, strict=True)
        ]
        plan.rewards = [each[kind] for kind in history.kind.tolist()]
    elif history.reward is None or as_likes(history.reward, []) is not None:
        plan.rewards = [1.0] * len(history)
    else:
        plan.rewards = history.reward.tolist()


def _batches(plan: Plan) -> Iterator[tuple[list[Record], int]]:
    """Each with how many items, users or rows it has."""
    for request in _adding(plan.items):
        yield [request], len(request["items"])
    for ids in _in_runs(plan.retired, _PARTS * PART):
        yield [{"type": "retire_items", "items": ids}], len(ids)
    for users in _in_runs(plan.users, _USERS):
        yield [{"type": "set_user", "user": user, "attributes": row} for user, row in users], len(users)
    left = len(plan.rows)
    for runs in _in_runs(_in_runs(_events(plan), MAX_ROWS), _HISTORIES):
        left -= (size := sum(map(len, runs)))
        yield [{"type": "import_history", "rows": rows, "train": left < _TRAINED} for rows in runs], size


def _adding(items: list[tuple[Id, Values, float | None]]) -> Iterator[Record]:
    for expires, alike in groupby(sorted(items, key=lambda item: item[2] or 0), lambda item: item[2]):
        request: Record = {"type": "add_items", "items": [], "features": [], "expires": expires}
        size = 0.0
        for item, values, _ in alike:
            if size >= _PARTS * PART:
                yield request
                request, size = request | {"items": [], "features": []}, 0.0
            request["items"].append(item)
            request["features"].append(values)
            size += 4 + size_of(values)
        yield request


def _events(plan: Plan) -> Iterator[Record]:
    if (history := plan.history) is not None:
        users = [*history.users, None]
        for row in plan.rows.tolist():
            at = None if history.time is None else history.time.item(row)
            yield {
                "user": users[history.user[row]],
                "item": history.items[history.item[row]],
                "reward": plan.rewards[row],
                "time": at,
            }


def _in_runs(entries: Iterable[_Entry], size: int) -> Iterator[list[_Entry]]:
    rest = iter(entries)
    while run := list(islice(rest, size)):
        yield run


def _spelled_as(held: set[str], rows: Sequence[Record]) -> Sequence[Record]:
    """A column whose name has only changed its case keeps the name that the site's filters use."""
    given = set[str]().union(*rows)
    known = {fold(name): name for name in sorted(held - given)}
    renamed = {name: known.pop(fold(name)) for name in sorted(given - held) if fold(name) in known}
    return (
        [{renamed.get(name, name): value for name, value in row.items()} for row in rows] if renamed else rows
    )


def _without_embeddings(values: Values) -> Values:
    return {name: value for name, value in values.items() if not name.endswith(SUFFIX)}


def _has_all(held: Values, wanted: Values) -> bool:
    return all(held.get(name) == value for name, value in wanted.items())
