"""A request's context as terms for the model, with no scale or width to set.

Contexts and users' attributes are what people give, so no text of them is kept. A name, a category or a word
is known by a hash of 20 bits, which is too short to be read back.
"""

import math
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, cast

import numpy as np

from streamrep.core.text import short_hash
from streamrep.core.types import Matrix
from streamrep.recommender.catalogue.feature_blocks import terms_of
from streamrep.recommender.catalogue.named_values import MAX_NAMES, Values, with_numbers
from streamrep.recommender.model.arrays import Records
from streamrep.recommender.model.response.crosses import SLOTS, TERM
from streamrep.storage.schema import Index, Within

#: This many categories, tags or words of one name are told apart. Further ones share `_BUCKETS` terms.
MAX_CATEGORIES, _BUCKETS = 64, 8
#: A longer vector is projected at random onto this many numbers.
_LONGEST = 64
#: A number counts for at most this many standard deviations, and has a bin at each whole one to ±2.
_REACH, _BINS = 3.0, 5
#: A number's scale follows every value up to this many, and is then looked at when the count has doubled.
_YOUNG = 32
#: Until this many users have given a number, its scale tells of each of them.
_CROWD = 8


@dataclass(slots=True)
class Scale:
    """A number's moments so far, and the centre and spread by which it is standardised."""

    centre: float
    spread: Annotated[float, Within(1e-300)]
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    #: The keys of the first users who gave it, up to a crowd. 0 stands for any anonymous or erased one.
    users: list[int] = field(default_factory=list)

    def tells_of(self, user: int) -> bool:
        """Whether it may be that user's own number: they are one of a few, or its centre is a lone value."""
        return (user in self.users and len(self.users) < _CROWD) or self.spread == (abs(self.centre) or 1.0)

    def add(self, value: float) -> bool:
        """Returns whether a settled scale has had to change."""
        if self.count >= _YOUNG and self.squares:
            reach = 6 * math.sqrt(self.squares / self.count)
            value = min(max(value, self.mean - reach), self.mean + reach)
        self.count = count = self.count + 1
        step = value - self.mean
        self.mean += step / count
        self.squares += step * (value - self.mean)
        if count > _YOUNG and count & (count - 1):
            return False
        spread = math.sqrt(self.squares / count) or self.spread
        if count > _YOUNG and abs(self.mean - self.centre) < spread / 2 and 0.6 < spread / self.spread < 1.6:
            return False
        self.centre, self.spread = self.mean, spread
        return count > _YOUNG


@dataclass(slots=True)
class Encoded:
    """A context's terms, and what the encoder learns if the request is served."""

    terms: Records
    names: list[int]
    slots: dict[int, int]
    free: int
    numbers: list[tuple[int, float]]
    categories: list[tuple[int, int]]


@dataclass(slots=True, eq=False)
class ContextEncoder:
    """Terms take slots as they come, and share them by hash once all are taken. So memory is bounded."""

    slots: dict[int, Annotated[int, Index(SLOTS)]] = field(default_factory=dict)
    #: The first slot that no term has.
    free: Annotated[int, Within(0, SLOTS)] = 0
    scales: dict[int, Scale] = field(default_factory=dict)
    #: The first `MAX_NAMES` names, with the categories of each that are told apart. Later ones have no scale.
    names: dict[int, dict[int, None]] = field(default_factory=dict)

    def encode(self, values: Values) -> Encoded:
        """Nothing changes until `remember`. Each name has an equal share of a norm of about 1."""
        values = with_numbers(values, None, lambda name: short_hash(name) in self.scales)
        given = {name: value for name, value in sorted(values.items()) if value is not None}
        new = [key for name in given if (key := short_hash(name)) not in self.names]
        new, unkept = new[: MAX_NAMES - len(self.names)], set(new[MAX_NAMES - len(self.names) :])
        numbers: list[tuple[str, float, float, bool]] = []
        labels: list[tuple[str, str, float]] = []
        for name, value in given.items():
            if isinstance(value, float):
                numbers.append((name, value, 1.0, True))
            elif isinstance(value, str):
                labels.append((name, value, 1.0))
            elif isinstance(value, dict) or isinstance(value[0], str):
                tags = terms_of(cast(Any, value))
                labels += [(name, tag, len(tags) ** -0.5) for tag in tags]
            else:
                vector = value if len(value) <= _LONGEST else (_projection(len(value)) @ value).tolist()
                size, binned = len(vector) ** -0.5, len(vector) <= _LONGEST // 4
                numbers += [(f"{name}\0{k}", float(x), size, binned) for k, x in enumerate(vector)]
        result = Encoded(np.zeros(0, TERM), new, {}, self.free, [], [])
        sizes, smooth = defaultdict[int, float](float), defaultdict[int, float](float)
        for name, x, size, binned in numbers:
            if unkept and short_hash(name.rpartition("\0")[0] if size < 1 else name) in unkept:
                z = math.asinh(x) / 2
            else:
                result.numbers.append((key := short_hash(name), x))
                z = (x - scale.centre) / scale.spread if (scale := self.scales.get(key)) else 0.0
            z = min(max(z, -_REACH), _REACH)
            slot = self._slot(name, result, _BINS + 1 if binned else 1)
            sizes[slot] += size * z * (0.7 if binned else 1.0)
            smooth[slot] += size * z
            if binned:
                place = min(max(z + 2, 0.0), _BINS - 1.001)
                lower = int(place)
                sizes[(slot + 1 + lower) % SLOTS] += 0.7 * size * (lower + 1 - place)
                sizes[(slot + 2 + lower) % SLOTS] += 0.7 * size * (place - lower)
        added = defaultdict[int, int](int)
        for name, label, size in labels:
            if (key := short_hash(name)) not in unkept and short_hash(label) not in (
                known := self.names.get(key, ())
            ):
                if len(known) + added[key] < MAX_CATEGORIES:
                    result.categories.append((key, short_hash(label)))
                    added[key] += 1
                else:
                    label = f"\0{zlib.crc32(label.encode()) % _BUCKETS}"
            slot = self._slot(f"{name}\0={label}", result, 1)
            sizes[slot] += size
            smooth[slot] += size
        each = max(len(given), 1) ** -0.5
        result.terms = np.array([(k, each * x, each * smooth.get(k, 0.0)) for k, x in sizes.items()], TERM)
        return result

    def remember(self, encoded: Encoded, user: int = 0) -> bool:
        """Returns whether a number's scale has changed, so that what was learned of it is in doubt."""
        self.slots |= encoded.slots
        self.free = encoded.free
        self.names |= {name: {} for name in encoded.names}
        for name, label in encoded.categories:
            self.names[name][label] = None
        changed = False
        for name, value in encoded.numbers:
            if (scale := self.scales.get(name)) is None:
                scale = self.scales[name] = Scale(value, abs(value) or 1.0)
            changed |= scale.add(value)
            if len(scale.users) < _CROWD and user not in scale.users:
                scale.users.append(user)
        return changed

    def erase(self, user: int) -> None:
        """Drop the scales that tell of the user. The next value begins each anew."""
        self.scales = {name: scale for name, scale in self.scales.items() if not scale.tells_of(user)}
        for scale in self.scales.values():
            if user in scale.users:
                scale.users[scale.users.index(user)] = 0

    def move(self, user: int, into: int) -> None:
        for scale in self.scales.values():
            scale.users = [into if key == user else key for key in scale.users]

    def _slot(self, term: str, result: Encoded, width: int) -> int:
        """The first of the `width` slots of a term."""
        if (slot := self.slots.get(key := short_hash(term), result.slots.get(key))) is not None:
            return slot
        if result.free + width > SLOTS:
            return key % SLOTS
        result.slots[key] = slot = result.free
        result.free += width
        return slot


@lru_cache(maxsize=8)
def _projection(length: int) -> Matrix:
    """Signs from a hash, so that they are the same in every release."""
    rows = [zlib.crc32(b"%d" % k) for k in range(_LONGEST)]
    mixed = np.multiply.outer(np.array(rows, np.uint64) | 1, np.arange(1, length + 1, dtype=np.uint64))
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.where(mixed >> np.uint64(63), 1.0, -1.0)
