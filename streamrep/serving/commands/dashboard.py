"""The dashboard's queries. None is public, so that looking takes no event from a client's reply."""

import copy
from collections import Counter
from typing import Any, Literal

from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.ledger.base_agent import lock_of
from streamrep.ledger.user_cache import UserCache
from streamrep.native.threads import in_turns
from streamrep.recommender import Recommender, requests
from streamrep.recommender.recommender import state_of
from streamrep.serving.commands.base import Deferred, Query, Target
from streamrep.serving.commands.experiments import Experiments
from streamrep.serving.commands.fields import Many
from streamrep.serving.commands.listing import ListItems, ListUsers
from streamrep.serving.commands.recommender import Preview
from streamrep.serving.dashboard import items, model, reasons, users
from streamrep.serving.dashboard.overview import Reading
from streamrep.serving.dashboard.words import named
from streamrep.serving.figures.events import EventCounts
from streamrep.serving.figures.series import SPANS
from streamrep.serving.figures.store import POSITIVE
from streamrep.storage.decision_log import Record

#: The longest list that can be tried, and how many of its first places get a reason.
MAX_TRIED, _EXPLAINED = 100, 12


class _View(Query):
    public = False

    def reply(self, result: Any) -> Record:
        return dict(result)


class ReadFigures(_View):
    """One span of the store, with what the pages say beside it."""

    everywhere = True

    type: Literal["read_figures"] = "read_figures"
    span: str

    def check(self, target: Target) -> Record:
        if self.span not in SPANS:
            raise InputError(f"span must be one of {', '.join(SPANS)}")
        return {}

    def ask(self, target: Target) -> Record:
        ledger, figures, shop = target.ledger, target.service.figures, target.shop
        windows = (
            table.window(SPANS[self.span], ledger.now, ledger.ahead)
            for table in (figures.slates, figures.requests)
        )
        events = EventCounts({kind: list(held) for kind, held in figures.events.kinds.items()})
        placements = {} if shop is None else shop.placements.figures(shop.ledger)
        return {
            "reading": Reading(next(windows), next(windows), events, ledger.date),
            "is_new": not (figures.slates.series or target.base.stats.decisions),
            "last_import": copy.copy(target.service.last_import),
            "items": state_of(target.model).count if isinstance(target.model, Recommender) else None,
            "has_catalogue": shop is not None,
            "declared": [] if shop is None else list(shop.kinds),
            "placements": {
                name: {"settings": copy.deepcopy(own.settings), "examination": own.examination}
                for name, own in placements.items()
            },
        }

    def combine(self, results: list[Any]) -> Record:
        first, *others = results
        for other in others:
            first["reading"].include(other["reading"])
            first["placements"] = other["placements"] | first["placements"]
        return dict(first, is_new=all(each["is_new"] for each in results))


class CountUsers(_View):
    """Those on the disk included."""

    everywhere = slow = True

    type: Literal["count_users"] = "count_users"

    def ask(self, target: Target) -> Deferred:
        cache = target.ledger.user_cache
        assert isinstance(cache, UserCache)
        return Deferred(lambda: {"users": sum(in_turns(cache.counted(), lock_of(target.base)))})

    def combine(self, results: list[Any]) -> Record:
        return {"users": sum(each["users"] for each in results)}


class ModelPage(_View):
    slow = True

    type: Literal["model_page"] = "model_page"

    def ask(self, target: Target) -> Deferred:
        shop, lock = target.need_shop("this page"), lock_of(target.base)
        found = {"directions": model.directions(shop), "on_trial": model.on_trial(shop)}
        found |= {"without": list(shop.ledger.policy.without)}  # type: ignore[arg-type]
        return Deferred(
            lambda: found | {"signals": model.signals(list(in_turns(model.influences(shop), lock)))}
        )


class UserPage(_View):
    type: Literal["user_page"] = "user_page"
    user: str

    def ask(self, target: Target) -> Record:
        name, experiment = str(as_id(self.user, "user")), target.service.running
        arm = experiment and {"experiment": experiment.name, "name": experiment.arm_of(name).name}
        return users.describe(target.need_shop("this page"), name) | {"arm": arm}


class ItemPage(_View):
    everywhere = True

    type: Literal["item_page"] = "item_page"
    item: str

    def ask(self, target: Target) -> Record:
        shop, ledger = target.need_shop("this page"), target.ledger
        page = items.describe(shop, self.item)
        item = shop.catalogue.ids[shop.catalogue.row_of(self.item)]
        assert item is not None
        return page | {
            "since": items.first_day(ledger.now, ledger.ahead),
            "counts": target.service.figures.items.of_item(item, ledger.now),
            "declared": list(shop.kinds) or [POSITIVE],
        }

    def combine(self, results: list[Any]) -> Record:
        return dict(results[0], counts=sum((each["counts"] for each in results), Counter[str]()))

    def reply(self, result: Any) -> Record:
        page = dict(result)
        return page | items.rates(page.pop("counts"), page.pop("declared"))


class LeadingItems(_View):
    everywhere = slow = True

    type: Literal["leading_items"] = "leading_items"

    def ask(self, target: Target) -> Deferred:
        shop, ledger = target.need_shop("this page"), target.ledger
        days, since = (
            target.service.figures.items.recent(ledger.now),
            items.first_day(ledger.now, ledger.ahead),
        )
        wanted = {POSITIVE, *(kind for kind, worth in shop.kinds.items() if worth > 0)}

        def work() -> Record:
            leaders, copies = items.Leaders(), ((age, kind, dict(counts)) for age, kind, counts in days)
            for age, kind, counts in in_turns(copies, lock_of(target.base)):
                leaders.add(age, kind, counts, kind in wanted)
            return {"leaders": leaders, "since": since}

        return Deferred(work)

    def combine(self, results: list[Any]) -> Record:
        for other in results[1:]:
            results[0]["leaders"].include(other["leaders"])
        return dict(results[0])

    def reply(self, result: Any) -> Record:
        return {"since": result["since"], "lists": result["leaders"].lists()}


class NameItems(_View):
    type: Literal["name_items"] = "name_items"
    items: Many[Id]

    def ask(self, target: Target) -> Record:
        return {str(item): named(target.need_shop("this page"), item) for item in self.items}


class TrySlate(Preview):
    """A preview, with each item's title and the reasons for it."""

    public = False

    def ask(self, target: Target) -> Any:
        shop, request = target.need_shop("this page"), requests.as_request(*self.resolved(target)[:2])
        if request.k > MAX_TRIED:
            raise InputError(f"k: this page tries at most {MAX_TRIED} places")
        listed = super().ask(target)
        places = [
            named(shop, item) | {"why": reasons.why(shop, request, str(item)) if place < _EXPLAINED else None}
            for place, (item, _) in enumerate(listed)
        ]
        return {"places": places, "strategy": request.strategy} | listed.marks()

    def reply(self, result: Any) -> Record:
        return dict(result)


class FindItems(ListItems):
    public = False


class FindUsers(ListUsers):
    public = False


class ReadExperiments(Experiments):
    public = False
