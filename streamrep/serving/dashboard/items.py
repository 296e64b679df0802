"""One item's page, and the items that lead the week."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.recommender.default_state import CatalogueState
from streamrep.serving.dashboard.words import named, written
from streamrep.serving.figures.items import DAY, DAYS, SHOWN
from streamrep.storage.decision_log import Record

_LISTED, _SIMILAR, _SAMPLE = 8, 10, 500
#: The standard errors by which an item's share of the rewards must have grown.
_RISE = 3.0


def describe(shop: CatalogueState, item: str) -> Record:
    if not shop.knows(item):
        raise InputError(f"there is no item {item!r:.200}")
    sample = range(min(len(shop.catalogue.ids), _SAMPLE))
    attributes = written(
        shop.attributes_of(item), lambda name: shop.catalogue.attributes.select(sample, name.__eq__)[name]
    )
    similar = [named(shop, entry.item) for entry in shop.similar(item, _SIMILAR)]
    return named(shop, item) | {"attributes": attributes, "similar": similar}


def first_day(now: float, ahead: float) -> float:
    """The date from which items are counted."""
    return (now // DAY - DAYS + 1) * DAY - ahead


def rates(counts: Mapping[str, int], declared: Iterable[str]) -> Record:
    """Each kind's count, and its rate for each impression with Wilson's 95% interval."""
    shown, kinds = counts.get(SHOWN, 0), []
    for kind in dict.fromkeys([*declared, *(kind for kind in counts if kind != SHOWN and counts[kind])]):
        count = counts.get(kind, 0)
        kinds.append({"kind": kind, "count": count, "rate": _wilson(count, shown) if shown else None})
    return {"shown": shown, "kinds": kinds}


def _wilson(count: int, trials: int, z: float = 1.96) -> Record:
    """
    >>> [round(end, 3) for end in _wilson(0, 30).values()]
    [0.0, 0.0, 0.114]
    """
    rate, extra = min(count / trials, 1.0), z * z / trials
    middle = (rate + extra / 2) / (1 + extra)
    reach = math.sqrt(extra * (rate * (1 - rate) + extra / 4)) / (1 + extra)
    return {"value": rate, "low": max(middle - reach, 0.0), "high": min(middle + reach, 1.0)}


@dataclass(slots=True)
class Leaders:
    """The week's counts of all items, and their rewards of today alone."""

    shown: Counter[Id] = field(default_factory=Counter)
    kinds: defaultdict[str, Counter[Id]] = field(default_factory=lambda: defaultdict(Counter))
    today: Counter[Id] = field(default_factory=Counter)

    def add(self, age: int, kind: str, counts: Mapping[Id, int], is_wanted: bool) -> None:
        """`is_wanted` says that the kind is worth more than nothing."""
        if kind == SHOWN:
            self.shown.update(counts)
        elif is_wanted:
            self.kinds[kind].update(counts)
            self.today.update({} if age else counts)

    def include(self, other: "Leaders") -> None:
        self.shown.update(other.shown)
        self.today.update(other.today)
        for kind, counts in other.kinds.items():
            self.kinds[kind].update(counts)

    def lists(self) -> dict[str, list[Record]]:
        rewarded = sum(self.kinds.values(), Counter[Id]())
        chosen = {
            "rewarded": [item for item, _ in rewarded.most_common(_LISTED)],
            "shown": [item for item, _ in self.shown.most_common(_LISTED)],
            "rising": self._rising(rewarded),
        }
        return {name: list(map(self._entry, items)) for name, items in chosen.items()}

    def _entry(self, item: Id) -> Record:
        counts = {kind: own[item] for kind, own in self.kinds.items()} | {SHOWN: self.shown[item]}
        return {"item": str(item)} | rates(counts, ())

    def _rising(self, rewarded: Counter[Id]) -> list[Id]:
        """Those whose share of today's rewards is most surely above that of the days before."""
        now, before = self.today.total(), rewarded.total() - self.today.total()
        rises = {}
        for item, hits in self.today.items() if before else ():
            error = math.sqrt(rewarded[item] / (now + before) * (1 / now + 1 / before))
            rises[item] = (hits / now - (rewarded[item] - hits) / before) / error
        return [
            item for item in sorted(rises, key=lambda item: -rises[item])[:_LISTED] if rises[item] > _RISE
        ]
