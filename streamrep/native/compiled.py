"""The one numba configuration that every kernel uses."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from streamrep.native.signals import signals_held
from streamrep.native.sources import digest
from streamrep.native.untracked import collect_once

_F = TypeVar("_F", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning: input checks need them.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

#: Widens a stored count, so that a routine is compiled for one integer type only.
integer = cast(Callable[[Any], int], np.int64)
#: An index that cannot be negative, which spares the test for counting from the end.
unsigned = cast(Callable[[Any], int], np.uint32)


def _cached(function: _F, allocates: bool) -> _F:
    # numba renews a cache when the function's own file changes, but not when a function that it calls does.
    # So the cache's name holds a digest of the compiled code that the file can reach.
    function.__qualname__ += f"_{digest(Path(function.__code__.co_filename)):08x}"
    try:
        compiled = numba.njit(cache=True, _nrt=allocates, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it can write to
        _warn_of_no_cache()
        compiled = numba.njit(_nrt=allocates, **_OPTIONS)(function)
    if compiled is not function:  # which it is under NUMBA_DISABLE_JIT
        compiled.compile = partial(_compile, compiled.compile)
        compiled._cache.load_overload = partial(_load, compiled._cache.load_overload, compiled._cache.flush)
    return cast(_F, compiled)


def _load(load: Callable[..., object], empty: Callable[[], None], *key: Any) -> object:
    """A power cut can leave a file of the cache empty or cut short. Its kernel is then compiled again."""
    try:
        return load(*key)
    except Exception:  # unpickling can raise any kind
        empty()
        return None


def _compile(work: Callable[[Any], object], signature: Any) -> object:
    with signals_held():
        entry = work(signature)
    collect_once()
    return entry


@cache
def _warn_of_no_cache() -> None:
    warnings.warn(
        "streamrep has nowhere to keep its compiled code, so each process compiles it again; "
        "set NUMBA_CACHE_DIR to a writable folder",
        RuntimeWarning,
        stacklevel=1,
    )


def kernel(function: _F) -> _F:
    """Compile a function that Python calls, on first use, and cache the machine code on disk."""
    return _cached(function, allocates=True)


def lean(function: _F) -> _F:
    """A kernel that makes no arrays, and so skips reference counting: half the cost of a small call."""
    return _cached(function, allocates=False)


def monomorphic(function: _F) -> _F:
    """For a kernel whose arguments always have the same types and layouts.

    numba would work out the type of every array in every call, and that can cost more than the kernel. Here
    the arrays are checked only in a run with NUMBA_BOUNDSCHECK.
    """
    entry, first = None, dict[int, list[Any]]()

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = cast(Any, function).compile(tuple(map(_type_of, arguments)))
            if (names := cast(Any, function).py_func.__globals__).get(function.__name__) is call:
                names[function.__name__] = entry  # its own module's later calls skip this function
        return entry(*arguments)

    def checked(*arguments: Any) -> Any:
        kinds = [(a.dtype, a.ndim, _is_strided(a)) if isinstance(a, np.ndarray) else () for a in arguments]
        assert first.setdefault(0, kinds) == kinds, f"{function.__name__} got {kinds}, after {first[0]}"
        return call(*arguments)

    if not numba.extending.is_jitted(function):
        return function
    return cast(_F, checked if numba.config.BOUNDSCHECK else call)


def _is_strided(array: np.ndarray) -> bool:
    """NumPy calls a column of a table with one row contiguous, though that of a longer table is not."""
    return bool(array.ndim and array.strides[-1] > array.itemsize)


def _type_of(argument: Any) -> Any:
    kind = numba.typeof(argument)
    return kind.copy(layout="A") if isinstance(argument, np.ndarray) and _is_strided(argument) else kind


def routine(function: _F) -> _F:
    """A function that only kernels may call."""
    return cast(_F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def inlined(function: _F) -> _F:
    """A small routine that is compiled into each caller."""
    return cast(_F, numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function))


def view(function: _F) -> _F:
    """A routine that is never compiled by itself. It can return a record in place, and compiles sooner."""
    return cast(_F, numba.njit(inline="always", **_OPTIONS)(function))
