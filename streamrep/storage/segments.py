"""The files of a folder's decision log, and how long they are kept. See docs/reference/state.md.

Calls go into `decisions.jsonl`, which is now and then sealed as `decisions-N.jsonl`. Lines name items without
describing them, so some segments have an `items-N.jsonl` of what was on offer as they began. A *run* is
such a segment and those after it that have none. Retention deletes whole runs, oldest first.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamrep.storage.files import remove

ACTIVE = "decisions.jsonl"

_RUN_BYTES = 64_000_000
#: What is retained makes at least this many runs, so that deleting one leaves most of it.
_RUNS = 8


def sealed_path(folder: Path, number: int) -> Path:
    return folder / f"decisions-{number:08}.jsonl"


def items_path(folder: Path, number: int) -> Path:
    return folder / f"items-{number:08}.jsonl"


def sealed(folder: Path) -> list[int]:
    """The numbers of the sealed segments, oldest first."""
    return _numbers(folder, "decisions")


def _numbers(folder: Path, kind: str) -> list[int]:
    names = (re.fullmatch(rf"{kind}-(\d+)\.jsonl", path.name) for path in folder.iterdir())
    return sorted(int(name[1]) for name in names if name)


def log_files(folder: Path) -> list[Path]:
    """What a reader goes through: the items on offer at the oldest run's start, if any, and every segment."""
    numbers, starts = sealed(folder), _numbers(folder, "items")
    if starts and (not numbers or numbers[0] != 0):
        numbers = [number for number in numbers if number >= starts[0]]
    elif starts[:1] != [0]:
        starts = []
    paths = [sealed_path(folder, number) for number in numbers]
    return [*(items_path(folder, number) for number in starts[:1]), *paths, folder / ACTIVE]


class Extent(NamedTuple):
    """The bytes of the files other than the active one: all, the latest run's segments, and its items."""

    total: int = 0
    run: int = 0
    items: int = 0


@dataclass(frozen=True, slots=True)
class Retention:
    """How much of the log is kept, and for how long."""

    size: float = math.inf
    seconds: float = math.inf

    def ends_run(self, extent: Extent, active: int, age: float) -> bool:
        """Whether the latest run is long enough. It should outweigh the list of items that the next needs."""
        enough = min(max(_RUN_BYTES, 4 * extent.items), self.size / _RUNS)
        return extent.run + active >= enough or age >= self.seconds / _RUNS

    def trim(self, folder: Path, needed: int, now: float) -> Extent:
        """Delete the runs that are past the limits, but no segment from number `needed` on."""
        numbers, starts = sealed(folder), _numbers(folder, "items")
        files = {n: sealed_path(folder, n).stat() for n in numbers}
        lists = {n: items_path(folder, n).stat().st_size for n in starts}
        # Room is left for the latest run to grow to its full length.
        room, edges = self.size * (1 - 1 / _RUNS), [n for n in starts or [*numbers, needed] if n <= needed]
        total = sum(file.st_size for file in files.values()) + sum(lists.values())
        for edge in edges:
            run = [n for n in files if n < edge]
            if run and total <= room and files[run[-1]].st_mtime > now - self.seconds:
                break
            # The list goes first: a reader skips segments that come before the oldest list.
            for number in [n for n in lists if n < edge]:
                total -= lists.pop(number)
                remove(items_path(folder, number))
            for number in run:
                total -= files.pop(number).st_size
                remove(sealed_path(folder, number))
        latest = max(lists, default=needed)
        run_bytes = sum(file.st_size for number, file in files.items() if number >= latest)
        return Extent(total, run_bytes, lists.get(latest, 0))
