"""What the same people choose: the low-rank representation that users share.

With the embedding V, its spectrum s² and its remainder R̃ from embedding.py, and y a user's choices scaled to
a sum of 1, the chance that the user also chooses each item is about

    (y / r) (V diag(β) Vᵀ + 0.35 R̃) diag(r),    β = s² / (s² + s₃₂²)

The features are that chance and its two terms, the first term again for the recent items alone, and the
cosine of the user's and the item's vectors. A user's new choice counts at once. The embedding is fitted again
as the choices grow, a little in each call.
"""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.compiled import lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.native.logarithm import log1p
from streamrep.native.prefetch import prefetch_row
from streamrep.recommender.model import embedding as embeddings
from streamrep.recommender.model import neighbour_lists as pairs
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Mask, Rows, add_scaled, dot, slices_of
from streamrep.recommender.model.choices import ChoiceLog
from streamrep.recommender.model.embedding import DIRECTIONS, NEIGHBOURS, REPEATS, Embedding, Work
from streamrep.recommender.model.neighbour_lists import Sums
from streamrep.recommender.model.query import CANDIDATES, DISTINCT, TIMED, Arrays, Query
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import Scope, Within, require, stored, transient

#: A fit begins when the log has grown by this share since the last one, and by at least this many choices.
_GROWTH, _LEAST = 0.1, 30
_REMAINDER = 0.35
#: With this many choosers, an item's cosines count half as much as they ever will.
_HALF_TRUST = 10.0
#: A user's latest this many items count. Candidates are sought among their neighbours, and among the items
#: with the longest vectors.
_DEPTH, _POOL, _PROPOSED = 256, 512, 64
#: An item's rows are fetched from memory this many items before they are needed.
_AHEAD = 4


@dataclass(slots=True, eq=False)
class Fit:
    """A fit in progress. It is stored as its inputs and its number of steps, which loading takes again."""

    count: Annotated[int, Within(1)]
    items: Annotated[int, Within(0, "items")]
    version: int
    steps: Annotated[int, Within(0)] = 0
    work: Work[Embedding] | None = transient()


class _View(NamedTuple):
    """The embedding for kernels, with β; the pool's rows, and its vectors as columns; and scratch space."""

    vectors: Floats
    roots: Floats
    neighbours: Rows
    strengths: Floats
    shrinkage: Floats
    pool: Rows
    pooled: Floats
    user: Floats
    products: Floats


@stored("signal.affinity")
@dataclass(slots=True, eq=False)
class Affinity(Signal):
    name: ClassVar[str] = "affinity"
    weights: ClassVar[dict[str, float]] = {
        "chance": 1.5, "directions": 0.0, "neighbours": 0.3, "recent": 0.3, "cosine": 0.0,
    }  # fmt: skip
    reason: ClassVar[str] = "chosen by people who chose {}"

    embedding: Embedding = field(default_factory=lambda: Embedding.empty(0))
    #: The end of the log as the latest fit began.
    fitted: Annotated[int, Within(0)] = 0
    fit: Fit | None = None
    _view: _View = transient()
    _scales: Floats = transient()
    #: The vectors, and weights and scales that make their products the covariance over the two items' shares.
    covariance: tuple[Floats, Floats, Floats] = transient()
    _sums: Sums = transient()

    def after_loading(self, scope: Scope) -> None:
        self._sums = Sums.for_items(len(self.embedding.roots), 1)
        self._adopt(self.embedding)
        log: ChoiceLog = scope["choice log"]
        if (fit := self.fit) and fit.version == log.version:
            require(fit.count <= len(log), "its fit has more choices than the log")
            fit.work = embeddings.fit(log.chunks, fit.count, fit.items)
            for _ in range(fit.steps):
                require(next(fit.work, fit) is None, "its fit has taken too many steps")

    def reserve(self, items: int) -> None:
        self._sums, e = Sums.for_items(items, 1), self.embedding
        if not len(e.roots):
            return self._adopt(e)
        e.reserve(items)
        self._scales, (_, spectrum, inverses) = lengthened(self._scales, items), self.covariance
        self.covariance = e.vectors, spectrum, lengthened(inverses, items)
        self._view = self._view._replace(
            vectors=e.vectors, roots=e.roots, neighbours=e.neighbours, strengths=e.strengths
        )

    def clear(self, rows: Indices) -> None:
        e = self.embedding
        e.vectors[rows] = e.strengths[rows] = e.roots[rows] = 0
        pairs.drop_neighbours(e.neighbours, e.strengths, np.flatnonzero(e.roots), rows)
        self._adopt(e)

    def fade(self, kept: float) -> None:
        self.fitted = 0

    def refit(self, log: ChoiceLog, at_once: bool) -> None:
        fit, news = self.fit, log.end - self.fitted
        if not (fit or (news and at_once) or news >= max(_LEAST, _GROWTH * (len(log) - news))):
            return
        if at_once or fit is None or fit.version != log.version:
            fit = self.fit = Fit(len(log), len(self.embedding.roots), log.version)
            self.fitted = log.end
        if fit.work is None:
            fit.steps, fit.work = 0, embeddings.fit(log.chunks, fit.count, fit.items)
        # An interrupt ends a generator, which is then not kept.
        work, fit.work = fit.work, None
        try:
            while next(work) or at_once:
                pass
        except StopIteration as stop:
            self.fit = None
            return self._adopt(stop.value)
        fit.steps, fit.work = fit.steps + 1, work

    def candidates(self, query: Query) -> None:
        _candidates(query.arrays, query.allowed, self._view, self._sums)

    def features(self, query: Query, out: Floats) -> None:
        _features(query.arrays, self._view, self._sums, out)

    def cause(self, query: Query, row: int) -> Floats:
        e, items = self.embedding, query.items[:_DEPTH]
        roots = np.maximum(e.roots[items], 1)
        along = e.vectors[items] @ (self._view.shrinkage * e.vectors[row]) / roots**2
        near = (e.strengths[items] * (e.neighbours[items] == row)).sum(axis=1) * e.roots[row] / roots
        return np.asarray(along + _REMAINDER * near)

    @property
    def geometry(self) -> tuple[Floats, Floats, Floats]:
        """The vectors, β, and each vector's inverse length under β. That is less for a seldom chosen item."""
        return self.embedding.vectors, self._view.shrinkage, self._scales

    def _adopt(self, e: Embedding) -> None:
        e.reserve(len(self._sums.values))
        s2, pool, self._scales = e.spectrum, np.flatnonzero(e.roots), np.zeros(len(e.roots), np.float32)
        shrinkage = s2 / (s2 + s2[np.count_nonzero(s2) // 2] + np.float32(1e-12))
        squares, choosers = _squares(e.vectors, pool, shrinkage), e.choosers()[pool]
        self._scales[pool] = np.sqrt(choosers / (choosers + _HALF_TRUST) / np.maximum(squares, 1e-12)) * (
            squares > 0
        )
        spectrum = (s2 / max(e.users, 1.0) * (np.arange(DIRECTIONS) > 0)).astype(np.float32)
        inverses = np.zeros(len(e.roots), np.float32)
        inverses[pool] = max(e.people, 1) / (choosers + 0.1 * choosers.max(initial=0) + 5)
        self.covariance = e.vectors, spectrum, inverses
        longest = np.flatnonzero(
            squares >= (np.partition(squares, -_POOL)[-_POOL] if len(pool) > _POOL else 0)
        )
        pool = pool[longest[np.argsort(-squares[longest], kind="stable")[:_POOL]]]
        self.embedding, self._view = e, _View(
            e.vectors, e.roots, e.neighbours, e.strengths, shrinkage, pool.astype(np.int32),
            e.vectors[pool].T.copy(), np.full((3, DIRECTIONS), 1 / max(e.people, 1), np.float32),
            np.zeros(len(pool), np.float32),
        )  # fmt: skip


@monomorphic
@lean
def _candidates(q: Arrays, allowed: Mask, e: _View, sums: Sums) -> None:
    near, touched, count = sums.values[:, 0], sums.touched, np.uint64(0)
    for n in range(sums.used[0]):
        near[unsigned(touched[n])] = 0
    whole, recent, total, lately = e.user[0], e.user[1], np.float32(1), np.float32(0.5)
    for k in range(DIRECTIONS):
        whole[k] = recent[k] = 0
    depth = min(q.sizes[DISTINCT], _DEPTH)
    for n in range(depth):
        row, times, ahead = unsigned(q.distinct[n]), q.totals[n], q.distinct[min(n + _AHEAD, depth - 1)]
        prefetch_row(e.vectors, ahead)
        prefetch_row(e.neighbours, ahead)
        prefetch_row(e.strengths, ahead)
        weight = times ** np.float32(REPEATS) if times > 1 else max(times, np.float32(1e-6))
        root = e.roots[row]
        if root:
            total += weight
            add_scaled(whole, weight / (root * root), e.vectors[row])
            others, strengths, size = e.neighbours[row], e.strengths[row], np.float32(weight / root)
            for k in range(NEIGHBOURS):
                other = touched[count] = unsigned(others[k])
                before = near[other]
                near[other] = after = before + size * max(strengths[k], np.float32(0))
                count += np.uint64((before == 0) & (after > 0))
    sums.used[0] = count
    for back in range(min(q.sizes[TIMED], 12)):
        root = e.roots[q.items[back]]
        if root:
            lately += q.recency[back]
            add_scaled(recent, q.recency[back] / (root * root), e.vectors[q.items[back]])
    e.user[2, 0] = e.user[2, 1] / total
    for k in range(DIRECTIONS):
        whole[k] *= e.shrinkage[k] / total
        recent[k] *= e.shrinkage[k] / lately
    e.user[2, 2] = scale = np.float32(_REMAINDER) / total
    if queries.is_open(q) and total > 1:
        products = e.products
        for n in range(len(products)):
            products[n] = near[unsigned(e.pool[n])] * e.roots[unsigned(e.pool[n])] * scale
        for k in range(0, DIRECTIONS, 4):
            a, b, c, d = e.pooled[k], e.pooled[k + 1], e.pooled[k + 2], e.pooled[k + 3]
            wa, wb, wc, wd = whole[k], whole[k + 1], whole[k + 2], whole[k + 3]
            for n in range(len(products)):
                products[n] += wa * a[n] + wb * b[n] + wc * c[n] + wd * d[n]
        for n in range(len(products)):
            queries.offer(q, allowed, e.pool[n], products[n])
        queries.propose_best(q, allowed, _PROPOSED)
        for n in range(sums.used[0]):
            row = unsigned(sums.touched[n])
            queries.offer(q, allowed, row, near[row] * e.roots[row] * np.float32(q.marks[row] == 0))
        queries.propose_best(q, allowed, _PROPOSED // 2)


@monomorphic
@lean
def _features(q: Arrays, e: _View, sums: Sums, out: Floats) -> None:
    count, whole, recent = q.sizes[CANDIDATES], e.user[0], e.user[1]
    norm = np.sqrt(dot(whole, whole))
    for n in range(count):
        row = unsigned(q.rows[n])
        prefetch_row(e.vectors, q.rows[min(n + 2 * _AHEAD, count - 1)])
        along, near = dot(whole, e.vectors[row]), sums.values[row, 0] * e.roots[row] * e.user[2, 2]
        usual = max(e.roots[row] ** 4 - np.float32(5), np.float32(0)) * e.user[2, 0]
        out[0, n], out[1, n], out[2, n], out[3, n] = (
            along + near + usual,
            along,
            near,
            dot(recent, e.vectors[row]),
        )
        out[4, n] = 2 * along / (norm * np.sqrt(dot(e.vectors[row], e.vectors[row])) + 1e-9)
    for part in range(4):
        values, gain = out[part], np.float32((300, 100, 300, 100)[part])
        for n in range(count):
            values[n] = np.sign(values[n]) * log1p(gain * abs(values[n])) * np.float32(0.5)


def _squares(vectors: Floats, rows: Indices, weights: Floats) -> Floats:
    """In pieces that stay in the cache."""
    pieces = (np.square(vectors[rows[piece]]) @ weights for piece in slices_of(len(rows), 1_024))
    return np.concatenate([np.zeros(0, np.float32), *pieces])
