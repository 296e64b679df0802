"""The entries of an agent's ledger: a task, and the decisions that await their rewards."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeAlias

from streamrep.core.types import Action, TaskId
from streamrep.ledger.eviction import REGULAR
from streamrep.ledger.task_model import TaskModel
from streamrep.storage.codec import codec_of
from streamrep.storage.plain_data import readable
from streamrep.storage.schema import Scope, Within


@dataclass(slots=True, eq=False)
class Task:
    name: TaskId
    state: Any
    seen: float = 0.0
    #: Decisions before this id were made for the task as it was before its last switch.
    since: int = 0
    listed: bool = False
    closed: bool = False
    #: How many calls have used it, up to `REGULAR`.
    uses: Annotated[int, Within(0)] = REGULAR
    #: For a recommender: the user's latest items, with the decision that showed each, if one did.
    shown: dict[str, int | None] | None = None
    #: Whether it is a visitor who has been shown things, and has no like, reward or attribute.
    shown_only: bool = False


#: The task, the action and the time of a decision that awaits its reward.
Pending: TypeAlias = tuple[Task, Action, float]


def exported(
    learner: TaskModel[Any], name: TaskId, task: Task | None, pending: dict[int, Pending]
) -> dict[str, Any]:
    """A name's open task, its pending decisions, and the ended tasks that those were made for."""
    state, action = codec_of(learner.state_type()), codec_of(learner.action_type)
    scope = learner.scope()
    tasks = dict.fromkeys(filter(None, [task, *(entry[0] for entry in pending.values())]))
    return {
        "user": name,
        "profiles": [
            {
                "ended": each is not task,
                "last_seen": each.seen,
                "seen_items": list(each.shown or ()),
                "state": readable(state.encode(each.state, scope.copy())),
            }
            for each in tasks
        ],
        "pending": [
            {"id": number, "time": time, "action": readable(action.encode(chosen, scope.copy()))}
            for number, (_, chosen, time) in pending.items()
        ],
    }


class Store(Protocol):
    """Keeps tasks on the disk. `user_cache.UserCache` describes the methods."""

    scope: Scope
    retimed: int

    def erase(self, name: TaskId) -> None: ...

    def cached(self, task: Task) -> Task: ...

    def evict_to_disk(self, name: TaskId) -> None: ...

    def is_open(self, task: Task) -> bool: ...

    def whole(self, task: Task) -> Task: ...

    def resident(self) -> list[Task]: ...

    def rows(self) -> Iterator[tuple[int, Task | None]]: ...

    def stored(self) -> Iterator[Task]: ...
