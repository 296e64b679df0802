"""Explore, then commit: the baseline that learns no representation."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from streamrep.core.action_set import Ellipsoid
from streamrep.policies.base import Policy
from streamrep.policies.baselines.linear import check_square
from streamrep.policies.papers.exploration import check_rounds, root_rounds
from streamrep.policies.papers.staged import Count, Episode, StagedLearner
from streamrep.storage.schema import Within, stored


class WholeSpacePolicy(Policy):
    """The settings of a policy that explores whole-space tasks for N₁ of their N rounds."""

    horizon: Count
    explore_rounds: Count | None = None

    @model_validator(mode="after")
    def _exploration_fits(self) -> Self:
        check_rounds("explore_rounds", self.explore_rounds, self.horizon, 1)
        return self

    def rounds_to_explore(self, space: Ellipsoid) -> int:
        check_square(self, space)
        check_rounds("explore_rounds", self.explore_rounds, self.horizon, space.dim)
        return self.explore_rounds or root_rounds(space.dim, self.horizon)


@stored("etc")
class ETC(WholeSpacePolicy):
    """Play the d axes in turn, fit θ̂ by least squares, and play its best action for the rest of the task.

    Args:
        horizon: N, the rounds of a task. After them a new task begins, even without `end_task`.
        explore_rounds: N₁; by default d√N.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, policy=ETC(horizon=100, explore_rounds=2))
    >>> for reward in (3.0, 4.0):
    ...     _ = agent.observe(agent.choose().id, reward)
    >>> agent.choose().action
    array([0.6, 0.8])
    """

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "ETCLearner":
        rounds = self.rounds_to_explore(space)
        return ETCLearner(space, rng, self.horizon, rounds)


@stored("etc.learner")
@dataclass(eq=False)
class ETCLearner(StagedLearner):
    horizon: int
    explore_rounds: Annotated[int, Within(1)]

    def begin(self, task: Episode) -> None:
        task.enter("learn", self.whole_space(self.explore_rounds))
        task.left = self.horizon
