"""What the agent reports: its events, and its counters."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from streamrep.core.records import Event, Events
from streamrep.core.types import TaskId
from streamrep.ledger.tasks import Task
from streamrep.storage.schema import Within, transient

_LOG = logging.getLogger("streamrep")
_LOG.addHandler(logging.NullHandler())
_WARNINGS = (
    "ignored_reward", "outlier_reward", "pending_overflow", "rewards_stopped", "clock_step", "damaged_record",
)  # fmt: skip
_MAX_UNREAD = 1_000


def log_event(event: Event) -> None:
    level = logging.WARNING if event.kind in _WARNINGS else logging.INFO
    _LOG.log(level, "%s for task %r: %s", event.kind, event.task, event.reason, extra={"event": event})


@dataclass(slots=True, eq=False, kw_only=True)
class Reports:
    #: Events that the next call which returns events will hand over.
    unread: deque[Event] = field(default_factory=lambda: deque(maxlen=_MAX_UNREAD))
    counts: dict[str, int] = field(default_factory=dict)
    rewards: Annotated[int, Within(0)] = 0
    #: A service is told here of each event as it arises, in a recovery too.
    on_event: Callable[[Any, Event], None] | None = transient()

    def report(self, task: Task | None, events: Events, number: int = 0) -> None:
        """Stamp, count, log and queue events. `number` is the decision whose reward raised them."""
        for event in events:
            if task is not None and event.kind == "task_switch":
                task.since = max(task.since, number)
            stamped = replace(event, task=task.name if task else None, step=self.rewards)
            self.count(event.kind)
            self.unread.append(stamped)
            log_event(stamped)
            if self.on_event is not None:
                self.on_event(self, stamped)

    def ignore(self, task: Task | None, number: int, reason: str) -> None:
        self.report(task, (Event("ignored_reward", reason, {"decision": number}),))

    def count(self, name: str, more: int = 1) -> int:
        self.counts[name] = count = self.counts.get(name, 0) + more
        return count

    def drain(self) -> Events:
        events = tuple(self.unread)
        self.unread.clear()
        return events

    def drop_unread(self, name: TaskId) -> None:
        self.unread = deque((event for event in self.unread if event.task != name), _MAX_UNREAD)
