"""What every model keeps track of: its open tasks, its decisions' ids and its clock."""

import gc
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from streamrep.core.errors import InputError
from streamrep.core.inputs import is_integer
from streamrep.core.records import Event
from streamrep.core.settings import Settings
from streamrep.core.types import TaskId
from streamrep.ledger.eviction import REGULAR, Ghosts, Probation
from streamrep.ledger.reports import Reports
from streamrep.ledger.settings import AgentSettings
from streamrep.ledger.task_model import TaskModel
from streamrep.ledger.tasks import Pending, Store, Task, exported
from streamrep.native.untracked import untracked
from streamrep.storage.schema import Shared, Within, transient

#: How many timed-out decisions or tasks a call may learn from. It may drop `CHEAP` for each one instead.
_CATCH_UP, CHEAP = 200, 50


@dataclass(slots=True, eq=False)
class Ledger(Reports, ABC):
    """A model's whole state.

    A subclass keeps the pending decisions. Methods take checked input, under a lock.
    """

    settings: AgentSettings
    policy: Annotated[Settings, Shared("policy")]
    learner: Annotated[TaskModel[Any], Shared("learner")]
    #: Least recently used first. They are saved in their users' records.
    tasks: OrderedDict[TaskId, Task] = transient(factory=OrderedDict)
    next_id: Annotated[int, Within(0)] = 0
    now: float = 0.0
    #: True while there is a timeout and the caller has not taken over the time with `advance`.
    wall_clock: bool = False
    #: Whether more has timed out than has been dropped yet.
    behind: bool = False
    probation: Probation = transient(factory=Probation)
    ghosts: Ghosts | None = None
    #: What is built on the model is told here of each task that has ended or was evicted.
    on_close: list[Callable[[Task], None]] = transient(factory=list)
    #: In a journal, what keeps the tasks beyond `max_tasks` on the disk. It is `tasks` too.
    user_cache: Store | None = transient()

    @property
    @abstractmethod
    def waiting(self) -> int:
        """How many decisions await a reward."""

    @abstractmethod
    def awaits(self, number: int) -> bool:
        """Whether a reward for that decision would be in time."""

    @abstractmethod
    def expire_due(self, budget: int) -> int | None:
        """End the waits that have timed out. Returns what is left of `budget`, or None if it ran out."""

    @abstractmethod
    def expire_surplus(self) -> None:
        """Hold the decisions to `max_pending`."""

    @abstractmethod
    def withdraw_all(self, name: TaskId) -> list[Task]:
        """Drop the decisions made under a name, with no reward. Returns the tasks that they held."""

    @abstractmethod
    def shift_times(self, seconds: float) -> None:
        """Add that much to the time of every decision."""

    def awaited(self) -> Mapping[int, Pending]:
        """The pending decisions that hold their task, and so are saved in its user's record. Oldest first."""
        return {}

    def hold(self, pending: Mapping[int, Pending]) -> None:
        """Put such decisions in the ledger, or replace those of the same ids."""

    def issued(self, decision_id: Any) -> int:
        """The id, checked to be one that was given out."""
        if not is_integer(decision_id):
            raise InputError(f"decision_id must be a decision's integer id, not {type(decision_id).__name__}")
        if not 0 <= decision_id < self.next_id:
            raise InputError("decision_id: this agent never issued that id")
        return int(decision_id)

    def find(self, name: TaskId) -> Task | None:
        """The open task of that name. One that has timed out is evicted first."""
        task = self.tasks.get(name)
        if task is not None and self.behind and self.is_due(task.seen, self.settings.task_timeout):
            self.evict(name)
            return None
        return task

    def new_task(self, name: TaskId) -> Task:
        """A task that is not in the ledger until `touch`."""
        if self.tasks and getattr(self.policy, "sequential", False):
            raise InputError(
                f"task: {type(self.policy).__name__} plays one task at a time, and task "
                f"{next(iter(self.tasks))!r} is still open; call end_task first"
            )
        task = Task(name, self.learner.open(), uses=0)
        if self.user_cache is not None:
            return self.user_cache.cached(task)
        return task if gc.is_tracked(task.state) else untracked(task)

    def touch(self, task: Task) -> None:
        """Mark a task as just used, evicting another if that passes the cap."""
        if task.listed:
            task.seen = self.now
            self.tasks.move_to_end(task.name)
            if task.uses < REGULAR:
                task.uses = self.probation.promote(task.name, task.uses)
        else:
            self.touch_many((task,))

    def touch_many(self, tasks: Sequence[Task]) -> None:
        """Evictions wait until all are marked, so that other tasks go first."""
        tasks_in_memory, now = self.tasks, self.now
        for task in tasks:
            task.seen = now
            if task.listed:
                tasks_in_memory.move_to_end(task.name)
            else:
                tasks_in_memory[task.name], task.listed = task, True
                if self.ghosts is not None and self.ghosts.pop(task.name):
                    task.uses = REGULAR
            if task.uses < REGULAR:
                task.uses = self.probation.promote(task.name, task.uses)
        if len(tasks_in_memory) > self.settings.max_tasks:
            self.evict_surplus(len(tasks))

    def close(self, name: TaskId) -> None:
        task = self.tasks.pop(name, None)
        if task is not None:
            task.closed = True
            self.probation.discard(name, task.uses)
            self.report(task, self.learner.close(task.state))
            for tell in self.on_close:
                tell(task)

    def erase(self, name: TaskId) -> None:
        """Drop all that is held under a name. Unlike `close`, this teaches nothing."""
        if self.ghosts is not None:
            self.ghosts.pop(name)
        tasks = dict.fromkeys(self.withdraw_all(name))
        if (task := self.tasks.pop(name, None)) is not None:
            self.probation.discard(name, task.uses)
            tasks[task] = None
        for task in tasks:
            self.learner.erase(task.state)
            task.closed, task.shown = True, None
        self.drop_unread(name)
        if self.user_cache is not None:
            self.user_cache.on_erase(name)

    def export(self, name: TaskId) -> dict[str, Any]:
        """All that is held under a name, in JSON's values. It changes nothing."""
        pending = {number: entry for number, entry in self.awaited().items() if entry[0].name == name}
        return exported(self.learner, name, self.tasks.get(name), pending)

    def tick(self) -> None:
        """Read the system clock, if that is the agent's."""
        if self.wall_clock:
            self.advance(time.time())

    def advance(self, now: float, budget: int = _CATCH_UP) -> None:
        """Move the clock forward, and drop what has timed out."""
        self.now = max(self.now, now)
        self.catch_up(budget)

    def catch_up(self, budget: int) -> None:
        """Drop what has timed out, oldest first, learning from `budget` of them at most."""
        self.behind, timeout = True, self.settings.task_timeout
        if (left := self.expire_due(budget * CHEAP)) is None:
            return
        while timeout is not None and self.tasks:
            if not self.is_due((task := next(iter(self.tasks.values()))).seen, timeout):
                break
            if left <= 0:
                return
            self.evict(task.name)
            left -= CHEAP
        self.behind = False

    def evict_surplus(self, spared: int = 1) -> None:
        """Hold the tasks to `max_tasks`. The latest `spared` go last."""
        cap = self.settings.max_tasks
        while len(self.tasks) > cap:
            name = self.probation.victim(max(spared, cap // 10), next(iter(self.tasks)))
            if self.user_cache is None:
                self.ghosts = self.ghosts or Ghosts.beside(cap)
                self.ghosts.add(name)
                self.evict(name)
            else:
                self.probation.discard(name, self.tasks[name].uses)
                self.user_cache.evict_to_disk(name)

    def evict(self, name: TaskId) -> None:
        self.count("evicted_tasks")
        self.close(name)

    def is_due(self, since: float, timeout: float | None) -> bool:
        return timeout is not None and since <= self.now - timeout

    def note_overflow(self, decisions: int, made: float) -> None:
        """`max_pending` has cut short the wait of decisions from that time. Warn of the 1st, 10th, 100th…"""
        count = self.count("overflowed_decisions", decisions)
        if self.settings.reward_timeout is not None and 10 ** (len(str(count)) - 1) > count - decisions:
            reason = "max_pending is expiring decisions before their reward_timeout; raise it"
            evidence = {"decisions": count, "waited": self.now - made}
            self.report(None, (Event("pending_overflow", reason, evidence),))
