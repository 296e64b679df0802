"""Explore, explore, then commit (Yang, Hu, Lee and Du, 2021): the baseline that plays its tasks at once."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.core.records import Representation
from streamrep.core.types import Matrix
from streamrep.policies.base import Events, Policy
from streamrep.policies.baselines.linear import check_square
from streamrep.policies.papers.exploration import Exploration, check_rank, check_rounds, root_rounds
from streamrep.policies.papers.staged import Count, Episode, StagedLearner
from streamrep.storage.schema import Scope, Shape, Within, require, stored

_MAX_CELLS = 30_000_000  # a task holds every direction of its first stage


@stored("e2tc")
class E2TC(Policy):
    """Explore each task in random directions, pool them to find the subspace, explore that, and commit.

    The subspace is spanned by the leading eigenvectors of Σy²xxᵀ. Name the tasks and play them in step, as
    the algorithm intends. A task that runs ahead of the others uses the first stages finished so far.

    Args:
        horizon: N, the rounds of a task. After them a new task begins, even without `end_task`.
        rank: r.
        tasks: S, how many tasks there are.
        explore_rounds: The length of the first stage; by default d^1.5·r·√(N/S).
        transfer_rounds: The length of the second; by default r√N. Each default takes at most half of the
            rounds that are left to it, so that a short task still commits.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=3, seed=0, policy=E2TC(horizon=100, rank=1, tasks=2, explore_rounds=1))
    >>> for task in ("ana", "ben"):
    ...     _ = agent.observe(agent.choose(task=task).id, 1.0)
    >>> bool((agent.choose(task="ana").action == agent.choose(task="ben").action).all())
    True
    """

    horizon: Count
    rank: Count
    tasks: Count
    explore_rounds: Count | None = None
    transfer_rounds: Count | None = None

    @model_validator(mode="after")
    def _exploration_fits(self) -> Self:
        check_rounds("explore_rounds", self.explore_rounds, self.horizon, 1)
        check_rounds("transfer_rounds", self.transfer_rounds, self.horizon, self.rank)
        both = (self.explore_rounds or 0) + (self.transfer_rounds or 0)
        check_rounds("explore_rounds plus transfer_rounds", both or None, self.horizon, 1)
        return self

    def rounds_to_explore(self, dim: int) -> int:
        by_theory = round(dim**1.5 * self.rank * (self.horizon / self.tasks) ** 0.5)
        spare = self.horizon - (self.transfer_rounds or 0)
        return self.explore_rounds or max(1, min(by_theory, spare // 2))

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "E2TCLearner":
        check_square(self, space)
        check_rank(self.rank, space.dim)
        moments, basis = np.zeros((space.dim, space.dim)), np.zeros((space.dim, 0))
        first = self.rounds_to_explore(space.dim)
        if first * space.dim > _MAX_CELLS:
            raise InputError(f"explore_rounds × dim is {first * space.dim:,}; the limit is {_MAX_CELLS:,}")
        room = self.rank * max(1, (self.horizon - first) // (2 * self.rank))
        second = self.transfer_rounds or min(root_rounds(self.rank, self.horizon), room)
        return E2TCLearner(space, rng, self.horizon, self.rank, first, second, moments, basis)


@stored("e2tc.learner")
@dataclass(eq=False)
class E2TCLearner(StagedLearner):
    horizon: int
    rank: Annotated[int, Within(1, "dim")]
    explore_rounds: Annotated[int, Within(1)]
    transfer_rounds: Annotated[int, Within(1)]
    moments: Annotated[Matrix, Shape("dim", "dim")]
    basis: Annotated[Matrix, Shape("dim", None)]

    def after_loading(self, scope: Scope) -> None:
        require(self.explore_rounds * self.space.dim <= _MAX_CELLS, "its first stage is too long")

    def begin(self, task: Episode) -> None:
        if task.role == "transfer":
            return task.enter("transfer", self.within(self.basis, self.transfer_rounds))
        draws = self.rng.standard_normal((self.space.dim, self.explore_rounds))
        task.enter("probe", self.within(draws / np.linalg.norm(draws, axis=0), self.explore_rounds))
        task.left = self.horizon

    def explored(self, task: Episode, exploration: Exploration) -> Events:
        if task.role != "probe":
            return super().explored(task, exploration)
        weighted = exploration.probes * (exploration.sums / np.maximum(exploration.counts, 1))[:, None]
        self.moments += weighted.T @ weighted
        self.basis = np.linalg.eigh(self.moments)[1][:, ::-1][:, : self.rank].copy()
        # The basis is taken at the task's next round, once the others have finished this stage too.
        task.enter("transfer", None)
        return ()

    def representation(self) -> Representation:
        return self.spanned_by(self.basis)
