"""The principal components of who chooses what, and a sparse remainder.

With Y the table of users and the items that they chose, and nᵢ and nᵤ its column and row counts:

    S = Y / (rᵢ rᵤ), where r = (n + 5)^¼;    SᵀS ≈ V diag(s²) Vᵀ + R

An item's embedding is rᵢVᵢ, and its neighbours are the largest entries of its row of R, as correlations. The
fit is a generator that yields after each few milliseconds of work, so that a live service can spread it over
its calls. Time and memory are linear in the choices and in the items.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self, TypeAlias, TypeVar

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.native.compiled import kernel, lean
from streamrep.native.growable import growable, lengthened
from streamrep.recommender.model.arrays import Floats, Records, Rows, slices_of
from streamrep.recommender.model.choices import CHUNK
from streamrep.storage.schema import FINITE, Index, Shape, Within

_Result = TypeVar("_Result")
Work: TypeAlias = Generator[None, None, _Result]

DIRECTIONS, NEIGHBOURS = 64, 32
#: A user's repeats of an item count as this power of their number.
REPEATS = 0.4
#: About this many choices, or this many rows of a basis, are gone through between two yields.
_SLICE, _BASIS_SLICE = 65_536, 4_096
#: This many bytes are cleared between two yields.
_CLEARED = 3_000_000
_SMOOTHING = 5.0
#: The subspace iteration carries this many more directions than it keeps, for this many rounds.
_SPARE, _ROUNDS = 16, 4
#: An item's neighbours are counted among at most this many of its users.
_MOST_USERS = 2_000
#: With more items than this, their vectors come from memory and not from the cache.
_CACHED_ITEMS = 20_000


@dataclass(slots=True)
class _Lists:
    """Compressed rows: owner n has `members` and `weights` from `starts[n]` to `starts[n + 1]`."""

    starts: Indices
    members: Rows
    weights: Floats

    def slices(self, cost: Vector | None = None, budget: float = _SLICE) -> Iterator[tuple[int, int]]:
        """Runs of owners that cost about `budget` each. By default an owner costs its members."""
        spent = self.starts if cost is None else np.concatenate([[0], np.cumsum(cost)])
        cuts = np.searchsorted(spent, np.arange(0, spent[-1], budget))
        return pairwise(np.unique([*cuts, 0, len(spent) - 1]).tolist())


@dataclass(slots=True, eq=False)
class Embedding:
    """The fit, with a row for each item.

    A neighbour of strength 0 is none, and a root of 0 was not chosen.
    """

    vectors: Annotated[Floats, Shape("items", DIRECTIONS), FINITE]
    roots: Annotated[Floats, Shape("items"), Within(0)]
    neighbours: Annotated[Rows, Shape("items", NEIGHBOURS), Index("items")]
    strengths: Annotated[Floats, Shape("items", NEIGHBOURS), FINITE]
    #: s², how many directions stand above the noise, and Σᵤ 1 / rᵤ², which scales SᵀS to a covariance.
    spectrum: Annotated[Floats, Shape(DIRECTIONS), FINITE]
    rank: Annotated[int, Within(0, DIRECTIONS)] = 0
    users: Annotated[float, Within(0)] = 0.0
    people: Annotated[int, Within(0)] = 0

    @classmethod
    def empty(cls, items: int) -> Self:
        return cls(
            growable((items, DIRECTIONS), np.float32),
            np.zeros(items, np.float32),
            growable((items, NEIGHBOURS), np.int32),
            growable((items, NEIGHBOURS), np.float32),
            np.zeros(DIRECTIONS, np.float32),
        )

    def reserve(self, items: int) -> None:
        self.vectors, self.roots = lengthened(self.vectors, items), lengthened(self.roots, items)
        self.neighbours = lengthened(self.neighbours, items)
        self.strengths = lengthened(self.strengths, items)

    def choosers(self) -> Floats:
        """How many users chose each item."""
        counts: Floats = np.round(np.square(np.square(self.roots))) - np.float32(_SMOOTHING)
        return counts.clip(0)


def fit(chunks: list[Records], count: int, items: int) -> Work[Embedding]:
    """The embedding of that many items, from the first `count` choices in the chunks of a log."""
    users, columns, weights = (
        np.empty(count, np.int32),
        np.empty(count, np.int32),
        np.empty(count, np.float32),
    )
    table, numbers, sizes = (
        np.empty((2 * count, 2), np.int64),
        np.zeros(items, np.int32),
        np.zeros(2, np.int64),
    )
    yield from _clear(table)
    for chunk, piece in zip(chunks, slices_of(count, CHUNK), strict=False):
        _number(
            chunk[: piece.stop - piece.start],
            table,
            numbers,
            sizes,
            users[piece],
            columns[piece],
            weights[piece],
        )
        yield
    del table
    result, (people, chosen) = Embedding.empty(items), sizes.tolist()
    if min(people, chosen) < 2:
        return result
    repeated, totals = (yield from _grouped(users, columns, weights, people)), np.zeros(chosen, np.float32)
    for start, stop in repeated.slices(budget=4 * _SLICE):
        _merge_repeats(repeated.starts, repeated.members, repeated.weights, users, totals, start, stop)
        yield
    columns, weights = repeated.members, repeated.weights
    by_user = yield from _grouped(users[: len(columns)], columns, weights, people)
    by_item = yield from _grouped(columns, users[: len(columns)], weights, chosen)
    found = yield from _factorised(by_user, by_item)
    rows = np.zeros(chosen, np.int32)
    rows[numbers[numbers > 0] - 1] = np.flatnonzero(numbers)
    for piece in slices_of(items, _BASIS_SLICE):  # in order, so that each step touches little new memory
        to = piece.start + np.flatnonzero(numbers[piece])
        own = numbers[to] - 1
        result.vectors[to], result.roots[to] = found.vectors[own], found.roots[own]
        result.neighbours[to], result.strengths[to] = rows[found.neighbours[own]], found.strengths[own]
        yield
    result.spectrum, result.rank, result.users = found.spectrum, found.rank, found.users
    result.people = people
    return result


def _clear(*arrays: Floats | Rows | Indices) -> Work[None]:
    """New memory is slow to touch, so much of it is cleared over several calls."""
    for piece in slices_of(len(arrays[0]), _CLEARED // sum(a.shape[1] * a.itemsize for a in arrays)):
        if piece.start:
            yield
        for array in arrays:
            array[piece] = 0


def _grouped(owners: Rows, members: Rows, weights: Floats, count: int) -> Work[_Lists]:
    """A stable counting sort by owner. Entries of weight 0 are left out."""
    counts, pieces = np.zeros(count, np.int64), slices_of(len(owners), 4 * _SLICE)
    for piece in pieces:
        counts += np.bincount(owners[piece][weights[piece] != 0], minlength=count)
        yield
    starts = np.concatenate([[0], np.cumsum(counts)])
    lists, cursors = (
        _Lists(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)),
        starts.copy(),
    )
    for piece in pieces:
        _place(owners[piece], members[piece], weights[piece], cursors, lists.members, lists.weights)
        yield
    return lists


def _factorised(by_user: _Lists, by_item: _Lists) -> Work[Embedding]:
    people, items = len(by_user.starts) - 1, len(by_item.starts) - 1
    roots = [(np.diff(lists.starts) + _SMOOTHING).astype(np.float32) ** 0.25 for lists in (by_user, by_item)]
    energy = np.zeros(items)
    for side, (lists, sums) in enumerate([(by_user, np.zeros(people)), (by_item, energy)]):
        own, other = roots[side], roots[1 - side]
        for start, stop in lists.slices(budget=4 * _SLICE):
            _normalise(lists.starts, lists.members, lists.weights, own, other, sums, start, stop)
            yield
    spectrum, basis = yield from _principal(by_user, items)
    # Half of the directions at most, so that a small catalogue has a remainder too.
    rank = min(DIRECTIONS, min(items, people) // 2)
    result, explained = Embedding.empty(items), np.zeros(items)
    yield from _clear(result.neighbours, result.strengths)
    result.spectrum[:rank], result.roots = spectrum[:rank], roots[1] * (energy > 0)
    scaled = np.zeros((items, DIRECTIONS), np.float32)
    for piece in slices_of(items, _BASIS_SLICE):
        result.vectors[piece, :rank] = basis[piece, :rank] * roots[1][piece, None]
        scaled[piece, :rank] = basis[piece, :rank] * np.sqrt(spectrum[:rank])
        explained[piece] = np.square(scaled[piece]).sum(axis=1)
        yield
    remainder = np.maximum(energy - explained, 0)
    inverse = ((remainder + 0.5 * remainder.mean() + 1e-6) ** -0.5).astype(np.float32)
    sizes = np.diff(by_user.starts)
    cost = np.minimum(np.diff(by_item.starts), _MOST_USERS) * (sizes @ sizes) / max(sizes.sum(), 1) + 50
    if items > _CACHED_ITEMS:
        cost += 32 * np.minimum(cost, items)
    for start, stop in by_item.slices(cost, 16 * _SLICE):
        _neighbours(
            by_item.starts, by_item.members, by_item.weights,
            by_user.starts, by_user.members, by_user.weights,
            scaled, inverse, result.neighbours, result.strengths, start, stop,
        )  # fmt: skip
        yield
    # The edge of the spectrum of noise (Marchenko and Pastur), for the variance that each direction leaves.
    s2 = result.spectrum
    edges = (energy.sum() - np.cumsum(s2)) * (people**-0.5 + items**-0.5) ** 2
    result.rank = int(np.cumprod(s2 > 2 * edges + 1e-6 * s2[0]).sum())
    result.users = float(np.sum(roots[0] ** -2.0)) + _SMOOTHING
    return result


def _principal(by_user: _Lists, items: int) -> Work[tuple[Vector, Floats]]:
    """Subspace iteration on SᵀS, from a random basis."""
    pieces, width = slices_of(items, _BASIS_SLICE), DIRECTIONS + _SPARE
    basis, rng = np.empty((items, width), np.float32), np.random.default_rng(0)
    for piece in pieces:
        basis[piece] = rng.random(basis[piece].shape, np.float32) - 0.5
        yield
    image = np.empty_like(basis)
    for _ in range(_ROUNDS):
        yield from _clear(image)
        for first, stop in by_user.slices(budget=_SLICE if items <= _CACHED_ITEMS else _SLICE // 4):
            _multiply(by_user.starts, by_user.members, by_user.weights, basis, image, first, stop)
            yield
        gram = np.zeros((width, width))
        for piece in pieces:
            part: Matrix = image[piece].astype(np.float64)
            gram += part.T @ part
            yield
        # The image of an orthonormal basis that has converged is V diag(s²), up to a rotation.
        values, vectors = np.linalg.eigh(gram)
        spectrum = np.sqrt(np.maximum(values[::-1], 0))
        spectrum[spectrum < 1e-5 * spectrum[0]] = 0
        rotation = (vectors[:, ::-1] / np.where(spectrum > 0, spectrum, np.inf)).astype(np.float32)
        for piece in pieces:
            basis[piece] = image[piece] @ rotation
            yield
    return spectrum, basis


@lean
def _number(
    choices: Records, table: Indices, numbers: Rows, sizes: Indices, users: Rows, items: Rows, weights: Floats
) -> None:
    """Number users and items as they first appear, and fill the last three arrays for these choices.

    Args:
        table: A hash table whose rows are a user's key and one more than their number.
        numbers: One more than each row's number.
        sizes: How many users and items have numbers.
    """
    for n in range(len(choices)):
        choice = choices[n]
        users[n], items[n], weights[n] = 0, 0, 0.0
        if choice["user"] and choice["weight"] * choice["trending"]:
            slot = choice["user"] % len(table)
            while table[slot, 1] and table[slot, 0] != choice["user"]:
                slot = (slot + 1) % len(table)
            if not table[slot, 1]:
                sizes[0] += 1
                table[slot, 0], table[slot, 1] = choice["user"], sizes[0]
            if not numbers[choice["item"]]:
                sizes[1] += 1
                numbers[choice["item"]] = sizes[1]
            users[n], items[n], weights[n] = (
                table[slot, 1] - 1,
                numbers[choice["item"]] - 1,
                choice["weight"] * choice["trending"],
            )


@lean
def _merge_repeats(
    starts: Indices, items: Rows, weights: Floats, users: Rows, totals: Floats, a: int, b: int
) -> None:
    """For the users from `a` to `b`, put each item's whole weight on its first entry, and fill `users`."""
    for user in range(a, b):
        for place in range(starts[user], starts[user + 1]):
            totals[items[place]] += weights[place]
        for place in range(starts[user], starts[user + 1]):
            total, totals[items[place]], users[place] = totals[items[place]], 0, user
            weights[place] = total**REPEATS if total > 1 else total if total > 1e-5 else 0


@lean
def _place(owners: Rows, members: Rows, weights: Floats, cursors: Indices, out: Rows, sizes: Floats) -> None:
    for n in range(len(owners)):
        if weights[n]:
            place = cursors[owners[n]]
            out[place], sizes[place], cursors[owners[n]] = members[n], weights[n], place + 1


@lean
def _normalise(
    starts: Indices, members: Rows, weights: Floats, own: Floats, other: Floats, sums: Vector, a: int, b: int
) -> None:
    """Y becomes S for the owners from `a` to `b`, and `sums` gets their sums of squares."""
    for n in range(a, b):
        for place in range(starts[n], starts[n + 1]):
            weights[place] /= own[n] * other[members[place]]
            sums[n] += weights[place] ** 2


@kernel
def _multiply(starts: Indices, items: Rows, s: Floats, basis: Floats, image: Floats, a: int, b: int) -> None:
    """image += SᵀS·basis, over the users from `a` to `b`."""
    along = np.empty(basis.shape[1], np.float32)
    for user in range(a, b):
        for k in range(len(along)):
            along[k] = 0
        for place in range(starts[user], starts[user + 1]):
            row, size = basis[items[place]], s[place]
            for k in range(len(along)):
                along[k] += size * row[k]
        for place in range(starts[user], starts[user + 1]):
            row, size = image[items[place]], s[place]
            for k in range(len(along)):
                row[k] += size * along[k]


@kernel
def _neighbours(
    item_starts: Indices,
    users: Rows,
    by_item: Floats,
    user_starts: Indices,
    items: Rows,
    by_user: Floats,
    scaled: Floats,
    inverse: Floats,
    neighbours: Rows,
    strengths: Floats,
    a: int,
    b: int,
) -> None:
    """For each item from `a` to `b`, the largest Rᵢⱼ·inverseᵢ·inverseⱼ among items that share a user with it.

    Args:
        item_starts, users, by_item: S by item.
        user_starts, items, by_user: S by user.
        scaled: V diag(s), so that R = SᵀS − scaled·scaledᵀ.
    """
    together, met = np.zeros(len(scaled), np.float32), np.empty(len(scaled) + 1, np.int32)
    for i in range(a, b):
        count, stop = 0, item_starts[i + 1]
        start = max(item_starts[i], stop - _MOST_USERS)
        stretch = np.float32((stop - item_starts[i]) / max(stop - start, 1))
        for place in range(start, stop):
            user, size = users[place], stretch * by_item[place]
            for other in range(np.uint64(user_starts[user]), np.uint64(user_starts[user + 1])):
                j = np.uint32(items[other])
                met[np.uint32(count)] = j
                count += together[j] == 0
                together[j] += size * by_user[other]
        best, own = strengths[i], scaled[i]
        for place in range(count):
            j = np.uint32(met[place])
            scale, rest = inverse[i] * inverse[j], together[j]
            together[j] = 0
            # The low-rank part of a pair that shares users is seldom negative, so most pairs need no product.
            if j != i and rest * scale > best[NEIGHBOURS - 1]:
                for k in range(DIRECTIONS):
                    rest -= own[k] * scaled[j, k]
                slot, strength = NEIGHBOURS - 1, rest * scale
                if strength > best[slot]:
                    while slot and strength > best[slot - 1]:
                        best[slot], neighbours[i, slot] = best[slot - 1], neighbours[i, slot - 1]
                        slot -= 1
                    best[slot], neighbours[i, slot] = strength, j
