"""One request, as the parts of the model see it: the user's past, the candidates and their features."""

from typing import NamedTuple

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.compiled import inlined, integer, lean, monomorphic, routine, unsigned
from streamrep.recommender.model.arrays import Floats, Mask, Records, Rows
from streamrep.recommender.model.choices import DAY, MAX_CHOICES
from streamrep.recommender.model.item_features import FeatureRows, ItemFeatures

#: The entries of `Arrays.sizes`: the user's choices, those of them that have a time, their different items,
#: the candidates so far, the most that there may be, and the rows that a signal has offered.
CHOICES, TIMED, DISTINCT, CANDIDATES, LIMIT, OFFERS = range(6)
#: The most choices of a user that count, recent items included; candidates; and offers.
LONGEST, _ROOM, _OFFERS = MAX_CHOICES + 1_000, 12_000, 8_192
#: A choice counts this much less as recent than the one after it.
_STEP = 0.75
NO_ROWS: Rows = np.zeros(0, np.int32)


class Arrays(NamedTuple):
    """A `Query` for kernels. Each array has spare room, and `sizes` says how much of it is in use."""

    sizes: Indices
    #: The user's choices, latest first: each one's item, weight and age in seconds, and how recent it is.
    items: Rows
    weights: Floats
    ages: Floats
    recency: Floats
    #: For each choice, its item's place in `distinct`, which has the user's items once each, latest first.
    places: Rows
    distinct: Rows
    #: The sum of the weights of each of those items.
    totals: Floats
    #: The candidates.
    rows: Rows
    #: By row: 1 + its place in `distinct`; and 1 + its place in `rows`, or -1 if it is barred. Otherwise 0.
    owned: Rows
    marks: Rows
    #: For `offer` and `propose_best`: the rows, and the bits of their scores, which are in the same order.
    offers: Rows


class Query:
    """The scratch space of a request. It is used again for the next one, and nothing in it is stored.

    Attributes:
        now: The time, in seconds.
        allowed: Which rows the request's filters let through.
        segments: A hash of each value of the user's attributes.
        features: The items' encoded attributes.
    """

    def __init__(self, items: int, features: ItemFeatures) -> None:
        self.now, self.allowed, self.segments = 0.0, np.zeros(items, np.bool_), NO_ROWS
        self.features, self._barred = features, NO_ROWS
        self.room = min(items, _ROOM)
        integers, numbers = np.zeros((3, LONGEST), np.int32), np.zeros((4, LONGEST), np.float32)
        self.arrays = Arrays(
            np.zeros(6, np.int64), integers[0], numbers[0], numbers[1], numbers[2], integers[1], integers[2],
            numbers[3], np.zeros(self.room, np.int32), np.zeros(items, np.int32), np.zeros(items, np.int32),
            np.zeros((2, _OFFERS + 1), np.int32),
        )  # fmt: skip

    def table(self, rows: int) -> Floats:
        """Scratch space with a column for each candidate. Its rows do not share lines of the cache."""
        return np.zeros((rows, self.room // 32 * 32 + 48), np.float32)

    def begin(
        self,
        choices: Records,
        segments: Rows,
        now: float,
        allowed: Mask,
        barred: Rows = NO_ROWS,
        novel: bool = False,
    ) -> None:
        """Start on a user who has made those choices, oldest first.

        With `novel`, their items are barred too.
        """
        earlier, self._barred = self._barred, barred
        self.now, self.allowed, self.segments = now, allowed, segments
        _begin(self.arrays, choices, now, earlier, barred, novel)

    @property
    def items(self) -> Rows:
        """The rows that the user has chosen, latest first."""
        return self.arrays.items[: self.arrays.sizes[CHOICES]]

    @property
    def ages(self) -> Floats:
        """The seconds since each of `items` was chosen; infinite where that is not known."""
        return self.arrays.ages[: self.arrays.sizes[CHOICES]]

    @property
    def rows(self) -> Rows:
        """The candidates so far."""
        return self.arrays.rows[: self.arrays.sizes[CANDIDATES]]

    @property
    def x(self) -> FeatureRows:
        return self.features.view

    def propose(self, rows: Rows | Indices, allowed: Mask | None = None) -> None:
        """Make candidates of those of the rows that the request allows."""
        _propose_all(
            self.arrays, self.allowed if allowed is None else allowed, np.asarray(rows).astype(np.int32)
        )

    @property
    def is_open(self) -> bool:
        """Whether more candidates are wanted."""
        return bool(self.arrays.sizes.item(CANDIDATES) < self.arrays.sizes.item(LIMIT))

    def close(self) -> None:
        """Take no more candidates."""
        self.arrays.sizes[LIMIT] = self.arrays.sizes[CANDIDATES]


@monomorphic
@lean
def _begin(q: Arrays, choices: Records, now: float, earlier: Rows, barred: Rows, novel: bool) -> None:
    for n in range(q.sizes[CANDIDATES]):
        q.marks[unsigned(q.rows[n])] = 0
    for n in range(q.sizes[DISTINCT]):
        q.owned[unsigned(q.distinct[n])] = q.marks[unsigned(q.distinct[n])] = 0
    for n in range(len(earlier)):
        q.marks[unsigned(earlier[n])] = 0
    for n in range(len(barred)):
        q.marks[unsigned(barred[n])] = -1
    count, timed, distinct, step = 0, 0, 0, np.float32(1)
    for n in range(len(choices) - 1, max(len(choices) - len(q.items), 0) - 1, -1):
        choice = choices[n]
        row = unsigned(choice["item"])
        if not q.owned[row]:
            q.distinct[distinct], q.totals[distinct] = row, 0
            distinct += 1
            q.owned[row] = q.sizes[DISTINCT] = distinct
            q.marks[row] = -1 if novel else q.marks[row]
        q.items[count], q.weights[count], q.places[count] = row, choice["worth"], q.owned[row] - 1
        q.totals[q.owned[row] - 1] += choice["worth"]
        q.ages[count], q.recency[count] = max(now - choice["time"], 0.0), 0
        if choice["time"] > -np.inf:
            timed += 1
            if step > 1e-3:
                days = (q.ages[count] - q.ages[0]) / np.float32(DAY)
                q.recency[count] = choice["worth"] * step / np.sqrt(np.sqrt(1 + days))
                step *= np.float32(_STEP)
        count += 1
    q.sizes[CHOICES], q.sizes[TIMED], q.sizes[DISTINCT] = count, timed, distinct
    q.sizes[CANDIDATES], q.sizes[LIMIT], q.sizes[OFFERS] = 0, len(q.rows), 0


@monomorphic
@lean
def empty(q: Arrays, table: Floats) -> None:
    """Set the candidates' columns to 0."""
    for part in range(len(table)):
        for n in range(q.sizes[CANDIDATES]):
            table[part, n] = 0


@inlined
def is_open(q: Arrays) -> bool:
    """Whether more candidates are wanted."""
    return bool(q.sizes[CANDIDATES] < q.sizes[LIMIT])


@inlined
def is_allowed(q: Arrays, allowed: Mask, row: int) -> bool:
    return bool(q.marks[unsigned(row)] >= 0 and allowed[unsigned(row)])


@inlined
def propose(q: Arrays, allowed: Mask, row: int) -> None:
    if q.marks[unsigned(row)] == 0 and allowed[unsigned(row)] and is_open(q):
        q.rows[q.sizes[CANDIDATES]] = row
        q.sizes[CANDIDATES] += 1
        q.marks[unsigned(row)] = q.sizes[CANDIDATES]


@monomorphic
@lean
def _propose_all(q: Arrays, allowed: Mask, rows: Rows) -> None:
    for n in range(len(rows)):
        propose(q, allowed, rows[n])


@routine
def keep(rows: Rows, scores: Floats, most: int, row: int, score: np.float32) -> None:
    """Put a row in the place of the lowest of those kept, which are a heap that starts at 1."""
    at = 1
    while 2 * at <= most:
        child = 2 * at
        child += child < most and scores[child + 1] < scores[child]
        if scores[child] >= score:
            break
        rows[at], scores[at], at = rows[child], scores[child], child
    rows[at], scores[at] = row, score


@inlined
def offer(q: Arrays, allowed: Mask, row: int, score: np.float32) -> None:
    """A row for `propose_best` to choose from, if it is allowed and its score is positive."""
    n = np.uint64(q.sizes[OFFERS])
    q.offers[0, n], q.offers[1, n] = row, np.float32(score).view(np.int32)
    q.sizes[OFFERS] += (score > 0) & (q.marks[unsigned(row)] >= 0) & allowed[unsigned(row)] & (n < _OFFERS)


@routine
def propose_best(q: Arrays, allowed: Mask, most: int) -> None:
    """Propose that many of the offers, and drop the rest. Bisection finds the bar sooner than a heap."""
    count, rows, bits = np.uint64(q.sizes[OFFERS]), q.offers[0], q.offers[1]
    low, high, ties, q.sizes[OFFERS] = 0, 2**31 - 1, most, 0
    while count > most and high - low > 1 and ties:
        middle, above = np.int32((low + high) // 2), np.int32(0)
        for n in range(count):
            above = np.int32(above + (bits[n] >= middle))
        if above > most:
            low = integer(middle)
        else:
            high, ties = integer(middle), most - integer(above)
    for n in range(count):
        if bits[n] >= high or (ties and bits[n] >= low):
            ties -= bits[n] < high
            propose(q, allowed, rows[n])
