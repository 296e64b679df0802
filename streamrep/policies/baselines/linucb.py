"""LinUCB: act on the most hopeful vector that the data allow."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from streamrep.core.action_set import Ellipsoid
from streamrep.core.types import Candidates, SparseRows, Vector, count_of
from streamrep.estimators.ridge import Ridge
from streamrep.policies.baselines.linear import LinearLearner, LinearPolicy
from streamrep.policies.selection import project
from streamrep.storage.schema import stored


@stored("linucb")
class LinUCB(LinearPolicy):
    """Choose the x with the highest xᵀθ̂ + α√(xᵀV⁻¹x), where θ̂ is a ridge estimate and V = λI + Σxxᵀ.

    Li, Chu, Langford and Schapire, 2010. It has no intercept: add a constant feature if rewards are not
    centred. It holds dim × dim matrices, so `dim` is at most 2,048.

    Args:
        alpha: α, in units of reward. About the standard deviation of the noise suits short tasks.
        pooled: One regression for all tasks, instead of one for each.
        penalty: λ.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, seed=0, policy=LinUCB(pooled=True))
    >>> _ = agent.learn([0, 1], 2.0, task="ana")
    >>> agent.choose([[1, 0], [0, 1]], task="ben").index
    1
    """

    alpha: float = Field(default=1.0, ge=0, le=1e30)

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "LinUCBLearner":
        return LinUCBLearner(space, rng, self._pool(space), self.penalty, self.alpha)


@stored("linucb.learner")
@dataclass(eq=False)
class LinUCBLearner(LinearLearner):
    alpha: float

    def score(self, state: Ridge, candidates: Candidates) -> Vector:
        if isinstance(candidates, SparseRows):
            from scipy.sparse import csr_array

            parts = candidates.values, candidates.columns, candidates.starts
            spread = np.asarray(csr_array(parts, shape=(count_of(candidates), candidates.dim)) @ state.root)
        else:
            spread = candidates @ state.root
        bonus: Vector = self.alpha * np.sqrt(np.einsum("kd,kd->k", spread, spread))
        return project(candidates, state.mean) + bonus

    def aim(self, state: Ridge) -> Vector:
        """The best point for the θ = θ̂ + αSu, ‖u‖ ≤ 1, whose best point earns most: θᵀQθ is greatest."""
        root = state.root
        shaped = root if self.space.matrix is None else self.space.matrix @ root
        curvature, axes = np.linalg.eigh(self.alpha * root.T @ shaped)
        if curvature[-1] <= 0:
            return self.space.best(state.mean)
        slope = state.mean @ shaped @ axes / curvature[-1]
        # Where the data say nothing about the widest axis, both its ends tie. A nudge picks one.
        slope[-1] += 1e-9 * self.rng.choice((-1, 1))
        u = _on_sphere(slope, 1 - curvature / curvature[-1])
        return self.space.best(state.mean + self.alpha * root @ (axes @ u))


def _on_sphere(slope: Vector, gaps: Vector) -> Vector:
    """u = slope / (gaps + δ), with the δ > 0 that makes ‖u‖ = 1.

    1/‖u‖ is concave in δ, so Newton's method climbs to the root from below (Moré and Sorensen, 1983).
    """
    shift = max(float(np.max(np.abs(slope) - gaps)), 1e-12)
    for _ in range(50):
        u = slope / (gaps + shift)
        square = float(u @ u)
        if square < 1 + 1e-9:
            break
        shift += (square**0.5 - 1) * square / float(u @ (u / (gaps + shift)))
    return u
