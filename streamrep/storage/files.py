"""Replace a file so that a crash, a full disk or another thread leaves it whole and up to date."""

import itertools
import os
import re
import secrets
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from streamrep.storage.disk import sync_file

SCRATCH, SENT, _ELSEWHERE = ".tmp", "backup-to-send", "scratch-elsewhere"
#: A long file is synced after each piece of this size, since the log's own sync would wait for all of it.
PIECE = 2_000_000


@dataclass
class _Turn:
    """What the threads that are writing to one path share: the number of the content that it holds."""

    latest: int = -1
    lock: threading.Lock = field(default_factory=threading.Lock)


_NUMBERS = itertools.count()
_TURNS = WeakValueDictionary[Path, _Turn]()
_TURNS_LOCK = threading.Lock()


def write_atomically(
    path: str | os.PathLike[str],
    data: bytes | Iterable[bytes | memoryview],
    lock: AbstractContextManager[object] | None = None,
) -> None:
    """Replace `path` with `data`. After a crash or a full disk it holds the old content or the new.

    `lock` is held while `data` is gone through, and not while the disk is waited for. Of several threads
    that write to one path, the last to get the lock wins, whichever is the last to finish.
    """
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}{SCRATCH}")
    with _TURNS_LOCK:
        turn = _TURNS.setdefault(target, _Turn())
    try:
        with scratch.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, scratch)
            with lock or nullcontext():
                number = next(_NUMBERS)
                file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            sync_file(file.fileno())
        with turn.lock:
            if number > turn.latest:
                scratch.replace(target)
                turn.latest = number
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        scratch.unlink(missing_ok=True)
    sync_folder(target.parent)


def write_new(path: Path, chunks: Iterable[bytes | memoryview], like: Path) -> None:
    """Write and sync a file that does not exist yet, with the permissions of another. It takes no lock."""
    with path.open("xb") as file:
        shutil.copymode(like, path)
        waiting = 0
        for chunk in chunks:
            data = memoryview(chunk).cast("B")
            for start in range(0, len(data), PIECE):
                if (waiting := waiting + file.write(data[start : start + PIECE])) >= PIECE:
                    file.flush()
                    sync_file(file.fileno())
                    waiting = 0
        file.flush()
        sync_file(file.fileno())


def copy(path: Path, folder: Path) -> None:
    """With its permissions and its time."""
    with path.open("rb") as file:
        write_new(folder / path.name, iter(lambda: file.read(PIECE), b""), like=path)
    shutil.copystat(path, folder / path.name)


def link(path: Path, folder: Path) -> None:
    """For a file that is only ever replaced whole. Not every file system has hard links."""
    try:
        os.link(path, folder / path.name)
    except OSError:
        copy(path, folder)


def is_to_be_sent(path: Path) -> bool:
    """Whether it lies within the `scratch_folder` of a backup that is only to be sent on."""
    return any(re.fullmatch(rf"\.{SENT}\.[0-9a-f]{{8}}\{SCRATCH}", folder.name) for folder in path.parents)


def remove(path: Path) -> None:
    with freed_slowly(path):
        path.unlink()


@contextmanager
def freed_slowly(path: Path) -> Iterator[None]:
    """For a block that deletes or replaces that file, which is made to last as the block ends.

    The file is then emptied in pieces, since the log's sync would wait while it was freed whole.
    """
    try:
        file = path.open("r+b") if path.stat().st_size > 2 * PIECE else None
    except OSError:
        file = None
    with file or nullcontext():
        yield
        sync_folder(path.parent)
        with suppress(OSError):
            if file is not None and _is_unused(file.fileno()):
                for size in range(file.seek(0, os.SEEK_END) - 2 * PIECE, 0, -2 * PIECE):
                    file.truncate(size)
                    sync_file(file.fileno())


def _is_unused(descriptor: int) -> bool:
    """Whether the file has no name and no reader. Linux refuses a lease on one that anybody else has open."""
    if sys.platform != "linux" or os.fstat(descriptor).st_nlink:
        return False
    import fcntl

    for lease in fcntl.F_WRLCK, fcntl.F_UNLCK:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, lease)
    return True


@contextmanager
def scratch_folder(beside: Path, owner: Path) -> Iterator[Path]:
    """A new folder beside that path. If the process is killed, `sweep` on the folder `owner` removes it."""
    suffix = f".{secrets.token_hex(4)}{SCRATCH}"
    scratch, note = beside.with_name(f".{beside.name}{suffix}"), owner / f".{_ELSEWHERE}{suffix}"
    try:
        if scratch.parent != owner:
            write_atomically(note, os.fsencode(scratch))
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        note.unlink(missing_ok=True)


def sweep(folder: Path, suffix: str = SCRATCH) -> None:
    """Delete what unfinished writes and backups have left."""
    for scratch in folder.glob(f".*{suffix}"):
        if scratch.name.startswith(f".{_ELSEWHERE}."):
            named = Path(os.fsdecode(scratch.read_bytes()))
            if named.name.startswith(".") and named.suffixes[-2:] == scratch.suffixes[-2:]:
                shutil.rmtree(named, ignore_errors=True)
        shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink(missing_ok=True)


def sync(path: Path) -> None:
    with path.open("rb") as file:
        sync_file(file.fileno())


def sync_all(folder: Path) -> None:
    for path in folder.iterdir():
        sync(path)
    sync_folder(folder)


def sync_folder(folder: Path) -> None:
    """Make a folder's renames and new files survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)
