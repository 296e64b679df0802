"""Bring features and rewards into the form that a linear Gaussian model assumes, judged by the first ones."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.core.inputs import check_entries
from streamrep.core.types import Action, Candidates, Matrix, SparseRows, Vector, count_of, densify
from streamrep.storage.schema import FINITE, Shape, Within

#: A wild reward is looked for among the first few, and a long tail among the first `_JUDGED`.
_EARLY, _JUDGED = 24, 100
#: A reward is wild if it widens the range of the others by this factor.
_WILD = 10.0
#: A tail is long if the positive rewards' upper decile is this many times their median, as it is for a
#: log-normal with σ of 1. Their lower decile must lie well below too, so that a rare prize does not count.
_UPPER, _LOWER = 3.5, 2.0


@dataclass(slots=True)
class Conditioning:
    """Features become x − centre, and rewards knee · asinh(y / knee). Neither changes a ranking's meaning.

    Under a prior about zero, a column of years would put its whole size down to the task. And among
    log-normal rewards the largest few would set the noise, which would drown all the others.

    Attributes:
        centre: The mean of the first candidates, in the columns where it is clearly beyond their spread.
        seen: Whether there have been candidates to judge by.
        first: The first rewards, until they have been judged.
        knee: The median positive reward, if those have a long tail; otherwise 0.
    """

    centre: Annotated[Vector | None, Shape("dim"), FINITE] = None
    seen: bool = False
    first: list[float] | None = field(default_factory=list)
    knee: Annotated[float, Within(0)] = 0.0

    @property
    def is_idle(self) -> bool:
        return self.first is None and self.centre is None and not self.knee

    def look_at(self, candidates: Candidates) -> bool:
        """Whether these are the first candidates that can be judged by."""
        if self.seen or self.first is None or count_of(candidates) < 2:
            return False
        check_entries(candidates)
        self.seen = True
        if not isinstance(candidates, SparseRows):
            mean, spread = candidates.mean(axis=0), candidates.std(axis=0, ddof=1)
            # A constant of up to 1 is an intercept, or a one-hot column by chance.
            far = np.abs(mean) > np.where(spread > 0, spread * (0.8 + 4 / len(candidates) ** 0.5), 1.0)
            self.centre = np.where(far, mean, 0.0) if far.any() else None
        return True

    def note(self, reward: float) -> bool:
        """Whether this reward shows that those so far were misread, so that learning should start again."""
        if self.first is None:
            return False
        self.first.append(reward)
        if len(self.first) == _EARLY:
            low, next_low, *_, next_high, high = sorted(self.first)
            return len(set(self.first)) > _EARLY // 2 and high - low > _WILD * (next_high - next_low)
        if len(self.first) < _JUDGED:
            return False
        rewards, self.first = np.array(self.first), None
        if rewards.min() >= 0 and len(np.unique(rewards)) > _JUDGED // 8:
            lower, median, upper = np.quantile(rewards[rewards > 0], [0.1, 0.5, 0.9]).tolist()
            self.knee = median if upper > _UPPER * median > _UPPER * _LOWER * lower else 0.0
        return bool(self.knee)

    def candidates(self, rows: Candidates) -> Candidates:
        if self.centre is None:
            return rows
        if isinstance(rows, SparseRows):
            dense: Matrix = np.zeros((count_of(rows), rows.dim))
            dense[np.repeat(np.arange(len(dense)), np.diff(rows.starts)), rows.columns] = rows.values
            rows = dense
        return rows - self.centre

    def action(self, action: Action) -> Action:
        return action if self.centre is None else densify(action, len(self.centre)) - self.centre

    def reward(self, reward: float) -> float:
        return self.knee * math.asinh(reward / self.knee) if self.knee else reward
