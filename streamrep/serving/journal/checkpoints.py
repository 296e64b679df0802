"""Write a folder's checkpoints while its calls go on. docs/reference/state.md gives the steps."""

import logging
import math
import os
import secrets
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from streamrep.core.errors import StateError
from streamrep.core.types import TaskId
from streamrep.ledger import saving
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.tasks import Task
from streamrep.ledger.user_cache import UserCache
from streamrep.ledger.user_checkpoints import Snapshot
from streamrep.recommender.policy_state import FeatureState
from streamrep.recommender.state import RecommenderState
from streamrep.serving import folder_settings
from streamrep.serving.journal.changes import CHANGES, changes_of, merge_changes
from streamrep.serving.journal.idempotency_keys import Held
from streamrep.serving.journal.outbox import Outbox
from streamrep.serving.service_state import ServiceState
from streamrep.storage import files, log_erasure, segments, statefile
from streamrep.storage.codec import refusing
from streamrep.storage.decision_log import FORMAT, Log, Record, sealed_lines
from streamrep.storage.disk import explain_failure
from streamrep.storage.forking import in_child
from streamrep.storage.schema import Shared, Within
from streamrep.storage.segments import Extent, Retention

CHECKPOINT, USERS = "checkpoint", "users.db"
#: A shard's latest evidence, which is kept for a repeated request.
EVIDENCE = "evidence"
#: The folder of what a repair has taken out.
SET_ASIDE = "set-aside"

#: A checkpoint of about this many bytes is written by the call that it falls due in.
_SMALL, _TASK_BYTES = 256_000, 200
#: These bound the work of a start after a crash, and the memory of users who wait to be written.
_BUSY_SECONDS, _BUSY_CALLS, _MOST_CHANGED = 2.0, 1_000, 20_000
#: Erasures that come within this many seconds share one pass through the log.
_ERASURE_WAIT = 30.0
_RETRY_SECONDS = 5.0


@dataclass(slots=True, eq=False)
class Checkpoint:
    ledger: Annotated[Ledger, Shared("agent")]
    recommender: Annotated[RecommenderState | None, Shared("recommender")]
    #: If not, decisions are logged without their candidates, and the log begins again after each checkpoint.
    keep_log: bool
    #: The log that this state covers: that many bytes of that segment. Its next line continues from `crc`.
    size: Annotated[int, Within(0)] = 0
    crc: int = 0
    segment: Annotated[int, Within(0)] = 0
    #: The idempotency keys and the state of the service. These names are those of the stored fields.
    receipts: Held = field(default_factory=OrderedDict)
    desk: ServiceState = field(default_factory=ServiceState)
    #: How far each queue has been read.
    offsets: dict[str, str | int] = field(default_factory=dict)
    #: Counts the checkpoints. The table of users says which of them it has last merged.
    generation: Annotated[int, Within(0)] = 0
    #: When the log's latest run began.
    run_began: float = 0.0
    #: While a queue has a backlog, the time up to which it has been read.
    read_until: float | None = None

    @property
    def copies_rows(self) -> bool:
        """Whether decisions are logged with their candidates, so that the log needs no list of items."""
        return self.recommender is None or isinstance(self.recommender, FeatureState)


class Checkpointer:
    """Decides when a checkpoint is due, and takes it through its steps.

    Attributes:
        turn: Held from `begin` to the end of what it returns, and by a backup. Its holder waits for no call.
        erased: The users whose lines may still be in the log, in the order of their erasure.
        calls, busy: How many calls have been logged since the last snapshot, and the seconds that they took.
        spacing: For that many seconds after a snapshot, `busy` brings on no other.
    """

    def __init__(self, state: Checkpoint, user_cache: UserCache, log: Log, settings: dict[str, Any]) -> None:
        self.state, self.user_cache, self.log, self.path = state, user_cache, log, log.path.parent
        self._given = settings
        self._settings: tuple[dict[str, Any] | None, int, Retention] = None, 0, Retention()
        self.turn, self.outbox, log.segment = threading.Lock(), Outbox(self.path), state.segment
        self.erased: list[TaskId] = []
        self.calls, self.busy, self.extent = 0, 0.0, Extent()
        self.written, self.stored, self.longest_pause = 0, 0, 0.0
        self._start, self._size, self._fixed_cost = state.size, 0, 0.0
        self._erased_at, self._retry_at = math.inf, 0.0
        self.spacing, self._taken_at = 0.0, -math.inf

    @property
    def _limits(self) -> tuple[int, Retention]:
        """The bytes of log that bring on a checkpoint, and the retention. `configure` may change either."""
        if self._settings[0] != (stored := self.state.desk.folder_settings):
            own = folder_settings.DEFAULTS | stored | self._given
            retention = folder_settings.retention_of(own) if self.state.keep_log else Retention(0, 0)
            self._settings = dict(stored), own["checkpoint_bytes"], retention
        return self._settings[1:]

    @property
    def _retention(self) -> Retention:
        return self._limits[1]

    def note_erased(self, names: Iterable[TaskId]) -> None:
        self.erased += names
        self._erased_at = min(self._erased_at, self.state.ledger.now)

    def resume_erasure(self) -> None:
        """After a crash it is due at once, since the clock may not tell how long it has waited."""
        self._erased_at = -math.inf if self.erased else math.inf

    def maintain(self) -> None:
        """Between calls, under the model's lock: begin a checkpoint if one is due."""
        if self.user_cache.release(1_000) or not self._is_due() or not self.turn.acquire(blocking=False):
            return
        small = self._is_small()
        try:
            finish = self.begin(in_place=small)
        except (OSError, StateError) as error:
            return self._warn(error)

        def run() -> None:
            try:
                finish()
            except (OSError, StateError) as error:
                self._warn(error)

        run() if small else threading.Thread(target=run, name="streamrep-checkpoint").start()

    def _warn(self, error: Exception) -> None:
        """The calls are safe in the log, so none has failed; only the next start will be slower."""
        logging.getLogger("streamrep").warning("no checkpoint was written: %s", error)
        self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _is_due(self) -> bool:
        # Waiting for its own size in log, or for several times its cost, bounds its share of the work.
        return (
            self.log.size - self._start >= max(self._limits[0], self._size)
            or self._has_work_to_repeat()
            or self.user_cache.changed >= _MOST_CHANGED
            or self.state.ledger.now >= self._erased_at + _ERASURE_WAIT
            or self._ends_run()
        ) and time.monotonic() >= self._retry_at

    def _has_work_to_repeat(self) -> bool:
        return (
            self.calls >= _BUSY_CALLS
            and self.busy >= max(_BUSY_SECONDS, 3 * self._fixed_cost)
            and time.monotonic() >= self._taken_at + self.spacing
        )

    def _ends_run(self) -> bool:
        age = self.state.ledger.now - self.state.run_began
        # Without a limit, a log that stands alone stays in one file, which `replay` can then be given.
        whole = self.state.copies_rows and self._retention == Retention()
        return self.state.keep_log and not whole and self._retention.ends_run(self.extent, self.log.size, age)

    def _is_small(self) -> bool:
        log = self.log.size + self.extent.total if self.erased else self.log.size - self._start
        return log + self._size + _TASK_BYTES * len(self.user_cache.unsaved) < _SMALL

    def begin(
        self, in_place: bool | None = None, more: Iterable[Task] = (), seal: bool = False
    ) -> Callable[[], None]:
        """Take a snapshot, under the model's lock and with the turn. Any thread may call what it returns.

        Args:
            in_place: Whether to write it now and not in a child process; by default, if it is small.
            more: Further open tasks, for a new folder's table.
            seal: Whether the log must go on in a new segment.
        """
        started, state, user_cache = time.perf_counter(), self.state, self.user_cache
        suffix, erased, now = f".{secrets.token_hex(4)}.tmp", list(self.erased), state.ledger.now
        try:
            user_cache.release()
            in_place = self._is_small() if in_place is None else in_place
            retimed = user_cache.retimed
            listing = self._place(bool(erased) or seal)
            user_cache.begin_period()  # after the fork, each task that it touches would copy a page

            def write() -> Record:
                return self._write(suffix, erased, listing, more)

            result: Callable[[], Record] = write().copy if in_place else in_child(write)
        except BaseException as error:
            self._end(error, suffix)
            raise
        self.calls, self.busy, self._start, self._erased_at = 0, 0.0, self.log.size, math.inf
        self._taken_at = time.monotonic()
        if not in_place:
            self.longest_pause = max(self.longest_pause, time.perf_counter() - started)

        def finish() -> None:
            try:
                self._commit(result(), now)
                del self.erased[: len(erased)]
                user_cache.retimed -= retimed
            except BaseException as error:
                self._erased_at = min(self._erased_at, now if erased else math.inf)
                self._end(error, suffix)
                raise
            self._end(None, suffix)

        return finish

    def _end(self, error: BaseException | None, suffix: str) -> None:
        named = str(self.log.path), str(self.path / USERS)
        try:
            if isinstance(error, OSError) and error.errno and error.filename not in named:
                explain_failure(error, self.path / CHECKPOINT)
            files.sweep(self.path, suffix)
        finally:
            self.turn.release()

    def _place(self, sealing: bool) -> bool:
        """Note how much log the checkpoint covers, sealing it if need be. Returns whether a run begins."""
        state, log, new = self.state, self.log, not self.state.generation and not self.calls
        begins_run = self._ends_run() and not new
        state.generation, state.size, state.crc = state.generation + 1, log.size, log.crc
        if begins_run or sealing or not (state.keep_log or new):
            log.rotate(sealed := segments.sealed_path(self.path, log.segment))
            self.begin_log()
            state.size = 0
            os.utime(sealed, (min(max(state.ledger.now, 0), 2**32),) * 2)
        state.segment = log.segment
        if begins_run:
            state.run_began, self.extent = state.ledger.now, self.extent._replace(run=0)
        return begins_run or (new and state.keep_log)

    def begin_log(self) -> None:
        self.log.append([self._header()])

    def _header(self) -> Record:
        state, ledger = self.state, self.state.ledger
        header = {"type": "header", "format": FORMAT, "state_format": statefile.FORMAT_VERSION}
        header["policy"] = type(ledger.policy).__name__
        extent = {"first_id": ledger.next_id, "keep_log": state.keep_log}
        about = {} if state.recommender is None else state.recommender.about()
        return header | ledger.settings.model_dump() | extent | about

    def _write(self, suffix: str, erased: list[TaskId], listing: bool, more: Iterable[Task]) -> Record:
        """Write every new file under a scratch name. This is all that a child does."""
        state, started = self.state, time.process_time()
        changes, moves = self.path / f"{CHANGES}{state.generation}", []

        def put(target: Path, chunks: Iterable[bytes | memoryview]) -> None:
            moves.append([str(scratch := target.with_name(f".{target.name}{suffix}")), str(target)])
            files.write_new(scratch, chunks, like=self.log.path)

        with refusing("the state cannot be saved"):
            shared, scope = saving.shared_sections(state.ledger, recommender=state.recommender, journal=state)
            snapshot = Snapshot(self.user_cache, scope)
            for_users = -time.process_time()
            put(changes, statefile.chunks(changes_of(self.user_cache, snapshot, erased, more)))
            for_users += time.process_time()
            if listing and state.recommender is not None and not state.copies_rows:
                added = ({"type": "add_items", "start": True} | part for part in state.recommender.listing())
                put(
                    segments.items_path(self.path, state.segment),
                    sealed_lines(chain([self._header()], added)),
                )
            put(self.path / CHECKPOINT, statefile.chunks([*shared, ("index", snapshot.index())]))
        cost = time.process_time() - started - for_users
        copies = log_erasure.clean_copies(self.path, erased, state.segment, suffix) if state.keep_log else []
        sizes = {name: size for name, size in scope.items() if type(size) is int}
        return {"moves": moves, "copies": [list(map(str, c)) for c in copies], "sizes": sizes, "cost": cost}

    def _commit(self, written: Record, now: float) -> None:
        self.log.sync()
        with files.freed_slowly(self.path / CHECKPOINT):
            for scratch, target in written["moves"]:
                if Path(target).name == CHECKPOINT:  # this rename is the moment at which it takes effect
                    files.sync_folder(self.path)
                Path(scratch).replace(target)
        self.user_cache.scope = self.user_cache.scope | written["sizes"]
        self._fixed_cost, self.written = written["cost"], self.written + 1
        self.complete(now, written["copies"])
        self.user_cache.note_saved()

    def complete(self, now: float, copies: list[Any] | None = None) -> None:
        """Do what follows a checkpoint's rename. A start does so again, without the `copies` of the log."""
        state = self.state
        self._size = (self.path / CHECKPOINT).stat().st_size
        if merged := merge_changes(self.path, self.user_cache.table, state.generation):
            about, self.stored = merged
            if copies is None and state.keep_log:
                copies = log_erasure.clean_copies(self.path, about["erased"], state.segment, ".tmp")
            for copy, segment in copies or ():
                with files.freed_slowly(Path(segment)):
                    Path(copy).replace(segment)
            if about["erased"]:
                self._erase_elsewhere(about["erased"])
        self.extent = self._retention.trim(self.path, state.segment, now)
        if stale := list(self.path.glob(f"{CHANGES}*")):
            files.sync_folder(self.path)
            for path in stale:
                files.remove(path)

    def _erase_elsewhere(self, names: list[TaskId]) -> None:
        """Whose a damaged record is cannot be told, so all that a repair has set aside goes."""
        self.outbox.erase(names)
        if (self.path / EVIDENCE).exists():
            files.write_atomically(self.path / EVIDENCE, b"")
        if (self.path / SET_ASIDE).exists():
            shutil.rmtree(self.path / SET_ASIDE)
