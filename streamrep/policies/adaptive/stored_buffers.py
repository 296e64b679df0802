"""The flat buffers as a state file holds them: by named part, so that their layout is free to change.

Kernels read these buffers with no test of bounds, so every size and index in them is checked here.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import Matrix, Vector
from streamrep.detectors.cusum import AGE
from streamrep.estimators.compression import most_rows
from streamrep.policies.adaptive.buffers import SHARED, TASK, history_of, pack, record
from streamrep.storage.schema import FINITE, Scope, Shape, require


@dataclass(slots=True)
class SavedBuffer:
    shared: Annotated[NDArray[np.void], Shape(dtype=SHARED)]
    features: Annotated[Matrix, Shape(3, "dim+1"), FINITE]

    @classmethod
    def of(cls, buffer: Vector) -> Self:
        return cls(record(buffer, SHARED), buffer[SHARED.itemsize // 8 :].reshape(3, -1))

    def restore(self) -> Vector:
        require(self.shared["size"] == self.features.shape[1] > 1, "its size is not that of its features")
        return np.concatenate([np.frombuffer(self.shared.tobytes()), self.features.ravel()])


@dataclass(slots=True)
class SavedMemory:
    """A task's record, and the rows of its history that are in use."""

    head: Annotated[NDArray[np.void], Shape(dtype=TASK)]
    columns: Annotated[NDArray[np.int32], Shape(None)]
    rows: Annotated[NDArray[np.float32], Shape(None, None)]
    rewards: Annotated[Vector, Shape(None)]

    @classmethod
    def of(cls, memory: Vector) -> Self:
        head, (rows, columns, rewards, _) = record(memory, TASK), history_of(memory)
        count = head["count"].item()
        return cls(head, columns, rows[:count], rewards[:count])

    def after_loading(self, scope: Scope) -> None:
        head: dict[str, Any] = dict(zip(TASK.names or (), self.head.item(), strict=True))
        (count, width), size, columns = self.rows.shape, scope["dim"] + 1, self.columns.tolist()
        sizes = (head["count"], head["width"]), (len(self.rewards), len(columns))
        require(sizes[0] == sizes[1] == (count, width), "its sizes are not those of its rows")
        require(max(count, 1) <= head["capacity"] <= most_rows(size), "its capacity is out of range")
        require(1 <= head["used"] <= width <= size, "it has more columns than there is room for")
        require(columns[0] == min(columns) == 0 and max(columns) < size, "a column is out of range")
        require(len(set(columns[: head["used"]])) == head["used"], "it has a column twice")
        parts = head["raw"], head["contributed"]
        require(min(parts) >= 0 and max(parts) <= count, "it counts rows that it does not have")
        ages = head["rounds"], *head["tests"][AGE].tolist()
        require(all(0 <= age < 2**53 for age in ages), "its age is out of range")

    def restore(self) -> Vector:
        return pack(self.head, self.columns, self.rows, self.rewards)
