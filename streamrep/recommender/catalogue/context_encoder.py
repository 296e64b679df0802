"""A request's context as terms for the model, with no scale or width to set."""

import math
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, cast

import numpy as np

from streamrep.core.errors import InputError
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


@dataclass(slots=True)
class Scale:
    """A number's moments so far, and the centre and spread by which it is standardised."""

    centre: float
    spread: Annotated[float, Within(1e-300)]
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0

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
    names: list[str]
    slots: dict[str, int]
    free: int
    numbers: list[tuple[str, float]]
    categories: list[tuple[str, str]]


@dataclass(slots=True, eq=False)
class ContextEncoder:
    """Terms take slots as they come, and share them by hash once all are taken. So memory is bounded."""

    slots: dict[str, Annotated[int, Index(SLOTS)]] = field(default_factory=dict)
    #: The first slot that no term has.
    free: Annotated[int, Within(0, SLOTS)] = 0
    scales: dict[str, Scale] = field(default_factory=dict)
    #: Every name so far, with the categories of it that are told apart.
    names: dict[str, dict[str, None]] = field(default_factory=dict)

    def encode(self, values: Values) -> Encoded:
        """Nothing changes until `remember`. Each name has an equal share of a norm of about 1."""
        values = with_numbers(values, None, self.scales.__contains__)
        given = {name: value for name, value in sorted(values.items()) if value is not None}
        new = [name for name in given if name not in self.names]
        if len(self.names) + len(new) > MAX_NAMES:
            raise InputError(
                f"context: requests and users would have had more than {MAX_NAMES:,} names, the limit; "
                f"is {new[0][:60]!r} a value and not a name?"
            )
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
        result = Encoded(np.zeros(0, TERM), new, {}, self.free, [number[:2] for number in numbers], [])
        sizes, smooth = defaultdict[int, float](float), defaultdict[int, float](float)
        for name, x, size, binned in numbers:
            scale = self.scales.get(name)
            z = min(max((x - scale.centre) / scale.spread, -_REACH), _REACH) if scale else 0.0
            slot = self._slot(name, result, _BINS + 1 if binned else 1)
            sizes[slot] += size * z * (0.7 if binned else 1.0)
            smooth[slot] += size * z
            if binned:
                place = min(max(z + 2, 0.0), _BINS - 1.001)
                lower = int(place)
                sizes[(slot + 1 + lower) % SLOTS] += 0.7 * size * (lower + 1 - place)
                sizes[(slot + 2 + lower) % SLOTS] += 0.7 * size * (place - lower)
        added = defaultdict[str, int](int)
        for name, label, size in labels:
            if label not in (known := self.names.get(name, ())):
                if len(known) + added[name] < MAX_CATEGORIES:
                    result.categories.append((name, label))
                    added[name] += 1
                else:
                    label = f"\0{zlib.crc32(label.encode()) % _BUCKETS}"
            slot = self._slot(f"{name}\0={label}", result, 1)
            sizes[slot] += size
            smooth[slot] += size
        each = max(len(given), 1) ** -0.5
        result.terms = np.array([(k, each * x, each * smooth.get(k, 0.0)) for k, x in sizes.items()], TERM)
        return result

    def remember(self, encoded: Encoded) -> bool:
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
        return changed

    def _slot(self, key: str, result: Encoded, width: int) -> int:
        """The first of the `width` slots of a term."""
        if (slot := self.slots.get(key, result.slots.get(key))) is not None:
            return slot
        if result.free + width > SLOTS:
            return zlib.crc32(key.encode()) % SLOTS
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
