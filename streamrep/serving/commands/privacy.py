"""What a person may ask about their own data. See docs/reference/state.md."""

from typing import Literal

from streamrep.core.ids import Id, as_id
from streamrep.recommender import Recommender
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Command, Outcome, Query, Target
from streamrep.storage.decision_log import Record
from streamrep.storage.log_erasure import lines_about, spellings


class EraseUser(Command):
    """Drop all that is held on a user. It leaves the folder with the next checkpoint or a clean stop."""

    everywhere = True  # each shard has a copy of the likes

    type: Literal["erase_user"] = "erase_user"
    user: Id

    def check(self, target: Target) -> Record:
        return _user(self.user, target)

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

    def ask(self, target: Target) -> Record:
        model = target.model
        shop = isinstance(model, Recommender)
        held = (
            model.export_user(self.user)
            if isinstance(model, Recommender)
            else target.ledger.export(self.user)
        )
        if self.log:
            target.sync()
            held["log"] = lines_about(target.path, spellings(self.user) if shop else [self.user])
        return held

    def reply(self, result: Record) -> Record:
        return {"type": "export", "data": result}


def _user(user: Id, target: Target) -> Record:
    name = as_id(user, "user")
    return {"user": str(name) if isinstance(target.model, Recommender) else name}
