"""One small network that turns the signals' features into the chance of each candidate.

    score(x) = w·x + v·max(Wx + b, 0),    chance = softmax of the scores over the candidates

It takes an Adam step (Kingma and Ba, 2015) on the log chance of each choice. The linear weights start from
those that the signals name, and v from 0, so with no history it ranks as a sensible sum. A feature's weights
are stored under its name, so a state still loads after a signal has been added or removed.
"""

import math
import zlib
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.native.compiled import lean, monomorphic
from streamrep.recommender.model.arrays import Floats, dot, zeros
from streamrep.storage.schema import FINITE, Shape, Size, Within

HIDDEN = 16
#: The layers of `Ranker.state`: the weights, Adam's two moments, and the running mean that requests use.
_WEIGHTS, _MEAN, _SQUARE, AVERAGE = range(4)
#: The learning rate falls with the root of the steps, counted in this many, down to the last.
_RATE, _SLOWING, _SLOWEST = 0.02, 500, 0.002
#: Adam's second moment starts at this, so that a few choices move the starting weights only a little.
_DOUBT = 1.0
#: Requests use the mean of the weights over about this many steps.
_AVERAGED = 200


@dataclass(slots=True, eq=False)
class Ranker:
    """`state[layer]` has a row for each feature, then b, then v. Its last column is the linear weights."""

    names: Annotated[list[str], Size("ranked")] = field(default_factory=list)
    state: Annotated[Floats, Shape(4, "ranked+2", HIDDEN + 1), FINITE] = zeros(4, 2, HIDDEN + 1)
    steps: Annotated[int, Within(0)] = 0

    def use(self, weights: dict[str, float]) -> None:
        """Have these features, in this order. A new one starts from the linear weight that is given."""
        rows = dict(zip(self.names, self.state.transpose(1, 0, 2), strict=False))
        for name in weights.keys() - rows.keys():
            rng, rows[name] = (
                np.random.default_rng(zlib.crc32(name.encode())),
                np.zeros((4, HIDDEN + 1), np.float32),
            )
            rows[name][[_WEIGHTS, AVERAGE]] = *rng.normal(0, 0.3 * (not self.steps), HIDDEN), weights[name]
        self.state = np.stack([*map(rows.__getitem__, weights), self.state[:, -2], self.state[:, -1]], axis=1)
        self.names = list(weights)

    def doubt_unseen(self) -> None:
        """A feature that a history never had would add its starting weight to a sum that is whole."""
        unseen = self.state[_SQUARE, :-2, HIDDEN] < 1e-12
        self.state[
            [[_WEIGHTS], [AVERAGE]], np.flatnonzero(unseen & (self.state[_SQUARE, :-2].max(axis=1) < 1e-12))
        ] *= max(0.25, 500 / (500 + self.steps))

    def score(self, x: Floats, count: int, hidden: Floats, scores: Floats) -> None:
        """Fill `scores` from the first `count` columns of the features. `hidden` is scratch space."""
        _forward(self.state[AVERAGE], x, count, hidden, scores)

    def score_apart(
        self, x: Floats, count: int, mark: int, apart: slice, hidden: Floats, scores: Floats
    ) -> None:
        """As `score`, but where feature `mark` is 1, those that are `apart` skip the hidden units."""
        if not np.count_nonzero(x[mark, :count]):
            return self.score(x, count, hidden, scores)
        moved = x[apart, :count] * x[mark, :count]
        x[apart, :count] -= moved
        self.score(x, count, hidden, scores)
        x[apart, :count] += moved
        scores[:count] += self.state[AVERAGE, apart, HIDDEN] @ moved

    def learn(
        self,
        x: Floats,
        count: int,
        chosen: int,
        weight: float,
        offsets: Floats,
        hidden: Floats,
        scores: Floats,
    ) -> None:
        """Candidate number `chosen` was picked. `offsets` are added to the scores, and are not learned."""
        rate = max(_RATE / math.sqrt(1 + self.steps / _SLOWING), _SLOWEST)
        self.steps += 1
        _forward(self.state[_WEIGHTS], x, count, hidden, scores)
        _step(
            self.state,
            x,
            count,
            hidden,
            scores,
            offsets,
            chosen,
            weight,
            rate,
            _DOUBT * 0.999**self.steps,
            1 / min(1 + self.steps / 10, _AVERAGED),
        )


@monomorphic
@lean
def _forward(weights: Floats, x: Floats, count: int, hidden: Floats, scores: Floats) -> None:
    # Spare columns are worked out too, since the last few of a loop would be taken one at a time.
    features, count = len(x), min(-(-count // 32) * 32, x.shape[1], hidden.shape[1], len(scores))
    for unit in range(HIDDEN + 1):
        total = hidden[unit] if unit < HIDDEN else scores
        start = weights[features, unit]
        for n in range(count):
            total[n] = start
        for f in range(0, features - 3, 4):
            a, b, c, d = weights[f, unit], weights[f + 1, unit], weights[f + 2, unit], weights[f + 3, unit]
            xa, xb, xc, xd = x[f], x[f + 1], x[f + 2], x[f + 3]
            for n in range(count):
                total[n] += a * xa[n] + b * xb[n] + c * xc[n] + d * xd[n]
        for f in range(features - features % 4, features):
            a, xa = weights[f, unit], x[f]
            for n in range(count):
                total[n] += a * xa[n]
    for unit in range(HIDDEN):
        a, total = weights[features + 1, unit], hidden[unit]
        for n in range(count):
            total[n] = max(total[n], np.float32(0))
            scores[n] += a * total[n]


@monomorphic
@lean
def _step(
    state: Floats, x: Floats, count: int, hidden: Floats, scores: Floats, offsets: Floats, chosen: int,
    weight: float, rate: float, doubt: float, share: float,
) -> None:  # fmt: skip
    features, errors, top, total = len(x), scores[:count], np.float32(-np.inf), np.float32(0)
    for n in range(len(offsets)):
        errors[n] += offsets[n]
    for n in range(count):
        top = max(top, errors[n])
    for n in range(count):
        errors[n] = np.exp(max(errors[n] - top, np.float32(-30)))
        total += errors[n]
    for n in range(count):
        errors[n] *= np.float32(weight) / total
    errors[chosen] -= weight
    for unit in range(HIDDEN + 1):
        back, bias, outer = errors, np.float32(0), np.float32(0)
        if unit < HIDDEN:
            back, size = hidden[unit, :count], state[_WEIGHTS, features + 1, unit]
            outer = dot(back, errors)
            for n in range(count):
                back[n] = size * errors[n] if back[n] > 0 else np.float32(0)
                bias += back[n]
        for f in range(features + 2):
            gradient = dot(back, x[f, :count]) if f < features else bias if f == features else outer
            mean = state[_MEAN, f, unit] = (
                np.float32(0.9) * state[_MEAN, f, unit] + np.float32(0.1) * gradient + np.float32(1e-20)
            )
            square = state[_SQUARE, f, unit] = (
                np.float32(0.999) * state[_SQUARE, f, unit]
                + np.float32(0.001) * gradient * gradient
                + np.float32(1e-20)
            )
            state[_WEIGHTS, f, unit] -= (
                np.float32(rate) * mean / (np.sqrt(square + np.float32(doubt)) + np.float32(1e-3))
            )
            state[AVERAGE, f, unit] += np.float32(share) * (
                state[_WEIGHTS, f, unit] - state[AVERAGE, f, unit]
            )
