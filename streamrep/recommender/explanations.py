"""Looking inside a recommender: which items are alike, and why an item has its score. Nothing changes."""

from typing import cast

import numpy as np

from streamrep.core.ids import Id
from streamrep.core.results import Explanation, Reason, Scored
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.likeness import likeness
from streamrep.recommender.model.model import Ask, Model, audience_of
from streamrep.recommender.model.response.crosses import NO_CONTEXT
from streamrep.recommender.model.response.units import bounded
from streamrep.recommender.model.user import User

_PAST_ITEMS = 5
#: A signal is a reason if it makes an item this many times as likely.
_NOTABLE = 1.1


def similar(items: Items, row: int, k: int) -> list[Scored]:
    scores = likeness(items.model, np.array([row], np.int32))
    rows = np.flatnonzero(items.model.offered & (scores > 1e-9))
    rows = rows[rows != row]
    rows = rows[scores[rows] >= np.partition(scores[rows], -k)[-k]] if len(rows) > k else rows
    best = rows[np.argsort(-scores[rows], kind="stable")[:k]]
    return [Scored(cast(Id, items.ids[other]), float(scores[other])) for other in best.tolist()]


def explain(items: Items, ask: Ask, row: int) -> Explanation:
    model, rows, user = items.model, np.array([row], np.int32), items.model.current(ask.user)

    def expected(ask: Ask) -> tuple[float, float]:
        """The item's expected reward above the floor, and its score."""
        shown, level = (
            model.assess(ask, rows)[0],
            model.response.level(ask.user, audience_of(ask.user), ask.placement),
        )
        rate, unit = shown["chance"] * shown["quality"] * shown["lift"], model.units.unit or 1.0
        return unit * bounded(float(level * rate)), unit * bounded(float(level * shown["score"]))

    stranger = Ask(User(user.key, model.recycled, model.switches), ask.now, placement=ask.placement)
    quality = expected(stranger)[0]
    plain = expected(ask._replace(user=_without_attributes(user), context=NO_CONTEXT))[0]
    whole, score = expected(ask)
    reasons, pulls = _reasons(items, row)
    for past, pull in _response_pulls(model, user, row).items():
        pulls[past] = pulls.get(past, 0.0) + pull
    taste, total = plain - quality, sum(pull for pull in pulls.values() if pull > 0)
    # An item's pull is a share of the log of the score, so it adds that share of what the past adds in all.
    gain = taste if taste > 0 else plain * (1 - np.exp(-total))
    best = sorted((past for past in pulls if pulls[past] > 0), key=pulls.__getitem__, reverse=True)[
        :_PAST_ITEMS
    ]
    parts = model.units.floor + quality, taste, whole - plain, score - whole
    return Explanation(
        cast(Id, items.ids[row]),
        sum(parts),
        *parts,
        past=tuple(Scored(cast(Id, items.ids[past]), float(gain * pulls[past] / total)) for past in best),
        reasons=reasons,
    )


def _without_attributes(user: User) -> User:
    plain = User(user.key, user.recycled, user.switches, user.choices, user.seen, user.responses, user.sums)
    plain.taste = user.taste
    return plain


def _reasons(items: Items, row: int) -> tuple[tuple[Reason, ...], dict[int, float]]:
    """Of the latest ranking: what each signal adds to the row's log chance, and which past items stand behind
    it.

    A signal adds the difference that it makes to set its features to 0, or for one that is not personal, to
    their mean over the candidates.
    """
    model, pulls, reasons = items.model, dict[int, float](), []
    choice, exponent = model.choice, model.response.exponent
    query, start = choice.query, 0
    x = choice.features[:, [query.arrays.marks[row] - 1] * (len(choice.active) + 1)].copy(order="C")
    for number, (signal, own) in enumerate(choice.active, 1):
        x[start : start + len(own), number] = 0 if signal.personal else own[:, : len(query.rows)].mean(axis=1)
        start += len(own)
    choice.ranker.score(x, x.shape[1], choice.hidden, choice.scores)
    gains = exponent * (choice.scores[0] - choice.scores[1 : x.shape[1]])
    for (signal, _), gain in zip(choice.active, gains.tolist(), strict=True):
        causes, named = signal.cause(query, row) if len(query.items) else None, None
        if not signal.reason or gain <= 0:
            continue
        if causes is not None and (causes := causes.clip(0) * (query.items[: len(causes)] != row)).any():
            named = items.ids[query.items[causes.argmax()]]
            for past, share in zip(query.items.tolist(), (causes / causes.sum()).tolist(), strict=False):
                pulls[past] = pulls.get(past, 0.0) + gain * share
        if (
            np.exp(gain) >= _NOTABLE
            and (named is not None or "{}" not in signal.reason)
            and signal.applies(query, row)
        ):
            reasons.append(
                Reason(signal.name, signal.reason.replace("{}", str(named)), float(np.exp(gain)), named)
            )
    return tuple(sorted(reasons, key=lambda reason: -reason.factor)), pulls


def _response_pulls(model: Model, user: User, row: int) -> dict[int, float]:
    """What each of the user's rewarded items adds to the row's lift, by its likeness and its residual."""
    responses = user.responses[(user.responses["alpha"] > 0) & (user.responses["item"] != row)]
    if not len(responses):
        return {}
    factors, rows = model.response.factors, responses["item"]
    vectors, shrinkage, scales = model.choice.affinity.geometry
    likeness = vectors[rows] @ (shrinkage * vectors[row]) * scales[rows] * scales[row]
    likeness += model.choice.attributes.similarity(row, rows)
    along = factors.loadings[rows, 0, 1:] @ factors.loadings[row, 0, 1:]
    pulls = responses["alpha"] * (0.1 * factors.variance * likeness + along)
    return dict(zip(rows.tolist(), pulls.tolist(), strict=True))
