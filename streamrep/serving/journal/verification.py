"""Verify every file of a state folder against its checksums, and against the others. Nothing changes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Self

from streamrep.core.errors import StateError
from streamrep.native.threads import with_pauses
from streamrep.serving.journal.changes import CHANGES
from streamrep.serving.journal.checkpoints import CHECKPOINT, EVIDENCE, SET_ASIDE, USERS
from streamrep.serving.journal.outbox import OUTBOX, Outbox
from streamrep.storage import log_check, segments, statefile, user_table
from streamrep.storage.codec import refusing
from streamrep.storage.decision_log import stated_crc
from streamrep.storage.log_check import Line
from streamrep.storage.log_position import Position, read_position
from streamrep.storage.segments import ACTIVE
from streamrep.storage.user_table import Damaged, Row, UserTable

_LINES_NAMED = 3


class Finding(NamedTuple):
    """Something wrong with a file.

    Attributes:
        state: A repair can set aside what is `damaged`. What is `lost` needs a backup.
    """

    file: str
    problem: str
    state: Literal["damaged", "lost", "set aside"] = "damaged"

    def __str__(self) -> str:
        return f"{self.file}: {self.problem}"


class Covered(NamedTuple):
    """What a checkpoint says of the other files: its number, its log, and how many rows users have had."""

    generation: int
    log: Position
    crc: int
    rows: int

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = statefile.read(folder / CHECKPOINT)
        with refusing(f"{file.name} is damaged: its content is not a valid state"):
            nodes = {name: node for name, node in file if name in ("journal", "index")}
            own, rows = nodes["journal"], nodes.get("index", {}).get("next_serial", 0)
            return cls(
                own.get("generation", 0), Position(own.get("segment", 0), own["size"]), own["crc"], rows
            )


def verify(folder: Path) -> list[Finding]:
    try:
        covered = Covered.read(folder)
    except (StateError, FileNotFoundError) as error:
        return [Finding(CHECKPOINT, _problem(error), "lost")]
    found = [*of_small_files(folder, covered), *of_users(folder, covered), *of_log(folder, covered)]
    if (folder / SET_ASIDE).exists():
        found.append(Finding(SET_ASIDE, "it has what an earlier repair took out", "set aside"))
    return found


def of_small_files(folder: Path, covered: Covered) -> Iterator[Finding]:
    for name in OUTBOX, EVIDENCE, f"{CHANGES}{covered.generation}":
        try:
            if name == OUTBOX:
                Outbox(folder)
            elif (folder / name).exists() and (name != EVIDENCE or (folder / name).stat().st_size):
                statefile.read(folder / name)
        except StateError as error:
            yield Finding(name, _problem(error))


def of_users(folder: Path, covered: Covered) -> Iterator[Finding]:
    table, merging = UserTable(folder / USERS), (folder / f"{CHANGES}{covered.generation}").exists()
    if not covered.rows or (merging and covered.generation == 1):
        return
    try:
        generation, expected = table.version()
    except StateError as error:
        yield Finding(USERS, str(error.__cause__) if isinstance(error, Damaged) else "it is missing")
        return
    if generation != covered.generation and not (merging and generation < covered.generation):
        yield Finding(USERS, f"it and {CHECKPOINT} are from different moments", "lost")
        return
    for problem in table.problems()[:1]:
        yield Finding(USERS, f"SQLite reports: {' '.join(problem.split())}")
    known, counts = table.set_aside(), {"whole": 0, "misfiled": 0, "damaged": 0}
    table.close(generation)
    for row in with_pauses(table.readable(covered.rows)):
        if row.serial not in known:
            counts[
                "damaged" if (right := refiled(row)) is None else "whole" if right == row else "misfiled"
            ] += 1
    for count, what in (
        (counts["damaged"], "with a damaged record"),
        (counts["misfiled"], "filed under a wrong name"),
        (expected - sum(counts.values()), "missing"),
    ):
        if count > 0:
            yield Finding(USERS, f"{_counted(count, 'user')} {what}")
    if known:
        yield Finding(USERS, f"{_counted(len(known), 'damaged record')} set aside", "set aside")


def refiled(row: Row) -> Row | None:
    """The row under the hash of the name in its record. None if the record is damaged."""
    try:
        record = user_table.unpack_record(row.record, arrays=False)
    except ValueError:
        return None
    return row._replace(hash=None if record["closed"] else user_table.hash_of(record["name"]))


def of_log(folder: Path, covered: Covered) -> Iterator[Finding]:
    for path, lines in damaged_lines(folder):
        named = ", ".join(map(_described, lines[:_LINES_NAMED])) + ", …" * (len(lines) > _LINES_NAMED)
        yield Finding(path.name, f"{_counted(len(lines), 'damaged line')}: {named}")
    numbers, needed = segments.sealed(folder), max(covered.log, read_position(folder))
    active = max([covered.log.segment, *(number + 1 for number in numbers)])
    for number in sorted(
        set(range(min([*numbers, covered.log.segment]), max(active, needed.segment))) - {*numbers}
    ):
        state: Literal["damaged", "set aside"] = "damaged" if number >= covered.log.segment else "set aside"
        yield Finding(segments.sealed_path(folder, number).name, "it is missing", state)
    for position in {covered.log, needed}:
        path = (
            folder / ACTIVE if position.segment >= active else segments.sealed_path(folder, position.segment)
        )
        if not path.exists():
            yield from (
                [Finding(ACTIVE, "it is missing")] if path.name == ACTIVE and position == needed else []
            )
        elif (size := path.stat().st_size) < position.size and (position == needed or path.name != ACTIVE):
            yield Finding(path.name, f"it is cut short, at {size:,} of the {position.size:,} bytes written")


def damaged_lines(folder: Path) -> Iterator[tuple[Path, list[Line]]]:
    crc, following = None, 0
    for number in [*segments.sealed(folder), None]:
        path = folder / ACTIVE if number is None else segments.sealed_path(folder, number)
        before, lines = 0 if number == 0 else crc if number in (None, following) else None, []
        crc = None
        for line in log_check.lines_of(path, before, number is None) if path.exists() else ():
            lines += [] if line.intact else [line]
            crc = (line.intact and stated_crc(line.text)) or None
        following = (number or 0) + 1
        if lines:
            yield path, lines
    for path in sorted(folder.glob("items-*.jsonl")):
        if lines := [line for line in log_check.lines_of(path, 0) if not line.intact]:
            yield path, lines


def _described(line: Line) -> str:
    kind = re.match(rb'\{"type":"(\w+)"', line.text)
    return f"at byte {line.start:,}" + (f" ({kind[1].decode()})" if kind else "")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _problem(error: Exception) -> str:
    return "it is missing" if isinstance(error, OSError) else str(error).rpartition("is damaged: ")[2]
