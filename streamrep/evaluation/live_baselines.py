"""The simple lists that a site could run in the recommender's place. Each learns every like at once."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_array

from streamrep.core.types import Indices, Vector
from streamrep.evaluation.live import Event, Request, Stream

_HOUR, _THREE_DAYS = 3_600.0, 259_200.0
#: Each is about eight times the one before. A log's times may be a mere count, so they cover any scale.
_HALF_LIVES = [*(_HOUR * 8.0**n for n in range(-8, 2)), *(_THREE_DAYS * 8.0**n for n in range(20))]
_MOST_HALF_LIVES = 8
_STEPS = 10


def half_lives(times: Vector) -> list[float]:
    """Those worth trying on a history: from the usual time between events to twice the history's length.

    >>> [life / 3600 for life in half_lives(np.linspace(0, 20 * 86_400, 10_000))]
    [0.125, 1.0, 8.0, 72.0, 576.0]
    """
    # Between quantiles, so that a few stray dates do not set the scale.
    span = float(np.ptp(np.quantile(times, [0.1, 0.9]))) / 0.8 or float(np.ptp(times)) or _THREE_DAYS
    lives = [life for life in _HALF_LIVES if life <= 2 * span][-_MOST_HALF_LIVES:] or _HALF_LIVES[:1]
    return [life for life in lives if life >= span / len(times)] or lives[-1:]


def filling_half_life(lives: list[float]) -> float:
    """That of the trend which fills a short personal list: the nearest to three days."""
    return min(lives, key=lambda life: abs(math.log(life / _THREE_DAYS)))


class Trending:
    """The most liked items, where a like's weight halves with each half-life. With none, the bestsellers.

    An item's score is log₂ Σ 2^(t / half-life) over its likes. That never falls, so only the leaders and the
    items liked since the last request have to be sorted.
    """

    def __init__(self, items: int, half_life: float = math.inf) -> None:
        self._half_life, self._scores = half_life, np.full(items, -np.inf)
        self._leaders, self._room = np.zeros(0, np.int64), 0
        self._uncounted: list[Event] = []

    def begin(self, history: Stream) -> None:
        self._count(history.item[history.liked], history.time[history.liked])

    def update(self, event: Event) -> None:
        if event.liked:
            self._uncounted.append(event)

    def rank(self, request: Request) -> Indices:
        liked = np.array([event.item for event in self._uncounted], np.int64)
        self._count(liked, np.array([event.time for event in self._uncounted]))
        self._uncounted.clear()
        if (needed := request.k + len(request.excluded)) > self._room:
            self._room, candidates = 2 * needed, np.flatnonzero(self._scores > -np.inf)
        else:
            candidates = np.union1d(self._leaders, liked)
        self._leaders = candidates[np.argsort(-self._scores[candidates], kind="stable")[: self._room]]
        best = self._leaders[:needed]
        return best[~np.isin(best, request.excluded)][: request.k]

    def _count(self, items: Indices, times: Vector) -> None:
        np.logaddexp2.at(self._scores, items, times / self._half_life)


class _Personal(Trending, ABC):
    """A list of the user's own. The trend breaks its ties, and fills the places that it leaves."""

    @abstractmethod
    def _own(self, likes: Indices) -> tuple[Indices, Vector]:
        """Different items and their scores, for a user who has a like."""

    def rank(self, request: Request) -> Indices:
        trending = super().rank(request)
        if not len(request.likes):
            return trending
        items, scores = self._own(request.likes)
        items = items[np.lexsort((-self._scores[items], -scores))]
        best = items[~np.isin(items, request.excluded)][: request.k]
        return np.concatenate([best, trending[~np.isin(trending, best)]])[: request.k]


class Again(_Personal):
    """The items that the user has liked most often."""

    def _own(self, likes: Indices) -> tuple[Indices, Vector]:
        items, counts = np.unique(likes, return_counts=True)
        return items, counts.astype(float)


class Rules(_Personal):
    """What usually follows the user's last like. An item that came n ≤ 10 likes later counts 1 / n.

    These are the sequential rules of Ludewig and Jannach, "Evaluation of session-based recommendation
    algorithms", 2018.
    """

    def __init__(self, items: int, half_life: float) -> None:
        super().__init__(items, half_life)
        self._earlier = csr_array((items, items))
        self._later = defaultdict[int, defaultdict[int, float]](lambda: defaultdict(float))
        self._recent = defaultdict[int, list[int]](list)

    def begin(self, history: Stream) -> None:
        super().begin(history)
        likes = history.select(history.liked)
        order = np.argsort(likes.user, kind="stable")
        users, items = likes.user[order], likes.item[order]
        for steps in range(1, _STEPS + 1):
            at = np.flatnonzero(users[steps:] == users[:-steps])
            pairs = items[at], items[at + steps]
            self._earlier = self._earlier + csr_array(
                (np.full(len(at), 1 / steps), pairs), self._earlier.shape
            )
        latest = np.searchsorted(users, users, "right") - np.arange(len(users)) <= _STEPS
        for user, item in zip(users[latest].tolist(), items[latest].tolist(), strict=True):
            self._recent[user].append(item)

    def update(self, event: Event) -> None:
        super().update(event)
        if event.liked:
            recent = self._recent[event.user]
            for steps, earlier in enumerate(reversed(recent), 1):
                self._later[earlier][event.item] += 1 / steps
            recent[:] = *recent[1 - _STEPS :], event.item

    def _own(self, likes: Indices) -> tuple[Indices, Vector]:
        earlier, later = self._earlier, self._later[last := int(likes[-1])]
        row = slice(earlier.indptr[last], earlier.indptr[last + 1])
        followers = np.concatenate([earlier.indices[row], np.fromiter(later, np.int64)])
        weights = np.concatenate([earlier.data[row], np.fromiter(later.values(), float)])
        items, places = np.unique(followers, return_inverse=True)
        return items, np.bincount(places, weights).astype(float)


class RandomItems:
    """A random list of the items that have appeared."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._items = rng, list[int]()

    def begin(self, history: Stream) -> None:
        self._items = np.unique(history.item).tolist()

    def update(self, event: Event) -> None:
        if event.first:
            self._items.append(event.item)

    def rank(self, request: Request) -> Indices:
        count = len(self._items)
        places = self._rng.choice(count, min(request.k + len(request.excluded), count), replace=False)
        drawn = np.array([self._items[place] for place in places.tolist()], np.int64)
        return drawn[~np.isin(drawn, request.excluded)][: request.k]
