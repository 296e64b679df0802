"""The agent's books: open tasks, pending decisions, and their caps and expiry."""

import gc
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from streamrep.core.errors import InputError
from streamrep.core.inputs import is_integer
from streamrep.core.records import Event
from streamrep.core.types import Action, TaskId
from streamrep.ledger.eviction import REGULAR, Ghosts, Newcomers
from streamrep.ledger.reports import Reports
from streamrep.ledger.settings import UNTIMED_PENDING, AgentSettings
from streamrep.ledger.tasks import Batch, Pending, Store, Task, exported
from streamrep.native.untracked import untrack_all, untracked
from streamrep.policies.base import Actions, Learner, Policy
from streamrep.storage.schema import Scope, Shared, Within, require, transient

#: How many timed-out decisions or tasks a call may learn from. It may drop `_CHEAP` for each one instead.
_CATCH_UP, _CHEAP = 200, 50


@dataclass(slots=True, eq=False)
class Ledger(Reports):
    """The agent's whole state. Its methods take checked input, under the agent's lock."""

    settings: AgentSettings
    policy: Annotated[Policy, Shared("policy")]
    learner: Annotated[Learner[Any], Shared("learner")]
    #: Least recently used first. These and `pending` are saved in their users' records.
    tasks: OrderedDict[TaskId, Task] = transient(factory=OrderedDict)
    #: Without `batch`; `awaited` gives them all.
    pending: OrderedDict[int, Pending] = transient(factory=OrderedDict)
    #: The latest expired ids, to tell a late reward from a repeated one; and the last id dropped from them.
    #: True marks one that `max_pending` pushed out with the default reward.
    expired: OrderedDict[int, bool | None] = field(default_factory=OrderedDict)
    forgotten: int = -1
    next_id: Annotated[int, Within(0)] = 0
    now: float = 0.0
    #: True while there is a timeout and the caller has not taken over the time with `advance`.
    wall_clock: bool = False
    #: The latest decisions, if one call made them. If their rewards come together too, none is filed.
    batch: Batch | None = transient()
    #: Whether more has timed out than has been dropped yet.
    behind: bool = False
    newcomers: Newcomers = transient(factory=Newcomers)
    ghosts: Ghosts | None = None
    #: What is built on the agent is told here of each task that has ended or was evicted.
    on_close: list[Callable[[Task], None]] = transient(factory=list)
    #: In a journal, what keeps the tasks beyond `max_tasks` on the disk. It is `tasks` too.
    shelf: Store | None = transient()

    def awaited(self) -> OrderedDict[int, Pending]:
        """All the decisions that await a reward, oldest first."""
        if self.batch is not None:
            numbers, tasks, actions, made = self.batch
            for number, task, action in zip(numbers, tasks, actions, strict=True):
                self.pending[number] = task, action, made
            self.batch = None
        return self.pending

    def awaits(self, number: int) -> bool:
        """Whether a reward for that decision would be in time."""
        entry = self.awaited().get(number)
        return entry is not None and not self._is_due(entry[2], self.settings.reward_timeout)

    def after_loading(self, scope: Scope) -> None:
        require(self.settings.dim == self.learner.space.dim, "its dim is not that of its policy")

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
        if task is not None and self.behind and self._is_due(task.seen, self.settings.task_timeout):
            self.evict(name)
            return None
        return task

    def new_task(self, name: TaskId) -> Task:
        """A task that is not in the books until `touch`."""
        if self.policy.sequential and self.tasks:
            raise InputError(
                f"task: {type(self.policy).__name__} plays one task at a time, and task "
                f"{next(iter(self.tasks))!r} is still open; call end_task first"
            )
        task = Task(name, self.learner.open(), uses=0)
        if self.shelf is not None:
            return self.shelf.paged(task)
        return task if gc.is_tracked(task.state) else untracked(task)

    def touch(self, task: Task) -> None:
        """Mark a task as just used, evicting another if that passes the cap."""
        if task.listed:
            task.seen = self.now
            self.tasks.move_to_end(task.name)
            if task.uses < REGULAR:
                task.uses = self.newcomers.promote(task.name, task.uses)
        else:
            self.touch_many((task,))

    def close(self, name: TaskId) -> None:
        task = self.tasks.pop(name, None)
        if task is not None:
            task.closed = True
            self.newcomers.discard(name, task.uses)
            self.report(task, self.learner.close(task.state))
            for tell in self.on_close:
                tell(task)

    def erase(self, name: TaskId) -> None:
        """Drop all that is held under a name. Unlike `close`, this teaches nothing."""
        if self.ghosts is not None:
            self.ghosts.pop(name)
        pending = self.pending_of(name)
        tasks = dict.fromkeys(self.pending[number][0] for number in pending)
        self.withdraw(pending)
        if (task := self.tasks.pop(name, None)) is not None:
            self.newcomers.discard(name, task.uses)
            tasks[task] = None
        for task in tasks:
            self.learner.erase(task.state)
            task.closed, task.shown = True, None
        self.drop_unread(name)
        if self.shelf is not None:
            self.shelf.on_erase(name)

    def export(self, name: TaskId) -> dict[str, Any]:
        """All that is held under a name, in JSON's values. It changes nothing."""
        return exported(
            self.learner, name, self.tasks.get(name), {n: self.pending[n] for n in self.pending_of(name)}
        )

    def pending_of(self, name: TaskId) -> list[int]:
        return [number for number, entry in self.awaited().items() if entry[0].name == name]

    def issue(self, task: Task, action: Action) -> int:
        if self.batch is not None:
            self.awaited()
        number = self.next_id
        self.next_id = number + 1
        self.pending[number] = task, action, self.now
        if len(self.pending) > self.settings.max_pending:
            self.expire_surplus()
        if self.behind:
            self.catch_up(2)
        return number

    def issue_slate(self, task: Task, actions: Sequence[Any]) -> None:
        """The actions must be instances with slots, which the cycle collector then leaves alone."""
        pending, first, now = self.awaited(), self.next_id, self.now
        self.next_id, entries = first + len(actions), [(task, action, now) for action in actions]
        untrack_all(*actions, *entries)
        for number, entry in enumerate(entries, first):
            pending[number] = entry
        self._after_issue(len(pending), len(actions))

    def issue_many(self, tasks: Sequence[Task], actions: Actions) -> range:
        numbers, filed = range(self.next_id, self.next_id + len(tasks)), len(self.awaited())
        self.next_id, self.batch = numbers.stop, Batch(numbers, tasks, actions, self.now)
        self._after_issue(filed + len(tasks), len(tasks))
        return numbers

    def _after_issue(self, pending: int, new: int) -> None:
        if pending > self.settings.max_pending:
            self.expire_surplus()
        if self.behind:
            self.catch_up(2 * new)

    def touch_many(self, tasks: Sequence[Task]) -> None:
        """Evictions wait until all are marked, so that other tasks go first."""
        books, now = self.tasks, self.now
        for task in tasks:
            task.seen = now
            if task.listed:
                books.move_to_end(task.name)
            else:
                books[task.name], task.listed = task, True
                if self.ghosts is not None and self.ghosts.pop(task.name):
                    task.uses = REGULAR
            if task.uses < REGULAR:
                task.uses = self.newcomers.promote(task.name, task.uses)
        if len(books) > self.settings.max_tasks:
            self.evict_surplus(len(tasks))

    def settle_many(self, numbers: list[int], rewards: Sequence[float]) -> None:
        """Each open task's first reward goes to the learner in one batch. The rest follow one by one."""
        if self.behind:
            self._expire_late(numbers)
        if self.batch is not None and self.batch.settles_whole(numbers):
            batch, self.batch = self.batch, None
            return self._credit_many(batch.tasks, batch.actions, rewards, numbers)
        pending, usual, rest = self.awaited(), dict[Task, tuple[Action, float, int]](), []
        for number, reward in zip(numbers, rewards, strict=True):
            entry = pending.get(number)
            if entry is None or (task := entry[0]) in usual or task.closed or number < task.since:
                rest.append((number, reward))
            else:
                usual[task] = entry[1], reward, number
                del pending[number]
        if usual:
            self._credit_many(list(usual), *zip(*usual.values(), strict=True))
        for number, reward in rest:
            self.settle(number, reward)

    def _credit_many(
        self, tasks: Sequence[Task], actions: Actions, rewards: Sequence[float], numbers: Sequence[int]
    ) -> None:
        self.rewards += len(tasks)
        for place, events in self.learner.learn_many([task.state for task in tasks], actions, rewards):
            if events:
                self.report(tasks[place], events, numbers[place])

    def settle(self, number: int, reward: float) -> None:
        """Credit a reward to the decision that earned it."""
        if self.behind:
            self._expire_late([number])
        entry = (self.pending if self.batch is None else self.awaited()).pop(number, None)
        if entry is not None:
            task, action, _ = entry
            if task.closed or number < task.since:
                return self.credit(task, action, reward, number)
            # The usual case of `credit`, in place: the call is a fiftieth of a step among few candidates.
            events = self.learner.learn(task.state, action, reward)
            self.rewards += 1
            if events:
                self.report(task, events, number)
        elif number in self.expired:
            self.ignore(None, number, "the decision had expired")
        elif number > self.forgotten:
            self.ignore(None, number, "duplicate: the decision already has its reward")
        else:
            self.ignore(None, number, "the decision had expired, or already has its reward")

    def credit(self, task: Task, action: Action, reward: float, number: int) -> None:
        learner, early = self.learner, number < task.since
        learn = learner.learn_before_switch if early else learner.learn_late if task.closed else learner.learn
        events = learn(task.state, action, reward)
        if events is None:
            reason = "the decision was made before a task switch" if early else "the task had ended"
            return self.ignore(task, number, reason)
        self.rewards += 1
        if events:
            self.report(task, events, number)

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
        settings, left = self.settings, budget * _CHEAP
        self.behind = True
        while settings.reward_timeout is not None and (pending := self.awaited()):
            if self.awaits(number := next(iter(pending))):
                break
            if left <= 0:
                return
            self._expire(number)
            left -= 1 if settings.default_reward is None else _CHEAP
        while settings.task_timeout is not None and self.tasks:
            if not self._is_due((task := next(iter(self.tasks.values()))).seen, settings.task_timeout):
                break
            if left <= 0:
                return
            self.evict(task.name)
            left -= _CHEAP
        self.behind = False

    def expire_surplus(self) -> None:
        """Hold the decisions to `max_pending`. If that cuts a wait short, warn the 1st, 10th, 100th… time."""
        settings, pending = self.settings, self.awaited()
        while len(pending) > settings.max_pending:
            number = next(iter(pending))
            if early := self.awaits(number):
                count = self.count("overflowed_decisions")
                if settings.reward_timeout is not None and str(count).rstrip("0") == "1":
                    reason = "max_pending is expiring decisions before their reward_timeout; raise it"
                    evidence = {"decisions": count, "waited": self.now - pending[number][2]}
                    self.report(None, (Event("pending_overflow", reason, evidence),))
            self._expire(number, early)

    def evict_surplus(self, spared: int = 1) -> None:
        """Hold the tasks to `max_tasks`. The latest `spared` go last."""
        cap = self.settings.max_tasks
        while len(self.tasks) > cap:
            name = self.newcomers.victim(max(spared, cap // 10), next(iter(self.tasks)))
            if self.shelf is None:
                self.ghosts = self.ghosts or Ghosts.beside(cap)
                self.ghosts.add(name)
                self.evict(name)
            else:
                self.newcomers.discard(name, self.tasks[name].uses)
                self.shelf.put_away(name)

    def evict(self, name: TaskId) -> None:
        self.count("evicted_tasks")
        self.close(name)

    def amend(self, number: int, action: Action) -> None:
        """Let a decision, if it is still pending, have been that action."""
        if (entry := self.awaited().get(number)) is not None:
            self.pending[number] = entry[0], action, entry[2]

    def withdraw(self, numbers: Sequence[int]) -> None:
        """Expire pending decisions with no reward at all, not even the default."""
        for number in numbers:
            del self.awaited()[number]
            self._note_expired(number, None)

    def _is_due(self, since: float, timeout: float | None) -> bool:
        return timeout is not None and since <= self.now - timeout

    def _expire_late(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            if not self.awaits(number) and number in self.pending:
                self._expire(number)

    def _expire(self, number: int, early: bool = False) -> None:
        task, action, _ = self.pending.pop(number)
        default = self.settings.default_reward
        self._note_expired(number, (early and default is not None) or None)
        if default is not None:
            self.credit(task, action, default, number)

    def _note_expired(self, number: int, pushed_out: bool | None) -> None:
        self.count("expired_decisions")
        self.expired[number] = pushed_out
        while len(self.expired) > min(self.settings.max_pending, UNTIMED_PENDING):
            self.forgotten = max(self.forgotten, self.expired.popitem(last=False)[0])
