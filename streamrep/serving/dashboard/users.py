"""One user's page: their attributes, what they chose, and the slates that they had."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamrep.ledger.user_cache import UserCache
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model.user import User
from streamrep.recommender.slate_records import REWARDED, VOID, Slate
from streamrep.serving.dashboard.words import named, written
from streamrep.serving.figures.store import POSITIVE
from streamrep.storage.decision_log import Record

_CHOICES, _SLATES, _PLACES, _SAMPLE = 30, 10, 20, 30


def describe(shop: CatalogueState, name: str) -> Record:
    if (task := shop.ledger.find(name)) is None:
        return {"user": name, "known": False, "attributes": [], "chosen": 0, "choices": [], "slates": []}
    user = shop.model.current(task.state)
    slates = [
        each for queue in shop.ledger.queues for each in islice(queue.slates.of_user(user.key), _SLATES)
    ]
    latest = sorted(slates, key=lambda slate: -slate.first)[:_SLATES]
    return {
        "user": name,
        "known": True,
        "last_seen": task.seen - shop.ledger.ahead,
        "attributes": written(
            user.attributes or {}, lambda name: ((each.attributes or {}).get(name) for each in recent(shop))
        ),
        "chosen": len(user.choices),
        "choices": [_choice(shop, choice) for choice in user.choices[::-1][:_CHOICES]],
        "slates": [_slate(shop, slate) for slate in latest],
    }


def recent(shop: CatalogueState) -> Iterator[User]:
    """A sample of the latest users. Reading them gives the next checkpoint nothing to write."""
    users = shop.ledger.user_cache
    assert isinstance(users, UserCache)
    return (users.whole(task).state for task in list(islice(reversed(users.values()), _SAMPLE)))


def _kinds(shop: CatalogueState) -> list[str]:
    return shop.ledger.policy.kinds or list(shop.kinds)


def _choice(shop: CatalogueState, choice: Any) -> Record:
    time = float(choice["time"]) - shop.model.clock.offset - shop.ledger.ahead
    return named(shop, shop.catalogue.ids[choice["item"]]) | {
        "time": time if math.isfinite(time) else None,
        "kind": _kinds(shop)[choice["kind"] - 1] if choice["kind"] else None,
        "from_slate": bool(choice["decision"]),
    }


def _slate(shop: CatalogueState, slate: Slate) -> Record:
    places = []
    for number, (row, flags) in enumerate(slate.places[["row", "flags"]][:_PLACES].tolist(), slate.first):
        bits = slate.page.kinds.get(number, 0)
        kinds = [kind for bit, kind in enumerate(_kinds(shop)) if bits >> bit & 1]
        if not flags & VOID:
            rewards = kinds + [POSITIVE] * bool(flags & REWARDED)
            places.append(named(shop, shop.catalogue.ids[row]) | {"rewards": rewards})
    return {
        "time": slate.time - shop.ledger.ahead,
        "placement": shop.model.response.placements[slate.page.placement].name or None,
        "arm": slate.arm,
        "places": places,
        "size": len(slate.places),
    }
