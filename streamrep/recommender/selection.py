"""From a request's rules and a strategy's order to a slate, with the true propensity of each place."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamrep.recommender import strategies
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.model import probes
from streamrep.recommender.model.arrays import Mask, Records, Rows
from streamrep.recommender.model.model import Ask, Model
from streamrep.recommender.model.response.impressions import (
    CHANGE,
    CONTROL,
    IMPRESSION,
    MAX_PROMOTION,
    PROBE,
    RANKED,
    TRIAL,
)
from streamrep.recommender.rules import Rules

#: While new items are owed impressions, the best of them has the last place of one slate in this many.
_TRIALS = 20
#: Another candidate at random has the last place of one in this many of the slates that a user ignores. They
#: do so once they have had this many without a choice, and enough to expect that many choices.
_CHANGES, _IGNORED, _EXPECTED = 4, 10, 3
#: The factors past which a boost counts as each further step of promotion.
_PROMOTED = 2 ** (np.arange(MAX_PROMOTION) + 0.5)


class Selection(NamedTuple):
    """A slate's impressions; their propensities, unless all are 1; and any values in the place of scores."""

    impressions: Records
    propensities: list[float] | None = None
    values: list[float] | None = None


class _Exploring(NamedTuple):
    """Whether a new item has the last place; the ranked places' purpose; that of those drawn; and which."""

    trial: bool = False
    usual: int = RANKED
    others: int = RANKED
    drawn: frozenset[int] = frozenset()


_NOT_EXPLORING = _Exploring()


def fill(items: Items, ask: Ask, rules: Rules, strategy: str, k: int, floor: float) -> Selection:
    """Each place takes its pin, or the best item that is left, or with chance `floor` any.

    Nothing changes, except that a floor above 0 uses the model's generator.
    """
    model = items.model
    if not (k := min(k, model.on_offer)):
        return Selection(np.zeros(0, IMPRESSION))
    exploring = _exploring(items, ask, k) if strategy == "personal" else _NOT_EXPLORING
    if (
        strategy == "personal"
        and exploring is _NOT_EXPLORING
        and not (floor or rules.limits or rules.boosts or rules.pins)
    ):
        model.rank(ask, rules.allowed, k)
        return Selection(model.best(k))
    return _Filling(items, ask, rules, strategy, k).fill(exploring, floor)


class _Filling:
    """The places are filled from one ranking while that lasts. Only then is the whole catalogue looked at."""

    def __init__(self, items: Items, ask: Ask, rules: Rules, strategy: str, k: int) -> None:
        self.items, self.model, self.ask = items, items.model, ask
        self.rules, self.strategy, self.k = rules, strategy, k
        self.allowed = strategies.among(strategy, items, ask, rules.allowed)
        self.wanted = min(k * (4 if rules.limits else 1), max(k, 1_000)) + len(rules.pins)
        self.ranking = strategies.rank(strategy, items, ask, rules, self.allowed, self.wanted, k)
        self.reference, self.rankings = self.model.response.reference, [self.ranking]
        self.taken: set[int] = set()
        #: By a limit's number and a group's code, the places that it has.
        self.counts: defaultdict[tuple[int, int], int] = defaultdict(int)
        self._left: Mask | None = None

    def fill(self, exploring: _Exploring, floor: float) -> Selection:
        model, marks = self.model, self.model.choice.query.arrays.marks
        candidates = model.choice.query.rows.copy() if exploring.drawn else None
        pins = {at: row for at, row in sorted(self.rules.pins.items()) if marks[row] > 0 and self._take(row)}
        promoted = set(pins.values())
        if floor or self.rules.limits or exploring is not _NOT_EXPLORING:
            rows, purposes, propensities = self._one_by_one(pins, exploring, floor, candidates)
        else:
            rows = [row for row in self.ranking.rows if row not in promoted][: self.k - len(pins)]
            for at, row in pins.items():
                rows.insert(at, row)
            purposes, propensities = None, None
        impressions = self._impressions(rows)
        if purposes is not None:
            impressions["purpose"] = purposes
        self._note_promotions(impressions, promoted)
        if self.strategy in ("personal", "again"):
            return Selection(impressions, propensities)
        values = {row: value for ranking in self.rankings for row, value in zip(*ranking, strict=True)}
        return Selection(impressions, propensities, [values.get(row, 0.0) for row in rows])

    def _note_promotions(self, impressions: Records, pinned: set[int]) -> None:
        """A promotion is the log₂ of the factor of an item's boosts, and the most for a pin."""
        rows, promotions = impressions["row"], impressions["promotion"]
        if self.rules.boosts:
            impressions["score"] *= (factors := self.rules.factors(rows))
            promotions[:] = _PROMOTED.searchsorted(factors)
        for at, row in enumerate(rows.tolist() if pinned else ()):
            if row in pinned:
                promotions[at] = MAX_PROMOTION

    def _one_by_one(
        self, pins: dict[int, int], exploring: _Exploring, floor: float, candidates: Rows | None
    ) -> tuple[list[int], list[int] | None, list[float] | None]:
        model, rows, purposes, propensities, at = self.model, list[int](), list[int](), list[float](), 0
        while len(rows) < self.k:
            ranked, purpose, propensity = self.ranking.rows, exploring.usual, 1.0
            while at < len(ranked) and not self._fits(ranked[at]):
                at += 1
            if len(rows) in pins or (pins and not ranked):
                row, purpose = pins.pop(min(pins)), RANKED
            elif not ranked:
                break
            elif at == len(ranked):
                self.ranking, at = self._rank(self.left, self.wanted - len(rows)), 0
                self.rankings.append(self.ranking)
                continue
            else:
                row = ranked[at]
                if len(rows) == self.k - 1 and exploring.trial and (owed := self._owed()):
                    row, purpose = owed[0], TRIAL
                elif candidates is not None and len(rows) in exploring.drawn:
                    rest = [*filter(self._fits, candidates.tolist())] or [row]
                    row, purpose = rest[model.draw // (1_009 + len(rows)) % len(rest)], exploring.others
                if floor:
                    count, uniform, top = int(np.count_nonzero(self.left)), model.rng.random(), row
                    if uniform < floor:
                        row = np.flatnonzero(self.left).item(min(int(uniform / floor * count), count - 1))
                    purpose = purpose if row == top else RANKED
                    propensity = floor / count + (1 - floor) * (row == top)
                self._take(row)
            rows.append(row)
            purposes.append(purpose)
            propensities.append(propensity)
        return rows, purposes, propensities

    @property
    def left(self) -> Mask:
        """The rows that the rules and the places so far leave. The model's marks say what the user bars."""
        if self._left is None:
            self._left = self.allowed & (self.model.choice.query.arrays.marks >= 0)
            self._left[list(self.taken)] = False
            for (rule, code), count in self.counts.items():
                self._close(rule, code, count)
        return self._left

    def _fits(self, row: int) -> bool:
        if row in self.taken:
            return False
        return not self.counts or all(
            self.counts[rule, codes.item(row)] < most for rule, (codes, most) in enumerate(self.rules.limits)
        )

    def _take(self, row: int) -> bool:
        if not self._fits(row):
            return False
        self.taken.add(row)
        if self._left is not None:
            self._left[row] = False
        for rule, (codes, _) in enumerate(self.rules.limits):
            if (code := codes.item(row)) >= 0:
                self.counts[rule, code] += 1
                self._close(rule, code, self.counts[rule, code])
        return True

    def _close(self, rule: int, code: int, count: int) -> None:
        codes, most = self.rules.limits[rule]
        if self._left is not None and count == most:
            self._left[: len(codes)] &= codes != code

    def _rank(self, allowed: Mask, count: int) -> strategies.Ranking:
        arguments = self.strategy, self.items, self.ask, self.rules, allowed
        return strategies.rank(*arguments, count, min(count, self.k), self.reference)

    def _owed(self) -> list[int]:
        return self._rank(self.left & (self.items.owed > 0), 1).rows

    def _impressions(self, rows: list[int]) -> Records:
        """The latest ranking has scored them all, unless some came from elsewhere."""
        model = self.model
        places = [mark - 1 for mark in map(model.choice.query.arrays.marks.item, rows)]
        if min(places, default=0) < 0:
            model.rank(self.ask, model.choice.nothing, 1, self.reference, np.array(rows, np.int32))
            places = list(range(len(rows)))
        return model.response.impressions(np.array(places, np.int32))


def _exploring(items: Items, ask: Ask, k: int) -> _Exploring:
    model = items.model
    trial = bool(items.owing) and model.draw % _TRIALS == 0
    if model.probes.running and _is_in_experiment(model, ask):
        chances = np.random.default_rng(model.draw).random(k)
        return _Exploring(trial, CONTROL, PROBE, frozenset(np.flatnonzero(chances < probes.SHARE).tolist()))
    if ask.user.ignored >= _IGNORED and _needs_a_change(model, ask):
        return _Exploring(trial, RANKED, CHANGE, frozenset({k - 1}))
    return _Exploring(trial) if trial else _NOT_EXPLORING


def _is_in_experiment(model: Model, ask: Ask) -> bool:
    is_main = ask.placement == model.response.main
    return is_main and model.probes.active and model.is_heard(ask.user) and model.probes.admits(ask.user.key)


def _needs_a_change(model: Model, ask: Ask) -> bool:
    usual = model.response.placements[model.response.main].outages.usual or 1.0
    return ask.user.ignored * usual >= _EXPECTED and model.draw // 101 % _CHANGES == 0 and model.has("probes")
