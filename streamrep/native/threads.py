"""Let other threads run during a long loop.

Python makes a thread give way only when another has waited for a whole interval. A loop that keeps letting go
of the interpreter for an instant, as it does to read or to decompress, begins that wait anew each time.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Entry = TypeVar("_Entry")
#: A loop runs for this many seconds at a time, and pauses for that many, in which another thread can wake.
_TURN, _PAUSE = 0.002, 0.0005


def with_pauses(entries: Iterable[_Entry]) -> Iterator[_Entry]:
    due = time.monotonic() + _TURN
    for entry in entries:
        yield entry
        if time.monotonic() > due:
            time.sleep(_PAUSE)
            due = time.monotonic() + _TURN


def in_turns(steps: Iterator[_Entry | None], lock: threading.RLock) -> Iterator[_Entry]:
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
