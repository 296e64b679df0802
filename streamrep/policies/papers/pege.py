"""Phased exploration and greedy exploitation (Rusmevichientong and Tsitsiklis, 2010)."""

from dataclasses import dataclass

import numpy as np

from streamrep.core.action_set import Ellipsoid
from streamrep.policies.base import Events, Policy
from streamrep.policies.baselines.linear import check_square
from streamrep.policies.papers.exploration import Exploration
from streamrep.policies.papers.staged import NEVER, Count, Episode, StagedLearner
from streamrep.storage.schema import stored


@stored("pege")
class PEGE(Policy):
    """In cycle c, play each of the d axes once, and then the best action for θ̂ c times.

    It needs no horizon. Every task starts afresh, so with `end_task` or named tasks this is the second
    paper's "independent PEGE".

    Args:
        greedy_scale: Cycle c has this many times c greedy rounds.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, policy=PEGE())
    >>> for reward in (3.0, 4.0):
    ...     _ = agent.observe(agent.choose().id, reward)
    >>> agent.choose().action, agent.choose().action
    (array([0.6, 0.8]), array([1., 0.]))
    """

    greedy_scale: Count = 1

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "PEGELearner":
        check_square(self, space)
        return PEGELearner(space, rng, self.greedy_scale)


@stored("pege.learner")
@dataclass(eq=False)
class PEGELearner(StagedLearner):
    greedy_scale: int

    def begin(self, task: Episode) -> None:
        task.enter("learn", self.whole_space(self.space.dim))

    def explored(self, task: Episode, exploration: Exploration) -> Events:
        task.left = self.greedy_scale * exploration.length // self.space.dim
        return super().explored(task, exploration)

    def expire(self, task: Episode) -> None:
        assert task.exploration is not None
        task.exploration.length += self.space.dim
        task.target, task.left = None, NEVER
