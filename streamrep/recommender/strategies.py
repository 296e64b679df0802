"""Each strategy's order of the items. The model scores the candidates of all of them, and learns from all."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.likeness import likeness
from streamrep.recommender.model.arrays import Mask, Rows
from streamrep.recommender.model.choices import HOUR
from streamrep.recommender.model.model import Ask
from streamrep.recommender.model.query import NO_ROWS, keep
from streamrep.recommender.model.response.scoring import SCORES
from streamrep.recommender.model.user import User
from streamrep.recommender.rules import Rules

#: `similar` compares with this many of the latest `recent_items`, and has the signals propose that many rows.
_COMPARED, _ALIKE = 20, 100
_ONE = np.ones(1)


class Ranking(NamedTuple):
    """Candidates, best first, and what each is ranked by, boosts included."""

    rows: list[int]
    values: list[float]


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
    favoured = [(gaining, max(k // 2, 1) if 0.5 < by < 4 else k) for _, gaining, by in rules.boosts]
    if allowed is not rules.allowed:
        favoured = [(gaining & allowed, most) for gaining, most in favoured]
    model.rank(
        ask, allowed, count, reference, np.concatenate([extra, pinned]) if len(extra) else pinned, favoured
    )
    rows = model.choice.query.rows
    factors = rules.factors(rows) if rules.boosts else _ONE
    values = scores = model.response.table[SCORES, : len(rows)] * factors
    if value_of is None:
        order = (-scores).argsort()
    else:
        order = np.lexsort((-scores, -(values := value_of(rows) * factors)))
    if len(pinned) and allowed is not rules.allowed:
        order = order[allowed[rows[order]]]
    return Ranking(rows.take(order := order[:count]).tolist(), values.take(order).tolist())


#: Further candidates, and what gives any candidates' values.
_Order = tuple[Rows, Callable[[Rows], Vector] | None]


def _by_sum(
    table: Matrix, factors: Vector, items: Items, ask: Ask, rules: Rules, allowed: Mask, count: int
) -> Rows:
    """The rows whose column of the table has the highest weighted sum, and those of each boost."""
    items.model.begin(ask, allowed)
    firsts, marks = [], items.model.choice.query.arrays.marks
    for mask in allowed, *(allowed & gaining for _, gaining, _ in rules.boosts):
        rows, sums = np.full(count + 1, -1, np.int32), np.full(count + 1, -np.inf)
        _highest(table, factors, mask, marks, rows, sums)
        firsts.append(rows[rows >= 0])
    return np.concatenate(firsts)


@monomorphic
@lean
def _highest(table: Matrix, factors: Vector, allowed: Mask, marks: Rows, rows: Rows, sums: Vector) -> None:
    """The table's last row is 0 wherever all are, and such columns are left to the signals to propose."""
    last = table[len(table) - 1]
    for row in range(len(last)):
        if last[row] and allowed[row] and marks[row] >= 0:
            total = 0.0
            for part in range(len(table)):
                total += factors[part] * table[part, row]
            if total > sums[1]:
                keep(rows, sums, len(rows) - 1, row, total)  # type: ignore[arg-type]


def _trending(items: Items, ask: Ask, rules: Rules, allowed: Mask, count: int) -> _Order:
    trend = items.model.choice.trend
    factors = trend.factors_of_late(items.model.clock.now(ask.now))
    return _by_sum(
        trend.whole, factors, items, ask, rules, allowed, count
    ), lambda rows: factors @ trend.whole[:, rows]


def _bestsellers(items: Items, ask: Ask, rules: Rules, allowed: Mask, count: int) -> _Order:
    sales = items.model.choice.trend.sales
    return _by_sum(sales[None], _ONE, items, ask, rules, allowed, count), sales.__getitem__


def _new(items: Items, ask: Ask, rules: Rules, allowed: Mask, count: int) -> _Order:
    """The value is 1 for the newest item, and half as much for one that came an hour before it."""
    firsts = _by_sum(items.added[None], _ONE, items, ask, rules, allowed, count)
    return firsts, lambda rows: HOUR / (HOUR + (items.latest - items.added[rows]))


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
