"""A recommender, an agent and another system's lists, as policies for a history in time order."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrep.agent import Agent
from streamrep.core.ids import Id
from streamrep.core.records import Events
from streamrep.core.types import Candidates, Indices, TaskId, count_of
from streamrep.evaluation.candidate_policies import Learning
from streamrep.evaluation.item_policies import Listed
from streamrep.evaluation.live import Event, Request, Stream
from streamrep.evaluation.ranking import Scored
from streamrep.recommender import Recommender
from streamrep.tables import History


class Served:
    """A recommender, driven through its public calls as a site would drive it.

    Its lists are really served: a hit is reported as a click, and the other places time out. It is given an
    item when that first appears.

    Args:
        shop: It has no items yet.
        users, items: The ids, by number.
        describe: Gives those items as `add_items` takes them.
        kinds: It has been told each kind's worth, so events are reported by their kinds.
        rated: Events are reported by their rewards. A list gets no rating, so it is only previewed.
        explained: Keep the `reasons`.

    Attributes:
        switches: When it found that tastes had changed, and why.
        reasons: For each hit on a served list, the signals that spoke for the item, strongest first.
    """

    def __init__(
        self,
        shop: Recommender,
        users: Sequence[Id],
        items: Sequence[Id],
        describe: Callable[[list[Id]], Any],
        *,
        kinds: bool = False,
        rated: bool = False,
        explained: bool = False,
    ) -> None:
        self.shop, self._users, self._items, self._describe = shop, users, items, describe
        self._kinds, self._rated, self._explained = kinds, rated, explained
        self._numbers = {str(item): number for number, item in enumerate(items)}
        self._listed: list[int] = []
        self.switches: list[tuple[float, str]] = []
        self.reasons: list[list[str]] = []
        self.notes: list[str] = []

    def begin(self, history: Stream) -> None:
        numbers, places = np.unique(history.item, return_inverse=True)
        items = [self._items[number] for number in numbers.tolist()]
        self.shop.add_items(self._describe(items))
        self.shop.agent.advance(float(history.time[-1]))
        rows, kind, names = np.arange(len(history)), None, dict[str, int]()
        if self._kinds or any(history.kinds):  # a row for each kind of each event
            rows = np.repeat(rows, [len(kinds) for kinds in history.kinds])
            kind = np.array([names.setdefault(x, len(names)) for kinds in history.kinds for x in kinds])
        if len(rows):
            reward, time = history.reward[rows] if self._rated else None, history.time[rows]
            columns = history.user[rows], places[rows], reward, time, kind
            table = History(list(self._users), items, *columns, list(names), dropped=0, notes=[])
            self.notes = getattr(self.shop.warm_start(table, progress=False), "notes", [])

    def rank(self, request: Request) -> Indices:
        self._note(request.time, self.shop.agent.advance(request.time))
        ask = self.shop.recommend if request.shown and not self._rated else self.shop.preview
        excluded = [self._items[item] for item in request.excluded.tolist()]
        slate = ask(self._users[request.user], request.k, exclude=excluded)
        top = [self._numbers[str(place.item)] for place in slate]
        self._listed = top if request.shown else []
        return np.array(top, np.int64)

    def update(self, event: Event) -> None:
        shop, user, item = self.shop, self._users[event.user], self._items[event.item]
        self._note(event.time, shop.agent.advance(event.time))
        if self._explained and event.item in self._listed:
            self.reasons.append([reason.signal for reason in shop.explain(user, item).reasons])
        self._listed = []
        if event.first:
            shop.add_items(self._describe([item]))
        rewards: Iterable[float | str] = (
            event.kinds if self._kinds else [event.reward] if self._rated else [1.0] * event.liked
        )
        for reward in rewards:  # `feedback` gives it to the item's latest impression, if one is waiting
            self._note(event.time, shop.feedback(user, item, reward))

    def _note(self, time: float, events: Events) -> None:
        self.switches += [(time, event.reason) for event in events if event.kind == "representation_switch"]


class LiveAgent(Learning):
    """An agent over the features of the items that have appeared. `features` has a row for each item."""

    def __init__(
        self,
        agent: Agent,
        memory: float,
        users: Sequence[str],
        features: Candidates,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(agent, memory)
        self._users, self._features, self._absent = users, features, np.ones(count_of(features), np.bool_)
        self._numbers, self._ranker = (
            np.arange(len(self._absent)),
            Scored(self, features, len(self._absent), rng),
        )

    def begin(self, history: Stream) -> None:
        for event in history.events():
            self.update(event)

    def rank(self, request: Request) -> Indices:
        excluded = np.union1d(request.excluded, np.flatnonzero(self._absent))
        return self._ranker.top(self._users[request.user], excluded, request.k)

    def update(self, event: Event) -> None:
        self._absent[event.item] = False
        self.meet(user := self._users[event.user])
        self.learn(user, self._features, self._numbers, event.item, event.reward)


class DatedList(NamedTuple):
    """A user's list of item numbers, which holds after that time. The user None is everyone else."""

    time: float
    user: TaskId
    items: Indices


class LiveLists(Listed):
    """Another system's lists. A request gets the latest that was made before it."""

    def __init__(self, lists: Iterable[DatedList], users: Sequence[str]) -> None:
        super().__init__({})
        self._coming, self._users = deque(sorted(lists, key=lambda dated: dated.time)), users

    def begin(self, history: Stream) -> None:
        pass

    def rank(self, request: Request) -> Indices:
        while self._coming and self._coming[0].time < request.time:
            _, user, items = self._coming.popleft()
            self._lists[user] = items
        return self.top(self._users[request.user], request.excluded, request.k)

    def update(self, event: Event) -> None:
        pass
