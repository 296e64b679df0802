"""Past events for a running service, a few rows at a time. Rows that it has already change nothing."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Literal

from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.recommender import requests
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model.choices import DAY, MAX_CHOICES
from streamrep.recommender.state import Feedback
from streamrep.serving import recording
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Command, Issued, Outcome, Target
from streamrep.serving.commands.fields import Many, Strict, Worth
from streamrep.serving.service_state import ImportStatus
from streamrep.storage.decision_log import Record, dumps

MAX_ROWS = 25
#: So many requests, and so many anonymous rows, are known by their digests.
_REMEMBERED = 50_000
#: A row is an event that was reported live, if the user chose its item within this many seconds.
_SAME_EVENT = 120.0


class PastEvent(Strict):
    user: Id | None
    item: Id
    reward: Worth = 1.0
    time: float | None = None


class ImportHistory(Command):
    """Learn up to 25 past events, oldest first. `streamrep import` sends a whole file this way.

    None is credited to a slate. One is skipped if its item is unknown, or if the service has it already.
    Without `train` the signals count them and the ranker takes no step, which is three times as fast.
    """

    reply_form = replies.Imported

    type: Literal["import_history"] = "import_history"
    rows: Many[PastEvent]
    train: bool = True

    def check(self, target: Target) -> Record:
        shop, rows = target.need_shop(self.type), []
        if len(self.rows) > MAX_ROWS:
            raise InputError(f"rows has {len(self.rows):,} entries; the limit is {MAX_ROWS}")
        for given in self.rows:
            row = given if isinstance(given, dict) else vars(given)
            worth, kind = requests.as_reward(row.get("reward", 1.0), None, shop.kinds)
            time = None if row.get("time") is None else requests.as_time(row["time"], "time")
            if time is not None and time > target.ledger.date + DAY and time > shop.ledger.clock.date() + DAY:
                raise InputError(f"time: {time:.0f} is more than a day from now")
            names = {"user": requests.as_user(row.get("user")), "item": str(as_id(row.get("item"), "item"))}
            rows.append(names | {"reward": kind or worth, "event_time": time})
        return {"rows": rows}

    def apply(self, target: Target) -> Outcome:
        shop, given = target.need_shop(self.type), list[Any](self.rows)
        known = [row for row in given if shop.knows(row["item"])]
        digest, service = _digest(known), target.service
        new = [] if digest in service.imported else [row for row in known if not _is_held(shop, row)]
        new = [row for row in new if _anonymous_digest(row) not in service.imported_anonymous]
        call = (
            [
                {"type": self.type, "digest": digest, "train": self.train},
                *({"type": "feedback"} | row for row in new),
            ]
            if new
            else []
        )
        self.redo(target, call)
        return Outcome(lines=call, result={"learned": len(new), "unknown": len(given) - len(known)})

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        shop, service = target.need_shop(self.type), target.service
        for line in call[1:]:
            worth, kind = requests.as_reward(line["reward"], None, shop.kinds)
            feedback = Feedback(line["user"], line["item"], worth, kind, time=line["event_time"])
            shop.learn(target.base, feedback, trains=call[0]["train"], refits=line is call[-1])
            if (digest := _anonymous_digest(line)) is not None:
                _remember(service.imported_anonymous, digest)
            if line["event_time"] is not None:
                earned = recording.Earned(kind, worth, shop.is_refund(worth, kind))
                recording.found(service, shop, line["user"], earned, line["event_time"])
        if call:
            _remember(service.imported, call[0]["digest"])
        return ()

    def result(self, outcome: Outcome, target: Target) -> Record:
        return {"learned": 0, "unknown": 0}

    def combine(self, results: list[Any]) -> Record:
        return {name: sum(result[name] for result in results) for name in results[0]}

    def reply(self, result: Any) -> Record:
        return {"type": "imported", **result}


class NoteImport(Command):
    """Say how an import is going, for the dashboard."""

    type: Literal["note_import"] = "note_import"
    state: Literal["running", "done", "failed"]
    message: str = ""

    def apply(self, target: Target) -> Outcome:
        target.service.last_import = ImportStatus(target.ledger.date, self.state, self.message[:300])
        return Outcome()


def _digest(value: Any) -> int:
    return int.from_bytes(hashlib.blake2b(dumps(value).encode(), digest_size=6).digest())


def _anonymous_digest(row: Record) -> int | None:
    """Without a time, nothing tells one anonymous row of an item from another."""
    if row["user"] is not None or row["event_time"] is None:
        return None
    return _digest([row["item"], row["reward"], row["event_time"]])


def _remember(digests: OrderedDict[int, None], digest: int) -> None:
    digests[digest] = None
    if len(digests) > _REMEMBERED:
        digests.popitem(last=False)


def _is_held(shop: CatalogueState, row: Record) -> bool:
    """A row with no time is held if its user has ever chosen the item.

    An anonymous one is held if its time lies within the history that the service began from.
    """
    clock = shop.model.clock
    time = None if row["event_time"] is None else row["event_time"] + shop.ledger.ahead + clock.offset
    if row["user"] is None:
        return time is not None and clock.first_given <= time <= clock.last_given
    if (task := shop.ledger.find(row["user"])) is None:
        return False
    choices, policy = shop.model.current(task.state).choices, shop.ledger.policy
    same = choices[choices["item"] == shop.catalogue.rows[row["item"]]]
    if isinstance(row["reward"], str):
        same = same[(same["kind"] == 0) | (same["kind"] == 1 + policy.number_of(row["reward"]))]
    if time is None:
        return bool(len(same))
    forgotten = len(choices) == MAX_CHOICES and time < choices["time"].item(0)
    return forgotten or bool((abs(same["time"] - time) <= _SAME_EVENT).any())
