"""Keep records of tasks out of the sight of Python's cycle collector.

Each time long-lived objects have grown by a quarter, it walks all the objects of the process, and some call
stalls for as long as that takes. Ever-new tasks would bring that about again and again.
"""

import ctypes
import gc
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

_Record = TypeVar("_Record")
_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


def untracked(record: _Record) -> _Record:
    """For a tuple, or an instance with slots, that is never part of a cycle. Reference counting frees it."""
    _untrack(record)
    return record


def untracked_data(data: _Record) -> _Record:
    """For JSON's values, with all the lists and dicts within them."""
    if isinstance(data, list | dict):
        _untrack(data)
        deque(map(untracked_data, data.values() if isinstance(data, dict) else data), 0)
    return data


def untrack_all(*records: object) -> None:
    deque(map(_untrack, records), 0)


@cache
def collect_once() -> None:
    """For after numba has started. Its many objects make a walk due, which would stall some later call."""
    if gc.isenabled():
        gc.collect()


@contextmanager
def collector_paused() -> Iterator[None]:
    """For making very many objects at once, which would bring about one such walk after another."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
