"""Let other threads run during a long loop.

Python makes a thread give way only when another has waited for a whole interval. A loop that keeps letting go
of the interpreter for an instant, as it does to read or to decompress, begins that wait anew each time.
"""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Entry = TypeVar("_Entry")
#: In seconds.
_TURN, _PAUSE = 0.002, 0.0001


def with_pauses(entries: Iterable[_Entry]) -> Iterator[_Entry]:
    due = time.monotonic() + _TURN
    for entry in entries:
        yield entry
        if time.monotonic() > due:
            time.sleep(_PAUSE)
            due = time.monotonic() + _TURN
