"""Long work on a model that other threads share, done in short turns at its lock."""

import threading
import time
from collections.abc import Iterator
from typing import TypeVar

_Value = TypeVar("_Value")
#: The lock is held for this many seconds at a time, and is then left to other threads for that many.
_TURN, _PAUSE = 0.002, 0.0005


def in_turns(steps: Iterator[_Value | None], lock: threading.RLock) -> Iterator[_Value]:
    """What the steps give, other than None. Each step is taken under the lock."""
    while True:
        with lock:
            end, found, done = time.perf_counter() + _TURN, [], True
            for value in steps:
                found += [] if value is None else [value]
                if time.perf_counter() > end:
                    done = False
                    break
        yield from found
        if done:
            return
        time.sleep(_PAUSE)
