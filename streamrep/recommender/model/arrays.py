"""The model's array types, and small helpers for them."""

from dataclasses import field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamrep.native.compiled import inlined

Records: TypeAlias = NDArray[np.void]
Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Any:
    """A dataclass field that starts as such an array."""
    return field(default_factory=lambda: np.zeros(shape, dtype))


def records(count: int, dtype: np.dtype[np.void]) -> Records:
    """Records of zeros, in half the time that `np.zeros` takes."""
    return np.ndarray(count, dtype, bytearray(count * dtype.itemsize))


def slices_of(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@inlined
def dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@inlined
def add_scaled(total: Floats, size: Any, part: Floats) -> None:
    factor = np.float32(size)
    for k in range(len(total)):
        total[k] += factor * part[k]
