"""Linear Thompson sampling: act on a random vector that the data allow."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from streamrep.core.action_set import Ellipsoid
from streamrep.core.types import Candidates, Vector
from streamrep.estimators.ridge import Ridge
from streamrep.policies.baselines.linear import LinearLearner, LinearPolicy
from streamrep.policies.selection import project
from streamrep.storage.schema import stored


@stored("lints")
class LinTS(LinearPolicy):
    """Choose the best x under a draw from N(θ̂, v²V⁻¹), where θ̂ is a ridge estimate and V = λI + Σxxᵀ.

    Agrawal and Goyal, 2013. It has no intercept: add a constant feature if rewards are not centred. It holds
    dim × dim matrices, so `dim` is at most 2,048.

    Args:
        spread: v, in units of reward. The draw is the exact posterior if v is the noise's standard deviation.
        pooled: One regression for all tasks, instead of one for each.
        penalty: λ.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, seed=0, policy=LinTS())
    >>> _ = agent.learn([0, 1], 5.0, task="ana")
    >>> agent.choose([[1, 0], [0, 1]], task="ana").index
    1
    """

    spread: float = Field(default=0.25, ge=0, le=1e30)

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "LinTSLearner":
        return LinTSLearner(space, rng, self._pool(space), self.penalty, self.spread)


@stored("lints.learner")
@dataclass(eq=False)
class LinTSLearner(LinearLearner):
    spread: float

    def _draw(self, state: Ridge) -> Vector:
        return state.mean + self.spread * (state.root @ self.rng.standard_normal(self.space.dim))

    def aim(self, state: Ridge) -> Vector:
        return self.space.best(self._draw(state))

    def score(self, state: Ridge, candidates: Candidates) -> Vector:
        return project(candidates, self._draw(state))
