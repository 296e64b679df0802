"""How far to believe the estimated mean of the tasks: empirical Bayes, judged on rewards not yet learned."""

from dataclasses import dataclass

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.estimators.evidence import Evidence


@dataclass(slots=True)
class MeanShrinkage:
    """The mean has the prior N(0, LLᵀ + s·I), and this estimates s.

    If the tasks share a mean, its estimate m predicts the next batch's rewards: with that batch's gradient g
    about a mean of zero and its information A, E[mᵀg] = s·∑ tⱼAⱼⱼ, where tⱼ is the share of mⱼ that comes
    from data. The size of m would say the same, but only if its errors were known exactly.

    Attributes:
        agreement: The sum of mᵀg over batches.
        expected: What that sum would be if s were 1.
        scatter: Its variance, the sum of mᵀAm.
    """

    agreement: float = 0.0
    expected: float = 0.0
    scatter: float = 0.0

    def update(
        self, evidence: Evidence, estimate: Vector, learned: Vector, used: Vector, keep: float
    ) -> None:
        """Test `estimate` (m) on a batch that was read under the mean `used`. `learned` is tⱼAⱼⱼ."""
        vectors = np.column_stack([estimate, used])
        vectors[0] = 0.0  # the offset is never shrunk
        own, given = evidence.times(evidence.information, vectors).T
        self.agreement = keep * self.agreement + float(vectors[:, 0] @ (evidence.gradient + given))
        self.expected = keep * self.expected + float(learned[1:].sum())
        self.scatter = keep**2 * self.scatter + float(vectors[:, 0] @ own)

    def variance(self, broad: float) -> float:
        """s, erring high. Before any evidence it is `broad`: tasks are pooled until they prove to differ."""
        # In units of `broad`, whose square can be too small for a float.
        expected = self.expected * broad
        weight = expected / self.scatter if self.scatter > 1e-12 else 0.0
        information = weight * expected + 1
        return float(broad * (max((weight * self.agreement + 1) / information, 0.0) + 0.5 / information**0.5))

    def apply(self, estimate: Vector, error: Vector, factor: Matrix, broad: float) -> tuple[Vector, Vector]:
        """The posterior mean and variance of each entry, from an estimate with that `error` variance.

        The estimate began at zero with the variance 2·`broad`, and that pull is undone first. Any sample of
        tasks has some mean within the subspace, so that part is believed more readily.
        """
        spread, loadings = self.variance(broad), factor[1:]
        noise = 1 / (1 / error[1:] - min(1 / (2 * broad), 0.95 / error[1:].max()))
        values = estimate[1:] * noise / error[1:]
        weighted = loadings / (noise + spread)[:, None]
        within = np.linalg.solve(loadings.T @ weighted + np.eye(loadings.shape[1]), values @ weighted)
        trust = spread / (spread + noise)
        mean = values - (1 - trust) * (values - loadings @ within)
        return np.r_[estimate[0], mean], np.r_[error[0], noise * trust]
