"""Judge each user's top k against likes that were hidden from the policy.

With hᵣ = 1 where the item at rank r is one of the user's n hidden likes, and dᵣ = 1 / log₂(r + 1):

    nDCG = Σ hᵣ dᵣ / (d₁ + … + d_min(n, k))      recall = Σ hᵣ / n      hit rate = max hᵣ

Coverage is the share of the catalogue that is in someone's top k.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import Candidates, Indices, Vector
from streamrep.evaluation.candidate_policies import CandidatePolicy
from streamrep.evaluation.intervals import Estimate, Ratio, Sums

MEASURES = ("ndcg", "recall", "hit_rate")
GROUPS = ("all", "returning_users", "new_users", "known_items", "new_items")


class Hidden(NamedTuple):
    """A user, the items in their history, and their hidden likes, which are other items."""

    user: str
    seen: Indices
    liked: Indices


class Ranker(Protocol):
    def top(self, user: str, seen: Indices, k: int) -> Indices:
        """Up to k items that the user has not seen, best first."""


def measure(top: Indices, liked: Indices, k: int) -> tuple[float, float, float]:
    """The `MEASURES` of one list.

    >>> [round(value, 3) for value in measure(np.array([5, 7, 9]), np.array([7, 2]), 3)]
    [0.387, 0.5, 1.0]
    """
    wanted = set(liked.tolist())
    ranks = [rank for rank, item in enumerate(top.tolist()) if item in wanted]
    if not ranks:
        return 0.0, 0.0, 0.0
    found, ideal = (sum(1 / math.log2(r + 2) for r in x) for x in (ranks, range(min(len(liked), k))))
    return found / ideal, len(ranks) / len(liked), 1.0


class Group:
    """The figures of some lists, on the likes among some items. Intervals count users, not lists."""

    def __init__(self, names: Iterable[str], counted: NDArray[np.bool_], k: int) -> None:
        self._tops: dict[str, list[Indices]] = {name: [] for name in names}
        self._rows: list[list[float]] = []
        #: For each list, its user's place among the group's users.
        self._owners: list[int] = []
        self._places: dict[int, int] = {}
        self._counted, self._k = counted, k
        self.likes = 0

    @property
    def users(self) -> int:
        return len(self._places)

    def add(self, user: int, tops: Mapping[str, Indices], liked: Indices) -> None:
        if len(liked := liked[self._counted[liked]]):
            self._rows.append([1.0, *(x for top in tops.values() for x in measure(top, liked, self._k))])
            self._owners.append(self._places.setdefault(user, self.users))
            self.likes += len(liked)
            for name, top in tops.items():
                self._tops[name].append(top)

    def values(self) -> dict[str, dict[str, Ratio | None]]:
        """The mean over lists, by policy and then by measure."""
        width = 1 + len(MEASURES) * len(self._tops)
        sums, rows = Sums(width), np.zeros((self.users, width))
        np.add.at(rows, np.array(self._owners, np.int64), np.array(self._rows).reshape(-1, width))
        sums.add(rows)

        def mean(column: int) -> Ratio | None:
            # A hit is often worth far less than 1, so a low mean may yet rest on many hits.
            hits, total = np.count_nonzero(rows[:, column]), np.sum(rows[:, column] / rows[:, 0])
            size = self.users * (hits / total if 0 < 4 * total < self.users else 1)
            return sums.ratio(column, 0, (0.0, 1.0), float(size))

        return {
            name: {title: mean(len(MEASURES) * place + at) for at, title in enumerate(MEASURES, 1)}
            for place, name in enumerate(self._tops)
        }

    def coverage(self, name: str) -> Estimate | None:
        """The interval is the jackknife's, over users: how much it would vary among as many other users."""
        tops, size = self._tops[name], int(self._counted.sum())
        if not tops:
            return None
        owners, items = np.repeat(self._owners, list(map(len, tops))), np.concatenate(tops)
        pairs = np.unique((owners * len(self._counted) + items)[self._counted[items]])
        owners, items = np.divmod(pairs, len(self._counted))
        audiences = np.bincount(items)
        alone = np.bincount(owners[audiences[items] == 1], minlength=self.users)
        share = np.count_nonzero(audiences) / size
        half = 1.96 * float(np.sqrt((self.users - 1) * alone.var())) / size
        return Estimate(float(share), float(max(share - half, 0)), float(min(share + half, 1)))


def rank_hidden(
    users: Iterable[Hidden], known: NDArray[np.bool_], rankers: Mapping[str, Ranker], k: int
) -> dict[str, Group]:
    """Each of `GROUPS`. `known` marks the items that have a history; a user with one is returning."""
    counted = {"known_items": known, "new_items": ~known}
    groups = {name: Group(rankers, counted.get(name, np.ones_like(known)), k) for name in GROUPS}
    for number, (user, seen, liked) in enumerate(users):
        tops = {name: ranker.top(user, seen, k) for name, ranker in rankers.items()}
        for name in ("all", "returning_users" if len(seen) else "new_users", *counted):
            groups[name].add(number, tops, liked)
    return groups


class MostLiked:
    """One list for everyone: the items by how many users liked them, with ties in a random order."""

    def __init__(self, likes: Vector, rng: np.random.Generator) -> None:
        self._order = _best(likes, len(likes), rng)

    def top(self, user: str, seen: Indices, k: int) -> Indices:
        return _unseen(self._order[: k + len(seen)], seen)[:k]


class Drawn:
    """A random list for each user."""

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self._items, self._rng = items, rng

    def top(self, user: str, seen: Indices, k: int) -> Indices:
        return _unseen(self._rng.choice(self._items, min(k + len(seen), self._items), False), seen)[:k]


class Scored:
    """The items to which a policy gives the highest scores. `features` has a row for each item."""

    def __init__(
        self, candidate_policy: CandidatePolicy, features: Candidates, items: int, rng: np.random.Generator
    ):
        self._candidate_policy, self._features, self._items, self._rng = (
            candidate_policy,
            features,
            np.arange(items),
            rng,
        )

    def top(self, user: str, seen: Indices, k: int) -> Indices:
        scores = self._candidate_policy.scores(user, self._features, self._items)
        return _unseen(_best(scores, k + len(seen), self._rng), seen)[:k]


def _best(scores: Vector, count: int, rng: np.random.Generator) -> Indices:
    return np.lexsort((rng.random(len(scores)), -scores))[:count]


def _unseen(items: Indices, seen: Indices) -> Indices:
    return items[~np.isin(items, seen)]
