"""Follow the leader (FTL): always make the choice that would have lost least so far.

The two problems and their bounds are from section 3 of the BARON paper; see docs/research/papers.md.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_CANDIDATES, as_floats, check_entries, is_integer
from streamrep.core.types import Indices, Matrix, Vector
from streamrep.estimators.least_squares import MAX_SQUARE_DIM
from streamrep.storage.schema import Shape


@dataclass(init=False, slots=True, eq=False)
class SubsetFTL:
    """Each round, choose `size` of the `experts` and lose the sum of their losses.

    With losses in [0, 1], `loss` ≤ K·`best_loss` + K·s for K experts and subsets of size s (Theorem 3).

    Attributes:
        totals: Each expert's loss so far.
        loss: The learner's loss so far.

    >>> learner = SubsetFTL(experts=3, size=1)
    >>> learner.update([1, 0, 0.5]), learner.update([0, 1, 0])
    (1.0, 1.0)
    >>> learner.choice.tolist(), learner.loss, learner.best_loss, learner.competitive_ratio
    ([2], 2.0, 0.5, 4.0)
    """

    size: int
    totals: Vector
    loss: float

    def __init__(self, experts: int, size: int = 1) -> None:
        self.totals = np.zeros(_count(experts, "experts", MAX_CANDIDATES))
        self.size = _count(size, "size", experts)
        self.loss = 0.0

    @property
    def choice(self) -> Indices:
        """The experts that the next round plays, best first. Ties go to the lower index."""
        return np.argsort(self.totals, kind="stable")[: self.size]

    @property
    def best_loss(self) -> float:
        """The loss of the best fixed subset in hindsight."""
        return float(self.totals[self.choice].sum())

    @property
    def competitive_ratio(self) -> float:
        """`loss / best_loss`: 1 while both are 0, and infinite while only the second is."""
        return _ratio(self.loss, self.best_loss)

    def update(self, losses: ArrayLike) -> float:
        """Play `choice` against one loss for each expert. Return what the round lost."""
        values = _vector(losses, "losses", len(self.totals))
        if values.min() < 0:
            raise InputError("losses must not be negative")
        lost = float(values[self.choice].sum())
        self.loss += lost
        self.totals += values
        return lost


@dataclass(init=False, slots=True, eq=False)
class SubspaceFTL:
    """Online PCA: each round, choose a subspace B of dimension `rank`, see x, and lose ‖x − BBᵀx‖².

    The data are not centred. Under the paper's Assumptions 4 and 5, `loss` = O(d·`best_loss` + d²)
    (Theorem 6). An update costs one eigendecomposition.

    Attributes:
        scatter: C = Σxxᵀ.
        eigenvalues: Those of C, largest first.
        basis: (dim, rank) the leading eigenvectors of C, which the next round plays. Until the data
            span that many directions, the last axes fill it up.
        loss: The learner's loss so far.

    >>> learner = SubspaceFTL(dim=2, rank=1)
    >>> [learner.update(x) for x in ([1, 0], [0.5, 0], [0, 0.5])]
    [1.0, 0.0, 0.25]
    >>> learner.loss, learner.best_loss, learner.competitive_ratio
    (1.25, 0.25, 5.0)
    """

    scatter: Annotated[Matrix, Shape("dim", "dim")]
    eigenvalues: Annotated[Vector, Shape("dim")]
    basis: Annotated[Matrix, Shape("dim", "rank")]
    loss: float

    def __init__(self, dim: int, rank: int) -> None:
        dim = _count(dim, "dim", MAX_SQUARE_DIM)
        self.basis = np.eye(dim)[:, ::-1][:, : _count(rank, "rank", dim)].copy()
        self.scatter = np.zeros((dim, dim))
        self.eigenvalues = np.zeros(dim)
        self.loss = 0.0

    @property
    def best_loss(self) -> float:
        """The loss of the best fixed subspace in hindsight: the sum of the eigenvalues that it leaves out."""
        return float(self.eigenvalues[self.basis.shape[1] :].sum())

    @property
    def competitive_ratio(self) -> float:
        """`loss / best_loss`: 1 while both are 0, and infinite while only the second is."""
        return _ratio(self.loss, self.best_loss)

    def update(self, x: ArrayLike) -> float:
        """Play `basis` against one vector. Return what the round lost."""
        return self.absorb(_vector(x, "x", len(self.scatter)))

    def absorb(self, x: Vector) -> float:
        """`update`, for a vector that needs no checking."""
        rounding = len(x) * np.finfo(float).eps
        residual = x - self.basis @ (x @ self.basis)
        lost = float(residual @ residual)
        lost = lost if lost > rounding * (x @ x) else 0.0
        self.loss += lost
        self.scatter += np.outer(x, x)
        values, vectors = np.linalg.eigh(self.scatter)
        self.eigenvalues = np.where(values > rounding * values[-1], values, 0.0)[::-1].copy()
        rank, seen = self.basis.shape[1], np.count_nonzero(self.eigenvalues)
        leaders = vectors[:, ::-1]
        if seen < rank:  # left to itself, rounding would break the tie among directions never seen
            axes = np.eye(len(x))[:, ::-1]
            leaders = np.linalg.qr(np.hstack([leaders[:, :seen], axes[:, : rank - seen]]))[0]
        self.basis = leaders[:, :rank].copy()
        return lost


def _ratio(loss: float, best: float) -> float:
    return loss / best if best else math.inf if loss else 1.0


def _count(value: int, name: str, most: int) -> int:
    if not is_integer(value) or not 1 <= value <= most:
        raise InputError(f"{name} must be an integer from 1 to {most:,}, not {value!r}")
    return int(value)


def _vector(values: ArrayLike, name: str, length: int) -> Vector:
    vector = as_floats(values, name)
    if vector.shape != (length,):
        raise InputError(f"{name} must have shape ({length},), not {vector.shape}")
    check_entries(vector, name)
    return vector
