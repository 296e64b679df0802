"""A recommender's slates, feedback and users, and the queries that look inside it.

The log has each request and its outcome, and no copy of the catalogue. Under a policy that the user chose,
items are rows of features, and slates and feedback are logged as the agent's own decisions and lessons.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Literal, cast

from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.core.json_rows import listed_action
from streamrep.core.types import row_of
from streamrep.recommender import Recommendation, requests
from streamrep.recommender import state as states
from streamrep.recommender.policy_state import FeatureState
from streamrep.recommender.recommender import state_of
from streamrep.serving import recording
from streamrep.serving.commands import decision_lines, replies
from streamrep.serving.commands.agent import Reward, checked_reward
from streamrep.serving.commands.base import Command, Issued, Outcome, Query, Request, Target
from streamrep.serving.commands.fields import Many, Named, Whole, Worth
from streamrep.serving.commands.replies import exact
from streamrep.serving.commands.sizes import MAX_PLACES
from streamrep.serving.experiments.experiment import Arm
from streamrep.serving.figures.store import NOWHERE, label
from streamrep.storage.decision_log import Record

#: An argument with such a value is left out of the log, unless it is one of those.
_NOTHING: tuple[Any, ...] = None, False, [], "personal"
_KEPT = "user", "eligible"


class Listed(list[Any]):
    """A slate or its preview, with the arm of the experiment that made it.

    Attributes:
        own_list: Whether it is empty because the site is to show a list of its own.
    """

    def __init__(self, places: Iterable[Any] = (), arm: str | None = None, own_list: bool = False) -> None:
        super().__init__(places)
        self.arm, self.own_list = arm, own_list

    def marks(self) -> Record:
        """Its fields in a reply."""
        return {} if self.arm is None else {"arm": self.arm} | ({"own_list": True} if self.own_list else {})


class ForSlate(Request):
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
        for name in checked.keys() & {"eligible", "exclude"}:
            checked[name] = sorted(map(str, checked[name]))
        return checked

    def in_parts(self, embeds: bool) -> Sequence[Request]:
        whole = super().in_parts(embeds)
        if not isinstance(self.k, int) or self.k <= MAX_PLACES:
            return whole
        return [CheckLength.of(**self.given()), *whole]

    def resolved(self, target: Target) -> tuple[Record, Record, Arm | None]:
        """Its arguments; the defaults of its placement and its arm, which yield to those; and the arm."""
        given = {name: value for name, value in self.given().items() if value is not None or name == "user"}
        defaults = state_of(target.recommender).defaults_of(self.placement)
        if (experiment := target.service.running) is None or self.user is None:
            return given, defaults, None
        if not experiment.covers(
            self.placement, given.get("strategy") or defaults.get("strategy", "personal")
        ):
            return given, defaults, None
        arm = experiment.arm_of(str(self.user))
        if "strategy" in arm.defaults and given.get("strategy") == "personal":  # a client may always send it
            del given["strategy"]
        return given, defaults | arm.defaults, arm


class CheckLength(ForSlate, Query):
    """Refuse a slate that would keep others waiting."""

    public = False

    type: Literal["check_length"] = "check_length"

    def ask(self, target: Target) -> tuple[()]:
        request = requests.as_request(*self.resolved(target)[:2])
        if target.shop is not None and (places := min(request.k, target.shop.passing(request))) > MAX_PLACES:
            raise InputError(
                f"k: the slate would have {places:,} places, and the limit is {MAX_PLACES:,}; "
                "ask for several with the same page"
            )
        return ()


class Recommend(ForSlate, Command):
    """Up to `k` different items for a user, best first. A `user` of null is an anonymous visitor."""

    reply_form = replies.Slate

    type: Literal["recommend"] = "recommend"

    def apply(self, target: Target) -> Outcome:
        state, (arguments, defaults, arm) = state_of(target.recommender), self.resolved(target)
        request = requests.as_request(arguments, defaults)
        if arm is not None and arm.own_list:
            return OwnList.of(self.user, self.placement, arm.name).apply(target)
        arguments = {
            name: value
            for name, value in (defaults | arguments).items()
            if value not in _NOTHING or name in _KEPT
        }
        if arm is not None:
            request.arm = arguments["arm"] = arm.name
        if not (slate := Listed(state.recommend(target.base, request), request.arm)):
            return Outcome(lines=[], result=slate)
        self._record(target, arm, slate)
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
        request, arm = states.Request(**self.arguments()), None
        if (experiment := target.service.running) is not None and "arm" in call[0]:
            arm = experiment.arm_of(str(self.user))
            request.arm = arm.name
        target.ledger.next_id = shown[0].id
        made = Listed(state.recommend(target.base, request, shown), request.arm)
        self._record(target, arm, made)
        return self._issued(made)

    def result(self, outcome: Outcome, target: Target) -> Listed:
        issued = outcome.issued
        places = [Recommendation(d.id, d.item, d.propensity, d.score) for d in issued if d.item is not None]
        return Listed(places, issued[0].arm if issued else None, bool(issued) and not places)

    def reply(self, result: Any) -> Record:
        places = [
            {"id": p.id, "item": exact(p.item), "propensity": p.propensity, "score": p.score} for p in result
        ]
        return {"type": "slate", "decisions": places} | cast(Listed, result).marks()

    def _record(self, target: Target, arm: Arm | None, slate: Listed) -> None:
        items = [place.item for place in slate]
        if (shop := target.shop) is None:
            target.service.figures.served(target.ledger.now, NOWHERE, len(items))
        else:
            recording.served(target.service, shop, cast(str | None, self.user), self.placement, arm, items)

    def _issued(self, slate: Listed) -> list[Issued]:
        user = self.user
        return [Issued(p.id, None, p.propensity, user, None, p.item, p.score, slate.arm) for p in slate]


class OwnList(Command):
    """A user's arm has the site show a list of its own. The log has this in the place of a slate."""

    public = False

    type: Literal["own_list"] = "own_list"
    user: str
    placement: str | None
    arm: str

    def apply(self, target: Target) -> Outcome:
        shop, experiment = target.need_shop(self.type), target.service.running
        shop.placements.number_of(self.placement)
        task = shop.ledger.task(self.user)
        task.shown_only |= not task.uses
        shop.ledger.touch(task)
        arm = experiment.arm_of(self.user) if experiment else None
        recording.served(target.service, shop, self.user, self.placement, arm, [])
        issued = [Issued(-1, None, 1.0, self.user, None, arm=self.arm)]
        return Outcome((), issued, [self.line()], Listed((), self.arm, True))


class Show(Recommend):
    """Record that one item was chosen beforehand, with that propensity. The log has it as a `recommend`."""

    public = False

    item: Id
    propensity: float

    def check(self, target: Target) -> Record:
        return Recommend.of(self.user, eligible=self.eligible, context=self.context).check(target)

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
            return Reward.of(shown, self.reward, **amount).credit(target, reported=True)
        learned, (worth, kind) = (
            target.ledger.rewards,
            requests.as_reward(self.reward, self.amount, state.kinds),
        )
        events = target.recommender.feedback(**self.arguments())
        if (shop := target.shop) is not None:
            if shop.ledger.rewards > learned:
                earned = recording.Earned(kind, worth, shop.is_refund(worth, kind))
                name, date = cast(str | None, user), cast(float | None, self.time)
                recording.found(target.service, shop, name, earned, date)
            return Outcome(events)
        assert isinstance(state, FeatureState)
        target.service.figures.found(target.ledger.now, label(kind, worth))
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


class Preview(ForSlate, Query):
    """What `recommend` would serve next, in the user's arm of any experiment. It makes no decision."""

    reply_form = replies.Previewed

    type: Literal["preview"] = "preview"

    def ask(self, target: Target) -> Listed:
        arguments, defaults, arm = self.resolved(target)
        request = requests.as_request(arguments, defaults)
        if arm is not None and arm.own_list:
            return Listed((), arm.name, True)
        return Listed(state_of(target.recommender).preview(request), arm.name if arm else None)

    def reply(self, result: Any) -> Record:
        items = [{"item": exact(item), "score": score} for item, score in result]
        return {"type": "items", "items": items} | cast(Listed, result).marks()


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
