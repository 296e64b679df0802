"""Find the damaged lines of a log's files, and take them out."""

import json
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from streamrep.native.threads import with_pauses
from streamrep.storage.decision_log import Record, computed_crc, follows, gap_line, is_torn, stated_crc
from streamrep.storage.files import write_atomically
from streamrep.storage.migrations import format2


class Line(NamedTuple):
    start: int
    text: bytes
    intact: bool


def lines_of(path: Path, before: int | None = None, active: bool = False) -> Iterator[Line]:
    """Each line, checked against the one before it. Where that has no checksum, it must only be JSON.

    Args:
        before: The checksum that the file goes on from, if it is known.
        active: Whether a crash may have cut the last line short. Such a line is left out.
    """
    start, chained, earlier = 0, True, set() if before is None else {before}
    with path.open("rb") as file:
        for text in with_pauses(file):
            if active and not text.endswith(b"\n") and is_torn(text, start):
                return
            chained = chained if start else active or not format2.is_unchained(text)
            stated = stated_crc(text)
            if stated is not None and text == gap_line(stated):
                intact = True
            elif chained and earlier:
                intact = any(follows(text, crc) for crc in earlier)
            else:
                intact = _is_json(text)
            # Either a damaged line's checksum is as it was, or the rest of it is.
            computed = set() if intact else {computed_crc(text, crc) for crc in earlier}
            earlier = {stated, *computed} if stated else set()
            yield Line(start, text, intact)
            start += len(text)


def intact_calls(path: Path, start: int, before: int | None, active: bool) -> Iterator[list[Record]]:
    """The calls from that byte on. The lines before a damaged one in its call are left out with it."""
    call: list[Record] = []
    for line in lines_of(path, before, active):
        if line.start >= start:
            call = [*call, json.loads(line.text)] if line.intact else []
            if call and "more" not in call[-1]:
                yield call
                call = []


def end_of(path: Path) -> tuple[int, int]:
    """The size of the active file without a line that a crash cut short, and the last line's checksum."""
    (last,) = deque(lines_of(path, active=True), 1) or [Line(0, b"", True)]
    return last.start + len(last.text), stated_crc(last.text) or 0


def take_out(path: Path, damaged: list[Line], into: Path) -> None:
    """Move those lines to another file."""
    write_atomically(into, (into.read_bytes() if into.exists() else b"") + b"".join(n.text for n in damaged))
    status, starts = path.stat(), {line.start for line in damaged}
    write_atomically(path, (gap_line(0) if line.start in starts else line.text for line in lines_of(path)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # retention goes by it


def _is_json(text: bytes) -> bool:
    try:
        return text.endswith(b"\n") and isinstance(json.loads(text), dict)
    except ValueError:
        return False
