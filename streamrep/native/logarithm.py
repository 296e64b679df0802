"""A logarithm that the compiler can vectorise. The C library's costs more than all else in a feature."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamrep.native.compiled import inlined


def _cast(source: Any, target: Any, kind: Any) -> Any:
    def typed(_: Any, value: Any) -> Any:
        return target(source), lambda context, builder, _, values: builder.bitcast(values[0], kind)

    return intrinsic(typed)


_bits = cast(Callable[[Any], Any], _cast(types.float32, types.int32, ir.IntType(32)))
_number = cast(Callable[[Any], np.float32], _cast(types.int32, types.float32, ir.FloatType()))


@inlined
def log(x: Any) -> np.float32:
    """The natural logarithm of a positive number, to within 2e-5, and exactly 0 at 1."""
    bits = _bits(np.float32(x))
    # x = 2ᵉ·m with m between √½ and √2, and log m = 2 artanh z.
    e = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    m = _number(np.int32(bits - np.int32(e << np.int32(23))))
    z = (m - np.float32(1)) / (m + np.float32(1))
    series = z * (np.float32(2) + z * z * (np.float32(2 / 3) + z * z * np.float32(0.4)))
    return np.float32(np.float32(e) * np.float32(0.69314718) + series)


@inlined
def log1p(x: Any) -> np.float32:
    return log(np.float32(1) + np.float32(x))
