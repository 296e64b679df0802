"""The queue of tasks with untaught rewards. Its oldest must teach, so one that goes quiet still counts."""

from collections import deque

from streamrep.policies.adaptive import teaching
from streamrep.policies.adaptive.tasks import Task

_USUAL, _MOST = 256, 4_096


def join(queue: deque[Task], task: Task, new: bool, rewards: int) -> list[Task]:
    """Add a task, and return those that must now teach. `rewards` have been learned from so far.

    A task that is back was taught too soon, so it lengthens the queue. A new one shortens it again.
    """
    task.waiting = True
    queue.append(task)
    due, room = [], min(8 + rewards // 32, _USUAL if new else _MOST)
    for _ in range(min(len(queue) - room, 2)):
        quiet = queue.popleft()
        quiet.waiting = False
        if quiet.memory is not None and teaching.has_news(quiet.memory):
            quiet.evicted = False  # it is not coming back of its own accord
            due.append(quiet)
    return due


def untaught_rows(queue: deque[Task]) -> int:
    return sum(teaching.untaught(task.memory) for task in queue if task.memory is not None)
