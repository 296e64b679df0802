"""The action set that `choose()` uses when it is given no candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep.core.errors import InputError
from streamrep.core.inputs import as_floats, check_entries
from streamrep.core.types import Matrix, Vector


@dataclass(frozen=True, slots=True, eq=False)
class Ellipsoid:
    """The set {x : xᵀQ⁻¹x ≤ 1}. `matrix` is Q, or None for the unit ball.

    `inner_radius` is √λ_min(Q), the papers' λ₀: any unit vector times it lies in the set.
    """

    dim: int
    matrix: Matrix | None = None
    inner_radius: float = 1.0

    @classmethod
    def of(cls, dim: int, matrix: object = None) -> "Ellipsoid":
        if matrix is None:
            return cls(dim)
        q = as_floats(matrix, "ellipsoid")
        if q.shape != (dim, dim):
            raise InputError(f"ellipsoid must have shape ({dim}, {dim}), not {q.shape}")
        check_entries(q, "ellipsoid")
        smallest = float(np.linalg.eigvalsh(q)[0])
        if smallest <= 0 or np.abs(q - q.T).max() > 1e-6 * np.abs(q).max():
            raise InputError("ellipsoid must be a symmetric positive definite matrix")
        return cls(dim, (q + q.T) / 2, smallest**0.5)

    def after_loading(self, scope: dict[str, Any]) -> None:
        """This sets the size "dim" for the rest of a state file."""
        square = self.matrix is None or self.matrix.shape == (self.dim, self.dim)
        if not square or self.dim != scope.setdefault("dim", self.dim):
            raise ValueError("its sizes disagree")

    def best(self, theta: Vector) -> Vector:
        """The point that earns most under `theta`: Qθ/√(θᵀQθ). For θ = 0, where all tie, λ₀e₁."""
        point = theta if self.matrix is None else self.matrix @ theta
        value = float(point @ theta) ** 0.5
        best: Vector = point / value if value > 0 else self.inner_radius * np.eye(1, self.dim)[0]
        return best

    def value(self, theta: Vector) -> float:
        """What the best point earns."""
        return float(self.best(theta) @ theta)
