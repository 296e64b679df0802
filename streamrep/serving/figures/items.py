"""Each item's impressions and rewards, by the day of their slate, for a week."""

from collections import Counter
from dataclasses import dataclass, field

from streamrep.core.ids import Id
from streamrep.storage.schema import Scope, transient

DAYS, DAY = 7, 86_400
#: In the place of a kind of reward.
SHOWN = ""
#: Items wait in a list, since counting many at once costs less, until there are this many.
_MOST_PENDING = 250


@dataclass(slots=True, eq=False)
class ItemCounts:
    #: By day and kind, each item's count.
    days: dict[tuple[int, str], dict[Id, int]] = field(default_factory=dict)
    _pending: dict[tuple[float, str], list[Id]] = transient(factory=dict)

    def before_saving(self) -> None:
        self._flush()

    def after_loading(self, scope: Scope) -> None:
        self.days = {key: Counter(counts) for key, counts in self.days.items()}

    def add(self, time: float, kind: str, items: list[Id]) -> None:
        pending = self._pending.setdefault((time // DAY, kind), [])
        pending += items
        if len(pending) >= _MOST_PENDING:
            self._flush()

    def _flush(self) -> None:
        for (day, kind), items in self._pending.items():
            self.days.setdefault((int(day), kind), Counter()).update(items)  # type: ignore[arg-type]
        latest, self._pending = max((day for day, _ in self.days), default=0), {}
        self.days = {key: counts for key, counts in self.days.items() if key[0] > latest - DAYS}

    def recent(self, now: float) -> list[tuple[int, str, dict[Id, int]]]:
        """The counts of the week up to now, each with its age in days and its kind."""
        self._flush()
        ages = ((int(now // DAY) - day, kind, counts) for (day, kind), counts in self.days.items())
        return [entry for entry in ages if entry[0] < DAYS]

    def of_item(self, item: Id, now: float) -> Counter[str]:
        found = Counter[str]()
        for _, kind, counts in self.recent(now):
            found[kind] += counts.get(item, 0)
        return found
