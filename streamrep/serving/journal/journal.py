"""An agent whose every acknowledged call survives a crash. See docs/guides/journal.md."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from streamrep.agent import Agent
from streamrep.core import inputs
from streamrep.core.errors import InputError, StateError
from streamrep.core.settings_table import CHECKPOINT_BYTES
from streamrep.ledger.base_agent import BaseAgent, lock_of
from streamrep.ledger.clock import SteadyClock
from streamrep.recommender import Recommender
from streamrep.serving import folder_settings
from streamrep.serving.commands import Command, Outcome, Query, Request, Script
from streamrep.serving.commands.base import Deferred
from streamrep.serving.commands.upkeep import Advance, SetClock
from streamrep.serving.journal.folder import OFFSETS, Folder
from streamrep.serving.journal.idempotency_keys import digest
from streamrep.serving.journal.outbox import Offsets
from streamrep.serving.request_methods import Calls
from streamrep.storage.decision_log import Record
from streamrep.storage.files import is_to_be_sent

#: Timeouts wait for a queue once it is this many seconds behind.
_BACKLOG = 1.0
#: They wait for this long at most.
_LONGEST_HOLD = 86_400.0
#: Calls within this many seconds share one time, so that a busy journal applies its timeouts in batches.
_RESOLUTION = 0.01
#: The log's line for timeouts that fell due before a call.
_TIMEOUTS = Advance.of(read=False).line()


class Journal(Calls):
    """An `Agent` or a `Recommender` behind a log: a call returns only once it is on the disk.

    The methods are those of the model, and threads may share them. Each takes an optional `key`, a string or
    an integer of the caller's: a call that repeats a recent key is not applied again, and returns the same
    decisions, or no events. So a caller that never got its answer can simply ask again.

    Users beyond the model's `max_tasks` are kept on the disk, and are known when they return.

    Args:
        folder: Where the checkpoint, the users and the log live. Only one journal can have it open.
        start: The model to copy into a folder that has none yet. Otherwise its settings must be the folder's.
            A closed journal gives its model with its keys, experiments, figures and places in queues.
        keep_log: Whether a new folder keeps its calls, for `replay`; by default it does. If not, it logs only
            what recovery needs, and only since the last checkpoint.
        checkpoint_bytes: How much log brings on a checkpoint, unless the last checkpoint was larger.
        retention_bytes: About how much of the log is kept; by default all of it. The oldest goes first.
        retention_days: For about how long the log is kept; by default for ever.
            These three hold while it is open, in the place of what `configure` has stored.
        offsets: How far `start` has read each queue, for a new folder.
        clock: Gives the time in seconds, for the log and the timeouts, in the place of the system's clock.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        start: "Agent | Recommender | Journal | None" = None,
        *,
        keep_log: bool | None = None,
        checkpoint_bytes: int = CHECKPOINT_BYTES,
        retention_bytes: int | None = None,
        retention_days: float | None = None,
        offsets: Offsets | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        if not isinstance(start, Agent | Recommender | Journal | None):
            raise InputError(f"start must be an Agent or a Recommender, not {type(start).__name__}")
        if not isinstance(keep_log, bool | None):
            raise InputError(f"keep_log must be True or False, not {keep_log!r}")
        given = {
            "retention_bytes": retention_bytes,
            "retention_days": retention_days,
            "checkpoint_bytes": checkpoint_bytes,
        }
        own = {
            name: value
            for name, value in folder_settings.check(given).items()
            if value != folder_settings.DEFAULTS[name]
        }
        steady = SteadyClock(clock)
        first = folder_of(start) if isinstance(start, Journal) else start
        self._folder = Folder(Path(folder), first, keep_log, own, steady.date(), _as_offsets(offsets or {}))
        self._target, self._log = self._folder.target, self._folder.log
        self._checkpoints = self._folder.checkpoints
        self._lock, self._target.ledger.clock = lock_of(self.agent), steady
        self._ahead = self._target.ledger.ahead
        self._resolution = _RESOLUTION if clock is None else 0.0
        steady.begin(self._target.ledger.now)
        #: The time up to which a queue's consumer has read, if there is one.
        self._read_until: float | None = None
        self._depth, self._finished = 0, False
        #: Within `consuming`, how many commands have been applied there.
        self._consumed: int | None = None

    @property
    def agent(self) -> BaseAgent:
        """The agent, to read. A change made to it directly is lost in a crash before the next checkpoint."""
        return self._target.base

    @property
    def recommender(self) -> Recommender:
        """The recommender, to read."""
        return self._target.recommender

    @property
    def offsets(self) -> dict[str, str | int]:
        """How far each queue has been read, as `consuming` was last told."""
        with self._lock:
            return dict(self._folder.state.offsets)

    def status(self) -> dict[str, float]:
        """The bytes of log and the users that the folder holds, and this journal's checkpoints so far."""
        checkpoints = self._checkpoints
        return {
            "log_bytes": checkpoints.extent.total + self._log.size,
            "users": checkpoints.stored,
            "checkpoints": checkpoints.written,
            "checkpoint_pause_seconds": checkpoints.longest_pause,
        }

    def run(self, request: Request, offsets: Offsets | None = None) -> Any:
        """Check a request and apply it. A command is logged, unless it is refused, and waits for the disk."""
        with self.batch() if offsets is None else self.consuming(offsets):
            result = run_in_batch(self, request)
        return result.work() if isinstance(result, Deferred) else result

    @contextmanager
    def batch(self, *, sync: bool = True) -> Iterator[None]:
        """Let the calls in a block share one write. None of them is safe to act on until the block ends.

        With `sync=False` the block does not wait for the disk, and its calls are safe after `sync()`.
        """
        self._refuse_child()  # before the lock, which a thread of the parent may have held
        log, outermost = self._log, False
        try:
            with self._lock:
                if log.closed:
                    raise StateError(f"this journal is closed; open {self._folder.path} again")
                outermost = not self._depth
                self._depth += 1
                try:
                    yield
                    if log.closed and not self._finished:
                        raise StateError(
                            f"a failure within this batch closed the journal, so its calls may be lost; "
                            f"open {self._folder.path} again, and repeat them with their keys"
                        )
                finally:
                    self._depth -= 1
                    if outermost and not log.closed:
                        self._checkpoints.maintain()
        except BaseException:
            if outermost and log.closed:
                self._free()
            elif outermost and sync:
                self.sync()
            raise
        if outermost and sync:
            self.sync()

    def sync(self) -> None:
        """Wait until every call made so far is on the disk. Other threads' calls go on meanwhile."""
        self._refuse_child()
        try:
            self._log.sync()
        finally:
            if self._log.closed:
                self._free()

    @contextmanager
    def consuming(self, offsets: Offsets) -> Iterator[None]:
        """A batch that is stored with the offsets of the messages that it came from: all of it, or none.

        The offsets are read as the block ends. If an error leaves the block they are not stored, and if a
        call was applied by then the journal closes, so that it is undone.
        """
        with self.batch():
            if self._consumed is not None:
                raise InputError("offsets: this call is already within a block that has its own")
            self._consumed = 0
            try:
                yield
                self._append([{"type": OFFSETS, "offsets": (reached := _as_offsets(offsets))}], False)
                self._folder.state.offsets.update(reached)
            except BaseException:
                if self._consumed:
                    self._log.stop()
                else:  # what has timed out meanwhile must not wait on a line that may never come
                    self._append([{"type": OFFSETS, "offsets": {}}], False)
                raise
            finally:
                self._consumed = None

    def commit(self, offsets: Offsets) -> None:
        """Store the offsets of messages that caused no call."""
        with self.consuming(offsets):
            pass

    def checkpoint(self) -> None:
        """Store the state now, so that the next start has no log to go through, and complete any erasure.

        Other threads' calls go on while it is written.
        """
        turn, finish = self._checkpoints.turn, None
        try:
            while finish is None:
                self._refuse_child()
                with turn:  # wait for another checkpoint here, where that holds up no call
                    pass
                with self._lock:
                    if self._log.closed:
                        raise StateError(f"this journal is closed; open {self._folder.path} again")
                    if self._consumed is not None:
                        raise InputError("a checkpoint cannot be written between calls and their offsets")
                    if turn.acquire(blocking=False):
                        finish = self._checkpoints.begin()
            finish()
        finally:
            if self._log.closed and not self._log.inherited:
                self._free()

    def backup(self, folder: str | os.PathLike[str]) -> list[str]:
        """Copy the state, with every call answered so far, to a new folder. Other threads' calls go on.

        To restore it, open the copy as a state folder. Returns a line for each damaged file, if there is any.
        """
        path = Path(folder).resolve()
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            raise InputError(f"{os.fspath(folder)} is in use; a backup needs a new or empty folder")
        own = self._folder.path.resolve()
        if path.is_relative_to(own) and not is_to_be_sent(path):
            raise InputError(f"{os.fspath(folder)} is within the state folder; a backup needs one outside it")
        self.checkpoint()
        return self._folder.copy_to(path)

    def close(self) -> None:
        """Write a checkpoint and free the folder."""
        if self._log.inherited:
            return
        with self._lock:
            try:
                if not self._log.closed and self._consumed is None:
                    self._folder.checkpoint()
                    self._finished = True
            finally:
                self._folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refuse_child(self) -> None:
        if self._log.inherited:
            raise StateError(
                "this journal was opened before the process forked, and only the parent may write "
                f"{self._folder.path}; open a journal after forking, in one process for each folder"
            )

    def _free(self) -> None:
        """After a failure, so that the folder can be opened again."""
        with self._lock:
            self._folder.close()

    def _apply(self, command: Command) -> Outcome:
        stamp, started = Record(), time.perf_counter()
        if command.key is not None:
            stamp = {"key_hash": digest(command.key), "request": (checksum := command.checksum())}
            if (issued := self._folder.idempotency_keys.find(command, checksum)) is not None:
                return Outcome(issued=issued)
        when = self._tick()
        try:
            outcome = command.apply(self._target)
            lines = [command.line()] if outcome.lines is None else outcome.lines
            if call := [line | when for line in lines]:
                call[0] |= stamp
                self._append(call, self._consumed is not None)
                self._folder.idempotency_keys.remember(call, outcome.issued)
        except InputError:
            raise
        except BaseException:
            # The agent may now be ahead of the log. Only a recovery makes them agree again.
            self._log.stop()
            raise
        if self._consumed is not None:
            self._consumed += 1
        self._checkpoints.busy += time.perf_counter() - started
        return outcome

    def _append(self, call: list[Record], joined: bool) -> None:
        self._log.append(call, joined)
        self._checkpoints.calls += 1

    def _tick(self) -> Record:
        """Apply the timeouts, and give the fields that say when a call is made.

        If any fell due, that is logged apart, since the call may yet be refused.
        """
        ledger, joined = self._target.ledger, self._consumed is not None
        now, before, held = ledger.read_clock(), (ledger.waiting, len(ledger.tasks)), self._read_until
        if now < ledger.now + self._resolution:
            now = ledger.now
        when: Record = {"time": now}
        if held is not None and held < now - _BACKLOG:
            when["read_until"] = max(held, now - _LONGEST_HOLD)
        self._folder.hold_timeouts(when.get("read_until"))
        sent, ledger.sent = ledger.sent, None
        try:
            if ledger.ahead != self._ahead:
                self._append([SetClock.of(ledger.ahead).line() | when], joined)
                self._ahead = ledger.ahead
            ledger.advance(now)
            if before != (ledger.waiting, len(ledger.tasks)):
                self._append([_TIMEOUTS | when], joined)
        except BaseException:
            self._log.stop()
            raise
        if sent is not None and sent < now:
            ledger.sent = when["sent"] = sent
        return when


def _as_offsets(offsets: Any) -> dict[str, str | int]:
    if not isinstance(offsets, Mapping) or not all(
        isinstance(name, str) and (isinstance(offset, str) or inputs.is_integer(offset))
        for name, offset in offsets.items()
    ):
        raise InputError("offsets must map each queue's name to a string or an integer")
    return {name: offset if isinstance(offset, str) else int(offset) for name, offset in offsets.items()}


def run_in_batch(journal: Journal, request: Request) -> Any:
    """`run`, for the package's own layers, which have opened a batch already."""
    request = request.checked(target := journal._target)
    if isinstance(request, Command):
        outcome = journal._apply(request)
        return request.result(outcome, target) if outcome.result is None else outcome.result
    journal._tick()
    if isinstance(request, Query):
        return request.ask(target)
    assert isinstance(request, Script)
    return request.perform(journal.run, target)


def folder_of(journal: Journal) -> Folder:
    """For the package's own layers, like the agent's `ledger_of`."""
    return journal._folder


class QueueClock:
    """How far a queue has been read, so that its rewards count by their own times. For its consumer."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._ledger = journal, journal._target.ledger
        journal._read_until = self._until = journal._folder.state.read_until or self._ledger.now

    def now(self) -> float:
        """The date, by the journal's clock."""
        with self._journal._lock:
            return self._ledger.read_clock() - self._ledger.ahead

    def has_read(self, date: float) -> None:
        self._journal._read_until = self._until = max(self._until, min(date, self.now()) + self._ledger.ahead)

    @contextmanager
    def sent_at(self, date: float | None) -> Iterator[None]:
        """Within a batch. A message cannot be from before all had been read, whatever its sender says."""
        self._ledger.sent = None if date is None else max(date + self._ledger.ahead, self._until)
        try:
            yield
        finally:
            self._ledger.sent = None
