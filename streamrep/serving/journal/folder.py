"""Open a state folder: its checkpoint, its table of users, and the log that came after them."""

import logging
import math
import os
import shutil
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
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
from streamrep.serving.commands.upkeep import SkipIds
from streamrep.serving.journal import copies, verification
from streamrep.serving.journal.changes import merge_changes
from streamrep.serving.journal.checkpoints import CHECKPOINT, USERS, Checkpoint, Checkpointer
from streamrep.serving.journal.idempotency_keys import IdempotencyKeys, digest
from streamrep.serving.journal.outbox import OUTBOX
from streamrep.storage import files, log_check, segments, statefile
from streamrep.storage.codec import refusing
from streamrep.storage.decision_log import GAP, Log, Record
from streamrep.storage.log_erasure import spellings
from streamrep.storage.log_position import read_position
from streamrep.storage.migrations import format1_folder
from streamrep.storage.plain_data import Plain
from streamrep.storage.schema import Scope
from streamrep.storage.segments import ACTIVE
from streamrep.storage.user_table import UserTable

Model: TypeAlias = Agent | Recommender

#: The type of a line that holds only queues' offsets.
OFFSETS = "offsets"
_FIXED = "model", "policy", "dim", "seed", "keep_log"


def read_model(path: str | os.PathLike[str]) -> Model:
    """The agent or recommender that a state file holds."""
    return _model_of(loading.restore(statefile.read(path)))


def _model_of(parts: dict[str, Any]) -> Model:
    if "recommender" in parts:
        return recommender_over(parts["recommender"])
    return agent_over(parts["agent"])


class Folder:
    """Lock a folder and bring its state up to the end of its log, or begin it with `start`.

    With `salvage`, the damaged lines of the log are passed over, and the log goes on in a new segment.

    Attributes:
        shards: How many shards the service has, of which this is one.
    """

    def __init__(
        self,
        path: Path,
        start: "Model | Folder | None",
        keep_log: bool | None,
        settings: dict[str, Any],
        now: float,
        offsets: dict[str, str | int],
        salvage: bool = False,
    ) -> None:
        self.path, self._settings = path, settings
        self._table, self._salvage, self.shards = UserTable(path / USERS), salvage, 1
        if start is None and not has_state(path) and not (path / ACTIVE).exists():
            raise _no_state(path)
        if path.is_file():
            raise InputError(f"{path} is a file, but the state needs a folder")
        if has_state(path) and not (salvage or (path / ACTIVE).exists() or segments.sealed(path)):
            raise StateError(f"{path} is damaged: it has a {CHECKPOINT}, but no {ACTIVE}{_advice(path)}")
        path.mkdir(parents=True, exist_ok=True)
        self._had_log = salvage or (path / ACTIVE).exists()
        self.log = Log(path / ACTIVE)
        model, earlier = (start.target.model, start) if isinstance(start, Folder) else (start, None)
        try:
            if has_state(path):
                self._recover(model, keep_log)
            else:
                self._create(model, earlier, keep_log is not False, now, offsets)
        except BaseException as error:
            self._table.close(0)
            self.log.close()
            if isinstance(error, StateError) and "is damaged" in str(error):
                raise StateError(f"{error}{_advice(path)}") from error
            raise

    def _create(
        self,
        start: Model | None,
        earlier: "Folder | None",
        keep_log: bool,
        now: float,
        offsets: dict[str, str | int],
    ) -> None:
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
            if earlier is not None:
                state.receipts, state.desk = deepcopy((earlier.state.receipts, earlier.state.desk))
                state.offsets = earlier.state.offsets | offsets
                if (earlier.path / OUTBOX).exists():
                    files.write_atomically(self.path / OUTBOX, (earlier.path / OUTBOX).read_bytes())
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
        self._salvage_log() if self._salvage else self._replay()
        self.checkpoints.resume_erasure()
        self.checkpoints.outbox.drop_unless_stored(state.offsets)
        # One rename upgrades the folder. It comes before any new line, which an older release might misread.
        if file.version < statefile.FORMAT_VERSION or self._salvage:
            self.checkpoint(seal=self._salvage)
        if (shards := copies.shards_of_copy(self.path)) is not None:
            skip = SkipIds.of(copies.first_unused_id(state.ledger.next_id, shards))
            skip.apply(self.target)
            self.log.append([skip.line() | {"time": state.ledger.now}])
            self.log.sync()
            (self.path / copies.COPY).unlink()

    def _adopt(self, state: Checkpoint, model: Model, scope: Scope) -> None:
        self.state, self.idempotency_keys = state, IdempotencyKeys(state.receipts)
        state.ledger.wall_clock = False
        # Weakly, so that a journal which is dropped unclosed frees its folder at once.
        erased = weakref.WeakMethod(self._erased)
        user_cache = UserCache(state.ledger, self._table, scope, lambda name: (erased() or _ignore)(name))
        self.checkpoints = Checkpointer(state, user_cache, self.log, self._settings)
        self.target = Target(
            model, self.path, state.keep_log, state.desk, self.log.sync, self.checkpoints.erased
        )
        files.sweep(self.path)

    def _attach_user_cache(self, index: Plain) -> None:
        """Put the users in the user cache: from the checkpoint's index, or without one, from memory."""
        user_cache = self.checkpoints.user_cache
        if index is None:
            user_cache.take_over()
            self.state.ledger.evict_surplus()
            return
        if index["next_serial"]:
            self.checkpoints.stored = self._count_users(self.state.generation)
            user_cache.set_aside = self._table.set_aside()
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
        while (path := segments.sealed_path(self.path, log.segment)).exists():
            self._redo(log.calls(path, start, log.crc))
            log.segment, start, log.size = log.segment + 1, 0, 0
        # After a crash, a folder of format 1 may still have the log that its checkpoint was to replace.
        if start or not log.ends_with(log.crc):
            self._redo(log.calls(log.path, start, log.crc))
        if log.synced < read_position(self.path):
            raise StateError(f"{log.path} is damaged: it is cut short, and lacks calls that were answered")
        log.cut()
        if not log.size:
            checkpoints.begin_log()
            log.sync()

    def _salvage_log(self) -> None:
        """A call that needs a lost one, such as a slate of an item whose line was lost, is passed over."""
        log, first = self.log, self.state.segment
        numbers = [number for number in segments.sealed(self.path) if number >= first]
        for place, path in enumerate([*(segments.sealed_path(self.path, n) for n in numbers), log.path]):
            start = self.state.size if not place and numbers[:1] in ([], [first]) else 0
            for call in log_check.intact_calls(path, start, None, path == log.path):
                with suppress(InputError, StateError, LookupError):
                    self._redo([call])
        log.segment = max([first, *(number + 1 for number in numbers)])
        log.size, log.crc = log_check.end_of(log.path)
        log.cut()

    def _redo(self, calls: Iterable[list[Record]]) -> None:
        ledger, checkpoints, started = self.state.ledger, self.checkpoints, time.perf_counter()
        for call in calls:
            if call[0]["type"] == OFFSETS:
                self.state.offsets.update(call[0]["offsets"])
            elif call[0]["type"] not in ("header", GAP):
                ledger.now, ledger.sent = max(ledger.now, call[0]["time"]), call[0].get("sent")
                self.hold_timeouts(call[0].get("read_until"))
                self.idempotency_keys.remember(call, redo(call, self.target))
                checkpoints.calls += 1
        checkpoints.busy, ledger.sent = checkpoints.busy + time.perf_counter() - started, None

    def hold_timeouts(self, read_until: float | None) -> None:
        """End no wait after that time, since a queue may have its reward. With None, nothing holds them."""
        ledger, self.state.read_until = self.state.ledger, read_until
        ledger.read_until = math.inf if read_until is None else read_until
        ledger.behind |= read_until is not None

    def _erased(self, name: TaskId) -> None:
        names = [name] if self.state.recommender is None else spellings(name)
        self.idempotency_keys.erase(names)
        self.checkpoints.note_erased(names)

    def expect(self, wanted: dict[str, Any]) -> None:
        """Refuse settings other than the folder's, which would otherwise be dropped unnoticed."""
        held = _settings_of(self.target.model) | {"keep_log": self.state.keep_log}
        for name, value in wanted.items():
            if (
                held[name] != value
                and not format1_folder.is_former_default(name, held[name], value)
                and (name, held[name]) != ("dim", None)
            ):
                raise InputError(
                    f"{self.path} was started with {name} {held[name]!r}, not {value!r}; "
                    + ("that needs a new folder" if name in _FIXED else "open it without, and call configure")
                )

    def checkpoint(self, more: Iterable[Task] = (), seal: bool = False) -> None:
        """Write one in this process, while no call can be made."""
        self.checkpoints.turn.acquire()
        self.checkpoints.begin(in_place=True, more=more, seal=seal)()
        self.checkpoints.user_cache.release()

    def copy_to(self, folder: Path) -> list[str]:
        """`folder` appears whole or not at all. Returns what is damaged in it."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with files.scratch_folder(folder, self.path.resolve()) as scratch:
            shutil.copymode(self.path, scratch)
            with self.checkpoints.turn:
                copies.copy_files(self.log, self._table, scratch)
            copies.mark_as_copy(scratch, self.shards)
            damage = list(map(str, verification.verify(scratch)))
            scratch.replace(folder)
            files.sync_folder(folder.parent)
        for finding in damage:
            logging.getLogger("streamrep").warning("the backup has damage, as the folder does: %s", finding)
        return damage

    def close(self) -> None:
        """Free the folder, once no checkpoint is being written to it."""
        with self.checkpoints.turn:
            self._table.close(self.state.generation)
            self.log.close()


def _ignore(name: TaskId) -> None:
    """Once the folder is gone, an erasure has no files to clean."""


def has_state(path: str | os.PathLike[str]) -> bool:
    return Path(path, CHECKPOINT).exists()


def _advice(path: Path) -> str:
    return f". Run streamrep check {path} to see what can be saved"


def _no_state(path: Path) -> InputError:
    return InputError(f"{path} holds no state yet, and none was given to start it from")


def _settings_of(model: Model) -> dict[str, Any]:
    ledger = ledger_of(model.agent if isinstance(model, Recommender) else model)
    kind = "Recommender" if isinstance(model, Recommender) else "Agent"
    return {"model": kind, **ledger.settings.model_dump(), "policy": repr(ledger.policy)}
