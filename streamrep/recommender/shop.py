"""A recommender on the catalogue policy, whose candidates are the rows of its items."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeAlias, cast

import numpy as np

from streamrep.agent import Agent
from streamrep.core import inputs
from streamrep.core.ids import Id
from streamrep.core.records import Event
from streamrep.ledger.reconfiguring import start_clock
from streamrep.ledger.tasks import Task
from streamrep.policies.catalogue.context import MAX_RIDGES, NO_CONTEXT
from streamrep.policies.catalogue.learner import Catalogue, CatalogueLearner
from streamrep.policies.catalogue.records import Records
from streamrep.policies.catalogue.showings import Showing
from streamrep.policies.catalogue.users import User
from streamrep.recommender import descriptions, slates
from streamrep.recommender.items import Items
from streamrep.recommender.segments import Segments
from streamrep.recommender.situations import Encoded, Situations
from streamrep.recommender.slates import Place, Rules
from streamrep.recommender.state import Recommendation, RecommenderState, Request
from streamrep.recommender.values import Values
from streamrep.recommender.waiting import Waiting
from streamrep.storage.schema import Scope, require, stored, transient

#: Told of each reward that is accepted for a showing: its decision, user, item and worth.
OnReward: TypeAlias = Callable[[int, str | None, Id, float], None]

#: An expiry after this is in Unix seconds, so the system clock can time it.
_UNIX = 1e9
#: The most items in one part of a listing.
_LISTED = 10_000


@stored("recommender.catalogue")
@dataclass(slots=True, eq=False)
class CatalogueState(RecommenderState):
    catalogue: Items = field(default_factory=Items)
    situations: Situations = field(default_factory=Situations)
    segments: Segments = field(default_factory=Segments)
    waiting: Waiting = field(default_factory=Waiting)
    #: The names of the attributes that are running text, and the model that embeds it, if any.
    text: list[str] = field(default_factory=list)
    embed: str | None = None
    on_reward: OnReward | None = transient()

    def after_loading(self, scope: Scope) -> None:
        require(isinstance(self.ledger.learner, CatalogueLearner), "its policy has no catalogue")
        self.__post_init__()

    def before_saving(self) -> None:
        self.expire()

    @property
    def learner(self) -> CatalogueLearner:
        return cast(CatalogueLearner, self.ledger.learner)

    @property
    def kinds(self) -> dict[str, float]:
        return cast(Catalogue, self.ledger.policy).rewards

    @property
    def items(self) -> list[Id]:
        self.expire()
        ids = self.catalogue.ids
        return cast(list[Id], [ids[row] for row in np.flatnonzero(self.catalogue.offered).tolist()])

    @property
    def count(self) -> int:
        return self.catalogue.count

    @property
    def has_had_items(self) -> bool:
        return bool(self.catalogue.rows)

    def offers(self, item: str) -> bool:
        return (row := self.catalogue.rows.get(item)) is not None and bool(self.catalogue.offered[row])

    def attributes_of(self, item: str) -> Values:
        return self.catalogue.attributes.get(self.catalogue.row_of(item))

    def evidence(self, item: str) -> float:
        """About how many rewards and likes the model holds for the item."""
        return float(self.learner.model.evidence(np.array([self.catalogue.row_of(item)]))[0])

    def item_at(self, row: int) -> Id | None:
        return self.catalogue.ids[row] if row < len(self.catalogue.ids) else None

    def about(self) -> dict[str, Any]:
        return {"items": "attributes", **self.ledger.policy.model_dump()}

    def listing(self) -> Iterator[dict[str, Any]]:
        catalogue = self.catalogue
        rows = sorted(
            np.flatnonzero(catalogue.offered).tolist(), key=lambda row: catalogue.expires.get(row, 0)
        )
        for expires, run in groupby(rows, catalogue.expires.get):
            together = list(run)
            for start in range(0, len(together), _LISTED):
                part = together[start : start + _LISTED]
                listed = {"items": [catalogue.ids[row] for row in part], "expires": expires}
                listed["features"] = descriptions.listed(catalogue, self.learner, part)
                yield {name: value for name, value in listed.items() if value is not None}

    def add(self, items: list[Id], features: Any, expires: float | None = None) -> None:
        described = descriptions.read(self, items, features)
        self.catalogue.check(items, described)
        if not items:
            return
        if expires is not None and expires > _UNIX and not (self.ledger.wall_clock or self.ledger.now):
            self.ledger.wall_clock = True
            start_clock(self.ledger, time.time())
        self.expire()
        descriptions.size(self, features)
        self.catalogue.add(self.learner, items, described, expires)
        self._offer_changed()

    def update(self, item: str, changes: Any) -> None:
        row = self.catalogue.row_of(item)
        self.catalogue.update(self.learner, row, descriptions.named(self, [item], [changes])[0])

    def retire(self, items: list[Id]) -> None:
        self.expire()
        self.catalogue.retire(self.catalogue.find(items).tolist())
        self._offer_changed()

    def expire(self) -> None:
        if self.catalogue.expires and self.catalogue.expire(self.ledger.now):
            self._offer_changed()

    def set_user(self, name: str, changes: Values) -> None:
        task = self.task(name)
        user: User = task.state
        merged = {
            key: value for key, value in ((user.attributes or {}) | changes).items() if value is not None
        }
        self._remember(self.situations.encode(_of_user(merged)))
        self.segments.move(self.catalogue, self.learner, self.situations, user, _of_user(merged))
        user.attributes = merged or None
        self.ledger.touch(task)
        self.learner.tend()

    def task(self, name: str | None) -> Task:
        """The user's task, which is not in the books if it is new. An anonymous one is born closed."""
        if name is not None and (task := self.ledger.find(name)) is not None:
            return task
        task = self.ledger.new_task(name)
        if name is None:
            task.closed = True
        else:
            task.state.key = key_of(name)
        return task

    def encode(self, user: User, context: Values | None) -> Encoded | None:
        values = _of_user(user.attributes) | (context or {}) if user.attributes else context
        return self.situations.encode(values) if values else None

    def choose(self, request: Request, floor: float) -> tuple[Task, Encoded | None, list[Place]]:
        """The slate that the request would get. Only the clock moves, and only if the request is sound."""
        self.expire()
        inputs.slate_size(request.k, self.catalogue.count)
        rules, task = Rules.of(request, self.catalogue), self.task(request.user)
        encoded = self.encode(task.state, request.context)
        context = encoded.terms if encoded else NO_CONTEXT
        return (
            task,
            encoded,
            slates.fill(self.learner, self.catalogue, task.state, context, request, rules, floor),
        )

    def recommend(self, agent: Agent, request: Request) -> list[Recommendation]:
        ledger, learner, catalogue = self.ledger, self.learner, self.catalogue
        ledger.tick()
        task, encoded, places = self.choose(
            request, 0.0 if request.bestsellers else ledger.settings.min_exploration
        )
        if not places:
            return []
        if not task.closed:
            ledger.touch(task)
        context, first, units = self._remember(encoded), ledger.next_id, learner.units
        rows, generations = np.array([place[0] for place in places]), learner.model.generations
        task.state.meet(rows, generations, first)
        catalogue.shown(rows)
        learner.redraw()
        ages = enumerate(generations[rows].tolist())
        ledger.issue_slate(task, [Showing(places[n][0], generation, n, context) for n, generation in ages])
        anchor, unit = (0.0, 1.0) if request.bestsellers else (units.anchor, units.unit or 1.0)
        ids = cast(list[Id], catalogue.ids)
        slate = [
            Recommendation(number, ids[row], propensity, anchor + unit * score)
            for number, (row, propensity, score) in enumerate(places, first)
        ]
        self.waiting.advance(ledger, learner, first)
        learner.tend()
        return slate

    def amend(self, user: str | None, made: list[Recommendation], shown: list[Recommendation]) -> None:
        pending, generations = self.ledger.awaited(), self.learner.model.generations
        if not made or (entry := pending.get(made[0].id)) is None:
            return
        task, context = entry[0], cast(Showing, entry[1]).context
        task.state.unmeet(made[0].id)
        rows = np.array([self.catalogue.row_of(str(place.item)) for place in shown])
        task.state.meet(rows, generations, shown[0].id)
        for number, (place, row) in enumerate(zip(shown, rows.tolist(), strict=True)):
            self.ledger.amend(place.id, cast(Any, Showing(row, int(generations[row]), number, context)))

    def observe(self, number: int, reward: float, kind: str | None = None) -> tuple[Event, ...]:
        """Take a showing's whole reward, which ends its wait, or the worth of one kind, which does not."""
        ledger = self.ledger
        ledger.tick()
        entry, count = ledger.awaited().get(number), ledger.rewards
        if entry is None or not ledger.awaits(number):
            ledger.settle(number, reward)
            return ledger.drain()
        self.waiting.observe(ledger, self.learner, number, reward, kind)
        if self.on_reward and ledger.rewards > count:
            item = self.catalogue.ids[cast(Showing, entry[1]).row]
            self.on_reward(number, cast(str | None, entry[0].name), cast(Id, item), reward)
        return ledger.drain()

    def showing(self, user: str, item: str) -> int | None:
        """The latest showing, unless its wait ran out: what is reported after that was found by the user."""
        if (row := self.catalogue.rows.get(item)) is None:
            return None
        ledger, generations = self.ledger, self.learner.model.generations
        ledger.tick()
        for task in self.tasks_of(user):
            if (place := task.state.find(row, generations)) >= 0:
                number = int(task.state.entries[place]["decision"])
                settled = number > ledger.forgotten and number not in ledger.pending
                return number if ledger.awaits(number) or ledger.expired.get(number, settled) else None
        return None

    def learn(
        self,
        agent: Agent,
        user: str | None,
        item: str,
        reward: float,
        kind: str | None = None,
        context: Values | None = None,
        position: int | None = None,
    ) -> tuple[Event, ...]:
        ledger, learner, row = self.ledger, self.learner, self.catalogue.row_of(item)
        task = self.task(user)
        terms = self._remember(self.encode(task.state, context))
        showing = Showing(row, int(learner.model.generations[row]), position, terms)
        if not task.closed:
            ledger.touch(task)
        if position is None:
            events = learner.learn_found(task.state, showing, reward, kind is not None)
        else:
            events = learner.credit(task.state, showing, reward + (learner.silence or 0.0) * bool(kind), 1.0)
        ledger.rewards += 1
        ledger.report(task, events, ledger.next_id)
        return ledger.drain()

    def keep_showings(self, task: Task, waiting: bool = True) -> bool:
        decisions, pending = task.state.entries["decision"], self.ledger.awaited()
        if not waiting:
            decisions[:] = -1
        return any(number in pending for number in decisions[::-1].tolist())

    def erase(self, user: str) -> None:
        RecommenderState.erase(self, user)
        self.learner.likes.erase(key_of(user))

    def export(self, user: str) -> dict[str, Any]:
        """Beside the agent's records, which know items by row, the user's attributes and items by id."""
        exported, names = (
            self.ledger.export(user),
            dict(enumerate(self.catalogue.ids)) | self.segments.names(),
        )
        task, generations = self.ledger.find(user), self.learner.model.generations
        if task is not None:
            entries = task.state.entries
            rows = entries["item"][entries["generation"] == generations[entries["item"]]].tolist()
            exported["profiles"][0]["seen_items"] = [
                names[row] for row in rows if self.item_at(row) is not None
            ]
        exported["attributes"] = dict(task.state.attributes or {}) if task else {}
        exported["likes"] = [names[row] for row in self.learner.likes.of(key_of(user))["item"].tolist()]
        return exported

    def _remember(self, encoded: Encoded | None) -> Records:
        """Take in a context that is being used, and return its terms."""
        if encoded is None:
            return NO_CONTEXT
        model = self.learner.model
        if self.situations.remember(encoded):
            model.context.doubt()
        if not len(model.context.own) and model.count:
            model.context.reserve(len(model.items), len(model.features.names), begin=True)
            self._offer_changed()
        return encoded.terms if len(model.context.own) else NO_CONTEXT

    def _offer_changed(self) -> None:
        """While few items are on offer, each has a ridge regression on the context."""
        model, catalogue = self.learner.model, self.catalogue
        if len(model.context.own) and (catalogue.count <= MAX_RIDGES or len(model.context.means)):
            rows = np.flatnonzero(catalogue.offered)
            model.context.give_ridges(rows[: len(rows) * (len(rows) <= MAX_RIDGES)])
        if len(model.context.own):
            model.moved()


def _of_user(attributes: Values) -> Values:
    """A user's attributes are a context that lasts, under names that no request has."""
    return {f"\0{name}": value for name, value in attributes.items()}


def key_of(name: str) -> int:
    """The hash under which the log of likes knows a user."""
    return (
        int.from_bytes(hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()) >> 1 or 1
    )
