"""A ledger's tasks on disk, with those in use in memory. See docs/reference/state.md.

A task is a small head, which the ledger works with, and a body, which is read from the table when it is first
asked for. Being moved to the disk tells the learner nothing. So what an agent does never depends on which
bodies are in memory, or on when checkpoints were written.

A row that cannot be read is *set aside*: it stays in the table, unused, until its user is erased. The user
goes on in a new row.
"""

import gc
import heapq
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from itertools import groupby, islice
from typing import Any, cast

from streamrep.core.errors import StateError
from streamrep.core.records import Event
from streamrep.core.types import TaskId
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.tasks import Task
from streamrep.native.untracked import untracked
from streamrep.storage import user_table
from streamrep.storage.codec import Fields, refusing
from streamrep.storage.schema import Scope
from streamrep.storage.user_table import Damaged, UserTable

BODY = ("state", "shown")
HEAD = tuple(field.name for field in fields(Task) if field.name not in BODY)


def _cached(place: int) -> Any:
    def read(task: "CachedTask") -> Any:
        return task.use()[place]

    def write(task: "CachedTask", value: Any) -> None:
        task.use()[place] = value

    return property(read, write)


class CachedTask(Task):
    """Attributes:
    serial: Its row of the table.
    body: The values of `BODY`, or None while they are only on the disk.
    used: The cache's `period` in which the body was last asked for.
    """

    __slots__ = ("__weakref__", "body", "serial", "used", "user_cache")

    state, shown = map(_cached, range(len(BODY)))

    def __init__(self, user_cache: "UserCache", serial: int, body: list[Any] | None) -> None:
        # Weakly, since a cycle through an object that the collector does not track would never be freed.
        self.user_cache, self.serial, self.body, self.used = user_cache.proxy, serial, body, -1

    def use(self) -> list[Any]:
        """The body. Whoever asks for it may change it, so the next checkpoint will write it."""
        user_cache = self.user_cache
        if self.body is None:
            if (stored := user_cache.read(self.serial, self.name)) is None:
                stored = Task(self.name, user_cache.ledger.rebuilt_state(self.name))
                self.serial, self.used = user_cache.next_serial, -1
                user_cache.next_serial += 1
            self.body = _body_of(stored)
        if self.used != user_cache.period:
            self.used, user_cache.unsaved[self.serial] = user_cache.period, self
            user_cache.changed += 1
        return self.body


def _body_of(task: Task) -> list[Any]:
    return [getattr(task, name) for name in BODY]


class UserCache(OrderedDict[TaskId, Task]):
    """A ledger's `tasks`. It lists the recent ones, and `get` and `pop` also find those that were put away.

    Attributes:
        scope: What a record may refer to in the shared sections.
        stocked: Whether the table has been written for this state. If not, what it holds is ignored.
        away: The open tasks that are in memory but not listed, as when a pending decision holds them.
        unsaved: By serial, the tasks that may differ from their rows, or that the learner's queues hold.
        period: How many snapshots have been taken.
        saved: The period that began with the table's snapshot. It has every task last used before then.
        changed: How many tasks have been used in this period.
        retimed: How many changes of `task_timeout` the table's rows have yet to follow.
        set_aside, dropped: The serials of the rows that are damaged, and of those that were, until erased.
    """

    def __init__(
        self, ledger: Ledger, table: UserTable, scope: Scope, on_erase: Callable[[TaskId], None]
    ) -> None:
        super().__init__()
        self.ledger, self.table, self.scope, self._on_erase = ledger, table, scope, on_erase
        self.codec = Fields(Task, state=ledger.learner.state_type())
        self.proxy, self.stocked = weakref.proxy(self), False
        self.away = weakref.WeakValueDictionary[TaskId, CachedTask]()
        self.unsaved: dict[int, CachedTask] = {}
        self.next_serial = self.period = self.saved = self.changed = self.retimed = 0
        self.set_aside, self.dropped = set[int](), set[int]()
        self._written: list[CachedTask] = []
        self._queued: dict[int, Any] = {}
        self._safe = False

    def take_over(self) -> None:
        """Stand in for the ledger's own tasks, which are all in memory."""
        ledger, cached = self.ledger, dict[Task, Task]()
        for name, task in ledger.tasks.items():
            self[name] = cached[task] = self.cached(task)
        for task, _, _ in ledger.awaited().values():
            if task not in cached:
                cached[task] = self.cached(task)
        ledger.hold({n: (cached[task], action, time) for n, (task, action, time) in ledger.awaited().items()})
        ledger.tasks = ledger.user_cache = self

    def cached(self, task: Task, serial: int | None = None) -> CachedTask:
        """The same task, to be kept here. Without `serial` it is new."""
        copy = CachedTask(self, self.next_serial if serial is None else serial, _body_of(task))
        for name in HEAD:
            setattr(copy, name, getattr(task, name))
        if serial is None:
            self.next_serial += 1
            copy.use()
        if not gc.is_tracked(task.state):
            untracked(copy.body)
        return untracked(copy)

    def get(self, name: TaskId, default: Any = None) -> Any:
        task = super().get(name) or self._find(name)
        return default if task is None else task

    def pop(self, name: TaskId, default: Any = None) -> Any:
        if (task := super().pop(name, None) or self._find(name)) is None:
            return default
        self.away.pop(name, None)
        assert isinstance(task, CachedTask)
        task.use()
        return task

    def __setitem__(self, name: TaskId, task: Task) -> None:
        assert isinstance(task, CachedTask)
        task.use()
        self.away.pop(name, None)
        super().__setitem__(name, task)

    def move_to_end(self, key: TaskId, last: bool = True) -> None:
        task = self[key]
        assert isinstance(task, CachedTask)
        task.use()
        super().move_to_end(key, last)

    def evict_to_disk(self, name: TaskId) -> None:
        task = super().pop(name)
        assert isinstance(task, CachedTask)
        task.listed, self.away[name] = False, task
        if task.serial not in self.unsaved:
            task.body = None

    def erase(self, name: TaskId) -> None:
        """The ledger has dropped the task. What is left is any damaged row, and the folder's other files."""
        if self.set_aside:
            gone = self.set_aside.intersection(serial for serial, _ in self._rows_named(name))
            self.set_aside, self.dropped = self.set_aside - gone, self.dropped | gone
        self._on_erase(name)

    def is_open(self, task: Task) -> bool:
        """Whether its name leads to it."""
        if task.closed or task.listed:
            return not task.closed
        return self.away.get(task.name) is task and not self.has_timed_out(task)

    def has_timed_out(self, task: Task) -> bool:
        """One that is not listed is then simply not found, and a checkpoint deletes it."""
        return self.ledger.has_timed_out(task)

    def whole(self, task: Task) -> Task:
        """A plain task with the same head and body, which leaves this one as it is."""
        if not isinstance(task, CachedTask):
            return task
        stored = None if task.body else self.read(task.serial, task.name)
        body = _body_of(stored) if stored else task.body or task.use()
        plain = Task(**{name: getattr(task, name) for name in HEAD}, **dict(zip(BODY, body, strict=True)))
        plain.listed, plain.closed = True, not self.is_open(task)
        return plain

    def resident(self) -> list[Task]:
        """The open tasks that are not listed, but whose heads are in memory."""
        return [task for task in self.away.values() if self.is_open(task)]

    def rows(
        self, after: int = -1, names: Iterable[TaskId] | None = None
    ) -> Iterator[tuple[int, Task | None]]:
        """Each serial past that one, with a copy of its task if it is open. Calls may come between two.

        Args:
            names: Only these tasks' serials.
        """
        serials: Iterable[int]
        if names is not None:
            serials = sorted({task.serial for task in map(self.get, names) if task and task.serial > after})
        else:
            serials = self._serials(after)
        for serial in serials:
            if (cached := self.unsaved.get(serial)) is not None:
                task: Task | None = self.whole(cached)
            else:
                task = self.read(serial, None, blob) if (blob := self.table.numbered(serial)) else None
            yield serial, None if task is None or task.closed or self.has_timed_out(task) else task

    def counted(self) -> Iterator[int]:
        """Numbers that add up to the open tasks. No record is read, and calls may come between two."""
        serials = self._serials(-1)
        while some := list(islice(serials, 500)):
            yield sum((task := self.unsaved.get(serial)) is None or self.is_open(task) for serial in some)

    def _serials(self, after: int) -> Iterator[int]:
        """Of the tasks that may be open."""
        unsaved = sorted(serial for serial in self.unsaved if serial > after)
        stored = self.table.open_serials(after) if self.stocked else ()
        return (serial for serial, _ in groupby(heapq.merge(unsaved, stored)))

    def stored(self) -> Iterator[Task]:
        """The other open tasks, one at a time."""
        for serial, blob in self.table.all_open() if self.stocked else ():
            task = None if serial in self.unsaved else self.read(serial, None, blob)
            if task and not (task.name in self or task.name in self.away or self.has_timed_out(task)):
                yield task

    def read(self, serial: int, name: TaskId, blob: bytes | None = None) -> Task | None:
        """The task in that row, which was looked for under that name. None if the row is set aside."""
        if serial in self.set_aside or serial in self.dropped:
            return None
        blob = self.table.numbered(serial) if blob is None else blob
        with suppress(StateError), refusing("the record is not valid"):
            return cast(Task, self.codec.decode(user_table.unpack(blob), self.scope.copy()))
        self.set_aside.add(serial)
        self._warn(name, "a user's record is damaged, and has been set aside; they go on without it")
        return None

    def _rows_named(self, name: TaskId) -> list[tuple[int, bytes]]:
        try:
            return self.table.named(name)
        except Damaged as error:
            self._warn(name, f"{error}; stop the service, and run streamrep check --repair")
            return []

    def _warn(self, name: TaskId, reason: str) -> None:
        event = Event("damaged_record", reason, {"set_aside": len(self.set_aside)})
        self.ledger.report(Task(name, None), (event,))

    def begin_period(self) -> None:
        """A snapshot is about to be taken, with every unsaved task in it."""
        self._safe, self._written = False, list(self.unsaved.values())
        self._queued = {
            id(state): state for queue in self.ledger.learner.queues().values() for state in queue
        }
        resting = set() if self.retimed else set(map(id, self.ledger.learner.unchanged_in_queues()))
        for task in self._written:
            if not task.body or id(task.body[0]) not in resting:
                task.used = self.period
        self.period, self.changed = self.period + 1, 0

    def note_saved(self) -> None:
        """The table now has the latest snapshot. Any thread may say so."""
        self.stocked, self.saved, self._safe = True, self.period, True

    def release(self, most: int | None = None) -> bool:
        """Let go of tasks that are saved and have not been used since. Returns whether there are more."""
        written = self._written if self._safe else []
        for _ in range(len(written) if most is None else min(most, len(written))):
            task = written.pop()
            if task.used == self.period or task.body is None:
                continue
            if id(task.body[0]) in self._queued:
                continue  # the learner may change it without asking for it
            del self.unsaved[task.serial]
            if task.closed or not task.listed:
                task.body = None
        return bool(written)

    def _find(self, name: TaskId) -> CachedTask | None:
        task = self.away.get(name)
        if task is None and self.stocked:
            task = self._load(name)
        return None if task is None or self.has_timed_out(task) else task

    def _load(self, name: TaskId) -> CachedTask | None:
        damaged = len(self.set_aside)
        rows = ((serial, self.read(serial, name, blob)) for serial, blob in self._rows_named(name))
        serial, found = next(((n, each) for n, each in rows if each and each.name == name), (None, None))
        if found is None and len(self.set_aside) > damaged:
            found = Task(name, self.ledger.rebuilt_state(name), self.ledger.now)
        # A row of a task that is unsaved, and yet neither listed nor away, is that of one that has ended.
        if found is None or serial in self.unsaved or self.has_timed_out(found):
            return None
        task = self.away[name] = self.cached(found, serial)
        task.listed = False
        return task
