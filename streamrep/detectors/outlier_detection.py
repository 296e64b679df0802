"""Outlier detection (OD; Algorithm 3 of the ORLT paper): does a task reach outside the representation?"""

import numpy as np

from streamrep.core.types import Matrix, Vector


def complement_probes(basis: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    """The columns of M = B⊥P as rows: up to `count` random orthonormal directions, all orthogonal to B."""
    dim, rank = basis.shape
    draws = rng.standard_normal((dim, min(count, dim - rank)))
    probes: Matrix = np.linalg.qr(draws - basis @ (basis.T @ draws))[0].T.copy()
    return probes


def is_outlier(rewards: Vector, noise: float, tolerance: float) -> bool:
    """Whether |‖Y‖ − δ√n| > γ₁δ√n. Inside the representation, the probes earn nothing but noise δ."""
    expected = noise * len(rewards) ** 0.5
    return bool(abs(np.linalg.norm(rewards) - expected) > tolerance * expected)
