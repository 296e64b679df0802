"""Open a state folder: its checkpoint, its table of users, and the log that came after them."""

import os
import secrets
import shutil
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from streamrep.agent import Agent
from streamrep.agent.agent import agent_over
from streamrep.core.errors import InputError, StateError
from streamrep.core.types import TaskId
from streamrep.ledger import saving, user_checkpoints
from streamrep.ledger.base_agent import ledger_of, lock_of
from streamrep.ledger.reconfiguring import start_clock
from streamrep.ledger.tasks import Task
from streamrep.ledger.user_cache import UserCache
from streamrep.recommender import loading
from streamrep.recommender.recommender import Recommender, recommender_over, state_of
from streamrep.serving.commands.base import Target
from streamrep.serving.commands.recovery import redo
from streamrep.serving.journal.checkpoints import CHECKPOINT, USERS, Checkpoint, Checkpointer, merge_changes
from streamrep.serving.journal.idempotency_keys import IdempotencyKeys, digest
from streamrep.storage import files, segments, statefile
from streamrep.storage.codec import refusing
from streamrep.storage.decision_log import Log, Record
from streamrep.storage.log_erasure import spellings
from streamrep.storage.migrations import format1_folder
from streamrep.storage.plain_data import Plain
from streamrep.storage.schema import Scope
from streamrep.storage.segments import ACTIVE, Retention
from streamrep.storage.user_table import UserTable

Model: TypeAlias = Agent | Recommender

#: The type of a line that holds only queues' offsets.
OFFSETS = "offsets"


def read_model(path: str | os.PathLike[str]) -> Model:
    """The agent or recommender that a state file holds."""
    return _model_of(loading.restore(statefile.read(path)))


def _model_of(parts: dict[str, Any]) -> Model:
    if "recommender" in parts:
        return recommender_over(parts["recommender"])
    return agent_over(parts["agent"])


class Folder:
    """Lock a folder and bring its state up to the end of its log, or begin it with `start`."""

    def __init__(
        self,
        path: Path,
        start: Model | None,
        keep_log: bool | None,
        checkpoint_bytes: int,
        retention: Retention,
        now: float,
        offsets: dict[str, str | int],
    ) -> None:
        self.path, self._least, self._retention = path, checkpoint_bytes, retention
        self._table = UserTable(path / USERS)
        if start is None and not has_state(path) and not (path / ACTIVE).exists():
            raise _no_state(path)
        if path.is_file():
            raise InputError(f"{path} is a file, but the state needs a folder")
        if has_state(path) and not (path / ACTIVE).exists() and not segments.sealed(path):
            raise StateError(f"{path} is damaged: it has a {CHECKPOINT}, but no {ACTIVE}")
        path.mkdir(parents=True, exist_ok=True)
        self._had_log = (path / ACTIVE).exists()
        self.log = Log(path / ACTIVE)
        try:
            if has_state(path):
                self._recover(start, keep_log)
            else:
                self._create(start, keep_log is not False, now, offsets)
        except BaseException:
            self._table.close(0)
            self.log.close()
            raise

    def _create(self, start: Model | None, keep_log: bool, now: float, offsets: dict[str, str | int]) -> None:
        calls = self.log.calls(self.log.path, 0, 0)
        if (
            segments.sealed(self.path)
            or self._table.path.exists()
            or any(c[0]["type"] != "header" for c in calls)
        ):
            raise StateError(f"{self.path} is damaged: it has a decision log, but no {CHECKPOINT}")
        if start is None:
            raise _no_state(self.path)
        agent, shop = (start.agent, state_of(start)) if isinstance(start, Recommender) else (start, None)
        with lock_of(agent):
            # A copy, so that whoever still holds `start` cannot get round the log.
            source = ledger_of(agent)
            copy = statefile.loads(statefile.dumps(saving.sections(source, stored=False, recommender=shop)))
            parts = loading.restore(copy, scope := Scope())
            start_clock(parts["agent"], now)
            state = Checkpoint(
                parts["agent"], parts.get("recommender"), keep_log, run_began=now, offsets=offsets
            )
            self._adopt(state, _model_of(parts), scope)
            self._attach_user_cache(None)
            self.log.size = self.log.crc = 0
            self.log.cut()
            self.checkpoints.begin_log()
            self.checkpoint(() if source.user_cache is None else source.user_cache.stored())
        files.sync_folder(self.path.resolve().parent)

    def _recover(self, start: Model | None, keep_log: bool | None) -> None:
        file = statefile.read(self.path / CHECKPOINT)
        if loading.holds_earlier_model(file):
            self._complete_table(file)
        parts = loading.restore(file, scope := Scope(), self._table, journal=Checkpoint, index=None)
        if "journal" not in parts:
            raise StateError(f"{self.path / CHECKPOINT} is not a journal's checkpoint")
        state: Checkpoint = parts["journal"]
        if file.version == 1:
            for key in list(state.receipts):
                state.receipts[digest(key)] = state.receipts.pop(key)
        self._adopt(state, _model_of(parts), scope)
        if start is not None:
            self.expect(_settings_of(start))
        if keep_log is not None:
            self.expect({"keep_log": keep_log})
        if not self._had_log and not segments.sealed_path(self.path, state.segment).exists():
            self.log.path.unlink()
            raise StateError(f"{self.path} is damaged: it has a {CHECKPOINT}, but no {ACTIVE}")
        self.checkpoints.complete(state.ledger.now)
        self._attach_user_cache(parts.get("index"))
        self._replay()
        # One rename upgrades the folder. It comes before any new line, which an older release might misread.
        if file.version < statefile.FORMAT_VERSION:
            self.checkpoint()

    def _adopt(self, state: Checkpoint, model: Model, scope: Scope) -> None:
        self.state, self.idempotency_keys = state, IdempotencyKeys(state.receipts)
        state.ledger.wall_clock = False
        # Weakly, so that a journal which is dropped unclosed frees its folder at once.
        erased = weakref.WeakMethod(self._erased)
        user_cache = UserCache(state.ledger, self._table, scope, lambda name: (erased() or _ignore)(name))
        self.checkpoints = Checkpointer(state, user_cache, self.log, self._least, self._retention)
        self.target = Target(
            model, self.path, state.keep_log, state.desk, self.log.sync, self.checkpoints.erased
        )
        self.checkpoints.sweep()

    def _attach_user_cache(self, index: Plain) -> None:
        """Put the users in the user cache: from the checkpoint's index, or without one, from memory."""
        user_cache = self.checkpoints.user_cache
        if index is None:
            user_cache.take_over()
            self.state.ledger.evict_surplus()
            return
        if index["next_serial"]:
            self.checkpoints.stored = self._count_users(self.state.generation)
        with refusing(f"{self.path / CHECKPOINT} is damaged: its content is not a valid state"):
            user_checkpoints.restore(user_cache, index)

    def _count_users(self, generation: int) -> int:
        merged, count = self._table.version()
        if merged != generation:
            raise StateError(
                f"{self.path} is damaged: its {USERS} and its {CHECKPOINT} are from different moments; "
                "restore both from one backup"
            )
        return count

    def _complete_table(self, file: statefile.StateFile) -> None:
        """A migration reads every user, so the table must first have the checkpoint's changes."""
        with refusing(f"{file.name} is damaged: its content is not a valid state"):
            nodes = {name: node for name, node in file if name in ("journal", "index")}
            generation, stocked = nodes["journal"]["generation"], nodes["index"]["next_serial"]
        merge_changes(self.path, self._table, generation)
        if stocked:
            self._count_users(generation)

    def _replay(self) -> None:
        """Go through the segments sealed after the checkpoint's snapshot, and then the active one."""
        log, checkpoints, start = self.log, self.checkpoints, self.state.size
        log.crc = self.state.crc
        while (path := segments.sealed_path(self.path, checkpoints.segment)).exists():
            self._redo(log.calls(path, start, log.crc))
            checkpoints.segment, start, log.size = checkpoints.segment + 1, 0, 0
        # After a crash, a folder of format 1 may still have the log that its checkpoint was to replace.
        if start or not log.ends_with(log.crc):
            self._redo(log.calls(log.path, start, log.crc))
        log.cut()
        if not log.size:
            checkpoints.begin_log()
            log.sync()

    def _redo(self, calls: Iterable[list[Record]]) -> None:
        ledger, checkpoints, started = self.state.ledger, self.checkpoints, time.perf_counter()
        for call in calls:
            if call[0]["type"] == OFFSETS:
                self.state.offsets.update(call[0]["offsets"])
            elif call[0]["type"] != "header":
                ledger.now = max(ledger.now, call[0]["time"])
                self.idempotency_keys.remember(call, redo(call, self.target))
                checkpoints.calls += 1
        checkpoints.busy += time.perf_counter() - started

    def _erased(self, name: TaskId) -> None:
        names = [name] if self.state.recommender is None else spellings(name)
        self.idempotency_keys.erase(names)
        self.checkpoints.note_erased(names)

    def expect(self, wanted: dict[str, Any]) -> None:
        """Refuse settings other than the folder's, which would otherwise be dropped in silence."""
        held = _settings_of(self.target.model) | {"keep_log": self.state.keep_log}
        for name, value in wanted.items():
            if (
                held[name] != value
                and not format1_folder.is_former_default(name, held[name], value)
                and (name, held[name]) != ("dim", None)
            ):
                raise InputError(
                    f"{self.path} was started with {name} {held[name]!r}, not {value!r}; "
                    "other settings need a new folder"
                )

    def checkpoint(self, more: Iterable[Task] = ()) -> None:
        """Write one in this process, while no call can be made."""
        self.checkpoints.turn.acquire()
        self.checkpoints.begin(in_place=True, more=more)()
        self.checkpoints.user_cache.release()

    def copy_to(self, folder: Path) -> None:
        """`folder` appears whole or not at all."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        (scratch := folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.tmp")).mkdir()
        try:
            shutil.copymode(self.path, scratch)
            with self.checkpoints.turn:
                self.checkpoints.copy_to(scratch)
            scratch.replace(folder)
            files.sync_folder(folder.parent)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def close(self) -> None:
        """Free the folder, once no checkpoint is being written to it."""
        with self.checkpoints.turn:
            self._table.close(self.state.generation)
            self.log.close()


def _ignore(name: TaskId) -> None:
    """Once the folder is gone, an erasure has no files to clean."""


def has_state(path: str | os.PathLike[str]) -> bool:
    return Path(path, CHECKPOINT).exists()


def _no_state(path: Path) -> InputError:
    return InputError(f"{path} holds no state yet, and none was given to start it from")


def _settings_of(model: Model) -> dict[str, Any]:
    ledger = ledger_of(model.agent if isinstance(model, Recommender) else model)
    kind = "Recommender" if isinstance(model, Recommender) else "Agent"
    return {"model": kind, **ledger.settings.model_dump(), "policy": repr(ledger.policy)}
