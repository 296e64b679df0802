"""Azure Personalizer's loop, made of the recommender's own requests. See docs/guides/personalizer.md.

A ranking is a preview. It becomes a decision when its event is active, so a deferred one is not learned.
"""

import hashlib
import json
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from typing import Any, Literal, TypeAlias

from streamrep.core.errors import InputError
from streamrep.recommender import requests
from streamrep.recommender.state import NEEDS_CATALOGUE
from streamrep.serving import personalizer_features
from streamrep.serving.commands.agent import Reward
from streamrep.serving.commands.base import Command, Outcome, Request, Script, Target
from streamrep.serving.commands.fields import Named
from streamrep.serving.commands.items import AddItems
from streamrep.serving.commands.recommender import Show
from streamrep.serving.commands.sizes import EMBEDDED, check_size, size_of, spans
from streamrep.serving.personalizer_events import RankEvent
from streamrep.storage.decision_log import Record

Run: TypeAlias = Callable[[Request], Any]

_DAY = 86_400
#: An action that `rank` added retires once no request has had it for about this long.
_LIFE = 7 * _DAY
#: The model crosses a context with the features that an action had. So this one learns of those themselves.
_EVERY_REQUEST = {"_rank": "any"}


class KeepEvent(Command):
    """Store an event's record, and drop those whose wait is over."""

    public = False

    type: Literal["keep_event"] = "keep_event"
    event: str
    record: list[Any]

    def apply(self, target: Target) -> Outcome:
        ranked, settings = target.service.ranked, target.ledger.settings
        ranked.pop(self.event, None)
        ranked[self.event] = RankEvent(*self.record)
        while ranked and (
            len(ranked) > settings.max_pending or _is_over(next(iter(ranked.values())), target)
        ):
            ranked.popitem(last=False)
        return Outcome()


class _OfEvent(Script):
    public = False

    event: str

    def find(self, target: Target) -> RankEvent | None:
        ranked = target.service.ranked.get(self._digest())
        return None if ranked is None or _is_over(ranked, target) else ranked

    def keep(self, run: Run, ranked: RankEvent) -> None:
        run(KeepEvent.of(self._digest(), list(astuple(ranked))))

    def reply(self, result: Any) -> Record:
        return result or {}

    def _digest(self) -> str:
        """The id itself is not kept, since it may name a person."""
        return hashlib.blake2b(self.event.encode(errors="surrogatepass"), digest_size=12).hexdigest()


class OfferActions(Script):
    """Add actions, or describe them anew. With `checking`, only refuse what is wrong with them."""

    public = False

    type: Literal["offer_actions"] = "offer_actions"
    actions: dict[str, Named]
    checking: bool = False

    def check(self, target: Target) -> Record:
        if (shop := target.shop) is None:
            raise InputError(NEEDS_CATALOGUE.format("Personalizer's loop needs"))
        return {"actions": personalizer_features.of_actions(self.actions, shop)}

    def perform(self, run: Run, target: Target) -> tuple[()]:
        """Only what has changed is logged. An item that came with no expiry keeps having none."""
        if (shop := target.shop) is None or self.checking:
            return ()
        shop.expire()
        now, catalogue = shop.ledger.date, shop.catalogue
        changes: dict[float | None, dict[str, Named]] = {}
        for id, given in self.actions.items():
            expires = catalogue.expires.get(catalogue.rows[id], 0.0) if (offered := shop.offers(id)) else now
            wanted = {name: value for name, value in given.items() if value is not None}
            if (is_due := 0 < expires < now + _LIFE - _DAY) or wanted:
                held = shop.attributes_of(id) if offered else {}
                if is_due or wanted != held:
                    changes.setdefault(now + _LIFE if expires else None, {})[id] = wanted or held
        for items in changes.values():
            catalogue.check(list(items), list(items.values()))
        for until, items in changes.items():
            run(AddItems.of(items, expires=until))
        return ()


class Rank(_OfEvent):
    """Rank the actions, which are added or described anew as they come. A retry gets the same ranking."""

    type: Literal["rank"] = "rank"
    actions: dict[str, Named]
    context: Named
    excluded: list[str]
    deferred: bool
    #: For a last part, whose actions have been offered and come bare: a checksum of the whole request.
    whole: int | None = None

    def in_parts(self, embeds: bool) -> Sequence[Request]:
        check_size("contextFeatures", size_of(self.context))
        check_size("excludedActions", size_of(self.excluded))
        sizes, actions = (
            [4 + size_of(row) + EMBEDDED * embeds for row in self.actions.values()],
            [*self.actions.items()],
        )
        check_size("one of the actions", max(sizes))
        if len(cuts := list(spans(sizes))) < 3:
            return [self]
        self._context()
        bare = self.model_copy(update={"actions": {id: {} for id in self.actions}, "whole": self._checksum()})
        return [
            *(OfferActions.of(dict(actions[cut]), checking) for checking in (True, False) for cut in cuts),
            bare,
        ]

    def check(self, target: Target) -> Record:
        whole = self._checksum() if self.whole is None else self.whole
        actions = OfferActions.of(self.actions).check(target)
        return actions | {"context": self._context(), "whole": whole}

    def perform(self, run: Run, target: Target) -> Record:
        ids = list(self.actions)
        if (ranked := self.find(target)) is None or ranked.checksum not in (self.whole, self._checksum()):
            OfferActions.of(self.actions).perform(run, target)
            ranked = self._rank(target)
            self.keep(run, ranked if self.deferred else _activate(run, ranked, target))
        chances = dict.fromkeys(ranked.order, target.ledger.settings.min_exploration / len(ranked.order))
        chances[ranked.best] += 1 - target.ledger.settings.min_exploration
        ranking = [
            {"id": ids[place], "probability": chances.get(place, 0.0)}
            for place in dict.fromkeys([*ranked.order, *range(len(ids))])
        ]
        return {"ranking": ranking, "eventId": self.event, "rewardActionId": ranking[0]["id"]}

    def _context(self) -> Named | None:
        if not self.actions.keys() - set(self.excluded):
            raise InputError("excludedActions leaves no action to rank")
        return requests.as_context(personalizer_features.of_context(self.context), "contextFeatures")

    def _checksum(self) -> int:
        return zlib.crc32(json.dumps({name: getattr(self, name) for name in self.parameters[:5]}).encode())

    def _rank(self, target: Target) -> RankEvent:
        places, ledger = {id: place for place, id in enumerate(self.actions)}, target.ledger
        eligible = sorted(places.keys() - set(self.excluded))
        context = (self.context or {}) | _EVERY_REQUEST
        # A slate of one may be a new item's trial, so the first is asked for apart.
        scored = [
            entry.item
            for k in (1, len(eligible))
            for entry in target.recommender.preview(None, k, eligible=eligible, context=context)
        ]
        # The draw leaves the model's generator alone, since a recovery does not make it again.
        seed = f"{ledger.settings.seed} {ledger.next_id} {self.event}".encode(errors="surrogatepass")
        uniform = int.from_bytes(hashlib.blake2b(seed, digest_size=6).digest()) / 2**48
        floor, count = ledger.settings.min_exploration, len(eligible)
        chosen = scored[1 + min(int(uniform / floor * count), count - 1)] if uniform < floor else scored[0]
        show: Record = {"eligible": eligible, "context": context, "item": chosen}
        show["propensity"] = floor / count + (1 - floor) * (chosen == scored[0])
        if self.deferred and target.shop is not None:
            show["features"] = target.shop.attributes_of(str(chosen))
        order = [places[str(item)] for item in dict.fromkeys([chosen, *scored])]
        return RankEvent(
            ledger.now, self.whole or 0, order, places[str(scored[0])], deferred=json.dumps(show)
        )


class Activate(_OfEvent):
    """A deferred event's action was shown after all."""

    type: Literal["activate"] = "activate"

    def perform(self, run: Run, target: Target) -> None:
        if (ranked := self.find(target)) is not None and ranked.deferred is not None:
            self.keep(run, _activate(run, ranked, target))


class RewardEvent(_OfEvent):
    """An event's first reward counts. One for an event that is unknown or over is dropped."""

    type: Literal["reward_event"] = "reward_event"
    value: float

    def perform(self, run: Run, target: Target) -> None:
        if (ranked := self.find(target)) is None:
            return
        if ranked.decision is not None:
            run(Reward.of(ranked.decision, self.value))
        elif ranked.reward is None:
            self.keep(run, replace(ranked, reward=self.value))


def _activate(run: Run, ranked: RankEvent, target: Target) -> RankEvent:
    show, decision = json.loads(ranked.deferred or ""), None
    if target.shop is not None and target.shop.offers(str(show["item"])):
        if features := show.pop("features", None):  # another request may have changed them since the rank
            run(OfferActions.of({str(show["item"]): features}))
        decision = run(Show.of(None, **show))[0].id
        if ranked.reward is not None:
            run(Reward.of(decision, ranked.reward))
    return RankEvent(target.ledger.now, ranked.checksum, ranked.order, ranked.best, decision)


def _is_over(ranked: RankEvent, target: Target) -> bool:
    ledger = target.ledger
    return ledger.now - ranked.time > (ledger.settings.reward_timeout or math.inf)
