"""Find an old decision in a recommender's log. Ids rise through the log, so it takes a binary search."""

import json
import mmap
import re
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from streamrep.storage import segments
from streamrep.storage.decision_log import Record, follows, stated_crc

#: The end of a slate's line. A context may hold the name `shown` too, but never with a list of lists.
_SLATE = re.compile(rb'"shown":\[\[(\d+),')


def slate_with(folder: Path, decision: int) -> Record | None:
    """The line of the slate that has that decision, unless it was erased or is no longer kept."""
    paths = [*(segments.sealed_path(folder, n) for n in segments.sealed(folder)), folder / segments.ACTIVE]
    for path in reversed(paths):
        # Retention may delete a segment meanwhile, and an empty file cannot be mapped.
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                line = _last_by(text, decision)
            if line is not None:
                return line if decision <= line["shown"][-1][0] else None
    return None


def _last_by(text: mmap.mmap, decision: int) -> Record | None:
    """The last slate that begins by that decision."""

    def first_after(offset: int) -> int:
        match = _SLATE.search(text, offset)
        return int(match[1]) if match else decision + 1

    if first_after(0) > decision:
        return None
    at = bisect_right(range(len(text)), decision, key=first_after) - 1
    start = text.rfind(b"\n", 0, at) + 1
    line, before = text[start : text.find(b"\n", at) + 1], stated_crc(text[max(start - 24, 0) : start])
    # A damaged line might name another user.
    return json.loads(line) if before is not None and follows(line, before) else None
