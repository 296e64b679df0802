"""The recommender: users, items, slates and feedback. See docs/reference/recommender.md."""

import copy
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias, Unpack, cast

from streamrep.agent import Agent
from streamrep.agent.agent import replace_ledger
from streamrep.core.errors import InputError, StateError
from streamrep.core.ids import Id, as_id, as_ids
from streamrep.core.records import Event
from streamrep.core.results import Explanation, Figures, Prospect, Recommendation, Rules, Scored
from streamrep.ledger import saving
from streamrep.ledger.base_agent import BaseAgent, lock_of
from streamrep.ledger.interrupts import interruptible
from streamrep.ledger.reconfiguring import retune
from streamrep.recommender import configuration, loading, requests
from streamrep.recommender.audience import audience
from streamrep.recommender.catalogue.feature_rows import is_frame, split
from streamrep.recommender.construction import build
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.requests import UNSET, with_slate_signature
from streamrep.recommender.state import NEEDS_CATALOGUE, Feedback, RecommenderState, Request
from streamrep.storage import files, statefile

Named: TypeAlias = Mapping[str, Any]

_interruptible = interruptible(lambda shop: (shop._state.ledger, shop._lock))


class Recommender:
    """Recommend items to users, and learn from what they do. Threads may share one recommender.

    Ids are strings or integers, compared as text: 7 and "7" are the same, and "007" is another.

    Args:
        items: Bare ids, or a mapping from each id to its attributes or to a row of numbers.
        features: Instead of the mapping, a data frame, a list of attributes or a matrix, dense or SciPy
            sparse, with a row for each of `items`.
        agent: An agent to build on, in the place of the default policy. Its tasks are the users' ids as text.
        settings: `rewards` gives the worth of each kind of reward. `text` names the attributes that are
            running text, and `embed=True` adds sentence embeddings of them. `positions=False` takes every
            place of a slate to be looked at as often. The rest are the arguments of a new `Agent`.

    >>> shop = Recommender(["tea", "jam", "oil"], seed=0)
    >>> slate = shop.recommend("ana", 2, exclude=["oil"])
    >>> sorted(place.item for place in slate)
    ['jam', 'tea']
    >>> shop.feedback("ana", "jam", 1)
    ()
    """

    #: A chosen policy's settings, while no `dim` has been given and there has been no item to take it from.
    _unsized: dict[str, Any] | None = None

    def __init__(
        self, items: Any = (), features: Any = None, *, agent: Agent | None = None, **settings: Any
    ) -> None:
        ids, features = split(items, features)
        if settings.get("policy") is not None and not ids and features is None and "dim" not in settings:
            self._unsized = settings
        self._attach(*build(ids, features, agent, settings))
        self.add_items(ids, features)

    @classmethod
    def from_table(
        cls,
        table: Any,
        id: str | None = None,
        *,
        text: Collection[str] = (),
        categorical: Collection[str] = (),
        encoding: str | None = None,
        columns: Mapping[str, str | Collection[str]] | None = None,
        **settings: Any,
    ) -> Self:
        """A recommender of the items in a file or a data frame. Those that it marks as hidden are retired.

        Args:
            id: The column of ids, if its name is not a usual one. Every other column is an attribute.
            text: Columns of running text. `title`, `name` and `label` are such without being named.
            categorical: Columns of categories that look like numbers.
            columns: Names columns by role, as in docs/guides/exports.md. The three above are roles too.
        """
        from streamrep.tables.attributes import read_items

        found = read_items(table, columns, encoding, id=id, text=text, categorical=categorical)
        shop = cls(found.ids, found.rows() or None, text=found.texts, **settings)
        shop.retire_items(found.hidden)
        return shop

    def _attach(self, agent: BaseAgent, state: RecommenderState) -> None:
        self._agent, self._lock, self._state = agent, lock_of(agent), state

    @property
    def agent(self) -> BaseAgent:
        """The agent underneath, for its `stats`, `representation` and `advance`."""
        return self._agent

    @property
    def items(self) -> list[Id]:
        """The ids on offer."""
        with self._lock:
            return list(self._state.items)

    @_interruptible
    def add_items(self, items: Any, features: Any = None, *, expires: Any = None) -> None:
        """Put items on offer, in the forms that the constructor takes, or as one data frame with their ids.

        A known id gets the new attributes, and keeps what it has learned.

        Args:
            expires: When they retire: seconds on the agent's clock, a `datetime` or a date as text.
        """
        if features is None and is_frame(items) and isinstance(state := self._state, CatalogueState):
            from streamrep.tables.attributes import read_added

            items, features = read_added(items, state.text)
        ids, features = split(items, features)
        with self._lock:
            ledger = self._state.ledger
            if ids and self._unsized is not None and not (ledger.next_id or ledger.rewards):
                self._state, self._unsized = Recommender(ids, features, **self._unsized)._state, None
                replace_ledger(cast(Agent, self._agent), cast(Any, self._state.ledger))
            else:
                self._state.add(
                    ids, features, None if expires is None else requests.as_time(expires, "expires")
                )

    @_interruptible
    def update_item(self, item: Id, attributes: Named) -> None:
        """Change some of an item's attributes, such as its stock. None removes one."""
        with self._lock:
            self._state.update(str(as_id(item, "item")), attributes)

    def retire_items(self, items: Iterable[Id]) -> None:
        """Stop offering items. Feedback on their past impressions still counts. Unknown ids are skipped."""
        ids = as_ids(items, "items")
        with self._lock:
            self._state.retire(ids)

    @_interruptible
    def set_user(self, user: Id, attributes: Named) -> None:
        """Set some of a user's lasting attributes, such as their country. None removes one."""
        name, values = str(as_id(user, "user")), requests.as_context(attributes, "attributes")
        with self._lock:
            self._state.set_user(name, values or {})

    @_interruptible
    @with_slate_signature
    def recommend(self, user: Id | None, k: int = UNSET, **rules: Unpack[Rules]) -> list[Recommendation]:
        """Up to `k` different items, best first; fewer, or none, if fewer are left.

        An argument that is left out, or is None, is as the placement has it, if it has one.

        Args:
            user: None is an anonymous visitor, whose rewards are learned and of whom nothing is kept.
            eligible: Choose among these only. Ids that are not on offer are skipped.
            exclude: Leave these out.
            skip_seen: Leave out the last 1,000 items or more that this user was shown or gave feedback on.
            context: Named values that describe the request, such as the device or the hour.
            where: For each attribute, the value, the list of values, or the `min`, `max` and `not` to meet.
            limit_per: For each attribute, the most places that one of its values may have.
            recent_items: The item in view, or the basket, oldest first. They count as the user's latest
                choices for this request alone. Unknown ids are skipped.
            placement: The name of the place on the site, which has its own level, examination and figures.
            strategy: `personal`, `similar`, `trending`, `bestsellers`, `again` or `new`.
            skip_liked: Leave out what this user has chosen, but not what they were merely shown.
            page: This user's slates with the same page never repeat an item.
            boost: Rules such as `{"where": {"kind": "tea"}, "by": 2}`, which multiply those items' scores.
            pin: The place, from 0, of each of some items. Every other rule comes first.
        """
        arguments = requests.as_arguments(user=user, k=k, **rules)
        with self._lock:
            return self._state.recommend(self._agent, self._request(arguments))

    @_interruptible
    def observe(
        self, decision_id: int, reward: float | str, amount: float | None = None
    ) -> tuple[Event, ...]:
        """Take what a `Recommendation` earned, by its id.

        Args:
            reward: A number, such as a click (0 or 1) or a rating, which is the whole reward. Or one of the
                kinds in `rewards`, which add up until the wait ends, each kind once.
            amount: What this reward of that kind is worth, such as a purchase's own price.
        """
        state = self._state
        worth, kind = requests.as_reward(reward, amount, state.kinds)
        with self._lock:
            return state.observe(self._agent, state.ledger.issued(decision_id), worth, kind)

    @_interruptible
    def feedback(
        self,
        user: Id | None,
        item: Id,
        reward: float | str,
        *,
        amount: float | None = None,
        context: Named | None = None,
        position: int | None = None,
        time: Any = None,
    ) -> tuple[Event, ...]:
        """`observe` the user's latest impression of the item, or learn from one that they found themselves.

        Args:
            context: That of an item that this recommender did not show.
            position: The place, from 0, in which something else showed it. The reward is then its whole one.
            time: When it happened, if it is reported late: seconds on the agent's clock, or a `datetime`.
        """
        name, label, values = requests.as_user(user), str(as_id(item, "item")), requests.as_context(context)
        place = None if position is None else requests.as_count(position, "position", 0)
        state, at = self._state, None if time is None else requests.as_time(time, "time")
        worth, kind = requests.as_reward(reward, amount, state.kinds)
        with self._lock:
            if (
                name is not None
                and place is None
                and (shown := state.latest_impression(name, label, at)) is not None
            ):
                return self.observe(shown, reward, amount)
            return state.learn(self._agent, Feedback(name, label, worth, kind, values, place, at))

    @with_slate_signature
    def preview(self, user: Id | None, k: int = UNSET, **rules: Unpack[Rules]) -> list[Scored]:
        """What `recommend` would serve next, apart from `min_exploration`'s picks. Nothing changes."""
        arguments = requests.as_arguments(user=user, k=k, **rules)
        with self._lock:
            return self._state.preview(self._request(arguments))

    def _request(self, arguments: dict[str, Any]) -> Request:
        return requests.as_request(arguments, self._state.defaults_of(arguments.get("placement")))

    def audience(self, item: Id, k: int = 100) -> list[Prospect]:
        """Up to `k` users who are most likely to want the item, best first. It looks at every user."""
        if not isinstance(state := self._state, CatalogueState):
            raise InputError(NEEDS_CATALOGUE.format("audience needs"))
        return audience(state, self._lock, str(as_id(item, "item")), requests.as_count(k, "k"))

    @_interruptible
    def merge_users(self, user: Id, into: Id) -> None:
        """Move a user's likes, attributes, seen items and waiting slates to another id, as at a sign-in."""
        names = str(as_id(user, "user")), str(as_id(into, "into"))
        with self._lock:
            self._state.merge_users(*names)

    @_interruptible
    def configure(self, **settings: Any) -> dict[str, Any]:
        """Change settings, and keep all that has been learned. Returns every setting.

        `placements` maps a name to its `reward_timeout` and its defaults for the arguments of `recommend`, or
        to None to remove it. Placements that it does not name stay as they are.
        """
        with self._lock:
            ledger, state = self._state.ledger, self._state
            configuration.apply(ledger, state, configuration.check(ledger, state, settings))
            return copy.deepcopy(configuration.settings_of(ledger, state))

    @property
    def placements(self) -> dict[str | None, Figures]:
        """Each placement's settings and figures. Requests that name none are under None."""
        with self._lock:
            state = self._state
            return state.placements.figures(state.ledger) if isinstance(state, CatalogueState) else {}

    def similar(self, item: Id, k: int = 10) -> list[Scored]:
        """Up to `k` items on offer that are most like this one, in who likes them and in their attributes."""
        with self._lock:
            return self._state.similar(str(as_id(item, "item")), requests.as_count(k, "k"))

    def explain(
        self, user: Id | None, item: Id, *, context: Named | None = None, recent_items: Iterable[Id] = ()
    ) -> Explanation:
        """The parts of the item's score in the user's next slate, and the reasons for it."""
        request = Request(
            requests.as_user(user),
            context=requests.as_context(context),
            recent_items=requests.as_recent(recent_items),
        )
        with self._lock:
            return self._state.explain(request, str(as_id(item, "item")))

    @_interruptible
    def warm_start(
        self, table: Any, *, skip_unknown: bool = False, progress: bool | None = None, **options: Any
    ) -> int:
        """Learn a table of users and items, in time order. Returns how many rows were learned.

        With no column of rewards, or with equal ones, each row is a like. A recommender that has never had
        an item takes the table's as bare ids. The whole table is checked before anything is learned.

        Args:
            table: A CSV, TSV, Parquet or JSON Lines file, or a data frame.
            skip_unknown: Pass over rows whose item is not on offer, instead of refusing the table.
            progress: Whether to show progress. By default it is shown on a terminal, for a long table.
            options: `columns` names columns by role, and `user`, `item`, `reward`, `time` and `kind` are
                short for those roles; `date_format` and `encoding` are those of `streamrep replay`.
        """
        from streamrep.recommender import warm_start
        from streamrep.tables import read_history

        rows = read_history(table, self._state.kinds, **options)
        with self._lock:
            if self._unsized is not None:
                self.add_items(rows.items)
            return warm_start.learn(self._state, self._agent, rows, skip_unknown, progress)

    def end_user(self, user: Id) -> tuple[Event, ...]:
        """Forget a user's tastes and seen items. Their part in the representation stays."""
        name = str(as_id(user, "user"))
        with self._lock:
            return self._state.end_user(name)

    def erase_user(self, user: Id) -> None:
        """Drop all that is held on a user, their pending decisions too. See docs/reference/state.md."""
        name = str(as_id(user, "user"))
        with self._lock:
            self._state.erase(name)

    def export_user(self, user: Id) -> dict[str, Any]:
        """All that is held on a user, in JSON's values."""
        name = str(as_id(user, "user"))
        with self._lock:
            held = self._state.export(name)
        return held | {"pending": list(held["pending"])}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent, the items and what users have seen, atomically."""
        files.write_atomically(path, self._chunks(), self._lock)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Read what `save` or `streamrep replay --save` wrote.

        `settings` replace the agent's `min_exploration`, caps, timeouts or `default_reward`.
        """
        parts = loading.restore(statefile.read(path))
        if (state := parts.get("recommender")) is None or "journal" in parts:
            raise StateError(f"{os.fspath(path)} holds another kind of state than a Recommender")
        retune(state.ledger, settings)
        return cls._from_state(state)

    @classmethod
    def _from_state(cls, state: RecommenderState) -> Self:
        recommender = cls.__new__(cls)
        recommender._attach(state.new_agent(), state)
        return recommender

    def __getstate__(self) -> bytes:
        with self._lock:
            return b"".join(self._chunks())

    def _chunks(self) -> Iterator[bytes | memoryview]:
        yield from statefile.chunks(saving.sections(self._state.ledger, recommender=self._state))

    def __setstate__(self, state: bytes) -> None:
        parts = loading.restore(statefile.loads(state))
        vars(self).update(vars(self._from_state(parts["recommender"])))

    def __repr__(self) -> str:
        return f"Recommender({len(self._state.items):,} items, {self._agent!r})"


def state_of(recommender: Recommender) -> RecommenderState:
    """For the package's own layers, like the agent's `ledger_of`."""
    return recommender._state


def recommender_over(state: RecommenderState) -> Recommender:
    """A recommender that keeps that very state."""
    return Recommender._from_state(state)
