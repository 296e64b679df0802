"""Which task to evict when there are too many: a segmented LRU, so that one-off visitors spare regulars."""

import zlib
from collections import OrderedDict
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import TaskId
from streamrep.storage.schema import Scope, Shape, require

#: A task that has been used this often is a regular.
REGULAR = 8


class Probation:
    """The open tasks that were used once, 2 or 3 times, and 4 to 7 times; each least recently used first."""

    def __init__(self) -> None:
        self._segments: list[OrderedDict[TaskId, None]] = [OrderedDict() for _ in range(3)]
        #: By the number of uses. Tasks that are not yet used, and regulars, have no segment.
        self._by_uses = [None, *(self._segments[n.bit_length() - 1] for n in range(1, REGULAR)), None]

    def promote(self, name: TaskId, uses: int) -> int:
        """Count one more use of a task that is not yet a regular."""
        if (names := self._by_uses[uses]) is not None:
            names.pop(name, None)
        if (names := self._by_uses[uses + 1]) is not None:
            names[name] = None
        return uses + 1

    def add(self, name: TaskId, uses: int) -> None:
        if 0 < uses < REGULAR:
            self._segments[uses.bit_length() - 1][name] = None

    def discard(self, name: TaskId, uses: int) -> None:
        if 0 < uses < REGULAR:
            self._segments[uses.bit_length() - 1].pop(name, None)

    def victim(self, room: int, otherwise: TaskId) -> TaskId:
        """The oldest of the least used. Each segment keeps `room` tasks, so that they have time to return."""
        return next((next(iter(names)) for names in self._segments if len(names) > room), otherwise)


@dataclass(slots=True, eq=False)
class Ghosts:
    """Short fingerprints of evicted tasks, as in the 2Q cache. One that comes back is no one-off visitor.

    Without them, a crowd of new users who take turns would never displace regulars that have left for good.
    """

    marks: Annotated[NDArray[np.int32], Shape(None)]

    @classmethod
    def beside(cls, tasks: int) -> Self:
        return cls(np.zeros(min(2 * tasks, 2**20) + 61, np.int32))

    def after_loading(self, scope: Scope) -> None:
        require(len(self.marks) > 0, "it has no room")

    def add(self, name: TaskId) -> None:
        place, mark = self._fingerprint(name)
        self.marks[place] = mark

    def pop(self, name: TaskId) -> bool:
        place, mark = self._fingerprint(name)
        if found := self.marks.item(place) == mark:
            self.marks[place] = 0
        return bool(found)

    def _fingerprint(self, name: TaskId) -> tuple[int, int]:
        mark, place = divmod(zlib.crc32(ascii(name).encode()), len(self.marks))
        return place, mark + 1
