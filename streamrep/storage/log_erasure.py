"""Find the lines about some users in a log, and take them out of its sealed segments.

A line is about a user if it names them as its `user`, `task` or `into`, or if its `id` is that of a
decision which was made for them.
"""

import json
import mmap
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from streamrep.core.types import TaskId
from streamrep.storage import files, segments
from streamrep.storage.decision_log import Record, dumps, gap_line, stated_crc
from streamrep.storage.migrations import format2

#: A field that may say whom a line is about. It may be part of a nested value, so the line is then parsed.
_CLUE = re.compile(rb'"(?:user|into|task|id)":("(?:[^"\\]|\\.)*"|-?\d+|null)')
_MERGE = re.compile(
    rb'\n\{"type":"(?:merge_users|give_up_user)","user":("(?:[^"\\]|\\.)*"),"into":("(?:[^"\\]|\\.)*")'
)
#: Up to this many values are quicker to look for one at a time.
_FEW = 16
_FRAMING = ("crc", "more", "joined", "request", "key_hash")
#: A search holds the interpreter, so it takes this many bytes at a time.
_WINDOW = 2_000_000


def spellings(name: TaskId) -> list[TaskId]:
    """To a recommender, 7 and "7" are one user."""
    text = str(name)
    return [text, int(text)] if re.fullmatch(r"0|-?[1-9][0-9]{0,3999}", text) else [text]


def lines_about(folder: Path, names: Collection[TaskId]) -> Iterator[Record]:
    """Their lines, oldest first, without those fields that only hold the log together."""
    users, ids = set(names), set[int]()
    clues = {dumps(name).encode() for name in users}
    for path in [
        *(segments.sealed_path(folder, n) for n in segments.sealed(folder)),
        folder / segments.ACTIVE,
    ]:
        # Retention may delete a segment meanwhile.
        with suppress(FileNotFoundError), path.open("rb") as file:
            if os.fstat(file.fileno()).st_size:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                    for start, stop in _spans(text, users, ids, clues):
                        with suppress(ValueError):
                            line = json.loads(text[start:stop])
                            yield {name: line[name] for name in line if name not in _FRAMING}


def clean_copies(folder: Path, names: Collection[TaskId], below: int, suffix: str) -> list[tuple[Path, Path]]:
    """Write a clean copy of each segment before number `below` that needs one, and give it with its segment.

    They come newest first, and must replace the segments in that order. A reward is known for a user's only
    by an earlier line, so the work can then be begun again after a crash.
    """
    if not names:
        return []
    names = _with_earlier_ids(folder, names)
    users, ids, copies = set(names), set[int](), []
    clues = {dumps(name).encode() for name in users}
    for number in segments.sealed(folder):
        path = segments.sealed_path(folder, number)
        if number >= below or not (status := path.stat()).st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            lines = ((*span, _gap(text, span[1])) for span in _spans(text, users, ids, clues))
            if not (edits := sorted([*lines, *format2.keys_that_name(text, names)])):
                continue
            (copy := path.with_name(f".{path.name}{suffix}")).unlink(missing_ok=True)
            files.write_new(copy, _edited(text, edits), like=path)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # retention goes by it
        files.sync(copy)
        copies.append((copy, path))
    return copies[::-1]


def _edited(text: mmap.mmap, edits: list[tuple[int, int, bytes]]) -> Iterator[bytes]:
    kept = 0
    for start, stop, instead in [*edits, (len(text), len(text), b"")]:
        if start >= kept:
            yield from (text[at : min(at + _WINDOW, start)] for at in range(kept, start, _WINDOW))
            yield instead
            kept = stop


def _with_earlier_ids(folder: Path, names: Collection[TaskId]) -> set[TaskId]:
    """And the ids that were merged into them, which a user's record no longer tells once it has ended."""
    found = set(names)
    for number in segments.sealed(folder)[::-1]:
        if not (path := segments.sealed_path(folder, number)).stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            merges = _MERGE.findall(text)
        for merge in merges[::-1]:
            with suppress(ValueError):
                user, into = map(json.loads, merge)
                found.update(spellings(user) if into in found else ())
    return found


def _gap(text: mmap.mmap, stop: int) -> bytes:
    return gap_line(stated_crc(text[max(stop - 24, 0) : stop]) or 0)


def _windows(text: mmap.mmap) -> Iterator[tuple[int, int]]:
    """Spans of whole lines."""
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + _WINDOW) + 1 or len(text)
        yield start, stop
        start = stop


def _spans(
    text: mmap.mmap, users: set[TaskId], ids: set[int], clues: set[bytes]
) -> Iterator[tuple[int, int]]:
    """The lines to drop. `ids` and `clues` grow by the decisions that are found."""
    stop = 0
    windows = (
        window
        for window in _windows(text)
        if len(clues) > _FEW or any(text.find(b":" + clue, *window) >= 0 for clue in clues)
    )
    for match in (match for window in windows for match in _CLUE.finditer(text, *window)):
        if match[1] not in clues or match.start() < stop:
            continue
        start, stop = text.rfind(b"\n", 0, match.start()) + 1, text.find(b"\n", match.end()) + 1 or len(text)
        try:
            record: Record = json.loads(text[start:stop])
        except ValueError:  # a damaged line that seems to be theirs goes too
            yield start, stop
            continue
        if any(field in record and record[field] in users for field in ("user", "into", "task")):
            made = _decisions(record)
            ids.update(made)
            clues.update(b"%d" % number for number in made)
            yield start, stop
        elif record.get("id") in ids:
            yield start, stop


def _decisions(record: Record) -> list[int]:
    if "shown" in record:
        return [place[0] for place in record["shown"]]
    return [record["id"]] if type(record.get("id")) is int else []
