"""How each kind of named value becomes features. A block of features has a norm of about 1.

A block numbers its own features from 0 and returns them as entries: for each, the place of its value in the
list that was given, its number and its size.
"""

import math
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from streamrep.core.text import fold
from streamrep.core.types import Indices, Matrix, Vector
from streamrep.storage.schema import FINITE, Scope, Shape, Within, require, stored

Entries: TypeAlias = tuple[Indices, Indices, Vector]

#: One name's categories, tags or words each have a feature up to this many. Further ones share `BUCKETS`.
MAX_VOCABULARY = 8_192
BUCKETS = 1_024

_BINS = 5
_KNOTS = 33
#: Where asinh is cut off, at about 75 spreads from the median, so that no outlier sets the scale.
_TAIL = 5.0
#: How many standard deviations from the centre a number or a whole vector can count for.
_REACH = 3.0
#: A vector's columns keep their spreads within this factor of the median one, and are pulled in past it.
_LEEWAY = 1.5
#: Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")


@stored("encoder.number")
@dataclass(slots=True, eq=False)
class NumberBlock:
    """Half of a number's norm is its standardised value, and half is two neighbouring quantile bins.

    The standardised value is asinh((x − median) / spread), which is linear in the middle and tames a long
    tail. The bins let an effect rise and fall, and make close values similar and distant ones not.
    """

    median: float
    spread: float
    #: The mean and standard deviation after asinh.
    mean: float
    deviation: float
    #: Some of the fitted values, and where each lies from the first bin (0) to the last.
    knots: Annotated[Vector, Shape("knots"), FINITE]
    ranks: Annotated[Vector, Shape("knots"), Within(0, _BINS - 1)]

    @classmethod
    def fit(cls, values: list[float]) -> Self:
        x = np.array(values)
        if x.min() == x.max():  # nothing shows the scale, so the value's own size stands for it
            x = x[0] + (abs(x[0]) or 1.0) * np.array([-1.0, 0.0, 1.0])
        median = float(np.median(x))
        distances = np.abs(x - median)
        spread = max(2 * float(np.median(distances[distances > 0])), 1e-100)
        squashed = _squash(x, median, spread)
        x.sort()
        knots = np.unique(x[np.linspace(0, len(x) - 1, _KNOTS).round().astype(np.int64)])
        middles = x.searchsorted(knots, "left") + x.searchsorted(knots, "right")
        ranks = (_BINS - 1) * (middles - middles[0]) / (middles[-1] - middles[0])
        return cls(median, spread, float(squashed.mean()), float(squashed.std()) or 1.0, knots, ranks)

    @property
    def width(self) -> int:
        return 1 + _BINS

    def encode(self, values: list[float]) -> Entries:
        x = np.array(values)
        rank = np.interp(x, self.knots, self.ranks)
        lower = np.minimum(rank.astype(np.int64), _BINS - 2)
        share = rank - lower
        standard = (_squash(x, self.median, self.spread) - self.mean) / self.deviation
        sizes = [np.minimum(np.maximum(standard, -_REACH), _REACH), np.sqrt(1 - share), np.sqrt(share)]
        features = np.concatenate([np.zeros_like(lower), lower + 1, lower + 2])
        return np.arange(3 * len(x)) % len(x), features, np.concatenate(sizes) * math.sqrt(0.5)


@stored("encoder.vector")
@dataclass(slots=True, eq=False)
class VectorBlock:
    """A vector less its mean, scaled as a whole, so that the angles between embeddings are kept."""

    centre: Annotated[Vector, Shape("vector length"), FINITE]
    scales: Annotated[Vector, Shape("vector length"), FINITE]

    @classmethod
    def fit(cls, values: list[list[float]]) -> Self:
        x: Matrix = np.array(values)
        trimmed = x.clip(*np.quantile(x, [0.01, 0.99], axis=0, method="nearest"))
        x = np.where(np.ptp(trimmed, axis=0) > 0, trimmed, x)  # a rare flag is no outlier
        varies = np.ptp(x, axis=0) > 0
        if not varies.any():
            return cls(np.zeros(x.shape[1]), np.full(x.shape[1], float(np.linalg.norm(x[0])) or 1.0))
        spreads = np.maximum(x.std(axis=0), 1e-100)
        typical = math.exp(np.median(np.log(spreads[varies])))
        spreads[~varies] = typical
        kept = spreads.clip(typical / _LEEWAY, typical * _LEEWAY)
        return cls(x.mean(axis=0), spreads / kept * np.linalg.norm(kept[varies]))

    @property
    def width(self) -> int:
        return len(self.centre)

    def encode(self, values: list[list[float]]) -> Entries:
        x = ((np.array(values) - self.centre) / self.scales).clip(-_REACH, _REACH)
        x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True) / _REACH, 1.0)
        places, features = np.divmod(np.arange(x.size), self.width)
        return places, features, x.ravel()


@stored("encoder.terms")
@dataclass(slots=True, eq=False)
class TermBlock:
    """A category, tags or the words of a text, weighted by inverse document frequency.

    Terms are known by their CRC-32 alone, so the block's size does not depend on their length and it holds
    no text. A term's weight is 1 + log((1 + rows) / (1 + rows that have it)).
    """

    #: A term's hash, to its feature. The keys -1 to -`BUCKETS` are the shared features.
    features: dict[int, int]
    weights: list[float]
    #: The weight of a term that the fit did not see.
    rare: float

    def after_loading(self, scope: Scope) -> None:
        require(sorted(self.features.values()) == list(range(self.width)), "its terms and weights disagree")

    @classmethod
    def fit(cls, values: list[Any]) -> Self:
        counts = Counter(chain.from_iterable(map(terms_of, values))).most_common(MAX_VOCABULARY)
        rows = 1 + len(values)
        weights = {_hash(term): 1 + math.log(rows / (1 + count)) for term, count in counts}
        features = {key: feature for feature, key in enumerate(weights)}
        return cls(features, list(weights.values()), 1 + math.log(rows / 2))

    @property
    def width(self) -> int:
        return len(self.weights)

    def encode(self, values: list[Any], room: int = 0) -> Entries:
        """Up to `room` new features are made. A term that finds none keeps its share of the norm."""
        runs = [terms_of(value) for value in values]
        terms = list(chain.from_iterable(runs))
        limit = self.width + room
        known = {term: self._feature(_hash(term), limit) for term in dict.fromkeys(terms)}
        weight = {
            term: self.weights[feature] if feature >= 0 else self.rare for term, feature in known.items()
        }
        features = np.fromiter(map(known.__getitem__, terms), np.int64, len(terms))
        sizes = np.fromiter(map(weight.__getitem__, terms), np.float64, len(terms))
        places = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        sizes /= np.sqrt(np.bincount(places, sizes**2))[places]
        found = features >= 0
        return places[found], features[found], sizes[found]

    def _feature(self, key: int, limit: int) -> int:
        if key not in self.features and self.width >= MAX_VOCABULARY:
            key = -1 - key % BUCKETS
        if key not in self.features and self.width < limit:
            self.features[key] = self.width
            self.weights.append(self.rare)
        return self.features.get(key, -1)


Block: TypeAlias = NumberBlock | VectorBlock | TermBlock


def _squash(x: Vector, median: float, spread: float) -> Vector:
    return np.minimum(np.maximum(np.arcsinh((x - median) / spread), -_TAIL), _TAIL)


def terms_of(value: str | list[str] | dict[str, str]) -> list[str]:
    if isinstance(value, dict):
        return list(dict.fromkeys(_WORD.findall(fold(value["text"]))))
    return [value] if isinstance(value, str) else value


def _hash(term: str) -> int:
    return zlib.crc32(term.encode())
