"""The decision log: one writer, whole calls or nothing, and a checksum chained through its lines."""

import json
import logging
import os
import re
import threading
import weakref
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from streamrep.core.errors import StateError
from streamrep.storage.disk import explain_failure, sync_file
from streamrep.storage.log_position import Position, PositionFile

Record: TypeAlias = dict[str, Any]

FORMAT, GAP = 1, "gap"

_SEAL = b',"crc":'
#: How a line can begin: printable ASCII, in which nothing follows a checksum but the closing brace.
_UNFINISHED = re.compile(rb'(?!.*,"crc":\d*(}.|[^\d}]))[ -~]*', re.DOTALL)
_OPENING = b'{"type":"'
_SECTOR = 512
#: How much of the log that a checkpoint covers is checked at a start.
_RECENT = 65_536

dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Log:
    """An append-only file of calls, and the lock on its folder.

    A call is one or more lines, all but the last marked `"more": true`. A call marked `"joined": true`
    counts only if the next one does. One thread at a time may append, while any may sync.

    Attributes:
        size: The bytes up to the end of the last whole call, counting those not yet synced.
        crc: The checksum of the line that ends there. It starts the checksum of the next.
        segment: The number that the file will have once it is sealed.
        synced: How much of the log is on the disk. After `calls`, how much of it was read intact.
        inherited: Whether this is a forked child's copy, which is closed.
    """

    def __init__(self, path: Path) -> None:
        if os.name != "posix":
            raise StateError("a journal needs the file locks of a POSIX system, such as Linux or macOS")
        self.path, self.size, self.crc, self.inherited = path, 0, 0, False
        self.segment, self.synced = 0, Position(0, 0)
        self._position = PositionFile(path.parent)
        self._queue, self._queued, self._synced = deque[bytes](), 0, 0
        self._writing = threading.RLock()
        self._failure: OSError | None = None
        self._file = path.open("ab", buffering=0)
        # The lock is on the folder, since the file gives way to others.
        self._folder = folder = os.open(path.parent, os.O_RDONLY)
        self._unlock = weakref.finalize(self, os.close, folder)
        _LOGS.add(self)
        if not lock_folder(folder):
            self.close()
            raise StateError(f"{path.parent} is in use: another process or Journal has it open")

    @property
    def closed(self) -> bool:
        return self._file.closed

    def stop(self) -> None:
        """Write nothing more, not even what is queued, but keep the folder locked."""
        with self._writing:
            self._file.close()
            self._position.close()

    def close(self) -> None:
        self.stop()
        self._unlock()

    def append(self, records: list[Record], joined: bool = False) -> None:
        """Queue one call. A value of type `bytes` is JSON already."""
        lines, crc = [], self.crc
        for place, record in enumerate(records, 1):
            ready = b""
            if bytes in map(type, record.values()):
                plain = {key: value for key, value in record.items() if type(value) is not bytes}
                ready = b"".join(b',"%b":%b' % (k.encode(), record[k]) for k in record if k not in plain)
                record = plain
            if place < len(records) or joined:
                record = record | {"more" if place < len(records) else "joined": True}
            line, crc = _sealed(dumps(record)[:-1].encode() + ready, crc)
            lines.append(line)
        self._queue.append(call := b"".join(lines))
        self.size, self.crc, self._queued = self.size + len(call), crc, self._queued + 1

    def sync(self) -> None:
        """Put every call queued so far on the disk. Threads that wait together share one write."""
        wanted = self._queued
        if self._synced >= wanted:
            return
        with self._writing:
            if self._synced >= wanted:
                return
            if self.closed:
                raise self._failure or StateError(
                    f"a failure closed the journal before this call was on the disk; open {self.path.parent} "
                    "again, and repeat the call with its key"
                )
            calls = [self._queue.popleft() for _ in range(len(self._queue))]
            try:
                rest = memoryview(b"".join(calls))
                while rest:
                    rest = rest[self._file.write(rest) :]
                sync_file(self._file.fileno())
            except BaseException as error:
                self._fail(error)
                raise
            self._synced += len(calls)
            self.synced = Position(self.segment, self.synced.size + sum(map(len, calls)))
            self._position.write(self.synced)

    def rotate(self, sealed: Path) -> None:
        """Give the file that name, and go on in an empty one. The checksum carries over."""
        with self._writing:
            self.sync()
            try:
                self.path.rename(sealed)
                self._file.close()  # first, so that a process which is out of descriptors can go on
                self._file, self.size, self.segment = self.path.open("xb", buffering=0), 0, self.segment + 1
                self.synced = Position(self.segment, 0)
                sync_file(self._folder)
            except BaseException as error:
                self._fail(error)
                raise

    def _fail(self, error: BaseException) -> None:
        """How much reached the disk is unknown, so nothing more may be written after it."""
        self.stop()
        if isinstance(error, OSError):
            self._failure = explain_failure(error, self.path)

    def calls(self, path: Path, start: int, crc: int) -> Iterator[list[Record]]:
        """The whole calls after byte `start` of this file or a sealed one, where the checksum was `crc`."""
        if path.stat().st_size < start:
            raise StateError(f"{path} is damaged: it is shorter than its checkpoint says")
        _check_before(path, start, crc)
        self.size, self.crc, self.synced = start, crc, Position(self.segment, start)
        calls: list[list[Record]] = [[]]
        with path.open("rb") as file:
            file.seek(start)
            for line in file:
                if not line.endswith(b"\n") and is_torn(line, start):
                    break
                crc = _checked(path, line, start, crc)
                start += len(line)
                calls[-1].append(record := json.loads(line))
                if "joined" in record:
                    calls.append([])
                elif "more" not in record:
                    self.size, self.crc = start, crc
                    yield from calls
                    calls = [[]]
            torn, self.synced = file.tell() - self.size, Position(self.segment, start)
        if torn and path != self.path:
            raise StateError(f"{path} is damaged: it is cut short")
        if torn:
            logging.getLogger("streamrep.journal").warning(
                "%s ends with a call that was cut short before it was answered; its %d bytes are dropped",
                path,
                torn,
            )

    def ends_with(self, crc: int) -> bool:
        """Whether that is the checksum of the file's last line."""
        seal = b"%b%d}\n" % (_SEAL, crc)
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - len(seal), 0))
            return file.read() == seal

    def cut(self) -> None:
        """Drop what follows the last whole call: a write that a crash cut short, never acknowledged."""
        self.synced = Position(self.segment, self.size)
        self._position.begin(self.synced)
        self._file.truncate(self.size)
        sync_file(self._file.fileno())


def lock_folder(descriptor: int) -> bool:
    """The system drops the lock when its holder dies, so a kill leaves nothing to clean up."""
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sealed_lines(records: Iterable[Record]) -> Iterator[bytes]:
    """The lines of a file of their own, with their checksums."""
    crc = 0
    for record in records:
        line, crc = _sealed(dumps(record)[:-1].encode(), crc)
        yield line


def _sealed(body: bytes, crc: int) -> tuple[bytes, int]:
    crc = zlib.crc32(body, crc)
    return b"%b%b%d}\n" % (body, _SEAL, crc), crc


def stated_crc(text: bytes) -> int | None:
    """The checksum that a line ends with, from which the next goes on."""
    with suppress(ValueError):
        return int(text[-24:].rpartition(_SEAL)[2].removesuffix(b"}\n"))
    return None


def computed_crc(line: bytes, before: int) -> int:
    return zlib.crc32(line.rpartition(_SEAL)[0], before)


def follows(line: bytes, before: int) -> bool:
    """Whether the line is whole, and came after one with that checksum."""
    return line.endswith(b"%b%d}\n" % (_SEAL, computed_crc(line, before)))


def gap_line(crc: int) -> bytes:
    """What stands in a sealed segment for lines that were taken out, so that the rest can be checked."""
    return b'{"type":"%b"%b%d}\n' % (GAP.encode(), _SEAL, crc)


def _checked(path: Path, line: bytes, start: int, crc: int) -> int:
    body, _, seal = line.rpartition(_SEAL)
    crc = zlib.crc32(body, crc)
    if seal != b"%d}\n" % crc:
        raise StateError(f"{path} is damaged: the line at byte {start:,} does not match its checksum")
    return crc


def _check_before(path: Path, end: int, crc: int) -> None:
    """Check the last lines that a checkpoint covers. Each needs only the checksum on the line before it."""
    if not end:
        return
    with path.open("rb") as file:
        start = file.seek(max(end - _RECENT, 0))
        lines = file.read(end - start).splitlines(keepends=True)
    if not lines[-1].endswith(b"%b%d}\n" % (_SEAL, crc)):
        raise StateError(f"{path} is damaged: the line before byte {end:,} does not match its checksum")
    before = None
    for line in lines:
        if before is not None:
            before = _checked(path, line, start, before)
        elif seal := re.search(rb',"crc":(\d{1,10})}\n', line):
            before = int(seal[1])
        start += len(line)


def is_torn(tail: bytes, start: int) -> bool:
    """Whether a crash can have left this last line: its beginning, then perhaps sectors never written."""
    text = tail.rstrip(b"\0")
    if text and len(text) < len(tail) and (start + len(text)) % _SECTOR:
        return False
    return _OPENING.startswith(text[: len(_OPENING)]) and _UNFINISHED.fullmatch(text) is not None


def _disown() -> None:
    """A forked child closes its copies, so that it can neither write nor keep a folder locked."""
    for log in _LOGS:
        log.inherited, log._writing = True, threading.RLock()  # another thread may have held the old one
        log.close()


_LOGS = weakref.WeakSet[Log]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
