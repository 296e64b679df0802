"""Bandit representation transfer by online PCA (BARON): Algorithm 1 of the second paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep.core.action_set import Ellipsoid
from streamrep.core.records import Representation
from streamrep.core.types import Matrix, Vector
from streamrep.estimators.follow_the_leader import SubspaceFTL
from streamrep.policies.base import Events
from streamrep.policies.papers.bilevel import BilevelLearner, BilevelPolicy, RandomBilevelPolicy
from streamrep.policies.papers.staged import Episode
from streamrep.storage.schema import stored


@stored("baron")
class BARON(RandomBilevelPolicy):
    """With probability p a task explores the whole space and feeds online PCA; otherwise only the subspace.

    It plays one task at a time. The first task always explores. Settings left out come from Theorem 8.

    Args:
        horizon: τ, the rounds of a task. After them a new task begins, even without `end_task`.
        rank: m.
        p: By default min((τd/N²)^⅓, 1).
        explore_rounds: τ₁; by default min(d√(dτ/p), τ), rounded down to a multiple of d.
        transfer_rounds: τ₂; by default m√τ.
        tasks: N, how many tasks there will be. It only sets p. Without either, task n takes N = n, which
            explores up to three times as many tasks in all.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, seed=0, policy=BARON(100, 1, 0.1, 2, 5))
    >>> for reward in (3.0, 4.0):
    ...     _ = agent.observe(agent.choose().id, reward)
    >>> abs(agent.representation.basis.T)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        horizon: int,
        rank: int,
        p: float | None = None,
        explore_rounds: int | None = None,
        transfer_rounds: int | None = None,
        tasks: int | None = None,
        **unknown: Any,  # refused by name, as every policy refuses them
    ) -> None:
        super().__init__(
            horizon=horizon,
            rank=rank,
            p=p,
            explore_rounds=explore_rounds,
            transfer_rounds=transfer_rounds,
            tasks=tasks,
            **unknown,
        )

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "LeaderLearner":
        return LeaderLearner.of(self, space, rng)


@stored("leader.learner")
@dataclass(eq=False)
class LeaderLearner(BilevelLearner[BilevelPolicy]):
    """B̂ is the leading subspace of the estimates so far."""

    leader: SubspaceFTL
    estimates: int = 0

    @classmethod
    def of(cls, settings: BilevelPolicy, space: Ellipsoid, rng: np.random.Generator) -> "LeaderLearner":
        settings.check_space(space)
        return cls(space, rng, settings, 0, SubspaceFTL(space.dim, settings.rank))

    def subspace(self) -> Matrix | None:
        return self.leader.basis if self.estimates else None

    def study(self, task: Episode, estimate: Vector) -> Events:
        self.leader.absorb(estimate)
        self.estimates += 1
        return ()

    def representation(self) -> Representation:
        return self.spanned_by(self.leader.basis) if self.estimates else super().representation()
