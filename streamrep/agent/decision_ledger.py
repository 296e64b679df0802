"""An agent's ledger, in which each decision is an action that awaits one reward."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from streamrep.core.settings_table import UNTIMED_PENDING
from streamrep.core.types import Action, TaskId
from streamrep.ledger.ledger import CHEAP, Ledger
from streamrep.ledger.tasks import Pending, Task
from streamrep.policies.base import Actions, Learner, Policy
from streamrep.storage.schema import Scope, Shared, require, stored, transient


class Batch(NamedTuple):
    """Decisions that one call made."""

    numbers: range
    tasks: Sequence[Task]
    actions: Actions
    time: float

    def settles_whole(self, numbers: list[int]) -> bool:
        """Whether those are its ids, and its tasks are all different, open and unswitched."""
        if numbers != list(self.numbers):
            return False
        first = numbers[0]
        return len({task for task in self.tasks if not task.closed and task.since <= first}) == len(numbers)


@stored("ledger.decisions")
@dataclass(slots=True, eq=False)
class DecisionLedger(Ledger):
    policy: Annotated[Policy, Shared("policy")]
    learner: Annotated[Learner[Any], Shared("learner")]
    #: Without `batch`; `awaited` gives them all. They are saved in their users' records.
    pending: OrderedDict[int, Pending] = transient(factory=OrderedDict)
    #: The latest expired ids, to tell a late reward from a repeated one; and the last id dropped from them.
    expired: OrderedDict[int, None] = field(default_factory=OrderedDict)
    forgotten: int = -1
    #: The latest decisions, if one call made them. If their rewards come together too, none is filed.
    batch: Batch | None = transient()

    def after_loading(self, scope: Scope) -> None:
        require(self.settings.dim == self.learner.space.dim, "its dim is not that of its policy")

    @property
    def waiting(self) -> int:
        return len(self.awaited())

    def awaited(self) -> OrderedDict[int, Pending]:
        """All the decisions that await a reward, oldest first."""
        if self.batch is not None:
            numbers, tasks, actions, made = self.batch
            for number, task, action in zip(numbers, tasks, actions, strict=True):
                self.pending[number] = task, action, made
            self.batch = None
        return self.pending

    def hold(self, pending: Mapping[int, Pending]) -> None:
        self.awaited().update(pending)

    def awaits(self, number: int) -> bool:
        entry = self.awaited().get(number)
        return entry is not None and self.in_time(entry[2])

    def skip_ids(self, first: int) -> None:
        Ledger.skip_ids(self, first)
        self.forgotten = self.next_id - 1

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

    def issue_many(self, tasks: Sequence[Task], actions: Actions) -> range:
        numbers, filed = range(self.next_id, self.next_id + len(tasks)), len(self.awaited())
        self.next_id, self.batch = numbers.stop, Batch(numbers, tasks, actions, self.now)
        if filed + len(tasks) > self.settings.max_pending:
            self.expire_surplus()
        if self.behind:
            self.catch_up(2 * len(tasks))
        return numbers

    def settle_many(self, numbers: list[int], rewards: Sequence[float]) -> None:
        """Each open task's first reward goes to the learner in one batch. The rest follow one by one."""
        if self.behind:
            self._expire_late(numbers)
        if self.batch is not None and self.batch.settles_whole(numbers):
            batch, self.batch = self.batch, None
            return self._update_tasks(batch.tasks, batch.actions, rewards, numbers)
        pending, usual, rest = self.awaited(), dict[Task, tuple[Action, float, int]](), []
        for number, reward in zip(numbers, rewards, strict=True):
            entry = pending.get(number)
            if entry is None or (task := entry[0]) in usual or task.closed or number < task.since:
                rest.append((number, reward))
            else:
                usual[task] = entry[1], reward, number
                del pending[number]
        if usual:
            self._update_tasks(list(usual), *zip(*usual.values(), strict=True))
        for number, reward in rest:
            self.settle(number, reward)

    def _update_tasks(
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
                return self.update_task(task, action, reward, number)
            # The usual case of `update_task`, in place: the call is a fiftieth of a small step.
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

    def update_task(self, task: Task, action: Action, reward: float, number: int) -> None:
        learner, early = self.learner, number < task.since
        learn = learner.learn_before_switch if early else learner.learn_late if task.closed else learner.learn
        events = learn(task.state, action, reward)
        if events is None:
            reason = "the decision was made before a task switch" if early else "the task had ended"
            return self.ignore(task, number, reason)
        self.rewards += 1
        if events:
            self.report(task, events, number)

    def expire_due(self, budget: int) -> int | None:
        settings = self.settings
        while settings.reward_timeout is not None and (pending := self.awaited()):
            if not self.wait_is_over(pending[number := next(iter(pending))][2]):
                break
            if budget <= 0:
                return None
            self._expire(number)
            budget -= 1 if settings.default_reward is None else CHEAP
        return budget

    def expire_surplus(self) -> None:
        pending = self.awaited()
        while len(pending) > self.settings.max_pending:
            if self.awaits(number := next(iter(pending))):
                self.note_overflow(1, pending[number][2])
            self._expire(number)

    def amend(self, number: int, action: Action) -> None:
        """Let a decision, if it is still pending, have been that action."""
        if (entry := self.awaited().get(number)) is not None:
            self.pending[number] = entry[0], action, entry[2]

    def withdraw(self, numbers: Sequence[int]) -> None:
        """Expire pending decisions with no reward at all, not even the default."""
        for number in numbers:
            del self.awaited()[number]
            self._note_expired(number)

    def withdraw_all(self, name: TaskId) -> list[Task]:
        held = {number: entry[0] for number, entry in self.awaited().items() if entry[0].name == name}
        self.withdraw(list(held))
        return list(held.values())

    def shift_times(self, seconds: float) -> None:
        self.hold({n: (task, action, at + seconds) for n, (task, action, at) in self.awaited().items()})

    def _expire_late(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            if not self.awaits(number) and number in self.pending:
                self._expire(number)

    def _expire(self, number: int) -> None:
        task, action, _ = self.pending.pop(number)
        self._note_expired(number)
        if (default := self.settings.default_reward) is not None:
            self.update_task(task, action, default, number)

    def _note_expired(self, number: int) -> None:
        self.count("expired_decisions")
        self.expired[number] = None
        while len(self.expired) > min(self.settings.max_pending, UNTIMED_PENDING):
            self.forgotten = max(self.forgotten, self.expired.popitem(last=False)[0])
