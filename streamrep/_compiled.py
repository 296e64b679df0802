"""The one numba configuration that every kernel uses."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

_F = TypeVar("_F", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning: input checks need them.
_OPTIONS = {"cache": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def kernel(function: _F) -> _F:
    """Compile a function on first call, and cache the machine code on disk."""
    return cast(_F, numba.njit(**_OPTIONS)(function))
