"""What a service asks for itself: its holdout, and what its dashboard and metrics show."""

import copy
from dataclasses import asdict
from typing import Any, Literal

from streamrep.core.errors import InputError
from streamrep.core.ids import as_id
from streamrep.core.records import Event
from streamrep.ledger.user_cache import UserCache
from streamrep.recommender import Recommender
from streamrep.recommender.state import NEEDS_CATALOGUE
from streamrep.serving import dashboard_views
from streamrep.serving.commands.agent import total
from streamrep.serving.commands.base import Command, Outcome, Query, Target
from streamrep.serving.holdout import BESTSELLERS, Holdout
from streamrep.serving.recent_activity import Activity
from streamrep.storage.decision_log import Record


class SetHoldout(Command):
    """Give a share of the users the bestsellers. Another share begins a new experiment, and 0 ends it."""

    public = False

    type: Literal["set_holdout"] = "set_holdout"
    share: float

    def apply(self, target: Target) -> Outcome:
        service = target.service
        if not 0 <= self.share < 1:
            raise InputError(f"holdout must be a share of the users, such as 0.1, not {self.share:g}")
        if self.share and target.shop is None:
            raise InputError(NEEDS_CATALOGUE.format("a holdout needs"))
        if self.share == (0 if service.holdout is None else service.holdout.share):
            return Outcome(lines=[])
        service.holdout = Holdout(self.share, target.ledger.next_id) if self.share else None
        return Outcome()


class _View(Query):
    public = False

    def reply(self, result: Any) -> Record:
        return dict(result)


class _Totals(_View):
    """A view that has the counters and the holdout of all shards together."""

    everywhere = True

    def ask(self, target: Target) -> Record:
        users = target.ledger.user_cache
        damaged = len(users.set_aside) if isinstance(users, UserCache) else 0
        return {
            "stats": target.base.stats,
            "holdout": copy.deepcopy(target.service.holdout),
            "damaged": damaged,
        }

    def combine(self, results: list[Any]) -> Record:
        first, *others = results
        for other in others:
            for name in first.keys() & {"requests", "rewards"}:
                first[name] = [a + b for a, b in zip(first[name], other[name], strict=True)]
            first["damaged"] += other["damaged"]
            if "events" in first:
                first["events"] += other["events"]
            if first["holdout"] and other["holdout"]:
                first["holdout"].requests = first["holdout"].requests + other["holdout"].requests
                first["holdout"].rewards = first["holdout"].rewards + other["holdout"].rewards
        return dict(first, stats=total([result["stats"] for result in results]))

    def reply(self, result: Any) -> Record:
        return dict(result, stats=asdict(result["stats"]), holdout=_lift(result["holdout"]))


class Pulse(_Totals):
    """The counters, the totals of each arm since the first pulse, and the holdout's lift."""

    type: Literal["pulse"] = "pulse"

    def ask(self, target: Target) -> Record:
        activity = _activity(target)
        return super().ask(target) | {"requests": list(activity.requests), "rewards": list(activity.rewards)}


class Overview(_Totals):
    """The dashboard's first page."""

    type: Literal["overview"] = "overview"

    def ask(self, target: Target) -> Record:
        activity = _activity(target)
        items: Record = {"items": None, "rising": [], "explored": [], "directions": []}
        if isinstance(target.model, Recommender):
            items = dashboard_views.of_catalogue(target.model, activity)
        events = [_event(*entry) for entries in activity.events.values() for entry in entries]
        return super().ask(target) | items | {"events": events}

    def reply(self, result: Any) -> Record:
        events = sorted(result["events"], key=lambda event: -event["time"])
        return super().reply(result) | {"users": result["stats"].tasks, "events": events}


class UserPage(_View):
    type: Literal["user_page"] = "user_page"
    user: str

    def ask(self, target: Target) -> Record:
        held_out = target.service.place(as_id(self.user, "user"))[0] == BESTSELLERS
        return dashboard_views.of_user(target.recommender, self.user) | {"held_out": held_out}


class ItemPage(_View):
    type: Literal["item_page"] = "item_page"
    item: str

    def ask(self, target: Target) -> Record:
        return dashboard_views.of_item(target.recommender, self.item, _activity(target))


def _event(time: float, event: Event) -> Record:
    """A change in everyone's tastes is not about the user whose reward happened to prove it."""
    user = None if event.kind.startswith("representation_") else event.task
    return {"time": time, "kind": event.kind, "reason": event.reason, "user": user}


def _activity(target: Target) -> Activity:
    if target.service.activity is None:
        target.service.activity = Activity()
    return target.service.activity


def _lift(holdout: Holdout | None) -> Record | None:
    if holdout is None:
        return None
    parts = holdout.lift()._asdict().items()
    return {"share": holdout.share} | {name: part and part._asdict() for name, part in parts}
