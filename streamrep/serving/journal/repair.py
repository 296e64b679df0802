"""Check a stopped folder, and set aside what is damaged so that the rest serves.

What is taken out goes into the folder's `set-aside`. A repair that is cut short can be run again.
"""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamrep.core.errors import InputError, StateError
from streamrep.serving.journal import verification
from streamrep.serving.journal.checkpoints import CHECKPOINT, SET_ASIDE, USERS
from streamrep.serving.journal.copies import mark_as_copy
from streamrep.serving.journal.folder import Folder
from streamrep.serving.journal.verification import Covered, Finding
from streamrep.storage import files, log_check, segments
from streamrep.storage.decision_log import lock_folder
from streamrep.storage.segments import ACTIVE
from streamrep.storage.user_table import Row, UserTable


def check(folder: Path) -> list[Finding]:
    if not any((folder / name).exists() for name in (CHECKPOINT, ACTIVE, USERS)):
        raise InputError(f"{folder} is not a state folder: it has no {CHECKPOINT}")
    with _locked(folder):
        return verification.verify(folder)


def repair(folder: Path, shards: int = 1) -> None:
    """The checkpoint must be whole. `shards` is how many the service has, of which this is one."""
    with _locked(folder):
        covered = Covered.read(folder)
        small = list(verification.of_small_files(folder, covered))
        users = any(each.state == "damaged" for each in verification.of_users(folder, covered))
        if users or any(each.file.endswith(f"-{covered.generation}") for each in small):
            _rebuild_table(folder, covered)
        for finding in small:
            (folder / finding.file).replace(_aside(folder) / finding.file)
        needed = {ACTIVE, *(segments.sealed_path(folder, covered.log.segment + n).name for n in range(1_000))}
        if salvaging := any(each.file in needed for each in verification.of_log(folder, covered)):
            mark_as_copy(folder, shards)  # the lost lines may have issued ids
    if salvaging:
        Folder(folder, None, None, {}, 0.0, {}, salvage=True).close()
    with _locked(folder):
        for path, lines in verification.damaged_lines(folder):
            log_check.take_out(path, lines, _aside(folder) / path.name)


def _rebuild_table(folder: Path, covered: Covered) -> None:
    old, damaged = UserTable(folder / USERS), list[int]()

    def rows() -> Iterator[Row]:
        for row in old.readable(covered.rows) if old.path.exists() else ():
            damaged.extend([row.serial] * ((right := verification.refiled(row)) is None))
            yield right or row

    with files.scratch_folder(folder / USERS, folder) as scratch:
        UserTable(scratch / USERS).merge(covered.generation, rows(), -math.inf, [], True, damaged)
        shutil.copymode(folder / CHECKPOINT, scratch / USERS)
        with suppress(FileNotFoundError):
            shutil.copy2(old.path, _aside(folder))
        for journal in folder.glob(f"{USERS}-*"):
            journal.replace(_aside(folder) / journal.name)
        (scratch / USERS).replace(old.path)
    files.sync_folder(folder)


def _aside(folder: Path) -> Path:
    (path := folder / SET_ASIDE).mkdir(exist_ok=True)
    return path


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not lock_folder(descriptor):
            raise StateError(f"{folder} is in use; stop the service first, or check a backup of it")
        yield
    finally:
        os.close(descriptor)
