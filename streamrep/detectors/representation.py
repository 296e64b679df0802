"""Which representation is in force? One Page test for each alternative to the present population."""

import math
from dataclasses import dataclass

import numpy as np

from streamrep._compiled import kernel
from streamrep._types import Vector
from streamrep.storage.codec import stored


@kernel
def blend(share: Vector, log_odds: Vector, belief: Vector) -> None:
    """The belief about the next task: the population's `share`, plus each alternative at its odds."""
    total = 0.0
    for c in range(len(share)):
        belief[c] = share[c] + math.exp(log_odds[c])
        total += belief[c]
    for c in range(len(share)):
        belief[c] /= total


@kernel
def weigh(share: Vector, log_likelihood: Vector, evidence: Vector) -> None:
    """evidence[c] = log p(task | c) − log Σ share[j]·p(task | j).

    It cannot pass −log share[c], so one task, however odd, is never proof of a switch.
    """
    top = -math.inf
    for c in range(len(share)):
        top = max(top, log_likelihood[c])
    total = 1e-300
    for c in range(len(share)):
        total += share[c] * math.exp(log_likelihood[c] - top)
    for c in range(len(share)):
        evidence[c] = log_likelihood[c] - top - math.log(total)


@kernel
def accumulate(log_odds: Vector, evidence: Vector, log_hazard: float) -> None:
    """Page's recursion: a switch may begin at any moment, so the odds never fall below the hazard."""
    for c in range(len(log_odds)):
        log_odds[c] = max(log_odds[c] + evidence[c], log_hazard)


@stored("detectors.representation")
@dataclass(slots=True)
class RepresentationSwitch:
    """The test above over a fixed list of representations, of which one holds at a time.

    The default policy runs the same three functions over the representations that it has learned.

    >>> test = RepresentationSwitch.over(3, hazard=0.05, threshold=2.0)
    >>> [test.update(np.log([0.01, 0.01, 0.98])) for _ in range(5)]
    [None, None, None, None, 2]
    """

    share: Vector
    log_odds: Vector
    log_hazard: float
    threshold: float

    @classmethod
    def over(cls, count: int, hazard: float, threshold: float) -> "RepresentationSwitch":
        log_hazard = math.log(hazard)
        return cls(np.full(count, 1 / count), np.full(count, log_hazard), log_hazard, threshold)

    def belief(self) -> Vector:
        belief = np.empty_like(self.share)
        blend(self.share, self.log_odds, belief)
        return belief

    def update(self, log_likelihood: Vector) -> int | None:
        """Take each representation's log likelihood of one observation. Return the new one on a switch."""
        evidence = np.empty_like(self.share)
        weigh(self.share, log_likelihood, evidence)
        accumulate(self.log_odds, evidence, self.log_hazard)
        leader = int(self.log_odds.argmax())
        if self.log_odds[leader] <= self.threshold:
            return None
        belief = self.belief()
        self.share = np.eye(len(belief))[leader]
        self.log_odds = np.maximum(np.log(belief / belief[leader]), self.log_hazard)
        self.log_odds[leader] = self.log_hazard
        return leader
