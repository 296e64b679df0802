"""What people are choosing now, at several speeds.

With half-lives hₖ from an hour to for ever, an item's count is cₖ = Σ weight · 2^(−age / hₖ), and Tₖ is the
sum of all items' counts. The slowest gives log(1 + c), and each faster one says how far the item is ahead of
what the next slower one predicts:

    log((cₖ + α) / (Tₖ · cₖ₊₁ / Tₖ₊₁ + α))

That is 0 when nobody has chosen anything lately, so a quiet night leaves the slower counts in charge. Counts
are kept by forward decay (Cormode et al., 2009): a later choice adds more, and nothing has to be decayed.

The strategy `trending` counts every click too, and ranks by the share pₖ = (cₖ + a·pₖ₊₁) / (Tₖ + a) of the
fastest count. So the shortest span that has about `a` choices decides: an hour on a busy news site, and weeks
in a small shop.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import inlined, integer, lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.logarithm import log, log1p
from streamrep.recommender.model.arrays import Floats, Records, zeros
from streamrep.recommender.model.choices import DAY, HOUR, LONG_AGO, Choices
from streamrep.recommender.model.item_heap import Search, heap_of, set_key, with_more_rows
from streamrep.recommender.model.query import CANDIDATES, Arrays, Query
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import FINITE, Scope, Shape, stored, transient

HALF_LIVES = np.array([HOUR, 8 * HOUR, 3 * DAY, 24 * DAY, 200 * DAY, np.inf])
_SPEEDS = len(HALF_LIVES)
#: After the counts, a row has the time of the item's first choice. One more column fills a line of the cache.
_FIRST, _COLUMNS = _SPEEDS, _SPEEDS + 2
#: a.
_ENOUGH = 500.0
#: The speeds that propose candidates, and how many each does.
_PROPOSING = (0, 2, 3, 5)
_PROPOSED = (24, 40, 40, 24)
_PRIOR = 0.5
#: The counts are brought to a new origin once the fastest has doubled this many times.
_DOUBLINGS = 500


@stored("signal.trend")
@dataclass(slots=True, eq=False)
class Trend(Signal):
    name: ClassVar[str] = "trend"
    weights: ClassVar[dict[str, float]] = {
        "hour": 0.3, "8 hours": 0.5, "3 days": 0.7, "24 days": 0.8, "200 days": 0.8, "ever": 2.4, "age": 0.0,
        "unchosen": 0.0,
    }  # fmt: skip
    reason: ClassVar[str] = "trending"
    personal: ClassVar[bool] = False

    #: A row for each item. Its counts are as they would be at `origin`, and `totals` are their sums.
    counts: Annotated[Matrix, Shape("items", _COLUMNS), FINITE] = zeros(0, _COLUMNS, dtype=float)
    totals: Annotated[Vector, Shape(_SPEEDS), FINITE] = zeros(_SPEEDS, dtype=float)
    #: A column for each item, with its counts of all choices and all clicks.
    whole: Annotated[Matrix, Shape(_SPEEDS, "items"), FINITE] = zeros(_SPEEDS, 0, dtype=float)
    whole_totals: Annotated[Vector, Shape(_SPEEDS), FINITE] = zeros(_SPEEDS, dtype=float)
    origin: float | None = None
    latest: float = 0.0
    _heaps: tuple[Records, ...] = transient()
    _search: Search = transient(factory=Search)

    def __post_init__(self) -> None:
        self._heaps = tuple(heap_of(self.counts[:, speed]) for speed in _PROPOSING)

    def after_loading(self, scope: Scope) -> None:
        self.__post_init__()

    @property
    def sales(self) -> Vector:
        """Each item's choices of all time."""
        return self.whole[-1]  # type: ignore[no-any-return]

    def factors_of_late(self, now: float) -> Vector:
        """The weights of an item's `whole` counts whose sum is its share of the choices of late."""
        origin = now if self.origin is None else self.origin
        decays, kept = np.exp2((origin - self.latest - abs(now - self.latest)) / HALF_LIVES), 1.0
        factors = np.zeros(_SPEEDS)
        for speed, total in enumerate((decays * self.whole_totals).tolist()):
            enough = _ENOUGH if speed < _SPEEDS - 1 else 1e-9
            factors[speed], kept = kept * decays[speed] / (total + enough), kept * enough / (total + enough)
        return factors

    @property
    def evidence(self) -> Vector:
        """How many choices stand behind each item's trend."""
        return self.counts[:, _SPEEDS - 1]

    def reserve(self, items: int) -> None:
        self.counts, self.whole = lengthened(self.counts, items), lengthened(self.whole, items, axis=1)
        self._heaps = tuple(with_more_rows(heap, items) for heap in self._heaps)

    def clear(self, rows: Indices) -> None:
        self.counts[rows] = self.whole[:, rows] = 0
        self._rescale(np.ones(_SPEEDS))

    def fade(self, kept: float) -> None:
        self._rescale(np.full(_SPEEDS, kept))

    def update(self, choices: Choices, sign: float) -> None:
        latest = float(choices.new["time"].max())
        self.latest = (
            max(self.latest if self.origin is not None else -math.inf, latest, -1e300)
            if math.isfinite(latest)
            else self.latest
        )
        if self.origin is None:
            self.origin = latest if math.isfinite(latest) else None
        elif latest - self.origin > _DOUBLINGS * HOUR:
            self._rescale(np.exp2((self.origin - latest) / HALF_LIVES))
            self.origin = latest
        _count(
            choices.new,
            sign,
            self.origin or 0.0,
            self.counts,
            self.totals,
            self.whole,
            self.whole_totals,
            self._heaps,
        )

    def candidates(self, query: Query) -> None:
        if query.is_open:
            for heap, count in zip(self._heaps, _PROPOSED, strict=True):
                self._search.propose(heap, query, count, 0.0)

    def features(self, query: Query, out: Floats) -> None:
        origin = query.now if self.origin is None else self.origin
        _features(
            query.arrays,
            self.counts,
            self.totals,
            origin,
            self.latest + abs(query.now - self.latest),
            query.now,
            out,
        )

    def _rescale(self, factors: Vector) -> None:
        self.counts[:, :_SPEEDS] *= factors
        self.whole[:-1] *= factors[:-1, None]
        self.totals[:], self.whole_totals[:] = self.counts[:, :_SPEEDS].sum(axis=0), self.whole.sum(axis=1)
        self.__post_init__()


@inlined
def _stepped(count: float, step: float) -> float:
    """What is left of a count that was taken out again is only rounding."""
    return count + step if count + step > -1e-9 * step else 0.0


@monomorphic
@lean
def _count(
    choices: Records,
    sign: float,
    origin: float,
    counts: Matrix,
    totals: Vector,
    whole: Matrix,
    whole_totals: Vector,
    heaps: tuple[Records, ...],
) -> None:
    for n in range(len(choices)):
        choice = choices[n]
        row, time = integer(choice["item"]), choice["time"]
        for speed in range(0 if time > -np.inf else _SPEEDS - 1, _SPEEDS):
            step = sign * choice["weight"]
            step *= 2.0 ** ((time - origin) / HALF_LIVES[speed]) if speed < _SPEEDS - 1 else 1.0
            before = whole[speed, row]
            whole[speed, row] = _stepped(before, step)
            whole_totals[speed] = max(whole_totals[speed] + (whole[speed, row] - before), 0.0)
            before = counts[row, speed]
            counts[row, speed] = _stepped(before, step * choice["trending"])
            totals[speed] = max(totals[speed] + (counts[row, speed] - before), 0.0)
        if not choice["weight"] * choice["trending"]:
            continue
        if not counts[row, _SPEEDS - 2]:
            counts[row, _FIRST] = 0
        elif sign > 0 and time > -np.inf and (not counts[row, _FIRST] or time < counts[row, _FIRST]):
            counts[row, _FIRST] = time or 1e-9
        for number in range(len(_PROPOSING)):
            set_key(heaps[number], row, counts[row, _PROPOSING[number]])


@monomorphic
@lean
def _features(
    q: Arrays, counts: Matrix, totals: Vector, origin: float, now: float, time: float, out: Floats
) -> None:
    count = q.sizes[CANDIDATES]
    for speed in range(_SPEEDS):
        decay, values = 2.0 ** ((origin - now) / HALF_LIVES[speed]), out[speed]
        for n in range(count):
            values[n] = counts[unsigned(q.rows[n]), speed] * decay
    ages, unchosen = out[_SPEEDS], out[_SPEEDS + 1]
    for n in range(count):
        first = counts[unsigned(q.rows[n]), _FIRST]
        ages[n] = min(abs(time - first), LONG_AGO) / HOUR if first else LONG_AGO / HOUR
    for speed in range(_SPEEDS - 1):
        own, slower = out[speed], out[speed + 1]
        decay = 2.0 ** ((origin - now) * (1 / HALF_LIVES[speed] - 1 / HALF_LIVES[speed + 1]))
        share = np.float32(decay * totals[speed] / totals[speed + 1] if totals[speed + 1] else 0.0)
        for n in range(count):
            own[n] = log((own[n] + np.float32(_PRIOR)) / (share * slower[n] + np.float32(_PRIOR)))
    ever = out[_SPEEDS - 1]
    usual = log1p(totals[_SPEEDS - 1] / 300)
    for n in range(count):
        unchosen[n] = ever[n] == 0 and totals[_SPEEDS - 1] > 0
        ever[n] = (log1p(ever[n]) - usual) * np.float32(1 / 3)
        ages[n] = (log1p(LONG_AGO / HOUR) - log1p(ages[n])) * np.float32(0.2)
