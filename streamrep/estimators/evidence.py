"""A batch of lessons from tasks: the additive statistics from which a representation is learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrep._types import Matrix, Vector
from streamrep.estimators.posterior import GRADIENT, INFORMATION, ROW, SCORE

#: The prior rows that a lesson's columns belong to, its table, and how many new tasks it stands for.
Lesson: TypeAlias = tuple[NDArray[np.int32], Matrix, float]

_DENSE_CELLS = 400_000


@dataclass(frozen=True, slots=True)
class Evidence:
    """Weighted rows r, dense or sparse: Σ score·rrᵀ = Σ(aaᵀ − A), Σ information·rrᵀ = ΣA, gradient = Σa."""

    rows: Any
    score: Vector
    information: Vector
    gradient: Vector
    tasks: float
    touches: Vector

    @classmethod
    def of(cls, lessons: Sequence[Lesson], scales: Vector) -> "Evidence":
        """Stack lessons, with each feature divided by its scale."""
        weights = np.concatenate([table[:, :ROW] for _, table, _ in lessons])
        shape = len(weights), len(scales)
        rows: Any
        if shape[0] * shape[1] <= max(_DENSE_CELLS, 8 * sum(table.size for _, table, _ in lessons)):
            rows, start = np.zeros(shape), 0
            for columns, table, _ in lessons:
                rows[start : start + len(table), columns] = table[:, ROW:]
                start += len(table)
            rows /= scales
        else:
            from scipy.sparse import csr_array

            values = np.concatenate([(table[:, ROW:] / scales[at]).ravel() for at, table, _ in lessons])
            indices = np.concatenate([np.tile(at, len(table)) for at, table, _ in lessons])
            lengths = np.concatenate([[0], *(np.full(len(table), len(at)) for at, table, _ in lessons)])
            rows = csr_array((values, indices, np.cumsum(lengths)), shape=shape)
        tasks = sum(lesson[2] for lesson in lessons)
        touches = np.bincount(np.concatenate([at for at, _, _ in lessons]), minlength=len(scales)).astype(
            float
        )
        gradient = rows.T @ weights[:, GRADIENT]
        return cls(rows, weights[:, SCORE], weights[:, INFORMATION], gradient, tasks, touches)

    def times(self, weights: Vector, vectors: Matrix) -> Matrix:
        """(Σ weight·rrᵀ) @ vectors, without forming the matrix."""
        product: Matrix = self.rows.T @ (weights[:, None] * (self.rows @ vectors))
        return product

    def diagonal(self, weights: Vector) -> Vector:
        diagonal: Vector = (self.rows * self.rows).T @ weights
        return diagonal
