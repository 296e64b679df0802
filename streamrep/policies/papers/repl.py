"""Representation learning (RepL): Algorithm 1 of the ORLT paper."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from streamrep.core.action_set import Ellipsoid
from streamrep.core.records import Representation
from streamrep.core.types import Vector
from streamrep.estimators.rank_selection import Scatter
from streamrep.policies.base import Events
from streamrep.policies.papers.etc import ETCLearner, WholeSpacePolicy
from streamrep.policies.papers.staged import Episode, Positive
from streamrep.storage.schema import stored


class RankSelectingPolicy(WholeSpacePolicy):
    noise: Positive
    cutoff: float = Field(default=0.01, ge=0, lt=1)

    def _variance(self, space: Ellipsoid) -> float:
        """That of each coordinate of θ̂: δ²d / (λ₀²N₁)."""
        spread = self.noise / space.inner_radius
        return spread * spread * space.dim / self.rounds_to_explore(space)


@stored("repl")
class RepL(RankSelectingPolicy):
    """Play every task as `ETC` does, and read the representation and its rank off W = Σθ̂θ̂ᵀ.

    It never uses what it learns: hand `agent.representation.basis` to `RepT`.

    Args:
        horizon: N, the rounds of a task. After them a new task begins, even without `end_task`.
        noise: δ, the standard deviation of reward noise.
        explore_rounds: N₁; by default d√N.
        cutoff: Drop the eigenvalues of W below this share of the largest, beside those that noise explains.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, policy=RepL(horizon=2, noise=0.1))
    >>> for reward in (3.0, 4.0, -6.0, -8.0):
    ...     _ = agent.observe(agent.choose().id, reward)
    >>> abs(agent.representation.basis.T)
    array([[0.6, 0.8]])
    """

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "RepLLearner":
        rounds, variance = self.rounds_to_explore(space), self._variance(space)
        return RepLLearner(space, rng, self.horizon, rounds, Scatter.empty(space.dim), variance, self.cutoff)


@stored("repl.learner")
@dataclass(eq=False)
class RepLLearner(ETCLearner):
    scatter: Scatter
    variance: float
    cutoff: float

    def study(self, task: Episode, estimate: Vector) -> Events:
        self.scatter.add(estimate)
        return ()

    def representation(self) -> Representation:
        return self.spanned_by(self.scatter.basis(self.variance, self.cutoff))
