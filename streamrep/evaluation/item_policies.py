"""Candidate policies that know items by id: a `Recommender`, and another system's lists."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from streamrep.core.results import Recommendation, Scored
from streamrep.core.types import Candidates, Indices, TaskId, Vector
from streamrep.evaluation.candidate_policies import PLAIN, RequestContext, Uniform
from streamrep.recommender import Recommender


class Deployed:
    """A recommender, driven through its public calls alone.

    Args:
        ids: Each item's id, by its number. No other item is on offer.
        live: Its choices are made for real, as on ratings. Otherwise it is asked what it would serve.
    """

    def __init__(self, shop: Recommender, ids: Sequence[str | int], live: bool = False) -> None:
        self.shop = shop
        self._ids = np.array(ids, object)
        self._numbers = {str(item): number for number, item in enumerate(ids)}
        self._live = live
        self._ask: Callable[..., Sequence[Recommendation | Scored]] = shop.recommend if live else shop.preview

    def scores(
        self, task: TaskId, candidates: Candidates, items: Indices, request_context: RequestContext = PLAIN
    ) -> Vector:
        for change in request_context.changes:
            change(self.shop)
        if 2 * len(items) <= len(self._ids):
            offer = {"eligible": self._ids[items].tolist()}
        else:
            offer = {"exclude": np.delete(self._ids, items).tolist()}
        slate = self._ask(task, request_context.depth, context=request_context.context, **offer)
        scores = np.full(len(items), -np.inf)
        for rank, place in enumerate(slate):
            scores[items == self._numbers[str(place.item)]] = -rank
        return scores

    def learn(
        self,
        task: TaskId,
        candidates: Candidates,
        items: Indices,
        index: int,
        reward: float,
        request_context: RequestContext = PLAIN,
    ) -> None:
        # A position says that another system showed the item.
        position = None if self._live or request_context.found else request_context.position or 0
        self.shop.feedback(
            task, self._ids[items[index]], reward, context=request_context.context, position=position
        )

    def end(self, task: TaskId) -> None:
        if task is not None:
            self.shop.end_user(task)

    def top(self, user: str, seen: Indices, k: int) -> Indices:
        slate = self._ask(user, k, exclude=self._ids[seen].tolist())
        return np.array([self._numbers[str(place.item)] for place in slate], np.int64)


class Listed(Uniform):
    """Fixed lists of item numbers, best first, by user. The list of None is for everyone else.

    Attributes:
        asked, unanswered: How often it had to choose, and how often its list held nothing to choose.
        strangers: The users who had no list of their own, in a table that has users' lists.
    """

    def __init__(self, lists: Mapping[TaskId, Indices]) -> None:
        self._lists = {None: np.zeros(0, np.int64), **lists}
        self.asked = self.unanswered = 0
        self.strangers = set[TaskId]()

    def scores(
        self, task: TaskId, candidates: Candidates, items: Indices, request_context: RequestContext = PLAIN
    ) -> Vector:
        _, places, ranks = np.intersect1d(items, self._list(task), True, True)
        scores = np.full(len(items), -np.inf)
        scores[places] = -ranks
        self._count(places)
        return scores

    def top(self, user: str, seen: Indices, k: int) -> Indices:
        listed = self._list(user)
        return self._count(listed[~np.isin(listed, seen)][:k])

    def _list(self, user: TaskId) -> Indices:
        if user is not None and user not in self._lists and len(self._lists) > 1:
            self.strangers.add(user)
        return self._lists.get(user, self._lists[None])

    def _count(self, answer: Indices) -> Indices:
        self.asked += 1
        self.unanswered += not len(answer)
        return answer
