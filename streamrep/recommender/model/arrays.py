"""The model's array types, and how its arrays grow."""

import math
from dataclasses import field
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamrep.native.compiled import inlined

Records: TypeAlias = NDArray[np.void]
Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]

_Scalar = TypeVar("_Scalar", bound=np.generic)
#: An array of this many bytes is the front of one that many times as long, whose zeros take no memory until
#: they are written. It can then grow without a copy, which would stall a large catalogue's requests.
_LARGE, _SPARE = 4_000_000, 4
#: Those arrays, by their ids.
_FRONTS = WeakValueDictionary[int, NDArray[Any]]()


def growable(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros, to which `lengthened` can add rows quickly."""
    if math.prod(shape) * np.dtype(dtype).itemsize < _LARGE:
        return np.zeros(shape, dtype)
    return _front(np.zeros((_SPARE * shape[0], *shape[1:]), dtype), shape[0])


def _front(whole: NDArray[_Scalar], length: int) -> NDArray[_Scalar]:
    front = whole[:length]
    _FRONTS[id(front)] = front
    return front


def lengthened(array: NDArray[_Scalar], length: int, axis: int = 0) -> NDArray[_Scalar]:
    """The array with zeros added along an axis, if it is shorter than `length`. The two may share memory."""
    if array.shape[axis] >= length:
        return array
    if not axis and _FRONTS.pop(id(array), None) is array and length <= len(whole := cast(Any, array.base)):
        return _front(whole, length)
    longer = (np.zeros if axis else growable)(
        (*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype
    )
    whole = f"V{array.itemsize}" if array.dtype.names else array.dtype  # or NumPy copies field by field
    longer.view(whole)[(*[slice(None)] * axis, slice(array.shape[axis]))] = array.view(whole)
    return longer


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Any:
    """A dataclass field that starts as such an array."""
    return field(default_factory=lambda: np.zeros(shape, dtype))


def records(count: int, dtype: np.dtype[np.void]) -> Records:
    """Records of zeros, in half the time that `np.zeros` takes."""
    return np.ndarray(count, dtype, bytearray(count * dtype.itemsize))


def room_for(needed: int, room: int) -> int:
    """Arrays grow by a share of their length, so that adding a few rows at a time takes linear time."""
    return room if needed <= room else max(needed, room + room // 2)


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
