"""How each kind of feedback updates the model: a reward, a slate that was ignored, and a found item."""

import math
from typing import NamedTuple

import numpy as np

from streamrep.core.records import Event, Events
from streamrep.core.types import Indices, Vector
from streamrep.recommender.model import influence, switches
from streamrep.recommender.model.arrays import Records
from streamrep.recommender.model.choices import VISIT
from streamrep.recommender.model.model import KEPT_CHOICES, KEPT_REWARDS, Ask, Model, audience_of
from streamrep.recommender.model.response.impressions import CHANGE, FOUND
from streamrep.recommender.model.response.residuals import doubt_of
from streamrep.recommender.model.response.response_model import Occasion
from streamrep.recommender.model.response.units import Admitted
from streamrep.recommender.model.user import User

#: A rating below the mean is this much of a choice: the user did pick the item.
_LOW_RATING = 0.3
#: A newcomer's residuals already say this share of what their click would say as a choice.
_EXPLAINED = 0.9
#: A choice of less weight is not worth a step of the ranker.
_LEAST_WEIGHT = 0.01
#: An offset that leaves a place no chance.
_IMPOSSIBLE = -1e4
#: The fractions of its multiples are spread evenly.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Reward(NamedTuple):
    """A number, or a kind with its amount. `time` is on the agent's clock, for one that is reported late."""

    amount: float
    kind: str | None = None
    decision: int | None = None
    time: float | None = None
    #: That of its impression.
    promotion: int = 0
    #: If not, a choice is counted by the signals and the ranker takes no step, which is most of the cost.
    trains: bool = True
    #: Whether its decision has had no reward of another kind.
    first: bool = True


def kind_worths(kinds: dict[str, float]) -> dict[str, float]:
    """How much of a choice each kind is: the root of its share of the largest worth."""
    largest = max([*kinds.values(), 1e-300])
    return {kind: math.sqrt(max(worth, 0.0) / largest) for kind, worth in kinds.items()}


def rating_worths(values: Vector, mean: float, least: float) -> Vector:
    """How much of a choice it is to have found an item and given it each of those rewards."""
    return np.where(values >= mean, 1.0, _LOW_RATING) * (values > least + 1e-9)


def ignored(model: Model, user: User, impressions: Records, occasion: Occasion, now: float) -> Events:
    """Those impressions have had their chance of a reward."""
    model.refresh(user)
    if not model.units.silent:
        impressions["reward"] = model.units.default_value
    return _respond(model, user, audience_of(user), impressions, occasion, now)


def rewarded(
    model: Model, user: User, slate: Records, place: int, occasion: Occasion, reward: Reward, now: float
) -> Events:
    """One place of a slate has earned a reward in time. Its `exposed` says whether it is still uncounted."""
    model.refresh(user)
    shown, (value, events) = slate[place : place + 1], _admit(model, user, reward)
    row, placement = shown["row"].item(), model.response.placements[occasion.placement]
    if not model.units.unit and reward.amount > 0:
        # While every reward is the same, only the good ones are reported, and they say what was chosen.
        return _choose(model, user, row, 1.0, reward, now)
    shown["reward"] = value - model.units.default_value * (1 - shown["exposed"].item())
    events += _respond(model, user, audience_of(user), shown, occasion, now)
    if value > model.units.least:
        placement.outages.rewarded()
    if worth := _worth(model, reward, value):
        choice = _new(model, user, row, worth, reward, now, clicked=True)
        weight = influence.for_ranker(choice)
        if len(slate) > 1 and weight > _LEAST_WEIGHT and model.has("ranker"):
            offsets = np.log(placement.examination.of(slate["place"]) * slate["quality"] * slate["lift"])
            offsets[_chosen_already(user, len(slate), place, reward)] = _IMPOSSIBLE
            model.choice.learn_click(user, model.clock.latest, slate["row"], place, offsets, weight)
        if (purpose := shown["purpose"].item()) == CHANGE and switches.is_unlikely(
            shown, user.own_sums()[2:]
        ):
            user.fade_choices(KEPT_CHOICES)
        if model.has("residuals"):
            reach = model.response.reach
            choice["worth"] *= 1 - _EXPLAINED * doubt_of(user.choices, reach) * reach**2
        model.choice.add(user, choice)
        counts = reward.first and not model.units.rated and occasion.placement == model.response.main
        if counts and model.has("probes") and model.probes.rewarded(purpose, row, user.key):
            events += _switched(model, user, switches.SHARED)
    return events


def late(model: Model, user: User, row: int, reward: Reward, now: float) -> bool:
    """A reward has come after its wait. It counts as the user's choice, if it is one, and nothing else."""
    model.refresh(user)
    units, own = model.units, user.choices
    worth = _worth(model, reward, (reward.amount - units.floor) / units.unit if units.unit else reward.amount)
    same = (
        (own["item"] == row) & (own["decision"] == _folded(reward)) & (own["kind"] == _number(model, reward))
    )
    if not worth or same.any():
        return False
    model.choice.add(user, _new(model, user, row, worth, reward, now, clicked=True))
    return True


def shown_elsewhere(model: Model, ask: Ask, row: int, place: int, reward: Reward) -> Events:
    """Another system showed the item in that place."""
    rows = np.array([row], np.int32)
    impression = model.assess(ask, rows)
    impression["place"], impression["exposed"] = place, 1
    if ask.user.key:
        model.refresh(ask.user)
        ask.user.see(rows)
    if model.units.silent:
        model.response.placements[0].baseline.count(1)
    return rewarded(model, ask.user, impression, 0, Occasion(ask.context), reward, ask.now)


def found(model: Model, ask: Ask, row: int, reward: Reward) -> Events:
    """The user found the item. That is a choice unless its reward is low, and a rating if rewards vary."""
    user, events, worth = ask.user, Events(), _worth(model, reward, reward.amount) if reward.kind else 1.0
    model.refresh(user)
    if reward.kind:
        rated = reward.amount < 0
        events = _admit(model, user, reward)[1] if not rated else ()
    else:
        rated = model.units.found(reward.amount, user.key)
    if rated:
        value, events = _admit(model, user, reward)
        if not reward.kind:
            unrate(model, user, np.array([row]))
            worth = (
                float(rating_worths(np.array(value), model.response.baseline.mean, model.units.least))
                if model.units.unit
                else float(reward.amount > 0)
            )
        if model.units.unit or reward.amount <= 0:
            events += _rate(model, ask, row, value, exposed=not reward.kind)
    if user.key and not worth:
        user.see(np.array([row], np.int32))
    return events + _choose(model, user, row, worth, reward, ask.now) if worth else events


def refunded(model: Model, user: User, row: int, reward: Reward) -> bool:
    """Take back the user's latest choice of the item with that kind, and the update from its reward.

    A refund that names a decision takes back only that decision's choice.
    """
    model.refresh(user)
    own = user.choices
    meant = (own["decision"] == _folded(reward)) | (reward.decision is None)
    places = np.flatnonzero(meant & (own["item"] == row) & np.isin(own["kind"], (0, _number(model, reward))))
    if not len(places):
        return False
    at = int(
        places[np.argmax(own["kind"][places] * (1 + places))] if own["kind"][places].any() else places[-1]
    )
    responses = user.responses
    for e in np.flatnonzero(responses["item"] == row).tolist() if own["decision"][at] else ():
        clicks = -reward.amount / (model.units.unit or 1.0) / model.response.baseline.dispersion
        said, rows = min(clicks, max(responses["quality_clicks"].item(e), 0.0)), np.array([row])
        responses["clicks"][e] -= min(clicks, max(responses["clicks"].item(e), 0.0))
        responses["quality_clicks"][e] -= said
        model.response.quality.add(rows, 0, np.array([-said]), np.zeros(1), np.zeros(1))
        model.response.solve(rows)
        model.response.update_user(user, rows, False)
    model.choice.take_back(user, at)
    return True


def admit_change(model: Model, change: Admitted) -> None:
    """Follow a change in the units of rewards."""
    if (change.shift, change.factor) != (0.0, 1.0) or model.response.baseline.values[
        -1
    ] != 1 - model.units.least:
        model.response.convert(change.shift, change.factor, 1 - model.units.least)


def _admit(model: Model, user: User, reward: Reward) -> tuple[float, Events]:
    admitted = model.units.admit(reward.amount, reward.kind, user.key)
    admit_change(model, admitted)
    if admitted.counted == reward.amount:
        return admitted.value, ()
    evidence = {"reward": reward.amount, "counted": admitted.counted}
    return admitted.value, (Event("outlier_reward", "a reward lies far outside those so far", evidence),)


def _worth(model: Model, reward: Reward, value: float) -> float:
    if reward.kind:
        return kind_worths(model.settings.rewards)[reward.kind] * (reward.amount >= 0)
    return float(value > 0 and value >= model.response.baseline.mean)


def _number(model: Model, reward: Reward) -> int:
    return 1 + model.settings.number_of(reward.kind) if reward.kind else 0


def _folded(reward: Reward) -> int:
    return 0 if reward.decision is None else 1 + reward.decision % 2**31


def _chosen_already(user: User, count: int, place: int, reward: Reward) -> list[int]:
    """The other places of a reward's slate that the user has chosen. They could not be chosen again."""
    first = _folded(reward) - place
    places = (decision - first for decision in user.choices["decision"][-2 * count :].tolist() if decision)
    return [other for other in places if 0 <= other < count and other != place]


def _new(
    model: Model, user: User, row: int, worth: float, reward: Reward, now: float, clicked: bool
) -> Records:
    choice = model.choice.new(user, row, model.clock.stamp(now, reward.time), worth, clicked)
    choice["decision"], choice["kind"], user.ignored = _folded(reward), _number(model, reward), 0
    # It is the user's own taste, but little sign of popularity. Only some such clicks count, since even a
    # small weight would make the item one that people have just begun to choose.
    if reward.promotion and _folded(reward) * _GOLDEN % 1 >= 0.5**reward.promotion:
        choice["weight"] = 0
    return choice


def _choose(model: Model, user: User, row: int, worth: float, reward: Reward, now: float) -> Events:
    """The user chose the item among all.

    The ranker learns from that, unless the counts have since moved on.
    """
    choice, events = _new(model, user, row, worth, reward, now, clicked=False), Events()
    time, weight, own = choice["time"].item(), influence.for_ranker(choice), user.choices
    if (
        reward.trains
        and weight > _LEAST_WEIGHT
        and time > model.clock.latest - VISIT
        and model.offered[row]
        and model.has("ranker")
    ):
        past = own[: own["time"].searchsorted(time, "right")]
        place = model.choice.examine(past, user.segments, time, row, model.offered, model.on_offer)
        ratio = model.choice.learn_found(place, row, weight)
        if len(past) and model.has("switches"):
            alarm = model.switch_test.judge_found(min(weight, 1.0) * ratio, user.own_sums()[2:])
            events = _switched(model, user, alarm)
    model.choice.add(user, choice)
    return events


def unrate(model: Model, user: User, rows: Indices) -> None:
    """A user who rates an item again has changed their mind."""
    if len(earlier := np.flatnonzero(np.isin(user.responses["item"], rows))):
        model.response.forget(user, earlier)
    for at in np.flatnonzero(np.isin(user.choices["item"], rows))[::-1].tolist():
        model.choice.take_back(user, at)


def _rate(model: Model, ask: Ask, row: int, value: float, exposed: bool) -> Events:
    """Nothing was shown, so the item's chance has no part in what was expected."""
    rows = np.array([row], np.int32)
    model.rank(ask, model.choice.nothing, 1, extra=rows)
    impression = model.best(1)
    impression["chance"], impression["reward"], impression["exposed"] = 1, value, exposed
    audience = FOUND if ask.user.key else audience_of(ask.user)
    return _respond(
        model, ask.user, audience, impression, Occasion(ask.context, None, model.response.main), ask.now
    )


def _respond(
    model: Model, user: User, audience: int, impressions: Records, occasion: Occasion, now: float
) -> Events:
    counted = model.units.silent and audience != FOUND
    model.response.learn(user, audience, impressions, occasion, model.clock.now(now), counted)
    if not model.has("switches"):
        return ()
    variance, rated = model.response.baseline.variance, model.units.rated
    return _switched(model, user, model.switch_test.judge(impressions, user.own_sums()[2:], variance, rated))


def _switched(model: Model, user: User, alarm: int) -> Events:
    if alarm == switches.SHARED:
        evidence = {"log_ratio": max(model.switch_test.restart(), model.probes.evidence)}
        model.probes.restart()
        model.switches += 1
        model.choice.fade(KEPT_CHOICES)
        model.response.fade(KEPT_REWARDS)
        model.refresh(user)
        return (
            Event(
                "representation_switch", "what many users choose no longer fits what was learned", evidence
            ),
        )
    if alarm == switches.USER:
        user.own_sums()[2:-1] = 0
        user.fade_choices(KEPT_CHOICES)
        kept = KEPT_REWARDS / np.maximum(user.responses["shown"], 1)
        for name in "shown", "clicks", "exposure":
            user.responses[name] *= kept
        model.response.update_user(user, np.zeros(0, np.int64), False)
        return (Event("task_switch", "the user's rewards no longer fit their past ones"),)
    return ()
