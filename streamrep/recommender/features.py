"""A recommender for any policy that chooses among feature vectors: each item is a row of candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.records import Decision, Event
from streamrep.core.types import Candidates, row_of
from streamrep.ledger.tasks import Task
from streamrep.recommender.catalogue import Catalogue, is_frame
from streamrep.recommender.state import Recommendation, RecommenderState, Request
from streamrep.storage.schema import stored, transient

NEEDS_CATALOGUE = "{} the default policy, and this recommender was given another, or was saved with one"
_MAX_SEEN = 1_000


@stored("recommender.features")
@dataclass(slots=True, eq=False)
class FeatureState(RecommenderState):
    catalogue: Catalogue
    #: The columns of the first data frame of features, by which later ones are put in order.
    columns: list[str] | None = None
    #: The candidates of the latest slate and the decisions among them, which a journal logs.
    latest: tuple[Candidates, list[Decision]] | None = transient()

    @property
    def items(self) -> list[Id]:
        return self.catalogue.items

    @property
    def has_had_items(self) -> bool:
        return self.catalogue.bare is not None

    def offers(self, item: str) -> bool:
        return item in self.catalogue.places

    def add(self, items: list[Id], features: Any) -> None:
        self.latest = None
        names = list(map(str, features.columns)) if is_frame(features) else None
        if names and self.columns and names != self.columns:
            if sorted(names) != sorted(self.columns):
                raise InputError(
                    f"features must have the columns of the first items: {', '.join(self.columns)}"
                )
            features = np.asarray(features)[:, [names.index(name) for name in self.columns]]
        if reused := set(self.catalogue.add(items, features)):
            self._vacate(reused)
        self.columns = self.columns or names

    def retire(self, items: list[Id]) -> None:
        self.latest = None
        self.catalogue.retire(items)

    def recommend(self, agent: Agent, request: Request) -> list[Recommendation]:
        if request.user is None or request.context or request.where or request.limit_per:
            raise InputError(NEEDS_CATALOGUE.format("anonymous requests, context, where and limit_per need"))
        user, eligible, skip_seen = request.user, request.eligible, request.skip_seen
        catalogue, self.latest = self.catalogue, None
        if skip_seen:  # a user who has timed out has seen nothing
            self.ledger.tick()
        allowed = np.full(len(catalogue.items), eligible is None)
        if eligible is not None:
            allowed[catalogue.find(eligible)] = True
        allowed[catalogue.find([*request.exclude, *(self._seen(user) if skip_seen else ())])] = False
        places = np.flatnonzero(allowed)
        if not len(places):
            return []
        rows = catalogue.rows if len(places) == len(catalogue.items) else catalogue.take(places)
        decisions = agent.choose_slate(rows, request.k, user)
        slate = [Recommendation(d.id, catalogue.items[int(places[d.index])], d.propensity) for d in decisions]
        for place in slate:
            self.mark(user, str(place.item), place.id)
        self.latest = rows, decisions
        return slate

    def amend(self, user: str | None, made: list[Recommendation], shown: list[Recommendation]) -> None:
        assert user is not None
        for place in made:
            self._seen(user).pop(str(place.item), None)
        for place in shown:
            self.ledger.amend(place.id, row_of(self.row(str(place.item)), 0))
            self.mark(user, str(place.item), place.id)

    def showing(self, user: str, item: str) -> int | None:
        if (shown := self._seen(user).get(item)) is not None:
            return shown
        earlier = ((task.shown or {}).get(item) for task in self.tasks_of(user))
        return next((number for number in earlier if number in self.ledger.awaited()), None)

    def learn(self, agent: Agent, user: str, item: str, reward: float) -> tuple[Event, ...]:
        events = agent.learn(self.row(item), reward, user)
        self.mark(user, item, None)
        return events

    def keep_showings(self, task: Task, waiting: bool = True) -> bool:
        pending = self.ledger.awaited() if waiting else ()
        task.shown = {
            item: number for item, number in (task.shown or {}).items() if number in pending
        } or None
        return bool(task.shown)

    def row(self, item: str) -> Candidates:
        places = self.catalogue.find([item])
        if not places:
            raise InputError(f"item {item!r} is not on offer; add it with add_items")
        return self.catalogue.take(np.array(places))

    def mark(self, user: str, item: str, decision_id: int | None) -> None:
        """Note an item as seen."""
        if (task := self.ledger.tasks.get(user)) is None:
            return
        task.shown = items = task.shown or {}
        items.pop(item, None)
        items[item] = decision_id
        if len(items) > _MAX_SEEN:
            del items[next(iter(items))]

    def _seen(self, user: str) -> dict[str, int | None]:
        task = self.ledger.find(user)
        return (task.shown if task is not None else None) or {}

    def _vacate(self, columns: set[int]) -> None:
        """Clear columns for new items, which must inherit neither what was learned nor rewards to come."""
        for column in sorted(columns):
            self.ledger.learner.forget(column)
        pending = self.ledger.awaited().items()
        self.ledger.withdraw(
            [n for n, (_, x, _) in pending if isinstance(x, tuple) and columns & set(x[0].tolist())]
        )
