"""What a person may ask about their own data. See docs/reference/state.md."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal

from streamrep.core.ids import Id, as_id
from streamrep.core.types import TaskId
from streamrep.ledger.user_cache import UserCache
from streamrep.native.threads import with_pauses
from streamrep.native.untracked import untracked_data
from streamrep.recommender import Recommender
from streamrep.recommender.recommender import state_of
from streamrep.serving import recording
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Command, Deferred, Outcome, Query, Target
from streamrep.storage.decision_log import Record
from streamrep.storage.log_erasure import lines_about, spellings

#: The lists of an export that have no limit on their length.
_LONG = "pending", "log"


class EraseUser(Command):
    """Drop all that is held on a user. It leaves the folder with the next checkpoint or a clean stop."""

    everywhere = True  # each shard has a copy of the likes

    type: Literal["erase_user"] = "erase_user"
    user: Id

    def check(self, target: Target) -> Record:
        exact = _user(self.user, target)
        if isinstance(users := target.ledger.user_cache, UserCache) and users.stocked:
            users.table.named(exact["user"])  # an erasure must not be promised where the table cannot be read
        return exact

    def apply(self, target: Target) -> Outcome:
        if target.shop is not None:
            recording.erased(target.service, target.shop, str(self.user))
        if isinstance(target.model, Recommender):
            target.model.erase_user(self.user)
        else:
            target.ledger.erase(self.user)
        return Outcome()


class ExportUser(Query):
    """All that the model holds on a user, and with `log`, their lines of the retained log."""

    reply_form = replies.Exported
    slow = True

    type: Literal["export_user"] = "export_user"
    user: Id
    log: bool = False

    def check(self, target: Target) -> Record:
        return _user(self.user, target)

    def ask(self, target: Target) -> Deferred:
        if isinstance(target.model, Recommender):
            held, names = state_of(target.model).export(str(self.user)), spellings(self.user)
        else:
            held, names = target.ledger.export(self.user), [self.user]
        if self.log:
            target.sync()
        return Deferred(partial(_completed, held, target.path, names if self.log else []))

    def reply(self, result: Record) -> Record:
        data = {
            name: _listed(map(replies.exact, replies.drained(part))) if name in _LONG else replies.exact(part)
            for name, part in result.items()
        }
        return {"type": "export", "data": data}


def _completed(held: Record, folder: Path, names: list[TaskId]) -> Record:
    long = {"pending": held["pending"]} | ({"log": lines_about(folder, names)} if names else {})
    return held | {name: _listed(entries) for name, entries in long.items()}


def _listed(entries: Iterable[Record]) -> list[Record]:
    """A list that is made without holding up other threads, and that the cycle collector never walks."""
    listed = untracked_data(list[Record]())
    listed += map(untracked_data, with_pauses(entries))
    return listed


def _user(user: Id, target: Target) -> Record:
    name = as_id(user, "user")
    return {"user": str(name) if isinstance(target.model, Recommender) else name}
