"""A checkpoint's changed users, as a file that waits until it has been merged into the table of users."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from streamrep.core.types import TaskId
from streamrep.ledger.ledger import expiry
from streamrep.ledger.tasks import Task
from streamrep.ledger.user_cache import UserCache
from streamrep.ledger.user_checkpoints import Snapshot
from streamrep.storage import statefile
from streamrep.storage.codec import refusing
from streamrep.storage.decision_log import Record
from streamrep.storage.statefile import Section
from streamrep.storage.user_table import Row, UserTable

#: The start of the file's name, which ends with the checkpoint's generation.
CHANGES = "changes-"
_ROWS = 2_000


def changes_of(
    user_cache: UserCache, snapshot: Snapshot, erased: list[TaskId], more: Iterable[Task]
) -> Iterator[Section]:
    """`more` are further open tasks, for a new folder's table."""
    ledger = user_cache.ledger
    # Without a timeout, only the rows of ended tasks can be deleted, so only those need holding.
    held = [
        task.serial
        for task in snapshot.held
        if ledger.expiry_of(task) is not None or not task.listed or task.closed
    ]
    about = {"now": ledger.now, "afresh": not user_cache.stocked, "erased": erased, "held": held}
    timeouts = {"timeout": ledger.settings.task_timeout} if user_cache.retimed else {}
    yield "about", about | timeouts | {"damaged": sorted(user_cache.set_aside)}

    def further() -> Iterator[Row]:
        for serial, task in zip(count(user_cache.next_serial), more):
            user_cache.next_serial = serial + 1
            yield snapshot.row(serial, task)

    rows = chain(snapshot.rows(), further())
    while batch := list(islice(rows, _ROWS)):
        data = np.frombuffer(b"".join(row.record for row in batch), np.uint8)
        yield "rows", {"heads": [[*row[:3], len(row.record)] for row in batch], "records": data}


def merge_changes(folder: Path, table: UserTable, generation: int) -> tuple[Record, int] | None:
    """Give the table a checkpoint's changes, if they are still there.

    Returns their head, and how many users.
    """
    if not (changes := folder / f"{CHANGES}{generation}").exists():
        return None
    with refusing(f"{changes} is damaged"):
        sections = (node for _, node in statefile.read(changes))
        about, rows = next(sections), chain.from_iterable(map(_rows_of, sections))
        now, held, damaged = about["now"], about["held"], about.get("damaged", [])
        if "timeout" in about and not about["afresh"]:
            table.retime(
                lambda record: expiry(record["seen"], record.get("shown_only", False), about["timeout"])
            )
        return about, table.merge(generation, rows, now, held, about["afresh"], damaged)


def _rows_of(batch: Any) -> Iterator[Row]:
    data, start = batch["records"].tobytes(), 0
    for serial, hash, until, length in batch["heads"]:
        yield Row(serial, hash, until, data[start : start + length])
        start += length
