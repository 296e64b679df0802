"""The one numba configuration that every kernel uses."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

_F = TypeVar("_F", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning: input checks need them.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

#: Widens a stored count, so that a routine is compiled for one integer type only.
integer = cast(Callable[[Any], int], np.int64)


@cache
def _sources_digest() -> int:
    package = Path(__file__).parent
    paths = [
        path
        for part in ("", "detectors", "estimators", "policies/**")
        for path in package.glob(f"./{part}/*.py")
    ]
    return zlib.crc32(b"".join(text for text in map(Path.read_bytes, sorted(paths)) if b"_compiled" in text))


def kernel(function: _F) -> _F:
    """Compile a function that Python calls, on first use, and cache the machine code on disk.

    numba renews a cache when the function's own file changes, but not when a function that it calls does.
    So the cache's name holds a digest of every file with compiled code.
    """
    function.__qualname__ += f"_{_sources_digest():08x}"
    return cast(_F, numba.njit(cache=True, **_OPTIONS)(function))


def routine(function: _F) -> _F:
    """A function that only kernels may call."""
    return cast(_F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: _F) -> _F:
    """A small routine that is compiled into each caller."""
    return cast(_F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def view(function: _F) -> _F:
    """A routine that returns a record in place. Returned from a real call, it would be a copy."""
    return cast(_F, numba.njit(inline="always", **_OPTIONS)(function))


@intrinsic  # type: ignore[untyped-decorator]
def pointer(context: Any, address: Any) -> Any:
    """An integer address as a pointer, for `numba.carray`. Such views cost no reference counting."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), generate


@inlined
def dot(left: NDArray[Any], right: NDArray[Any], count: int) -> float:
    """Over the first `count` entries. For short vectors a loop beats a call to BLAS."""
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@inlined
def add(target: NDArray[Any], weight: float, source: NDArray[Any], count: int) -> None:
    """target += weight · source, over the first `count` entries."""
    for i in range(count):
        target[i] += weight * source[i]
