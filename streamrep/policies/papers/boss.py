"""BOSS (Duong, Wang and Zhang, 2024), over a random sample of subspaces as the second paper runs it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.core.records import Representation
from streamrep.core.types import Matrix, Vector
from streamrep.policies.base import Events
from streamrep.policies.papers.bilevel import BilevelLearner, RandomBilevelPolicy
from streamrep.policies.papers.rept import Basis, orthonormal
from streamrep.policies.papers.staged import Count, Episode, Positive
from streamrep.storage.schema import Index, Scope, Shape, Within, require, stored

_MAX_CELLS = 30_000_000


@stored("boss")
class BOSS(RandomBilevelPolicy):
    """`BARON`'s frame, with B̂ drawn for each task by exponential weights over random subspaces.

    After an exploration task, each subspace further than α from θ̂ loses (C_miss − C_hit)/p, where C_miss = τ,
    C_hit = t₂ + τ(m²/t₂ + α²) and t₂ = m√τ. The learning rate is 1.

    Args:
        horizon, rank, p, explore_rounds, transfer_rounds, tasks: As for `BARON`.
        experts: How many subspaces. `experts × dim × rank` is at most 30 million.
        radius: α; by default d/√t₁, with t₁ = d^(4/3)·τ^(1/3).
        true_basis: (dim, rank) a subspace to put among the experts, which gives BOSS-semi-oracle.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, seed=0, policy=BOSS(horizon=100, rank=1, experts=50))
    >>> agent.choose().action
    array([1., 0.])
    """

    experts: Count = 100_000
    radius: Positive | None = None
    true_basis: Basis | None = None

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "BOSSLearner":
        self.check_space(space)
        dim, rank, horizon = space.dim, self.rank, self.horizon
        if self.experts * dim * rank > _MAX_CELLS:
            raise InputError(
                f"experts × dim × rank is {self.experts * dim * rank:,}; the limit is {_MAX_CELLS:,}"
            )
        truth = None if self.true_basis is None else orthonormal(self.true_basis, dim, "true_basis")
        if truth is not None and truth.shape[1] != rank:
            raise InputError(f"true_basis spans {truth.shape[1]} directions, but rank is {rank}")
        bases = np.linalg.qr(rng.standard_normal((rank, dim, self.experts)).T)[0]
        if truth is not None:
            bases = np.concatenate([bases, truth[None]])
        radius = self.radius or dim / (dim ** (4 / 3) * horizon ** (1 / 3)) ** 0.5
        hit = 2 * rank * horizon**0.5 + horizon * radius**2
        # In short tasks C_hit passes C_miss, and the paper's loss would reward a miss.
        cost = max(horizon - hit, 1.0)
        rows, losses = bases.transpose(2, 0, 1).copy(), np.zeros(len(bases))
        return BOSSLearner(space, rng, self, 0, rows, losses, radius, cost)


@stored("boss.learner")
@dataclass(eq=False)
class BOSSLearner(BilevelLearner[BOSS]):
    #: (rank, experts, dim), so that one product projects θ̂ on every subspace.
    experts: Annotated[Matrix, Shape("rank", "experts", "dim")]
    losses: Annotated[Vector, Shape("experts")]
    radius: float
    cost: float
    #: The running sum of the weights; None until the first estimate.
    ladder: Annotated[Vector | None, Shape("experts"), Within(0)] = None
    drawn: Annotated[int | None, Index("experts")] = None

    def after_loading(self, scope: Scope) -> None:
        require(
            len(self.experts) == self.settings.rank and len(self.losses), "its experts do not fit its rank"
        )

    def subspace(self) -> Matrix | None:
        if self.ladder is None:
            return None
        self.drawn = int(self.ladder.searchsorted(self.ladder[-1] * (1 - self.rng.random())))
        return self.experts[:, self.drawn].T

    def study(self, task: Episode, estimate: Vector) -> Events:
        inside = self.experts @ estimate
        missed = estimate @ estimate - np.einsum("re,re->e", inside, inside) > self.radius**2
        p = max(self.settings.chance_to_explore(self.tasks, self.space.dim), 1e-9)
        self.losses += missed * (self.cost / p)
        self.losses -= self.losses.min()
        self.ladder = np.exp(-np.minimum(self.losses, 700)).cumsum()
        return ()

    def representation(self) -> Representation:
        """The subspace that the latest task drew."""
        return (
            super().representation() if self.drawn is None else self.spanned_by(self.experts[:, self.drawn].T)
        )
