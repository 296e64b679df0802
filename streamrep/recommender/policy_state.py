"""A recommender for any policy that chooses among feature vectors: each item is a row of candidates."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from streamrep.agent import Agent
from streamrep.agent.agent import agent_over
from streamrep.agent.decision_ledger import DecisionLedger
from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.records import Decision, Events
from streamrep.core.results import Recommendation
from streamrep.core.types import Candidates, Indices, TaskId, row_of
from streamrep.ledger.tasks import Task
from streamrep.recommender.catalogue.feature_rows import Catalogue, is_frame
from streamrep.recommender.state import NEEDS_CATALOGUE, Feedback, RecommenderState, Request
from streamrep.storage.schema import Scope, Shared, stored, transient

if TYPE_CHECKING:
    from streamrep.recommender.model.history import Progress
    from streamrep.tables import History

_MAX_SEEN = 1_000


@stored("recommender.features")
@dataclass(slots=True, eq=False)
class FeatureState(RecommenderState):
    ledger: Annotated[DecisionLedger, Shared("agent")]
    catalogue: Catalogue
    #: The columns of the first data frame of features, by which later ones are put in order.
    columns: list[str] | None = None
    #: The candidates of the latest slate and the decisions among them, which a journal logs.
    latest: tuple[Candidates, list[Decision]] | None = transient()
    #: By user, the evicted tasks that had impressions pending. It is made from the ledger when first needed.
    _left: OrderedDict[TaskId, list[Task]] | None = transient()

    def __post_init__(self) -> None:
        self.ledger.on_close.append(self._part_with)

    def after_loading(self, scope: Scope) -> None:
        self.__post_init__()

    def new_agent(self) -> Agent:
        return agent_over(self.ledger)

    @property
    def items(self) -> list[Id]:
        return self.catalogue.items

    @property
    def has_had_items(self) -> bool:
        return self.catalogue.bare is not None

    def offers(self, item: str) -> bool:
        return item in self.catalogue.places

    def add(self, items: list[Id], features: Any, expires: float | None = None) -> None:
        if expires is not None:
            raise InputError(NEEDS_CATALOGUE.format("expires needs"))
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

    def recommend(
        self, agent: Agent, request: Request, shown: list[Recommendation] | None = None
    ) -> list[Recommendation]:
        plain = Request(request.user or "", request.k, request.eligible, request.exclude, request.skip_seen)
        for name in Request.__slots__:
            if (value := getattr(request, name)) != getattr(plain, name) and (value or name == "user"):
                raise InputError(
                    NEEDS_CATALOGUE.format(f"{'an anonymous request' if value is None else name} needs")
                )
        assert request.user is not None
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
        if shown is None or shown == slate:
            return slate
        for place in slate:
            self._seen(user).pop(str(place.item), None)
        for place in shown:
            self.ledger.amend(place.id, row_of(self.row(str(place.item)), 0))
            self.mark(user, str(place.item), place.id)
        return shown

    def observe(self, agent: Agent, number: int, reward: float, kind: str | None) -> Events:
        return agent.observe(number, reward)

    def latest_impression(self, user: str, item: str, at: float | None = None) -> int | None:
        if (shown := self._seen(user).get(item)) is not None:
            return shown
        earlier = ((task.shown or {}).get(item) for task in self._tasks_of(user))
        return next((number for number in earlier if number in self.ledger.awaited()), None)

    def learn(self, agent: Agent, feedback: Feedback) -> Events:
        if feedback.user is None or feedback.context or (feedback.position, feedback.time) != (None, None):
            raise InputError(
                NEEDS_CATALOGUE.format(
                    "feedback with no user, or with a context, a position or a time, needs"
                )
            )
        events = agent.learn(self.row(feedback.item), feedback.reward, feedback.user)
        self.mark(feedback.user, feedback.item, None)
        return events

    def learn_table(
        self, agent: Agent, table: "History", kept: Indices, notes: list[str], progress: "Progress"
    ) -> None:
        for count, row in enumerate(kept[table.user[kept] >= 0].tolist()):
            user, item = str(table.users[table.user[row]]), str(table.items[table.item[row]])
            self.learn(agent, Feedback(user, item, 1.0 if table.reward is None else float(table.reward[row])))
            if not count % 4_096:
                progress(f"row {count:,}")

    def end_user(self, user: str) -> Events:
        self._forget_impressions(user)
        self.ledger.close(user)
        return self.ledger.drain()

    def erase(self, user: str) -> None:
        self._forget_impressions(user)
        self.ledger.erase(user)

    def _keep_impressions(self, task: Task, waiting: bool = True) -> bool:
        """Of a closing task's impressions, keep the waiting ones, or none. Returns whether any are kept."""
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

    def _forget_impressions(self, user: str) -> None:
        for task in self._tasks_of(user):
            self._keep_impressions(task, waiting=False)
        self._departed().pop(user, None)

    def _tasks_of(self, user: str) -> list[Task]:
        """The user's open task, and then those that were evicted with impressions pending, latest first."""
        task = self.ledger.find(user)
        return [*([task] if task else ()), *reversed(self._departed().get(user, ()))]

    def _departed(self) -> OrderedDict[TaskId, list[Task]]:
        if self._left is None:
            self._left = OrderedDict()
            for task in dict.fromkeys(entry[0] for entry in self.ledger.awaited().values()):
                if task.closed and task.name is not None and self._keep_impressions(task):
                    self._left.setdefault(task.name, []).append(task)
        return self._left

    def _part_with(self, task: Task) -> None:
        left = self._departed()
        if self._keep_impressions(task):
            left[task.name] = [*filter(self._keep_impressions, left.pop(task.name, ())), task]
        while left and not any(map(self._keep_impressions, next(iter(left.values())))):
            left.popitem(last=False)
