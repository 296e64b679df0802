"""From a request's rules and the model's scores to a slate, with the true propensity of each place."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from streamrep.recommender.catalogue.attribute_columns import Codes
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.model import probes
from streamrep.recommender.model.arrays import Mask, Records, Rows
from streamrep.recommender.model.model import Ask, Model
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.model.response.impressions import CHANGE, CONTROL, IMPRESSION, PROBE, RANKED, TRIAL
from streamrep.recommender.state import Request

#: While new items are owed impressions, the best of them has the last place of one slate in this many.
_TRIALS = 20
#: Another candidate at random has the last place of one in this many of the slates that a user ignores. They
#: do so once they have had this many without a choice, and enough to expect that many choices.
_CHANGES, _IGNORED, _EXPECTED = 4, 10, 3


@dataclass(slots=True)
class Rules:
    """A request's rules in terms of rows. `allowed` may be the model's own mask, and is only read."""

    allowed: Mask
    barred: Rows
    limits: list[tuple[Codes, int]]

    @classmethod
    def of(cls, request: Request, items: Items) -> "Rules":
        """Raises `InputError` for a rule on an attribute that no item has."""
        allowed = items.model.offered
        if request.where and items.ids:
            passing, allowed = items.attributes.matches(request.where), allowed.copy()
            allowed[: len(passing)] &= passing
        if request.eligible is not None:
            rows, among, allowed = items.find(request.eligible), allowed, np.zeros(len(allowed), np.bool_)
            allowed[rows] = among[rows]
        limits = request.limit_per.items() if request.limit_per and items.ids else ()
        barred = items.find(request.exclude).astype(np.int32) if request.exclude else NO_ROWS
        return cls(allowed, barred, [(items.attributes.groups(name), most) for name, most in limits])


def fill(items: Items, ask: Ask, rules: Rules, k: int, floor: float) -> tuple[Records, list[float] | None]:
    """The slate's impressions, and their propensities unless all are 1.

    Each place takes the best item that the rules and earlier places leave, or with chance `floor` any.
    Nothing changes, except that a floor above 0 uses the model's generator.
    """
    model = items.model
    if not (k := min(k, model.on_offer)):
        return np.zeros(0, IMPRESSION), None
    wanted = min(k * (4 if rules.limits else 1), max(k, 1_000))
    model.rank(ask, rules.allowed, wanted)
    trial, (usual, others, drawn) = items.owing and model.draw % _TRIALS == 0, _purposes(model, ask, k)
    if not (floor or trial or usual or drawn or rules.limits):
        return model.best(k), None
    reference, candidates, left = (
        model.response.reference,
        model.choice.query.rows.copy(),
        _left(model, rules),
    )

    def best(allowed: Mask, count: int) -> list[np.void]:
        model.rank(ask, allowed, count, reference)
        return list(model.best(count)[::-1])

    def only(row: int) -> np.void:
        model.rank(ask, model.choice.nothing, 1, reference, np.array([row], np.int32))
        return model.best(1)[0]  # type: ignore[no-any-return]

    ranked, slate, propensities, counts = (
        list(model.best(wanted)[::-1]),
        list[np.void](),
        [],
        Counter[tuple[int, int]](),
    )
    while len(slate) < k:
        while ranked and not left[ranked[-1]["row"]]:
            ranked.pop()
        if not (ranked := ranked or best(left, wanted - len(slate))):
            break
        place, propensity = ranked[-1], 1.0
        place["purpose"] = usual
        if len(slate) == k - 1 and trial and (owed := best(left & (items.owed > 0), 1)):
            place, owed[0]["purpose"] = owed[0], TRIAL
        elif len(slate) in drawn and len(rest := candidates[left[candidates]]):
            place = only(rest[model.draw // (1_009 + len(slate)) % len(rest)])
            place["purpose"] = others
        if floor:
            count, uniform, top = int(np.count_nonzero(left)), model.rng.random(), place["row"]
            if uniform < floor:
                place = only(np.flatnonzero(left)[min(int(uniform / floor * count), count - 1)])
            propensity = floor / count + (1 - floor) * bool(place["row"] == top)
        place["place"], left[place["row"]] = len(slate), False
        slate.append(place)
        propensities.append(propensity)
        for rule, (codes, most) in enumerate(rules.limits):
            if (code := int(codes[place["row"]])) >= 0:
                counts[rule, code] += 1
                if counts[rule, code] == most:
                    left[: len(codes)] &= codes != code
    return np.array(slate, IMPRESSION), propensities


def bestsellers(items: Items, ask: Ask, rules: Rules, k: int) -> Records:
    """The items that were chosen most in all, which is their score. Earlier rows win ties."""
    model, counts, chosen = items.model, Counter[tuple[int, int]](), list[int]()
    model.rank(ask, model.choice.nothing, 0)
    rows, sales = np.flatnonzero(_left(model, rules)), model.choice.trend.sales
    if len(rows) > k and not rules.limits:
        rows = rows[sales[rows] >= np.partition(sales[rows], -k)[-k]]
    for row in rows[np.argsort(-sales[rows], kind="stable")].tolist():
        groups = [
            ((rule, int(codes[row])), most)
            for rule, (codes, most) in enumerate(rules.limits)
            if codes[row] >= 0
        ]
        if all(counts[group] < most for group, most in groups):
            counts.update(group for group, _ in groups)
            chosen.append(row)
            if len(chosen) == k:
                break
    impressions = model.assess(ask, np.array(chosen, np.int32))
    impressions["score"] = sales[chosen]
    return impressions


def _left(model: Model, rules: Rules) -> Mask:
    """The rows that the rules allow, and that the latest ranking did not bar."""
    return rules.allowed & (model.choice.query.arrays.marks >= 0)


def _purposes(model: Model, ask: Ask, k: int) -> tuple[int, int, set[int]]:
    """The purpose of a slate's ranked places and of those that are drawn at random, and which those are."""
    if model.probes.active:
        chances = np.random.default_rng(model.draw).random(k)
        return CONTROL, PROBE, set(np.flatnonzero(chances < probes.SHARE).tolist())
    ignored = ask.user.ignored
    ignores = ignored >= _IGNORED and ignored * (model.outages.usual or 1.0) >= _EXPECTED
    due = ignores and model.draw // 101 % _CHANGES == 0 and model.has("probes")
    return RANKED, CHANGE, {k - 1} if due else set()
