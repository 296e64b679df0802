"""A recommender's slates, feedback and users, and the queries that look inside it.

The log has each request and its outcome, and no copy of the catalogue. Under a policy that the user chose,
items are rows of features, and slates and feedback are logged as the agent's own decisions and lessons.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal, cast

from streamrep.core.ids import Id, as_id
from streamrep.core.json_rows import listed_action
from streamrep.core.types import row_of
from streamrep.recommender import Recommendation, requests
from streamrep.recommender import state as states
from streamrep.recommender.policy_state import FeatureState
from streamrep.recommender.recommender import state_of
from streamrep.serving.commands import decision_lines, replies
from streamrep.serving.commands.agent import Reward, checked_reward
from streamrep.serving.commands.base import Command, Issued, Outcome, Query, Request, Target
from streamrep.serving.commands.fields import Many, Named, Whole, Worth
from streamrep.serving.commands.replies import exact
from streamrep.serving.holdout import BESTSELLERS
from streamrep.storage.decision_log import Record

#: An argument with such a value is left out of the log, unless it is one of those.
_NOTHING: tuple[Any, ...] = None, False, [], "personal"
_KEPT = "user", "eligible"


class _ForSlate(Request):
    user: Id | None
    k: Whole = 1
    eligible: Many[Id] | None = None
    exclude: Many[Id] = []  # noqa: RUF012 (pydantic copies it)
    skip_seen: bool = False
    context: Named | None = None
    where: Named | None = None
    limit_per: dict[str, Whole] | None = None
    recent_items: Many[Id] = []  # noqa: RUF012
    placement: str | None = None
    strategy: Literal["personal", "similar", "trending", "bestsellers", "again", "new"] = "personal"
    skip_liked: bool = False
    page: Id | None = None
    boost: Many[Named] | None = None
    pin: dict[str, Whole] | None = None

    def check(self, target: Target) -> Record:
        checked = requests.as_arguments(**self.given())
        # In one order and one spelling, so that a retry is known for one.
        return checked | {
            name: sorted(map(str, ids)) for name in ("eligible", "exclude") if (ids := checked.get(name))
        }


class Recommend(_ForSlate, Command):
    """Up to `k` different items for a user, best first. A `user` of null is an anonymous visitor."""

    reply_form = replies.Slate

    type: Literal["recommend"] = "recommend"

    def apply(self, target: Target) -> Outcome:
        state = state_of(target.recommender)
        arguments = {
            name: value for name, value in self.given().items() if value is not None or name == "user"
        }
        request = requests.as_request(arguments, defaults := state.defaults_of(self.placement))
        arguments = {
            name: value
            for name, value in (defaults | arguments).items()
            if value not in _NOTHING or name in _KEPT
        }
        arm, bucket = target.service.place(self.user)
        if arm == BESTSELLERS and request.strategy == "personal":
            request.strategy = arguments["strategy"] = "bestsellers"
        if not (slate := state.recommend(target.base, request)):
            return Outcome(lines=[])
        target.service.showed(arm, bucket, slate)
        if isinstance(state, FeatureState) and state.latest:
            rows, decisions = state.latest
            call = decision_lines.of_slate(list(map(Issued.of, decisions)), rows, target.keep_log)
            call = [line | {"item": place.item} for line, place in zip(call, slate, strict=True)]
        else:
            call = [{"type": self.type, **arguments, "shown": [(p.id, p.item, p.propensity) for p in slate]}]
        return Outcome((), () if self.key is None else self._issued(slate), call, slate)

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        """Recommend again, so that the generator moves on as it did, but keep what the log says was shown."""
        shown, state = [Recommendation(*place) for place in call[0]["shown"]], state_of(target.recommender)
        request = states.Request(**self.arguments())
        target.ledger.next_id = shown[0].id
        made = state.recommend(target.base, request, shown)
        target.service.showed(*target.service.place(self.user), made)
        return self._issued(made)

    def result(self, outcome: Outcome, target: Target) -> list[Recommendation]:
        return [Recommendation(d.id, d.item, d.propensity, d.score) for d in outcome.issued]  # type: ignore[arg-type]

    def reply(self, result: Any) -> Record:
        places = [
            {"id": p.id, "item": exact(p.item), "propensity": p.propensity, "score": p.score} for p in result
        ]
        return {"type": "slate", "decisions": places}

    def _issued(self, slate: list[Recommendation]) -> list[Issued]:
        user = self.user
        return [Issued(p.id, None, p.propensity, user, None, p.item, p.score) for p in slate]


class Show(Recommend):
    """Record that one item was chosen beforehand, with that propensity. The log has it as a `recommend`."""

    public = False

    item: Id
    propensity: float

    def apply(self, target: Target) -> Outcome:
        request = Recommend.of(self.user, eligible=self.eligible, context=self.context)
        shown = [(target.ledger.next_id, self.item, self.propensity)]
        call = [{"type": self.type, **request.arguments(), "shown": shown}]
        return Outcome((), request.redo(target, call), call)


class Feedback(Command):
    """Reward a user's latest impression of an item, or tell of one that they found themselves.

    `time` is when it happened, if it is reported late: Unix seconds, or an ISO date.
    """

    type: Literal["feedback"] = "feedback"
    user: Id | None
    item: Id
    reward: Worth
    amount: float | None = None
    context: Named | None = None
    position: Whole | None = None
    time: float | str | None = None

    def check(self, target: Target) -> Record:
        when = {} if self.time is None else {"time": requests.as_time(self.time, "time")}
        return (
            checked_reward(self.reward, self.amount, target)
            | when
            | {
                "user": requests.as_user(self.user),
                "item": str(as_id(self.item, "item")),
                "context": requests.as_context(self.context),
            }
        )

    def apply(self, target: Target) -> Outcome:
        state, user, item = state_of(target.recommender), self.user, str(self.item)
        if (
            user is not None
            and self.position is None
            and (shown := state.latest_impression(str(user), item, cast(float | None, self.time))) is not None
        ):
            amount = {} if self.amount is None else {"amount": self.amount}
            return Reward.of(shown, self.reward, **amount).apply(target)
        events = target.recommender.feedback(**self.arguments())
        if not isinstance(state, FeatureState):
            return Outcome(events)
        action = listed_action(row_of(state.row(item), 0))
        line = {"type": "learn", "task": user, "action": action, "reward": self.reward, "item": item}
        return Outcome(events, (), [line])


class SetUser(Command):
    """Set some of a user's lasting attributes, such as their country. A null removes one."""

    type: Literal["set_user"] = "set_user"
    user: Id
    attributes: Named

    def check(self, target: Target) -> Record:
        values = requests.as_context(self.attributes, "attributes")
        return {"user": str(as_id(self.user, "user")), "attributes": values or {}}

    def apply(self, target: Target) -> Outcome:
        target.recommender.set_user(self.user, self.attributes)
        return Outcome()


class Preview(_ForSlate, Query):
    """What `recommend` would serve next, with scores. It makes no decision, and ignores the holdout."""

    reply_form = replies.Scores

    type: Literal["preview"] = "preview"

    def ask(self, target: Target) -> Any:
        return target.recommender.preview(**self.given())

    def reply(self, result: Any) -> Record:
        return {"type": "items", "items": [{"item": exact(item), "score": score} for item, score in result]}


class Similar(Query):
    """Up to `k` items on offer that are most like this one."""

    reply_form = replies.Scores

    type: Literal["similar"] = "similar"
    item: Id
    k: Whole = 10

    def ask(self, target: Target) -> Any:
        return target.recommender.similar(self.item, self.k)

    def reply(self, result: Any) -> Record:
        return {"type": "items", "items": [{"item": exact(item), "score": score} for item, score in result]}


class Explain(Query):
    """The parts of the score that the item would have in the user's next slate."""

    reply_form = replies.Explained

    type: Literal["explain"] = "explain"
    user: Id | None
    item: Id
    context: Named | None = None
    recent_items: Many[Id] = []  # noqa: RUF012

    def check(self, target: Target) -> Record:
        return {
            "context": requests.as_context(self.context),
            "recent_items": requests.as_recent(self.recent_items),
        }

    def ask(self, target: Target) -> Any:
        return target.recommender.explain(
            self.user, self.item, context=self.context, recent_items=self.recent_items
        )

    def reply(self, result: Any) -> Record:
        lists = {name: [entry._asdict() for entry in getattr(result, name)] for name in ("past", "reasons")}
        return cast(Record, exact({"type": "explanation", **asdict(result), **lists}))
