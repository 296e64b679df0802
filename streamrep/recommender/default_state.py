"""The state of a recommender with the default model: its items, its users and its slates."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import TYPE_CHECKING, Annotated, Any, cast

import numpy as np

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.records import Events
from streamrep.core.results import Explanation, Recommendation, Scored
from streamrep.ledger.base_agent import BaseAgent
from streamrep.ledger.reconfiguring import need_clock
from streamrep.ledger.tasks import Task
from streamrep.recommender import explanations, history_rows, selection, user_data, user_merging
from streamrep.recommender.catalogue import descriptions
from streamrep.recommender.catalogue.context_encoder import ContextEncoder, Encoded
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.catalogue.named_values import Values
from streamrep.recommender.model import learning
from streamrep.recommender.model.arrays import Records
from streamrep.recommender.model.choices import DAY
from streamrep.recommender.model.learning import Reward
from streamrep.recommender.model.model import Ask, Model, audience_of
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.model.response.crosses import NO_CONTEXT
from streamrep.recommender.model.response.units import bounded
from streamrep.recommender.model.user import User, key_of, segments_of
from streamrep.recommender.pages import Pages, StoredPages
from streamrep.recommender.placements import Placements
from streamrep.recommender.rules import Rules
from streamrep.recommender.selection import Selection
from streamrep.recommender.slate_ledger import SlateLedger
from streamrep.recommender.state import Feedback, RecommenderState, Request
from streamrep.storage.schema import Shared, stored

if TYPE_CHECKING:
    from streamrep.recommender.model.history import Progress
    from streamrep.tables import History

#: A time after this is in Unix seconds, so the system clock can tell when it has come.
_UNIX = 1e9
#: The clock that stamps a queue's messages may be this many seconds behind.
_SKEW = 5.0


@stored("recommender.catalogue")
@dataclass(slots=True, eq=False)
class CatalogueState(RecommenderState):
    ledger: Annotated[SlateLedger, Shared("agent")]
    catalogue: Items
    contexts: ContextEncoder = field(default_factory=ContextEncoder)
    #: The names of the attributes that are running text, and the model that embeds it, if any.
    text: list[str] = field(default_factory=list)
    embed: str | None = None
    placements: Placements = field(default_factory=Placements)
    pages: StoredPages = field(default_factory=Pages)

    def before_saving(self) -> None:
        self.catalogue.expire(self.ledger.date)

    def new_agent(self) -> BaseAgent:
        change = self.model.units.expect(self.ledger.settings.default_reward, self.kinds)
        learning.admit_change(self.model, change)
        return BaseAgent(self.ledger)

    @property
    def model(self) -> Model:
        return self.ledger.learner

    @property
    def kinds(self) -> dict[str, float]:
        return self.ledger.policy.rewards

    @property
    def items(self) -> list[Id]:
        self.expire()
        ids = self.catalogue.ids
        return cast(list[Id], [ids[row] for row in np.flatnonzero(self.model.offered).tolist()])

    @property
    def count(self) -> int:
        return self.model.on_offer

    @property
    def has_had_items(self) -> bool:
        return bool(self.catalogue.rows)

    def offers(self, item: str) -> bool:
        return (row := self.catalogue.rows.get(item)) is not None and bool(self.model.offered[row])

    def knows(self, item: str) -> bool:
        """An item that is hidden or retired still tells what its buyers like."""
        return item in self.catalogue.rows

    def attributes_of(self, item: str) -> Values:
        return self.catalogue.attributes.get(self.catalogue.row_of(item))

    def evidence(self, item: str) -> float:
        """About how many impressions and choices the model holds for the item."""
        return float(self.model.evidence(np.array([self.catalogue.row_of(item)]))[0])

    def about(self) -> dict[str, Any]:
        policy = self.ledger.policy
        return {
            "policy": "Catalogue",
            "items": "attributes",
            "rewards": policy.rewards,
            "positions": policy.positions,
            "waits": {
                name: self.ledger.queues[number].wait for name, number in self.placements.numbers.items()
            },
        }

    def defaults_of(self, placement: str | None) -> dict[str, Any]:
        return self.placements.defaults_of(placement)

    def listing(self) -> Iterator[dict[str, Any]]:
        return descriptions.listing(self.catalogue)

    def add(self, items: list[Id], features: Any, expires: float | None = None) -> None:
        ledger, described = self.ledger, descriptions.read(self, items, features)
        self.catalogue.check(items, described)
        if not items:
            return
        if expires is not None and expires > _UNIX:
            need_clock(ledger)
        now = self.expire()
        descriptions.size(self, features)
        if len(rows := self.catalogue.recycle(items)):
            ledger.withdraw_rows(rows)
        self.catalogue.add(items, described, expires, ledger.settings.dim, now)

    def update(self, item: str, changes: Any) -> None:
        row = self.catalogue.row_of(item)
        self.catalogue.update(row, descriptions.named(self, [item], [changes])[0], self.ledger.settings.dim)

    def retire(self, items: list[Id]) -> None:
        self.expire()
        self.catalogue.retire(self.catalogue.find(items).tolist())

    def expire(self) -> float:
        """Retire the items whose time has come. Returns the time, without applying any other timeout."""
        ledger = self.ledger
        now = ledger.read_clock() if ledger.wall_clock else ledger.now
        if self.catalogue.expires:
            self.catalogue.expire(now - ledger.ahead)
        return now

    def set_user(self, name: str, changes: Values) -> None:
        task = self.ledger.task(name)
        user: User = task.state
        merged = {
            key: value for key, value in ((user.attributes or {}) | changes).items() if value is not None
        }
        self._remember(self.contexts.encode(_of_user(merged)), user)
        self.model.refresh(user)
        self.model.choice.regroup(user, segments_of(merged))
        user.attributes = merged or None
        self._touch(task)

    def preview(self, request: Request) -> list[Scored]:
        _, _, ask, rules = self._prepare(request)
        chosen = selection.fill(self.catalogue, ask, rules, request.strategy, request.k, 0.0)
        return list(map(Scored, *self._outward(ask, chosen)))

    def passing(self, request: Request) -> int:
        """How many items `where` and `eligible` leave."""
        return int(np.count_nonzero(self._prepare(request)[3].allowed))

    def similar(self, item: str, k: int) -> list[Scored]:
        self.expire()
        return explanations.similar(self.catalogue, self.catalogue.row_of(item), k)

    def explain(self, request: Request, item: str) -> Explanation:
        row = self.catalogue.row_of(item)
        return explanations.explain(self.catalogue, self._prepare(request)[2], row)

    def recommend(
        self, agent: BaseAgent, request: Request, shown: list[Recommendation] | None = None
    ) -> list[Recommendation]:
        ledger, model, catalogue = self.ledger, self.model, self.catalogue
        ledger.tick()
        task, encoded, ask, rules = self._prepare(request, ledger.now)
        chosen = selection.fill(
            catalogue, ask, rules, request.strategy, request.k, ledger.settings.min_exploration
        )
        (impressions, propensities, _), (items, scores) = chosen, self._outward(ask, chosen)
        if shown is not None and [place.item for place in shown] != items:
            impressions = model.assess(
                ask, np.array([catalogue.row_of(str(p.item)) for p in shown], np.int32)
            )
            items, scores = self._outward(ask, Selection(impressions))
        if not items:
            return []
        if shown is not None:
            propensities = [place.propensity for place in shown]
        rows = impressions["row"].astype(np.int32)
        if not task.closed:
            task.shown_only |= not task.uses
            ledger.touch(task)
            model.refresh(user := ask.user)
            user.see(rows)
            user.ignored += ask.placement == model.response.main
        if request.page is not None:
            self.pages.add(ask.user.key, request.page, rows, ledger.now)
        placement = (
            self.placements.open(request.placement or "", ledger) if ask.placement is None else ask.placement
        )
        catalogue.shown(impressions)
        model.served(ask.user, impressions)
        first = ledger.issue(task, impressions, self._remember(encoded, ask.user), placement)
        if request.arm is not None:
            ledger.queues[placement].slates.pages[-1].arms[first] = request.arm
        model.keep_up()
        return list(
            map(Recommendation, range(first, first + len(items)), items, propensities or repeat(1.0), scores)
        )

    def observe(self, agent: BaseAgent, number: int, reward: float, kind: str | None) -> Events:
        """Take a decision's whole reward, which ends its wait, or the worth of one kind, which does not."""
        ledger = self.ledger
        ledger.tick()
        if (slate := ledger.slate_of(number)) is None:
            ledger.ignore(None, number, "the decision had expired, or already has its reward")
            return ledger.drain()
        row, given = slate.places["row"].item(number - slate.first), Reward(reward, kind, number, ledger.sent)
        if self.is_refund(reward, kind):
            meant = given if ledger.has_had(slate, given) else given._replace(decision=None)
            self._refund(ledger.task(slate.user), row, meant, number)
        elif ledger.reward(slate, given):
            if reward > (0.0 if kind else self.model.units.outward(self.model.response.baseline.mean)):
                self.catalogue.rewarded(row)
            self.model.keep_up()
        return ledger.drain()

    def observe_forgotten(
        self, number: int, user: str | None, item: str, reward: float, kind: str | None
    ) -> Events:
        """Take a late reward for a decision of which only the log still knows that user and item."""
        ledger, row = self.ledger, self.catalogue.row_of(item)
        task, given = ledger.task(user), Reward(reward, kind, number, ledger.sent)
        if self.is_refund(reward, kind):
            self._refund(task, row, given, number)
        elif ledger.reward_late(task, row, given):
            self._touch(task)
        return ledger.drain()

    def latest_impression(self, user: str, item: str, at: float | None = None) -> int | None:
        """The latest impression, unless its wait ran out: the user found what is reported after that."""
        if (row := self.catalogue.rows.get(item)) is None:
            return None
        (ledger := self.ledger).tick()
        latest = ledger.sent and ledger.sent + _SKEW if at is None else at + ledger.ahead
        return ledger.latest_impression(key_of(user), row, latest)

    def learn(self, agent: BaseAgent, feedback: Feedback, trains: bool = True, refits: bool = True) -> Events:
        """One of many rows may leave out the ranker's step, or a call's share of the refits."""
        ledger, model, row = self.ledger, self.model, self.catalogue.row_of(feedback.item)
        ledger.tick()
        if feedback.time is not None and feedback.time > (now := ledger.date or time.time()) + DAY:
            raise InputError(
                f"time: {feedback.time:.0f} is more than a day after the clock, at {now:.0f} seconds"
            )
        at = ledger.sent if feedback.time is None else feedback.time + ledger.ahead
        task, reward = (
            ledger.task(feedback.user),
            Reward(feedback.reward, feedback.kind, time=at, trains=trains),
        )
        if self.is_refund(feedback.reward, feedback.kind):
            self._refund(task, row, reward, None)
            return ledger.drain()
        user: User = task.state
        ask = Ask(user, ledger.now, self._remember(self._encode(user, feedback.context), user))
        self._touch(task)
        ledger.rewards += 1
        if feedback.position is None:
            ledger.report(task, learning.found(model, ask, row, reward))
        else:
            ledger.report(task, learning.shown_elsewhere(model, ask, row, feedback.position, reward))
        if refits:
            model.keep_up()
        return ledger.drain()

    def learn_table(
        self, agent: BaseAgent, table: "History", kept: np.ndarray, notes: list[str], progress: "Progress"
    ) -> None:
        history_rows.learn_at_once(self.ledger, self.catalogue, table, kept, notes, progress)

    def fit_table(self, table: "History") -> "History":
        """A history may call items by a variant's id, a SKU or a title."""
        from streamrep.tables.id_matching import is_identifier, match_items
        from streamrep.tables.kinds import worths_of

        worths_of(table.kinds, self.kinds)
        if all(self.offers(str(item)) for item in table.items):
            return table
        rows = self.catalogue.rows
        return match_items(
            table, list(rows), self.catalogue.attributes.select(list(rows.values()), is_identifier)
        )

    def end_user(self, user: str) -> Events:
        user_data.end(self.ledger, user)
        return self.ledger.drain()

    def erase(self, user: str) -> None:
        for name in *self.earlier_ids(user), user:
            user_data.erase(self.ledger, name)
            self.contexts.erase(key_of(name))
            self.pages.move(key_of(name), None)

    def earlier_ids(self, user: str) -> list[str]:
        return [] if (task := self.ledger.find(user)) is None else list(task.state.earlier_ids or ())

    def merge_users(self, user: str, into: str) -> None:
        if user != into:
            self.ledger.tick()
            given = user_merging.belongings(self, user)
            user_merging.give_up(self, user, into)
            user_merging.receive(self, into, given)

    def ask_of(self, user: User) -> Ask:
        """A request of theirs with no rules."""
        encoded = self._encode(user, None)
        return Ask(user, self.expire(), encoded.terms if encoded else NO_CONTEXT)

    def export(self, user: str) -> dict[str, Any]:
        return user_data.export(self.ledger, self.catalogue.ids, user)

    def _prepare(self, request: Request, now: float | None = None) -> tuple[Task, Encoded | None, Ask, Rules]:
        """Only expired items retire, and the request is checked against the catalogue."""
        catalogue = self.catalogue
        if now is None:
            now = self.expire()
        elif catalogue.expires:
            catalogue.expire(self.ledger.date)
        inputs.slate_size(request.k, self.model.on_offer)
        task, placement = self.ledger.task(request.user), self.placements.number_of(request.placement)
        user: User = task.state
        on_page = NO_ROWS if request.page is None else self.pages.rows(user.key, request.page, now)
        rules, encoded = Rules.of(request, catalogue, on_page), self._encode(user, request.context)
        recent = catalogue.find(request.recent_items).astype(np.int32) if request.recent_items else NO_ROWS
        context = encoded.terms if encoded else NO_CONTEXT
        ask = Ask(user, now, context, recent, rules.barred, request.skip_seen, request.skip_liked, placement)
        return task, encoded, ask, rules

    def _outward(self, ask: Ask, chosen: Selection) -> tuple[list[Id], list[float]]:
        ids, impressions, scores = cast(list[Id], self.catalogue.ids), chosen.impressions, chosen.values
        if scores is None:
            floor, unit = self.model.units.floor, self.model.units.unit or 1.0
            level = self.model.response.level(ask.user, audience_of(ask.user), ask.placement)
            scores = [floor + unit * bounded(level * score) for score in impressions["score"].tolist()]
        return [ids[row] for row in impressions["row"].tolist()], scores

    def _encode(self, user: User, context: Values | None) -> Encoded | None:
        values = _of_user(user.attributes) | (context or {}) if user.attributes else context
        return self.contexts.encode(values) if values else None

    def _remember(self, encoded: Encoded | None, user: User) -> Records:
        """Take in a context that is being used, and return its terms."""
        if encoded is None:
            return NO_CONTEXT
        if self.contexts.remember(encoded, user.key):
            self.model.response.crosses.doubt()
            self.model.response.ridge.doubt()
        return encoded.terms

    def _touch(self, task: Task) -> None:
        """The user has done more than look."""
        if not task.closed:
            self.ledger.touch(task)
            task.shown_only = False

    def is_refund(self, amount: float, kind: str | None) -> bool:
        return kind is not None and amount < 0 < self.kinds[kind]

    def _refund(self, task: Task, row: int, reward: Reward, number: int | None) -> None:
        if not learning.refunded(self.model, task.state, row, reward):
            self.ledger.ignore(task, number or 0, "the refund has no purchase to take back")
            return
        self.ledger.rewards += 1


def _of_user(attributes: Values) -> Values:
    """A user's attributes are a context that lasts, under names that no request has."""
    return {f"\0{name}": value for name, value in attributes.items()}
