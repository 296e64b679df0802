"""What the default policy keeps for one task. New memory is filled before it takes the old one's place,
so that an interrupt leaves the task whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.detectors.base import Watch
from streamrep.estimators.compression import compress, row_limit
from streamrep.estimators.posterior import History
from streamrep.policies.adaptive.buffers import FIRST_ROWS, TASK, begin, history_of, memory_size, pack, record
from streamrep.policies.adaptive.stored_buffers import SavedMemory
from streamrep.storage.schema import As, transient

#: The memory of a task without rewards: a record of no rows, which kernels only read.
NOTHING = np.zeros(memory_size(0, 0))


@dataclass(slots=True, eq=False)
class Task:
    """One task's state.

    Attributes:
        memory: Its record and history; None before its first reward.
        watch: The state of a detector that is used in place of the compiled one.
        waiting: Whether it is in the learner's queue of tasks that have rewards to contribute.
        checked: How many features had been forgotten when its history was last purged of them.
        earlier: Its memory as it was before its last switch, for rewards that come late.
        version: The model's, when the learner last prepared it.
    """

    memory: Annotated[Vector | None, As(SavedMemory)] = None
    watch: Watch | None = None
    waiting: bool = False
    checked: int = 0
    earlier: Annotated[Vector | None, As(SavedMemory)] = None
    version: int = transient(-1)

    @property
    def head(self) -> Any:
        return record(NOTHING if self.memory is None else self.memory, TASK)

    def history(self) -> History:
        """The rows and columns that are in use."""
        assert self.memory is not None
        (rows, columns, rewards, base), head = history_of(self.memory), self.head
        count, used = head["count"].item(), head["used"].item()
        return History(rows[:count, :used], columns[:used], rewards[:count], base)

    def begin(self, buffer: Vector, entries: int, size: int, reward: float) -> None:
        """Make room for the first rewards, of actions with about that many non-zero entries."""
        width = size if 8 * entries > size or size <= 32 else min(size, 17 + 4 * entries)
        capacity = FIRST_ROWS if width <= 64 else FIRST_ROWS // 4
        memory = np.zeros(memory_size(capacity, width))
        begin(buffer, memory, capacity, width, reward)
        self.memory = memory

    def grow(self, entries: int, size: int) -> None:
        """Make room for one more reward."""
        (rows, columns, rewards, _), head = self.history(), self.head
        (count, used), capacity, width = rows.shape, int(head["capacity"]), int(head["width"])
        if count == capacity:
            capacity = max(count + 1, min(2 * capacity, row_limit(min(size, used + count * entries))))
        if used + entries > width:
            width = min(size, max(2 * width, used + entries))
        self.memory = pack(head, columns, rows, rewards, capacity=capacity, width=width)

    def shorten(self, guides: Callable[[], Matrix]) -> None:
        """Compress the history, unless a switch has just cut it short."""
        (rows, columns, rewards, _), head = self.history(), self.head
        if len(rows) >= row_limit(len(columns)):
            table = compress(np.column_stack([rows, rewards]), guides)
            counts = {"count": len(table), "raw": 0, "contributed": len(table) * bool(head["contributed"])}
            self.memory = pack(head, columns, table[:, :-1], table[:, -1], **counts)

    def split(self, since: int, regime: int) -> "Task":
        """Restart from the last `since` rewards, and return the task as it was before them."""
        (rows, columns, rewards, _), head, fresh = self.history(), self.head, np.zeros((), TASK)
        cut, kept = len(rows) - since, np.flatnonzero(rows[-since:].any(axis=0))
        counts = {name: head[name] - since for name in ("count", "raw", "rounds")}
        counts |= {"contributed": min(head["contributed"], cut), "tests": 0}
        earlier = Task(pack(head, columns, rows[:cut], rewards[:cut], **counts), checked=self.checked)
        counts = dict.fromkeys(("count", "raw", "rounds"), since) | {"used": len(kept), "regime": regime}
        counts |= {name: head[name] for name in ("capacity", "width", "restarts", "base")}
        self.memory, self.watch = pack(fresh, columns[kept], rows[cut:, kept], rewards[cut:], **counts), None
        return earlier

    def purge(self, vacated: Indices, latest: int) -> None:
        """Drop what the history says of columns that were forgotten since it was last `checked`."""
        if self.memory is not None and self.checked < latest:
            for place in np.flatnonzero(vacated[self.history().columns] > self.checked):
                self._eliminate(int(place))
            self.earlier = None
        self.checked = latest

    def _eliminate(self, place: int) -> None:
        """Rotate the rows until one alone touches that column, and delete it: its weight is then unknown."""
        (rows, columns, rewards, _), head = self.history(), self.head
        if len(touching := np.flatnonzero(rows[:, place])):
            table, first, count = np.column_stack([rows, rewards]), touching[0], len(rows) - 1
            table[touching] = np.linalg.qr(table[touching, place, None], "complete")[0].T @ table[touching]
            table[:, place], raw = 0.0, min(head["raw"], count - touching[-1])
            table, known = np.delete(table, first, 0), head["contributed"] - (first < head["contributed"])
            self.memory = pack(
                head, columns, table[:, :-1], table[:, -1], count=count, raw=raw, contributed=known
            )
