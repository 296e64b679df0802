"""What a served model has lately shown, earned and noticed, for a dashboard. None of it is stored."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from streamrep.core.ids import Id
from streamrep.core.records import Event
from streamrep.recommender import Recommendation
from streamrep.recommender.slate_ledger import FOR_ANOTHER_SHARD

#: A window of rewards closes once it has this many, and has lasted this many seconds.
_WINDOW_REWARDS, _WINDOW_SECONDS = 400, 5.0
_SLATES, _EVENTS_OF_A_KIND = 500, 8
#: The standard errors by which an item's share of the rewards must have grown.
_RISE = 2.0


class Activity:
    def __init__(self) -> None:
        #: The totals of each arm of the holdout. Whoever is not held out counts in the first.
        self.requests, self.rewards = [0, 0], [0.0, 0.0]
        self.events: dict[str, deque[tuple[float, Event]]] = {}
        self._slates = deque[Sequence[Recommendation]](maxlen=_SLATES)
        #: Each window's most rewarded items and its size, oldest first.
        self._windows, self._sizes = deque[Any](maxlen=4), deque[int](maxlen=4)
        self._open_window()

    def showed(self, arm: int, slate: Sequence[Recommendation]) -> None:
        self.requests[arm] += 1
        if not arm:
            self._slates.append(slate)

    def earned(self, arm: int, item: Id | None, worth: float) -> None:
        self.rewards[arm] += worth
        if worth > 0 and item is not None:
            if self._sizes[-1] >= _WINDOW_REWARDS and time.monotonic() - self._opened >= _WINDOW_SECONDS:
                self._open_window()
            self._windows[-1].update(item)
            self._sizes[-1] += 1

    def noticed(self, events: Sequence[Event], now: float) -> None:
        """Each kind has its own room, so that a flood of one does not push out a rare switch."""
        for event in (event for event in events if event.kind != FOR_ANOTHER_SHARD):
            self.events.setdefault(event.kind, deque(maxlen=_EVENTS_OF_A_KIND)).append((now, event))

    def forget(self, user: str) -> None:
        for kind, events in self.events.items():
            kept = (entry for entry in events if str(entry[1].task) != user)
            self.events[kind] = deque(kept, maxlen=_EVENTS_OF_A_KIND)

    def impressions(self) -> Counter[Id]:
        """How often each item was in the recommender's latest slates."""
        return Counter(place.item for slate in self._slates for place in slate)

    def rising(self, count: int) -> list[tuple[Id, float, float]]:
        """Items with their share of the rewards before and now, the surest rise first."""
        half, windows, sizes = len(self._windows) // 2, list(self._windows), list(self._sizes)
        n, m = sum(sizes[:half]), sum(sizes[half:])
        if not n or not m:
            return []
        before, after = Counter[Id](), Counter[Id]()
        for place, window in enumerate(windows):
            (before if place < half else after).update(dict(window.most_common()))
        rises = {}
        for item, hits in after.items():
            pooled = (hits + before[item]) / (n + m)
            rises[item] = (hits / m - before[item] / n) / math.sqrt(pooled * (1 / n + 1 / m))
        best = sorted(rises, key=rises.__getitem__, reverse=True)[:count]
        return [(item, before[item] / n, after[item] / m) for item in best if rises[item] > _RISE]

    def _open_window(self) -> None:
        from river.sketch import HeavyHitters

        # The windows do the forgetting. river's own fading would in time prune every count.
        self._windows.append(HeavyHitters(support=0.001, epsilon=0.001, fading_factor=1))
        self._sizes.append(0)
        self._opened = time.monotonic()
