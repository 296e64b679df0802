"""Is an estimate settling, or chasing something that moves?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.types import Matrix
from streamrep.storage.schema import Shape

#: Steps are summed over this share of the estimate's memory, and trend once that ratio of squares is passed.
_WINDOW, _TRENDING, _PROBES = 0.3, 2.5, 4


@dataclass(slots=True, eq=False)
class Trend:
    """Steps towards a fixed truth are uncorrelated, so their sum squared is about their sum of squares.

    Steps that keep pointing the same way mean that the truth has moved, and that old evidence should go.
    A matrix's steps are watched through a few fixed `probes`.
    """

    probes: Annotated[Matrix, Shape("dim+1", _PROBES)]
    total: Annotated[Matrix, Shape("dim+1", _PROBES)]
    squares: float = 0.0

    @classmethod
    def of(cls, size: int) -> "Trend":
        return cls(np.random.default_rng(size).standard_normal((size, _PROBES)), np.zeros((size, _PROBES)))

    def update(self, step: Matrix, share: float) -> float:
        """Take a step made by a batch with that share of the evidence. Return how much evidence to keep."""
        keep = float(np.exp(-share / _WINDOW))
        self.total = keep * self.total + step
        self.squares = keep**2 * self.squares + float(np.sum(step**2))
        excess = float(np.sum(self.total**2)) / max(self.squares, 1e-300) - _TRENDING
        return float(np.exp(-2 * share * min(max(excess, 0.0), 10.0)))
