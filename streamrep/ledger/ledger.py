"""What every model keeps track of: its open tasks, its decisions' ids and its clock."""

import gc
import math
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
from streamrep.ledger.clock import SteadyClock
from streamrep.ledger.eviction import REGULAR, Ghosts, Probation
from streamrep.ledger.reports import Reports
from streamrep.ledger.settings import AgentSettings
from streamrep.ledger.task_model import TaskModel
from streamrep.ledger.tasks import Pending, Store, Task, exported
from streamrep.native.untracked import untracked
from streamrep.storage.schema import FINITE, Shared, Within, transient

#: How many timed-out decisions or tasks a call may learn from. It may drop `CHEAP` for each one instead.
_CATCH_UP, CHEAP = 200, 50
#: A folder forgets a visitor who was only ever shown things after this many seconds without a request.
VISITOR_TIMEOUT = 30 * 86_400.0
#: Without a folder, a step forward of this many seconds is followed, since programs' own tests take such.
_BELIEVED = 900.0


def expiry(seen: float, shown_only: bool, timeout: float | None) -> float | None:
    """When a task that was last used then is forgotten, if ever."""
    timeout = min(timeout or math.inf, VISITOR_TIMEOUT) if shown_only else timeout
    return None if timeout is None else seen + timeout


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
    #: The next decision's id, and how many of the ids before it were never issued here.
    next_id: Annotated[int, Within(0)] = 0
    skipped: Annotated[int, Within(0)] = 0
    #: The time, which never goes back, and how far that has put it ahead of the date.
    now: float = 0.0
    ahead: Annotated[float, FINITE] = 0.0
    clock: SteadyClock = transient(factory=lambda: SteadyClock(believed=_BELIEVED))
    #: While a queue has rewards yet to be read: the time up to which it has been read, after which no wait
    #: ends; and during a call that came from it, the time at which that was sent.
    read_until: float = transient(math.inf)
    sent: float | None = transient()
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

    def skip_ids(self, first: int) -> None:
        """Go on from that id, since a copy of this state may have issued those before it."""
        self.skipped, self.next_id = self.skipped + max(first - self.next_id, 0), max(first, self.next_id)

    def find(self, name: TaskId) -> Task | None:
        """The open task of that name. One that has timed out is evicted first."""
        task = self.tasks.get(name)
        if task is not None and (self.behind or task.shown_only) and self.has_timed_out(task):
            self.evict(name)
            return None
        return task

    def expiry_of(self, task: Task) -> float | None:
        return expiry(task.seen, task.shown_only and self.user_cache is not None, self.settings.task_timeout)

    def has_timed_out(self, task: Task) -> bool:
        return (time := self.expiry_of(task)) is not None and time <= self.now

    def rebuilt_state(self, name: TaskId) -> Any:
        """The state of a task whose record is damaged, from whatever else is known of it."""
        return self.learner.open()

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
        """Drop all that is held under a name. Unlike `close`, this updates no model."""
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
            self.user_cache.erase(name)

    def export(self, name: TaskId) -> dict[str, Any]:
        """All that is held under a name, in JSON's values. It changes nothing."""
        pending = {number: entry for number, entry in self.awaited().items() if entry[0].name == name}
        return exported(self.learner, name, self.tasks.get(name), pending)

    def tick(self) -> None:
        """Read the system clock, if that is the agent's."""
        if self.wall_clock:
            self.advance(self.read_clock())

    def read_clock(self) -> float:
        """The present time. No timeout is applied."""
        (now, step), self.ahead = self.clock.read(self.now), self.clock.ahead
        if step:
            way = "forward" if step > 0 else "back"
            reason = f"the clock stepped {way} by {abs(step):,.0f} s; timeouts go on as if it had not"
            self.report(None, (Event("clock_step", reason, {"seconds": step}),))
        return now

    @property
    def date(self) -> float:
        """The time as others tell it, by which items expire."""
        return self.now - self.ahead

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
            if not self.has_timed_out(task := next(iter(self.tasks.values()))):
                break
            if left <= 0:
                return
            self.evict(task.name)
            left -= CHEAP
        self.behind = self.read_until < self.now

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

    def in_time(self, made: float, wait: float | None = None) -> bool:
        """Whether this call's reward is within the wait of a decision from that time."""
        timeout = wait or self.settings.reward_timeout
        return timeout is None or made > (self.now if self.sent is None else self.sent) - timeout

    def wait_is_over(self, made: float, wait: float | None = None) -> bool:
        """Whether no reward can still come in time for a decision from that time."""
        timeout = wait or self.settings.reward_timeout
        return timeout is not None and made <= min(self.now, self.read_until) - timeout

    def note_overflow(self, decisions: int, made: float) -> None:
        """`max_pending` has cut short the wait of decisions from that time. Warn of the 1st, 10th, 100th…"""
        count = self.count("overflowed_decisions", decisions)
        if self.settings.reward_timeout is not None and 10 ** (len(str(count)) - 1) > count - decisions:
            reason = "max_pending is expiring decisions before their reward_timeout; raise it"
            evidence = {"decisions": count, "waited": self.now - made}
            self.report(None, (Event("pending_overflow", reason, evidence),))
