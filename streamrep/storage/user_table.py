"""Users' records in SQLite. Calls only read it; each checkpoint's changes are merged by another thread.

`secure_delete` zeroes what is deleted, but not the copies that are left in a page when its B-tree is
rebalanced. So nothing of a user is kept in a B-tree's pages. A record is padded so that all of it lies in
overflow pages, which never move, and it is found by a short hash of the name.
"""

import errno
import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from streamrep.core.errors import StateError
from streamrep.core.types import TaskId
from streamrep.storage import plain_data
from streamrep.storage.decision_log import dumps
from streamrep.storage.disk import explain_failure, sync_file
from streamrep.storage.files import PIECE
from streamrep.storage.plain_data import Plain

_PAGE = 512
#: By SQLite's file format: the least of a long row that stays in its own page, and an overflow page's room.
_LOCAL, _OVERFLOW = (_PAGE - 12) * 32 // 255 - 23, _PAGE - 4
#: Rows to a statement. After each, a busy process keeps this thread waiting for the interpreter.
_BATCH = 2_000
#: Rows to a query of a check. Fetching them keeps other threads waiting.
_SPAN = 100

_SCHEMA = f"""
    PRAGMA page_size = {_PAGE};
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS tasks (serial INTEGER PRIMARY KEY, hash INTEGER, until REAL, record BLOB);
    CREATE INDEX IF NOT EXISTS by_hash ON tasks (hash);
    CREATE INDEX IF NOT EXISTS by_until ON tasks (until) WHERE until IS NOT NULL;
    CREATE TABLE IF NOT EXISTS version (generation INTEGER, tasks INTEGER);
    CREATE TABLE IF NOT EXISTS set_aside (serial INTEGER PRIMARY KEY);
"""
_RECORDS = "SELECT serial, CAST(ifnull(record, '') AS BLOB) FROM tasks"
_NEXT_OPEN = f"serial > ? AND hash NOT NULL ORDER BY 1 LIMIT {_BATCH}"


class Damaged(StateError):
    """SQLite cannot read a part of the file."""


class Row(NamedTuple):
    """One task.

    Attributes:
        serial: A number that no other task of the folder has had.
        hash: `hash_of` its name, or None once it has ended.
        until: The time from which it is of use only to pending decisions, if there is one.
        record: What `pack` gave. If it is empty, the row is deleted.
    """

    serial: int
    hash: int | None
    until: float | None
    record: bytes


def hash_of(name: TaskId) -> int:
    return int.from_bytes(hashlib.blake2b(dumps(name).encode(), digest_size=4).digest(), signed=True)


def pack(record: Plain) -> bytes:
    """In zlib's format. Its own compressor would take a third of a busy service's checkpoint."""
    return isal_zlib.compress(plain_data.pack(record), isal_zlib.ISAL_BEST_SPEED)


def unpack(blob: bytes) -> Plain:
    """The record in a row of the table."""
    return unpack_record(memoryview(blob)[_LOCAL:])


def unpack_record(record: bytes | memoryview, arrays: bool = True) -> Plain:
    try:
        return plain_data.unpack(zlib.decompress(record), arrays)
    except zlib.error as error:
        raise ValueError(f"a record does not match its checksum: {error}") from None


class UserTable:
    """One thread at a time may read, while another merges."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader: sqlite3.Connection | None = None
        self._closed_at: int | None = None

    def version(self) -> tuple[int, int]:
        """The checkpoint that was last merged, and how many tasks it left."""
        if not self.path.exists():
            raise StateError(f"{self.path.parent} is damaged: it has a checkpoint, but no {self.path.name}")
        with self._connection() as database:
            generation, tasks = database.execute("SELECT * FROM version").fetchone() or (0, 0)
        return generation, tasks

    def named(self, name: TaskId) -> list[tuple[int, bytes]]:
        """The serial and blob of each open task that may have that name, latest first."""
        return self._read(f"{_RECORDS} WHERE hash = ? ORDER BY 1 DESC", hash_of(name))

    def numbered(self, serial: int) -> bytes:
        """That row's blob, which is empty if the row is missing or cannot be read."""
        with suppress(Damaged):
            for _, blob in self._read(f"{_RECORDS} WHERE serial = ?", serial):
                return blob
        return b""

    def set_aside(self) -> set[int]:
        """The serials of the rows that are known to be damaged."""
        with suppress(Damaged):  # format 2 has no such list
            return {serial for serial, _ in self._read("SELECT serial, ? FROM set_aside", 0)}
        return set()

    def all_open(self) -> Iterator[tuple[int, bytes]]:
        query, last = f"{_RECORDS} WHERE {_NEXT_OPEN}", -1
        while rows := self._read(query, last):
            yield from rows
            last = rows[-1][0]

    def open_serials(self, after: int) -> Iterator[int]:
        while rows := self._read(f"SELECT serial, '' FROM tasks WHERE {_NEXT_OPEN}", after):
            yield from (serial for serial, _ in rows)
            after = rows[-1][0]

    def merge(
        self,
        generation: int,
        rows: Iterable[Row],
        now: float,
        held: list[int],
        afresh: bool,
        damaged: list[int],
    ) -> int:
        """Apply a checkpoint's changes, and return the number of tasks. Doing so twice does no harm.

        Rows whose time has passed are deleted, unless they are `held`. With `afresh`, all earlier ones are.
        The `damaged` ones are set aside. Each batch is committed, so that no long write holds up the log's.
        """
        with self._connection() as database:
            database.executescript(_SCHEMA + "BEGIN IMMEDIATE;" + "DELETE FROM tasks;" * afresh)
            rows, gone = iter(rows), []
            most = min(_BATCH, database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(Row._fields))
            while batch := list(islice(rows, most)):
                gone += [row.serial for row in batch if not row.record]
                if values := [(*row[:3], _padded(row.record)) for row in batch if row.record]:
                    marks = ",".join(["(?,?,?,?)"] * len(values))
                    database.execute(f"REPLACE INTO tasks VALUES {marks}", [*chain.from_iterable(values)])
                if len(batch) == most:
                    database.execute("COMMIT")
                    database.execute("BEGIN IMMEDIATE")
            listed = "(SELECT value FROM json_each(?))"
            database.execute(f"DELETE FROM tasks WHERE serial IN {listed}", [dumps(gone)])
            database.execute(
                f"DELETE FROM tasks WHERE until <= ? AND serial NOT IN {listed}", [now, dumps(held)]
            )
            database.execute(
                f"REPLACE INTO set_aside SELECT serial FROM tasks WHERE serial IN {listed}", [dumps(damaged)]
            )
            database.execute("DELETE FROM set_aside WHERE serial NOT IN (SELECT serial FROM tasks)")
            database.execute("DELETE FROM version")
            count = "(SELECT count(*) FROM tasks) - (SELECT count(*) FROM set_aside)"
            database.execute(f"INSERT INTO version SELECT ?, {count}", [generation])
            database.execute("COMMIT")
            # The write-ahead log has earlier versions of pages, so it is emptied.
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise OSError(f"{self.path} is being read by another program")
            return int(database.execute("SELECT tasks FROM version").fetchone()[0])

    def retime(self, until: Callable[[Plain], float | None]) -> None:
        """Give each open task the time that its record now leads to."""
        last = -1
        with self._connection() as database:
            while rows := database.execute(f"{_RECORDS} WHERE {_NEXT_OPEN}", [last]).fetchall():
                database.execute("BEGIN IMMEDIATE")
                for last, blob in rows:
                    with suppress(ValueError):
                        database.execute(
                            "UPDATE tasks SET until = ? WHERE serial = ?", [until(unpack(blob)), last]
                        )
                database.execute("COMMIT")

    def problems(self) -> list[str]:
        """What SQLite finds wrong with the file's pages and indexes."""
        try:
            with self._connection() as database:
                return [line for (line,) in database.execute("PRAGMA integrity_check(3)") if line != "ok"]
        except Damaged as error:
            return [str(error.__cause__)]

    def readable(self, end: int) -> Iterator[Row]:
        """Every row below that serial that SQLite can still read. A damaged page does not stop it."""
        query = "SELECT serial, hash, until, CAST(record AS BLOB) FROM tasks WHERE serial BETWEEN ? AND ?"
        spans = [(start, min(start + _SPAN, end) - 1) for start in range(0, end, _SPAN)][::-1]
        with suppress(Damaged), self._connection() as database:
            while spans:
                first, last = spans.pop()
                try:
                    rows = database.execute(query, (first, last)).fetchall()
                except sqlite3.DatabaseError:
                    middle, rows = (first + last) // 2, []
                    spans += [(middle + 1, last), (first, middle)] if first < last else []
                yield from (Row(n, hash, until, (blob or b"")[_LOCAL:]) for n, hash, until, blob in rows)

    def copy_to(self, path: Path) -> None:
        with self._connection() as database, path.open("ab") as file, closing(sqlite3.connect(path)) as copy:
            database.backup(copy, pages=PIECE // _PAGE, progress=lambda *_: sync_file(file.fileno()))

    def close(self, generation: int) -> None:
        """It can still be read afterwards, for as long as that checkpoint is its latest."""
        self._closed_at = generation
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def _read(self, query: str, value: int) -> list[tuple[int, bytes]]:
        if self._closed_at is not None:
            if self.version()[0] > self._closed_at:
                raise StateError(f"this journal is closed, and {self.path.parent} has changed since")
            with self._connection() as database:
                return database.execute(query, [value]).fetchall()
        try:
            self._reader = self._reader or self._connect()
            return self._reader.execute(query, [value]).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._translated(error) from error

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=10, isolation_level=None, check_same_thread=False)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._connect()) as database:
                database.executescript(
                    "PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                    "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8000"
                )
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:  # its message may quote a damaged schema
            raise self._translated(error) from error

    def _translated(self, error: Exception) -> Exception:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        if code == sqlite3.SQLITE_FULL:
            return explain_failure(OSError(errno.ENOSPC, None), self.path)
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            return OSError(f"{self.path}: {error}")
        return Damaged(f"{self.path} is damaged: {error}")


def _padded(record: bytes) -> bytes:
    return b"".join([bytes(_LOCAL), record, bytes(-len(record) % _OVERFLOW)])
