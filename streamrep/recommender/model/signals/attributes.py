"""Items whose attributes are like those of the user's choices.

The similarity of two items is Σₐ ωₐ · xᵢₐ·xⱼₐ over the attributes a. The features are a candidate's
similarity to the last item, and its means over the recent items and over all of them.

The weights ω say which attributes matter. With s the similarities by attribute of a chosen item to its user's
past, and s₀ those of any item, ω is the least-squares answer cov(s₀)⁻¹ (mean s − mean s₀), held at 0 or
above.

Candidates come from an inverted index, which lists the items of each feature that were added or chosen last.
"""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import inlined, integer, kernel, lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.logarithm import log1p
from streamrep.native.random import uniform
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Rows, zeros
from streamrep.recommender.model.choices import Choices
from streamrep.recommender.model.item_features import (
    NAMES,
    FeatureRows,
    ItemFeatures,
    entries,
    prefetch_entries,
)
from streamrep.recommender.model.query import CANDIDATES, DISTINCT, TIMED, Arrays, Query
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import FINITE, Index, Scope, Shape, Shared, Within, stored, transient

#: The index lists this many items for a feature. An item is listed under its largest few features, and a
#: request looks under as many.
_LISTED, _KEYS, _PROPOSED = 32, 8, 40
#: A profile takes this many of the user's items, and no more once they have this many features in all.
_DEPTH, _BUDGET = 256, 30_000
#: Each choice is compared with this many items at random, and the weights remember about this many choices.
_SAMPLE, _MEMORY = 24, 5_000
_LAST, _RECENT, _ALL, _WEIGHT = range(4)


class _Profile(NamedTuple):
    """Scratch space: by feature, the three profiles and its attribute's ω; and the features in use."""

    values: Floats
    touched: Rows
    used: Indices


@stored("signal.attributes")
@dataclass(slots=True, eq=False)
class Attributes(Signal):
    name: ClassVar[str] = "attributes"
    weights: ClassVar[dict[str, float]] = {"last": 0.3, "recent": 0.5, "all": 1.0}
    reason: ClassVar[str] = "like {}"

    described: Annotated[ItemFeatures, Shared("item features")] = field(default_factory=ItemFeatures)
    #: One more than each listed row, the latest first.
    index: Annotated[Rows, Shape("features", _LISTED), Index("items+1")] = zeros(0, _LISTED, dtype=np.int32)
    #: ω, and the fading sums from which it is found: of the covariance, and in the last row of the
    #: difference.
    importance: Annotated[Floats, Shape(NAMES), Within(0, NAMES)] = zeros(NAMES)
    moments: Annotated[Matrix, Shape(NAMES + 1, NAMES), FINITE] = zeros(NAMES + 1, NAMES, dtype=float)
    compared: Annotated[int, Within(0)] = 0
    _profile: _Profile = transient()
    _keys: tuple[Rows, Floats] = transient(
        factory=lambda: (np.zeros(_KEYS + 1, np.int32), np.zeros(_KEYS + 1, np.float32))
    )

    def after_loading(self, scope: Scope) -> None:
        width = len(self.index)
        self._profile = _Profile(
            np.zeros((width, 4), np.float32), np.zeros(width + 1, np.int32), np.zeros(1, np.int64)
        )

    def clear(self, rows: Indices) -> None:
        self.index[np.isin(self.index, rows + 1)] = 0

    def describe(self, rows: Indices, features: ItemFeatures, anew: bool) -> None:
        self.described = features
        if anew or len(self.index) < features.width:
            self.index = lengthened(self.index[: 0 if anew else None], features.width)
            self.after_loading({})
            self._solve()
        # In an order of their own, so that the order of a table or of ids decides nothing.
        _list_all(
            features.view,
            self.index,
            rows[np.argsort(rows * 0x9E3779B1 % 2**32)].astype(np.int32),
            *self._keys,
        )

    def update(self, choices: Choices, sign: float) -> None:
        if sign > 0 and len(self.index):
            _list_all(self.described.view, self.index, choices.new["item"].copy(), *self._keys)

    def calibrate(self, query: Query, row: int) -> None:
        if query.arrays.sizes[DISTINCT] and len(self.index) and not query.arrays.owned[row]:
            _compare(query.x, self._profile, row, self.compared, self.moments)
            self.compared += 1
            if self.compared % 50 == 0:
                self._solve()

    def candidates(self, query: Query) -> None:
        if len(self.index):
            _candidates(
                query.arrays, query.allowed, query.x, self.importance, self.index, self._profile, *self._keys
            )

    def features(self, query: Query, out: Floats) -> None:
        if len(self.index):
            _features(query.arrays, query.x, self._profile, out)
        else:
            queries.empty(query.arrays, out)

    def cause(self, query: Query, row: int) -> Floats | None:
        if not len(self.index):
            return None
        items = query.items[:_DEPTH]
        return self.similarity(row, items) * (query.arrays.recency[: len(items)] + 0.3)

    def similarity(self, row: int, others: Rows | Indices) -> Vector:
        x = self.described
        weighted = x.take(np.array([row])).toarray()[0] * self.importance[x.names]
        return x.take(others.astype(np.int64)) @ weighted  # type: ignore[no-any-return]

    def _solve(self) -> None:
        """By coordinate descent. Equal weights count as a few choices, and ω sums to 1."""
        covariance, lift = self.moments[:NAMES], self.moments[NAMES]
        present = np.bincount(self.described.names, minlength=NAMES) > 0
        penalty = 10 * np.diag(covariance) / max(min(self.compared, _MEMORY), 1) + 1e-9
        precision, target, weights = covariance + np.diag(penalty), lift + 3 * penalty, np.zeros(NAMES)
        for name in np.tile(np.flatnonzero(present), 20).tolist():
            weights[name] = max(
                weights[name] + (target[name] - precision[name] @ weights) / precision[name, name], 0
            )
        self.importance[:] = weights / weights.sum() if weights.any() else present / max(present.sum(), 1)


@monomorphic
@lean
def _list_all(x: FeatureRows, index: Rows, rows: Rows, keys: Rows, sizes: Floats) -> None:
    for n in range(len(rows)):
        for k in range(1, _KEYS + 1):
            sizes[k] = 0
        for place in entries(x, rows[n]):
            if x.values[place] > sizes[1]:
                queries.keep(keys, sizes, integer(_KEYS), integer(x.columns[place]), x.values[place])
        for k in range(1, _KEYS + 1):
            if sizes[k] > 0:
                listed, moved = index[keys[k]], rows[n] + 1
                for at in range(_LISTED):
                    listed[at], moved = moved, listed[at]
                    if moved == rows[n] + 1:
                        break


@inlined
def _similarities(x: FeatureRows, profile: Floats, row: int) -> tuple[np.float32, ...]:
    last = recent = whole = np.float32(0)
    for place in entries(x, row):
        column = unsigned(x.columns[place])
        value = x.values[place] * profile[column, _WEIGHT]
        last += value * profile[column, _LAST]
        recent += value * profile[column, _RECENT]
        whole += value * profile[column, _ALL]
    return last, recent, whole


@monomorphic
@lean
def _candidates(
    q: Arrays,
    allowed: Mask,
    x: FeatureRows,
    importance: Floats,
    index: Rows,
    profile: _Profile,
    keys: Rows,
    sizes: Floats,
) -> None:
    values, touched, count = profile.values, profile.touched, 0
    for n in range(profile.used[0]):
        for part in range(4):
            values[unsigned(touched[n]), part] = 0
    depth, budget = 0, _BUDGET
    while depth < min(q.sizes[DISTINCT], _DEPTH) and budget > 0:
        prefetch_entries(x, q.distinct[depth])
        budget -= x.spans[q.distinct[depth], 1] - x.spans[q.distinct[depth], 0]
        depth += 1
    timed = min(q.sizes[TIMED], 12)
    for n in range(depth + timed):
        if n < depth:
            row, part, size = q.distinct[n], _ALL, min(q.totals[n], np.float32(1)) / np.float32(depth)
        else:
            row, part, size = q.items[n - depth], _RECENT, q.recency[n - depth] * np.float32(0.5)
        for place in entries(x, row):
            column = unsigned(x.columns[place])
            touched[count] = column
            count += values[column, _WEIGHT] == 0
            values[column, _WEIGHT] = 1
            values[column, part] += size * x.values[place]
            values[column, _LAST] += x.values[place] * np.float32(n == depth)
    profile.used[0] = count
    for n in range(count):
        values[unsigned(touched[n]), _WEIGHT] = importance[unsigned(x.names[unsigned(touched[n])])]
    if not queries.is_open(q):
        return
    for k in range(1, _KEYS + 1):
        sizes[k] = 0
    for n in range(count):
        column = unsigned(touched[n])
        size = (values[column, _RECENT] + values[column, _ALL]) * values[column, _WEIGHT]
        if size > sizes[1]:
            queries.keep(keys, sizes, integer(_KEYS), integer(column), size)
    # Each listed row is offered once, since it is barred meanwhile.
    listed, count = q.offers[0], 0
    for k in range(1, _KEYS + 1):
        for at in range(_LISTED if sizes[k] > 0 else 0):
            row = index[keys[k], at] - 1
            if row >= 0 and q.marks[row] == 0 and allowed[row]:
                listed[count], q.marks[row], count = row, -1, count + 1
                prefetch_entries(x, row)
    for n in range(count):
        row = listed[n]
        _, recent, whole = _similarities(x, values, row)
        q.marks[row] = 0
        queries.offer(q, allowed, row, recent + whole)
    queries.propose_best(q, allowed, _PROPOSED)


@monomorphic
@lean
def _features(q: Arrays, x: FeatureRows, profile: _Profile, out: Floats) -> None:
    count = q.sizes[CANDIDATES]
    for n in range(count):
        prefetch_entries(x, q.rows[n])
    for n in range(count):
        out[0, n], out[1, n], out[2, n] = _similarities(x, profile.values, q.rows[n])
    for part in range(3):
        values, gain = out[part], np.float32((4, 8, 24)[part])
        for n in range(count):
            values[n] = np.sign(values[n]) * log1p(gain * abs(values[n]))


@monomorphic
@kernel
def _compare(x: FeatureRows, profile: _Profile, chosen: int, draw: int, moments: Matrix) -> None:
    """Add the similarities by attribute of the chosen row, and of some at random, to the sums."""
    table, mean = np.zeros((_SAMPLE + 1, NAMES)), np.zeros(NAMES)
    for n in range(_SAMPLE + 1):
        row = chosen if n == _SAMPLE else int(uniform(draw * _SAMPLE + n) * len(x.spans))
        for place in entries(x, row):
            column = x.columns[place]
            table[n, x.names[column]] += x.values[place] * profile.values[column, _ALL]
        for a in range(NAMES if n < _SAMPLE else 0):
            mean[a] += table[n, a] / _SAMPLE
    for a in range(NAMES):
        moments[NAMES, a] += table[_SAMPLE, a] - mean[a] - moments[NAMES, a] / _MEMORY
        for b in range(NAMES):
            moments[a, b] -= moments[a, b] / _MEMORY
            for n in range(_SAMPLE):
                moments[a, b] += (table[n, a] - mean[a]) * (table[n, b] - mean[b]) / (_SAMPLE - 1)
