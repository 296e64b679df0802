"""A copy of a folder must not issue the ids that the original went on to issue.

So a backup has a file that says it is one. When it is opened, its ids go on from the number of microseconds
since 2025. No service issues a million ids a second, so none can have reached that number, and the ids stay
below 2⁵³ for 285 years. Shards divide the number among them.
"""

import secrets
import time
from pathlib import Path

from streamrep.storage.files import write_atomically

COPY = "copy"

_EPOCH, _MOST = 1_735_689_600, 2**52


def mark_as_copy(folder: Path, shards: int = 1) -> None:
    write_atomically(folder / COPY, b"%d" % shards)


def shards_of_copy(folder: Path) -> int | None:
    """None unless the folder is a copy that has not been opened yet."""
    if not (path := folder / COPY).exists():
        return None
    return max(int(text), 1) if (text := path.read_bytes()).isdigit() else 1


def first_unused_id(next_id: int, shards: int = 1) -> int:
    """With a clock that is plainly wrong, it is a long way on at random."""
    first = (time.time_ns() // 1_000 - _EPOCH * 10**6) // shards
    return first if next_id < first < _MOST // shards else next_id + (2**40 + secrets.randbits(42)) // shards
