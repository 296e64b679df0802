"""What a person may ask about their own data. See docs/reference/state.md."""

from functools import partial
from pathlib import Path
from typing import Literal

from streamrep.core.ids import Id, as_id
from streamrep.core.types import TaskId
from streamrep.ledger.user_cache import UserCache
from streamrep.recommender import Recommender
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Command, Deferred, Outcome, Query, Target
from streamrep.storage.decision_log import Record
from streamrep.storage.log_erasure import lines_about, spellings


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
        if isinstance(target.model, Recommender):
            target.model.erase_user(self.user)
        else:
            target.ledger.erase(self.user)
        if target.service.activity is not None:
            target.service.activity.forget(str(self.user))
        return Outcome()


class ExportUser(Query):
    """All that the model holds on a user, and with `log`, their lines of the retained log."""

    reply_form = replies.Exported

    type: Literal["export_user"] = "export_user"
    user: Id
    log: bool = False

    def check(self, target: Target) -> Record:
        return _user(self.user, target)

    def ask(self, target: Target) -> Record | Deferred:
        model = target.model
        shop = isinstance(model, Recommender)
        held = (
            model.export_user(self.user)
            if isinstance(model, Recommender)
            else target.ledger.export(self.user)
        )
        if not self.log:
            return held
        target.sync()
        return Deferred(partial(_with_log, held, target.path, spellings(self.user) if shop else [self.user]))

    def reply(self, result: Record) -> Record:
        return {"type": "export", "data": replies.exact(result)}


def _with_log(held: Record, folder: Path, names: list[TaskId]) -> Record:
    return held | {"log": lines_about(folder, names)}


def _user(user: Id, target: Target) -> Record:
    name = as_id(user, "user")
    return {"user": str(name) if isinstance(target.model, Recommender) else name}
