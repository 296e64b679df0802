"""How much of its chance a showing has had: the attention of its place, times the share of its wait."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.storage.schema import Size

#: Places are pooled in bands that begin at these, counted from 0.
_BANDS = (0, 1, 2, 3, 4, 6, 9, 14, 24, 50)
_BAND_OF = [sum(start <= place for start in _BANDS) - 1 for place in range(_BANDS[-1] + 1)]
_DEPTH = np.log1p(_BANDS)
#: The prior covariance of the bands' log rates: any level, a power of the place, and a random walk about it.
_PRIOR = 100 + 0.25 * np.outer(_DEPTH, _DEPTH) + 0.03 * np.minimum.outer(_DEPTH, _DEPTH)
#: The shape of the gamma prior on an item's rate. It is wide, so that an item is mostly compared with itself.
_SHAPE = 1.0
#: Attention is learned from at most this many items, which are the most shown.
_WATCHED = 1_000
_LEAST_ATTENTION = 0.02
#: A step comes once the showings have grown by this share, or by that many.
_STEP_SHARE, _STEP_EVERY = 1 / 12, 2_000
#: A wait has stages, which begin at these shares of its whole length.
STAGES = (0.0, 1 / 256, 1 / 32, 1 / 4)
#: Showings over which the delays are averaged, and over which the attention is.
_MEMORY, _ATTENTION_MEMORY = 20_000, 200_000

_ByBand = Annotated[list[float], Size("bands")]
_ByStage = Annotated[list[float], Size("stages")]


@dataclass(slots=True)
class Attention:
    """The position-based model (Chuklin et al., 2015), as a Poisson regression with an effect for each item.

        reward ~ Poisson(exp(βₚ) · qᵢ · lift),    qᵢ ~ Gamma,    attention of place p = exp(βₚ − β₀)

    Items that change places tell β from q. The policy's own qualities cannot stand for q: they were learned
    under the attention so far, and would confirm it.

    Attributes:
        items: For each watched item, the sums by band of its showings' lifts, and of their rewards.
        moments: The sum of all rewards and of their squares, whose ratio is the reward that counts as one.
        rates: β.
        showings: How many there have been in all, and since the last step.
    """

    items: dict[int, tuple[_ByBand, _ByBand]] = field(default_factory=dict)
    moments: tuple[float, float] = (0.0, 0.0)
    rates: _ByBand = field(default_factory=lambda: [0.0] * len(_BANDS))
    showings: tuple[int, int] = (0, 0)
    shares: _ByBand = field(default_factory=lambda: [1.0] * len(_BANDS))

    def of(self, place: int) -> float:
        return self.shares[_BAND_OF[min(place, _BANDS[-1])]]

    def add(self, item: int, place: int, earned: float, lift: float) -> None:
        """`earned` is counted from the reward of being ignored. `lift` is how many times its usual reward
        the item was predicted to earn from this user.
        """
        total, new = self.showings
        if not (total or place):  # a service that shows one item at a time has nothing to learn
            return
        if new > min(_STEP_SHARE * total, _STEP_EVERY):
            self._step(new)
            new = 0
        self.showings = total + 1, new + 1
        if (sums := self.items.get(item)) is None:
            if len(self.items) >= _WATCHED:
                return
            sums = self.items[item] = [0.0] * len(_BANDS), [0.0] * len(_BANDS)
        band = _BAND_OF[min(place, _BANDS[-1])]
        sums[0][band] += lift
        if earned > 0:
            sums[1][band] += earned
            self.moments = self.moments[0] + earned, self.moments[1] + earned**2

    def _step(self, new: int) -> None:
        """Take a Newton step on β, with q integrated out. `new` showings have come since the last."""
        sums, rates = np.array(list(self.items.values())), np.array(self.rates)
        lifts, counts = sums[:, 0], sums[:, 1] * self.moments[0] / (self.moments[1] or 1.0)
        shapes, expected = _SHAPE + counts.sum(axis=1, keepdims=True), lifts * np.exp(rates)
        expected *= shapes / (_SHAPE + expected.sum(axis=1, keepdims=True))
        information = np.diag(expected.sum(axis=0)) - expected.T @ (expected / shapes)
        pull = information @ rates + (counts - expected).sum(axis=0)
        step = _PRIOR @ np.linalg.solve(np.eye(len(rates)) + information @ _PRIOR, pull) - rates
        rates += step / max(np.abs(step).max(), 1.0)
        self.rates = rates.tolist()
        self.shares = np.maximum(np.exp(np.minimum.accumulate(rates) - rates[0]), _LEAST_ATTENTION).tolist()
        # The least shown make room for others.
        names, kept = list(self.items), np.argsort(-lifts.sum(axis=1), kind="stable")[: _WATCHED * 3 // 4]
        faded = (sums[kept] * np.exp(-new / _ATTENTION_MEMORY)).tolist()
        self.items = {names[k]: (one[0], one[1]) for k, one in zip(kept.tolist(), faded, strict=True)}


@dataclass(slots=True)
class Delays:
    """What share of a showing's reward has come by each stage of its wait.

    A showing that is waiting counts as that share of a whole one, with the rewards that it has so far. The
    mean reward is then right at every age (Vernade et al., 2017).
    """

    #: For each stage: showings that have reached it, the reward that came in it, and that reward weighted
    #: by the part of the stage that was still to run. The start is a guess, worth a fraction of one reward.
    reached: _ByStage = field(default_factory=lambda: [0.0] * len(STAGES))
    arrived: _ByStage = field(default_factory=lambda: [0.0] * len(STAGES))
    ahead: _ByStage = field(default_factory=lambda: [0.0] * len(STAGES))

    def reach(self, stage: int, showings: float) -> None:
        kept = max(1 - showings / _MEMORY, 0.5)
        self.reached[stage] = kept * self.reached[stage] + showings
        self.arrived[stage] *= kept
        self.ahead[stage] *= kept

    def arrive(self, age: float, size: float) -> None:
        """A reward of that size has come, at that share of the whole wait."""
        stage = sum(start <= age for start in STAGES) - 1
        start, end = (*STAGES, 1.0)[stage : stage + 2]
        self.arrived[stage] += size
        self.ahead[stage] += size * max(end - age, 0.0) / (end - start)

    def share(self, stage: int) -> float:
        """The mean share over that stage."""
        guess = (sum(self.arrived) + 1) / (self.reached[0] + 10) / len(STAGES)
        rates = [(a + 10 * guess) / (n + 10) for a, n in zip(self.arrived, self.reached, strict=True)]
        within = (self.ahead[stage] + 5 * guess) / (self.arrived[stage] + 10 * guess)
        return (sum(rates[:stage]) + within * rates[stage]) / sum(rates)
