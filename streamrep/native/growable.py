"""Arrays that gain rows without a copy."""

import math
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

_Scalar = TypeVar("_Scalar", bound=np.generic)
#: An array of this many bytes is the front of one that many times as long, whose zeros take no memory until
#: they are written. It can then grow without a copy, which would stall a large catalogue's requests.
_LARGE, _SPARE = 1_000_000, 4
#: Those arrays, by their ids.
_FRONTS = WeakValueDictionary[int, NDArray[Any]]()
#: Arrays grow by half, but by no more rows than this unless that is under a 64th.
_STEP = 10_000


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


def room_for(needed: int, room: int) -> int:
    """Arrays grow by a share of their length, so that adding a few rows at a time takes linear time."""
    return room if needed <= room else max(needed, room + max(min(room // 2, _STEP), room // 64))
