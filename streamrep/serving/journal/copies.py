"""Copies of a folder, which must not issue the ids that the original went on to issue.

So a backup has a file that says it is one. When it is opened, its ids go on from the number of microseconds
since 2025. No service issues a million ids a second, so none can have reached that number, and the ids stay
below 2⁵³ for 285 years. Shards divide the number among them.
"""

import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from streamrep.serving.journal.changes import CHANGES
from streamrep.serving.journal.checkpoints import CHECKPOINT, EVIDENCE, USERS
from streamrep.serving.source_files import SOURCES
from streamrep.storage import files
from streamrep.storage.decision_log import Log
from streamrep.storage.log_position import SYNCED
from streamrep.storage.user_table import UserTable

COPY = "copy"

_EPOCH, _MOST = 1_735_689_600, 2**52


def copy_files(log: Log, table: UserTable, folder: Path) -> None:
    """Between checkpoints: copy all that a start needs, and the retained log.

    A copy that is only to be sent on shares the files that cannot change, which spares the disk.
    """
    log.sync()
    synced = log.synced
    for path in log.path.parent.iterdir():
        if path.name.startswith((CHECKPOINT, EVIDENCE, CHANGES, SOURCES, "decisions", "items-")):
            shared = files.is_to_be_sent(folder) and path != log.path
            (files.link if shared else files.copy)(path, folder)
    os.truncate(folder / log.path.name, synced.size)
    (folder / SYNCED).write_bytes(synced.packed())
    table.copy_to(folder / USERS)
    with suppress(FileNotFoundError):
        shutil.copymode(table.path, folder / USERS)
    files.sync_all(folder)


def mark_as_copy(folder: Path, shards: int = 1) -> None:
    files.write_atomically(folder / COPY, b"%d" % shards)


def shards_of_copy(folder: Path) -> int | None:
    """None unless the folder is a copy that has not been opened yet."""
    if not (path := folder / COPY).exists():
        return None
    return max(int(text), 1) if (text := path.read_bytes()).isdigit() else 1


def first_unused_id(next_id: int, shards: int = 1) -> int:
    """With a clock that is plainly wrong, it is a long way on at random."""
    first = (time.time_ns() // 1_000 - _EPOCH * 10**6) // shards
    return first if next_id < first < _MOST // shards else next_id + (2**40 + secrets.randbits(42)) // shards
