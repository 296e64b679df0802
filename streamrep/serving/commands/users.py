"""Calls about several users: a sign-in, with its steps between shards, and the audience of an item."""

import heapq
from functools import partial
from itertools import chain
from typing import Any, Literal

from streamrep.core.ids import Id, as_id
from streamrep.core.results import Prospect
from streamrep.recommender import requests, user_merging
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Command, Deferred, Outcome, Query, Target
from streamrep.serving.commands.fields import Named, Whole
from streamrep.storage.decision_log import Record


class MergeUsers(Command):
    """At a sign-in, move a user's likes, attributes, seen items and waiting slates to another id."""

    type: Literal["merge_users"] = "merge_users"
    user: Id
    into: Id

    def check(self, target: Target) -> Record:
        return {"user": str(as_id(self.user, "user")), "into": str(as_id(self.into, "into"))}

    def apply(self, target: Target) -> Outcome:
        target.recommender.merge_users(self.user, self.into)
        return Outcome()


class Belongings(Query):
    """What a user has, for another shard."""

    public = False

    type: Literal["belongings"] = "belongings"
    user: str

    def ask(self, target: Target) -> Record:
        return user_merging.belongings(target.need_shop("merge_users"), self.user)


class ReceiveUser(Command):
    """Add another shard's user to one of this shard's."""

    public = False

    type: Literal["receive_user"] = "receive_user"
    user: str
    into: str
    belongings: Named

    def apply(self, target: Target) -> Outcome:
        user_merging.receive(target.need_shop("merge_users"), self.into, self.belongings)
        return Outcome()


class GiveUpUser(Command):
    """Another shard has received the user."""

    public = False

    type: Literal["give_up_user"] = "give_up_user"
    user: str
    into: str

    def apply(self, target: Target) -> Outcome:
        user_merging.give_up(target.need_shop("merge_users"), self.user, self.into)
        return Outcome()


class EarlierIds(Query):
    """The ids that were merged into a user's."""

    public = False

    type: Literal["earlier_ids"] = "earlier_ids"
    user: str

    def ask(self, target: Target) -> list[str]:
        return target.need_shop("merge_users").earlier_ids(self.user)


class Audience(Query):
    """Up to `k` users who are most likely to want the item, best first. Other requests go on meanwhile."""

    reply_form = replies.Prospects
    everywhere = slow = True

    type: Literal["audience"] = "audience"
    item: Id
    k: Whole = 100

    def check(self, target: Target) -> Record:
        target.need_shop("audience").catalogue.row_of(item := str(as_id(self.item, "item")))
        return {"item": item, "k": requests.as_count(self.k, "k")}

    def ask(self, target: Target) -> Deferred:
        return Deferred(partial(target.recommender.audience, self.item, self.k))

    def combine(self, results: list[Any]) -> list[Prospect]:
        return heapq.nlargest(self.k, chain(*results), key=lambda prospect: prospect.score)

    def reply(self, result: Any) -> Record:
        return {"type": "users", "users": [prospect._asdict() for prospect in result]}
