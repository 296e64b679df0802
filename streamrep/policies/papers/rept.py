"""Representation transfer (RepT; Algorithm 2 of the ORLT paper), and the oracles that are built on it."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field, model_validator

from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.core.inputs import as_floats, check_entries
from streamrep.core.records import Representation
from streamrep.core.types import Matrix
from streamrep.policies.base import Policy
from streamrep.policies.baselines.linear import check_square
from streamrep.policies.papers.exploration import check_rounds, root_rounds
from streamrep.policies.papers.staged import Count, Episode, Positive, StagedLearner
from streamrep.storage.schema import Index, Scope, Shape, Size, Within, require, stored


def _nested(value: object) -> object:
    matrix = as_floats(value, "a basis")
    check_entries(matrix, "a basis")
    if matrix.ndim != 2 or not matrix.any():
        raise InputError(
            f"a basis must be a (dim, rank) matrix that is not zero; its shape is {matrix.shape}"
        )
    return tuple(map(tuple, matrix.tolist()))


#: A (dim, rank) array-like, kept as tuples so that the settings stay frozen.
Basis = Annotated[Any, BeforeValidator(_nested)]


def orthonormal(columns: ArrayLike, dim: int, name: str) -> Matrix:
    """The columns if they are orthonormal already, or else an orthonormal basis of their span."""
    matrix = np.array(columns)
    if len(matrix) != dim:
        raise InputError(f"{name} must have one row for each of dim={dim:,} features, not {len(matrix):,}")
    if np.allclose(matrix.T @ matrix, np.eye(matrix.shape[1]), rtol=0, atol=1e-12):
        return matrix
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    basis: Matrix = vectors[:, values > 1e-9 * values[0]].copy()
    return basis


@stored("rept")
class RepT(Policy):
    """Explore only the columns of a given basis, fit θ̂ within their span, and commit.

    Args:
        horizon: N, the rounds of a task. After them a new task begins, even without `end_task`.
        basis: (dim, r) columns that span the representation.
        transfer_rounds: N₂; by default r√N.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=3, policy=RepT(horizon=100, basis=[[0], [1], [0]], transfer_rounds=1))
    >>> _ = agent.observe(agent.choose().id, -2.0)
    >>> float(agent.choose().action[1])
    -1.0
    """

    horizon: Count
    basis: Basis
    transfer_rounds: Count | None = None

    @model_validator(mode="after")
    def _exploration_fits(self) -> Self:
        check_rounds("transfer_rounds", self.transfer_rounds, self.horizon, 1)
        return self

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "RepTLearner":
        check_square(self, space)
        basis = orthonormal(self.basis, space.dim, "basis")
        check_rounds("transfer_rounds", self.transfer_rounds, self.horizon, basis.shape[1])
        rounds = self.transfer_rounds or root_rounds(basis.shape[1], self.horizon)
        return RepTLearner(space, rng, self.horizon, [basis], [rounds], (0,))


@stored("subspaceoracle")
class SubspaceOracle(Policy):
    """`RepT` with the true representations: the first paper's two oracles.

    Args:
        horizon: N, the rounds of a task. After them a new task begins, even without `end_task`.
        bases: Every representation, each (dim, r).
        schedule: For each task in order of arrival, the index of its representation; the last holds from then
            on. With it this is the paper's "oracle". Without it this is the paper's "subspace-oracle", which
            knows only the span of them all.
        transfer_scale: c in N₂ = c·r·√N.

    >>> import streamrep
    >>> policy = SubspaceOracle(horizon=100, bases=[[[1], [0], [0]], [[0], [1], [0]]])
    >>> streamrep.Agent(dim=3, policy=policy).representation.rank
    2
    """

    horizon: Count
    bases: tuple[Basis, ...] = Field(min_length=1)
    schedule: tuple[int, ...] | None = Field(default=None, min_length=1, repr=False)
    transfer_scale: Positive = 1.0

    @model_validator(mode="after")
    def _schedule_fits(self) -> Self:
        if self.schedule and not 0 <= min(self.schedule) <= max(self.schedule) < len(self.bases):
            raise InputError(f"schedule must hold indices of bases, from 0 to {len(self.bases) - 1}")
        return self

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "RepTLearner":
        check_square(self, space)
        bases = [orthonormal(basis, space.dim, "each of bases") for basis in self.bases]
        if self.schedule is None:
            bases = [orthonormal(np.hstack(bases), space.dim, "bases")]
        check_rounds("horizon", None, self.horizon, max(basis.shape[1] for basis in bases))
        rounds = [root_rounds(basis.shape[1], self.horizon, self.transfer_scale) for basis in bases]
        return RepTLearner(space, rng, self.horizon, bases, rounds, self.schedule or (0,))


@stored("rept.learner")
@dataclass(eq=False)
class RepTLearner(StagedLearner):
    horizon: int
    bases: Annotated[list[Annotated[Matrix, Shape("dim", None)]], Size("bases")]
    rounds: Annotated[list[Annotated[int, Within(1)]], Size("bases")]
    schedule: tuple[Annotated[int, Index("bases")], ...]
    tasks: int = 0

    def after_loading(self, scope: Scope) -> None:
        require(self.schedule and all(basis.size for basis in self.bases), "it has no basis to play")

    def _label(self) -> int:
        return self.schedule[min(max(self.tasks, 1), len(self.schedule)) - 1]

    def begin(self, task: Episode) -> None:
        self.tasks += 1
        task.enter("transfer", self.within(self.bases[self._label()], self.rounds[self._label()]))
        task.left = self.horizon

    def representation(self) -> Representation:
        return self.spanned_by(self.bases[self._label()])
