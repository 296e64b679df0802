"""Each strategy's order of the items. The model scores the candidates of all of them, so all teach it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamrep.core.types import Vector
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.likeness import likeness
from streamrep.recommender.model.arrays import Mask, Rows
from streamrep.recommender.model.model import Ask
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.model.response.scoring import SCORES
from streamrep.recommender.model.user import User
from streamrep.recommender.rules import Rules

#: `similar` compares with this many of the latest `recent_items`, and has the signals propose that many rows.
_COMPARED, _ALIKE = 20, 100
#: A boost brings at least this many candidates of the rows that gain from it.
_GAINING = 16


@dataclass(slots=True)
class Ranking:
    """Candidates, best first.

    Attributes:
        values: What each is ranked by, boosts included.
        promoted: Whether a boost has moved it up.
    """

    rows: list[int]
    values: list[float]
    promoted: list[bool]


def among(strategy: str, items: Items, ask: Ask, allowed: Mask) -> Mask:
    """Those of the allowed rows that the strategy may show."""
    if strategy != "again":
        return allowed
    own, mask = np.r_[items.model.current(ask.user).choices["item"], ask.recent], np.zeros_like(allowed)
    mask[own] = allowed[own]
    return mask


def rank(
    strategy: str,
    items: Items,
    ask: Ask,
    rules: Rules,
    allowed: Mask,
    count: int,
    k: int,
    reference: float = math.nan,
) -> Ranking:
    """The first `count` of the allowed rows, for a slate of `k`. The model is left with their scores."""
    model, pinned = items.model, np.array([*rules.pins.values()], np.int32)
    extra, value_of = (
        _OWN_ORDER[strategy](items, ask, rules, allowed, count) if strategy in _OWN_ORDER else (NO_ROWS, None)
    )
    favoured = [
        (gaining if allowed is rules.allowed else gaining & allowed, max(k, _GAINING))
        for _, gaining, _ in rules.boosts
    ]
    model.rank(ask, allowed, count, reference, np.concatenate([extra, pinned]), favoured)
    rows = model.choice.query.rows
    scores = model.response.table[SCORES, : len(rows)].astype(np.float64)
    values = plain = scores if value_of is None else value_of(rows)
    for own, _, factor in rules.boosts:
        factors = np.where(own[rows], factor, 1.0)
        values, scores = values * factors, scores * factors
    order = np.argsort(-values) if value_of is None else np.lexsort((-scores, -values))
    order = order[allowed[rows[order]]][:count] if len(pinned) else order[:count]
    promoted = [False] * len(order)
    if rules.boosts:
        plain_places = np.searchsorted(np.sort(-plain), -plain[order])
        promoted = ((values[order] > plain[order]) & (plain_places > np.arange(len(order)))).tolist()
    return Ranking(rows[order].tolist(), values[order].tolist(), promoted)


#: Further candidates, and what gives any candidates' values.
_Order = tuple[Rows, Callable[[Rows], Vector] | None]


def _by_value(values: Vector, items: Items, ask: Ask, rules: Rules, allowed: Mask, count: int) -> _Order:
    """The rows of highest value, and those of each boost."""
    model = items.model
    model.begin(ask, allowed)
    left = allowed & (model.choice.query.arrays.marks >= 0) & (values > 0)
    firsts = []
    for mask in left, *(left & gaining for _, gaining, _ in rules.boosts):
        rows = np.flatnonzero(mask)
        firsts.append(rows[np.argpartition(values[rows], -count)[-count:]] if len(rows) > count else rows)
    return np.concatenate(firsts).astype(np.int32), values.__getitem__


def _trending(items: Items, ask: Ask, *rest: object) -> _Order:
    return _by_value(items.model.choice.trend.lately(items.model.clock.now(ask.now)), items, ask, *rest)  # type: ignore[arg-type]


def _bestsellers(items: Items, *rest: object) -> _Order:
    return _by_value(items.model.choice.trend.sales, items, *rest)  # type: ignore[arg-type]


def _new(items: Items, *rest: object) -> _Order:
    """1 for the newest item, and half as much for one that came an hour before it."""
    return _by_value(3_600 / (3_600 + (items.latest - items.added)), items, *rest)  # type: ignore[arg-type]


def _similar(items: Items, ask: Ask, rules: Rules, allowed: Mask, count: int) -> _Order:
    """The candidates are those of a visitor who has chosen nothing else."""
    model, recent = items.model, ask.recent[-_COMPARED:]
    if not len(recent):
        return NO_ROWS, None
    model.propose(
        Ask(User(0, model.recycled), ask.now, recent=recent, barred=ask.barred), allowed, max(count, _ALIKE)
    )
    rows = model.choice.query.rows.copy()
    if len(rows) > max(count, _ALIKE):
        rows = rows[np.argsort(-likeness(model, recent, rows))[: max(2 * count, _ALIKE)]]
    return rows, lambda rows: likeness(model, recent, rows).clip(0)


_OWN_ORDER: dict[str, Callable[..., _Order]] = {
    "similar": _similar,
    "trending": _trending,
    "bestsellers": _bestsellers,
    "new": _new,
}
